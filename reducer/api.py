"""The library's functions."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from oracles.backends.function import Check
from reducer.graph.feeds import Given
from reducer.pipeline import run_check, run_pipeline
from reducer.report.debug import Debugging
from reducer.report.display import Display
from reducer.report.notebook import Notebook, in_notebook
from reducer.report.terminal import Terminal
from reducer.result import Checked, Result
from reducer.settings import Settings, in_seconds, one_or_more, split_devices, split_kinds, split_options, split_words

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
    compare: bool = False,
    load_engine: PathLike | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    builder: str | None = None,
    provider: str = "cpu",
    provider_options: Mapping[str, object] | Sequence[str] = (),
    python: str | None = None,
    output: PathLike | None = None,
    jobs: int | None = None,
    devices: str | int | Sequence[int | str] = (),
    scheduler: str | None = None,
    timeout: float | str | None = None,
    budget: float | str | None = None,
    max_memory: int | None = None,
    repeat: int | None = None,
    model_as: str | None = None,
    with_files: PathLike | Sequence[PathLike] = (),
    keep_io: bool = False,
    keep_names: bool = False,
    keep_weights: bool = False,
    all_failures: bool = False,
    also_on: PathLike | Sequence[PathLike] = (),
    fix: bool = False,
    allow: str | Sequence[str] = (),
    inputs: Given | None = None,
    progress: bool | None = None,
    debug: bool = False,
) -> Result:
    """Shrink a failing model to the smallest one with the same failure.

    Each argument means what the `reduce` command's option of that name does. Those that differ:

    model: a path, bytes, a ModelProto or a graphsurgeon Graph. It is never changed.
    flags: trtexec's build flags, such as "--fp16 --optShapes=x:1x3x224x224".
    command: the failing command, which the command line takes after `--`.
    oracle: a callable that takes a ModelProto. The model fails if it raises, returns a log, or returns true.
        With `compare` it also takes the inputs by name, and may return the outputs, by name or in order.
    load_engine: `--loadEngine`, which `flags` takes too.
    provider_options: a mapping, as onnxruntime takes it.
    output: where to work and write. Without it, a temporary folder that lasts as long as the result.
    model_as, with_files, all_failures: `--as`, `--with` and `--all`.
    fix: also look for an equivalent model that builds, which is then the result's `fixed`. Where there is none, or
        only a costly one, the result's `split` is the folder of the model in parts.
    inputs: a file as for `--inputs`, arrays by input name, or a list of such dictionaries.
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
        compare=compare,
        load_engine=None if load_engine is None else Path(load_engine),
        rtol=rtol,
        atol=atol,
        builder=builder,
        provider=provider,
        provider_options=split_options(provider_options),
        python=python,
        output=None if output is None else Path(output),
        jobs=jobs,
        devices=split_devices(devices),
        scheduler=scheduler,
        timeout=in_seconds("--timeout", timeout),
        budget=in_seconds("--budget", budget),
        max_memory=max_memory,
        repeat=repeat,
        model_as=model_as,
        with_files=one_or_more(with_files),
        keep_io=keep_io,
        keep_names=keep_names,
        keep_weights=keep_weights,
        all_failures=all_failures,
        also_on=one_or_more(also_on),
        fix=fix,
        allow=split_kinds(allow),
        inputs=inputs,
    )
    display = _display(progress)
    return run_pipeline(model, settings, Debugging(display) if debug else display, started)


def check(
    original: Any,
    other: Any,
    *,
    flags: str | Sequence[str] = (),
    inputs: Given | None = None,
    command: str | Sequence[PathLike] = (),
    oracle: Check | None = None,
    builder: str | None = None,
    provider: str = "cpu",
    provider_options: Mapping[str, object] | Sequence[str] = (),
    python: str | None = None,
    timeout: float | str | None = None,
    max_memory: int | None = None,
    model_as: str | None = None,
    with_files: PathLike | Sequence[PathLike] = (),
    progress: bool | None = None,
) -> Checked:
    """Whether `other` builds and computes the same as `original`, and what it costs. Neither is changed.

    Both are what `reduce` takes for a model, and the other arguments mean what they do there.

    Raises UsageError or MachineError.
    """
    settings = Settings(
        check=True,
        flags=split_words(flags),
        inputs=inputs,
        command=split_words(command),
        oracle=oracle,
        builder=builder,
        provider=provider,
        provider_options=split_options(provider_options),
        python=python,
        timeout=in_seconds("--timeout", timeout),
        max_memory=max_memory,
        model_as=model_as,
        with_files=one_or_more(with_files),
    )
    return Checked(run_check(original, other, settings, _display(progress), time.monotonic()))


def _display(progress: bool | None) -> Display:
    if progress is not False and in_notebook():
        return Notebook()
    return Terminal() if progress else Display()
