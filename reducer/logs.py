"""Read a log that the user gives, and name its root failure."""

import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from oracles.errors import UsageError
from oracles.logs.failures import find_failures
from oracles.logs.signature import Signature
from oracles.logs.text import read_lines


def log_lines(path: Path) -> Iterator[str]:
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            yield from read_lines(file)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError as error:
        raise UsageError(f"{path} is not text: {error}") from None


def signature(log: str | bytes | os.PathLike[str]) -> Signature | None:
    """The root failure in a log, given as text, as bytes or as a `Path`; None if it has none."""
    if isinstance(log, os.PathLike):
        lines = log_lines(Path(log))
    else:
        lines = read_lines(io.BytesIO(log.encode(errors="replace") if isinstance(log, str) else log))
    return next(iter(find_failures(lines)), None)
