"""The `reduce` command's start and end. It imports little, so that it is in charge from the first moment."""

import contextlib
import gc
import os
import signal
import sys
import time
import traceback
from typing import NoReturn

from oracles.errors import ReduceError, UsageError

INTERRUPTED = 130
INTERNAL_ERROR = 70


def main() -> NoReturn:
    started, words = time.monotonic(), sys.argv[1:]
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    debug = "--debug" in (words[: words.index("--")] if "--" in words else words)
    try:
        _exit(_run(words, started))
    except KeyboardInterrupt:
        message, status = "interrupted", INTERRUPTED
    except Exception as error:
        if debug:
            traceback.print_exc()
        message, status = _told(error)
    _on_interrupt(signal.SIG_IGN)
    _exit(status, f"reduce: {message}\n")


def _run(words: list[str], started: float) -> int:
    # An interrupt inside an extension module's import would come out as some other error.
    interrupts: list[object] = []
    _on_interrupt(lambda number, _: interrupts.append(number))
    gc.disable()  # imports make no garbage, and what they make need never be searched for any
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or numpy's idle threads spin, in every process's import
    with contextlib.ExitStack() as stack:
        if words[:1] != ["signature"] and {"-h", "--help", "--version"}.isdisjoint(words[:1]):
            from oracles.hosting.head_start import head_start

            stack.enter_context(head_start())
            import reducer.pipeline  # noqa: F401
        from reducer.cli.commands import dispatch

        gc.freeze()
        gc.enable()
        _on_interrupt(signal.default_int_handler)
        if interrupts:
            raise KeyboardInterrupt
        return dispatch(words, started)


def _told(error: Exception) -> tuple[str, int]:
    from reducer.report.escape import printable

    if isinstance(error, ReduceError):
        return printable(str(error), keep="" if isinstance(error, UsageError) else "\n"), error.exit_status
    advice = "this is a fault of reduce itself; --debug shows where"
    return f"{type(error).__name__}: {printable(str(error))}; {advice}", INTERNAL_ERROR


def _on_interrupt(handler: "signal._HANDLER") -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        under_nohup = name == "SIGHUP" and hasattr(signal, name) and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        if hasattr(signal, name) and not under_nohup:
            signal.signal(getattr(signal, name), handler)


def _exit(status: int, message: str = "") -> NoReturn:
    """The status stands even if nobody reads the output any more."""
    for stream, text in ((sys.stdout, ""), (sys.stderr, message)):
        try:
            stream.write(text)
            stream.flush()
        except OSError:
            with contextlib.suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    gc.freeze()  # which spares the interpreter's last collections
    sys.exit(status)
