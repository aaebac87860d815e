"""A fault in one pass or rule costs that edit, and not hours of work. It is never hidden."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from oracles.errors import ReduceError

STRICT = "REDUCE_STRICT"  # with this in the environment, as in every test, such a fault ends the run


@contextmanager
def containing_faults(tell: Callable[[Exception], None]) -> Iterator[None]:
    try:
        yield
    except (ReduceError, OSError):  # the machine's
        raise
    except Exception as error:
        if os.environ.get(STRICT):
            raise
        tell(error)


def fault_in_words(culprit: str, error: Exception) -> str:
    return f"{culprit} raised {type(error).__name__}: {error}"
