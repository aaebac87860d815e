"""The output folder, and what is written to it."""
