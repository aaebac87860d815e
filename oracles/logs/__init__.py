"""What a log says: its failures, and the command that was run.

Failures: `text` and `tracebacks` clean the lines, `records` joins them into messages, `messages` reads each one with
the tables of `dialects`, `system` and `names`, `context` adds what came before, and `failures` ranks the `signature`s.
Commands: `pasted` finds one, `arguments` splits it, and `polygraphy` translates that tool's flags into trtexec's.
"""
