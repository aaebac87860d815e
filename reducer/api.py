"""The library's two functions."""

import io
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oracles.function import Check
from oracles.logs.failures import find_failures
from oracles.logs.signature import Signature
from oracles.logs.text import read_lines
from reducer.invocation import log_lines
from reducer.report.display import Display
from reducer.report.notebook import Notebook, in_notebook
from reducer.report.terminal import Terminal
from reducer.result import Result
from reducer.run import run
from reducer.settings import Settings, split_words

PathLike = str | os.PathLike[str]


def reduce(
    model: Any = None,
    match: str | None = None,
    *,
    flags: str | Sequence[str] = (),
    regex: str | None = None,
    exit_status: int | None = None,
    signal: str | int | None = None,
    log: PathLike | None = None,
    command: str | Sequence[PathLike] = (),
    oracle: Check | None = None,
    builder: str | None = None,
    provider: str = "cpu",
    python: str | None = None,
    output: PathLike | None = None,
    jobs: int | None = None,
    devices: Sequence[int | str] = (),
    scheduler: str | None = None,
    timeout: float | None = None,
    budget: float | None = None,
    max_memory: int | None = None,
    repeat: int | None = None,
    model_as: str | None = None,
    with_files: Sequence[str] = (),
    keep_io: bool = False,
    keep_names: bool = False,
    keep_weights: bool = False,
    all_failures: bool = False,
    also_on: Sequence[str] = (),
    progress: bool | None = None,
) -> Result:
    """Shrink a failing model to the smallest one with the same failure.

    Each argument means what the `reduce` command's option of that name does. Those that differ:

    model: a path, bytes, a ModelProto or a graphsurgeon Graph. It is never changed.
    flags: trtexec's build flags, such as "--fp16 --optShapes=x:1x3x224x224".
    command: the failing command, which the command line takes after `--`.
    oracle: a callable that takes a ModelProto. The model fails if it raises, returns a log, or returns true.
    output: where to work and write. Without it, a temporary folder that lasts as long as the result.
    model_as, with_files, all_failures: `--as`, `--with` and `--all`.
    progress: whether to show progress. By default only a notebook does.

    Raises NotReproduced, UsageError or MachineError. An interrupt returns the best result so far.
    """
    started = time.monotonic()
    settings = Settings(
        match=match,
        regex=regex,
        exit_status=exit_status,
        signal=signal,
        flags=split_words(flags),
        command=split_words(command),
        oracle=oracle,
        log=None if log is None else Path(log),
        builder=builder,
        provider=provider,
        python=python,
        output=None if output is None else Path(output),
        jobs=jobs,
        devices=tuple(map(str, devices)),
        scheduler=scheduler,
        timeout=timeout,
        budget=budget,
        max_memory=max_memory,
        repeat=repeat,
        model_as=model_as,
        with_files=tuple(with_files),
        keep_io=keep_io,
        keep_names=keep_names,
        keep_weights=keep_weights,
        all_failures=all_failures,
        also_on=(also_on,) if isinstance(also_on, str) else tuple(also_on),
    )
    display = Notebook() if progress is not False and in_notebook() else Terminal() if progress else Display()
    return run(model, settings, display, started)


def signature(log: str | bytes | os.PathLike[str]) -> Signature | None:
    """The root failure in a log, given as text, as bytes or as a `Path`; None if it has none."""
    if isinstance(log, os.PathLike):
        lines = log_lines(Path(log))
    else:
        lines = read_lines(io.BytesIO(log.encode(errors="replace") if isinstance(log, str) else log))
    return next(iter(find_failures(lines)), None)
