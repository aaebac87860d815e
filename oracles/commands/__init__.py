"""Building by running a command: trtexec, Polygraphy or any program."""
