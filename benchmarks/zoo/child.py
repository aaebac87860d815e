"""Call a function in a forked process, which inherits the imports and may crash, hang or eat memory."""

import multiprocessing
import os
import resource
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
SPARE_BYTES = 8 << 30  # of address space, beyond what the parent has mapped


class ChildFailed(Exception):
    """The function raised, crashed or ran out of time. Its log has the traceback."""


def in_child(function: Callable[[], T], seconds: float, log: Path, spare_bytes: int = SPARE_BYTES) -> T:
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=answer, args=(function, sender, log, spare_bytes))
    process.start()
    sender.close()
    try:
        if not receiver.poll(seconds):
            raise ChildFailed(f"no answer in {seconds:g} s")
        value, error = receiver.recv()
    except EOFError:
        process.join()
        raise ChildFailed(f"the process ended with status {process.exitcode}") from None
    finally:
        process.kill()
        process.join()
        receiver.close()
    if error:
        raise ChildFailed(error)
    return value


def answer(function: Callable[[], Any], sender: Connection, log: Path, spare_bytes: int) -> None:
    sys.stdout = sys.stderr = log.open("w", buffering=1)
    for descriptor in (1, 2):
        os.dup2(sys.stdout.fileno(), descriptor)
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + spare_bytes, resource.getrlimit(resource.RLIMIT_AS)[1]))
    try:
        sender.send((function(), None))
    except Exception as error:
        traceback.print_exc()
        sender.send((None, first_cause(error)))


def first_cause(error: BaseException) -> str:
    """The exporters wrap what went wrong in pages of advice."""
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
