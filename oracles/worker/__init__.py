"""The code that runs beside the builder, perhaps on another machine.

The whole package is sent to that interpreter, so it may use only Python 3.6, the standard library, the builder, and
relative imports.
"""
