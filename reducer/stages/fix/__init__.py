"""`--fix`: find an equivalent model that builds. `stage` has the flow."""
