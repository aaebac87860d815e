"""A fault in one pass or rule costs that edit, and not hours of work. It is never hidden."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from oracles.errors import ReduceError

STRICT = "REDUCE_STRICT"  # with this in the environment, as in every test, such a fault ends the run


@contextmanager
def containing_faults(tell: Callable[[Exception], None], passing: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """`passing` are further exceptions that are no faults."""
    try:
        yield
    except (ReduceError, OSError):  # the machine's
        raise
    except Exception as error:
        if os.environ.get(STRICT) or isinstance(error, passing):
            raise
        tell(error)


def fault_in_words(culprit: str, error: Exception) -> str:
    return f"{culprit} raised {type(error).__name__}: {error}"
