"""Reading what people paste: the failure in a log, and the command that produced it."""
