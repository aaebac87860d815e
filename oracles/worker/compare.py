"""Tasks that run a model on the values in inputs.npz, and leave its outputs in a file for the reducer to fetch."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from typing import Any, Dict, Iterator, List

import numpy

from .measure import tensors_among
from .sessions import open_session, tell_of_fall_back
from .task import Task

INPUTS, OUTPUTS = "inputs.npz", "outputs.npz"
APPLIED = re.compile(r"GraphTransformer (\S+) modified: 1")
CHATTER = re.compile(r"\[[IV]:onnxruntime")


def _feed() -> Dict[str, Any]:
    with numpy.load(INPUTS, allow_pickle=False) as arrays:
        return dict(arrays)


def _save(outputs: Dict[str, Any]) -> None:
    """By position, after their names, since numpy.savez does not take every name."""
    arrays = tensors_among(outputs)
    numpy.savez(OUTPUTS, numpy.array(list(arrays), str), *arrays.values())


@contextlib.contextmanager
def _noting_optimizers(task: Task, verbose: bool) -> Iterator[None]:
    """Only onnxruntime's log tells which of its optimizers changed the graph."""
    with tempfile.TemporaryFile() as log:
        usual = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(usual, 2)
            log.seek(0)
            lines = log.read().decode(errors="replace").replace("\0", "").splitlines(True)
            task.note(optimizers=sorted(set(APPLIED.findall("".join(lines)))))
            sys.stderr.writelines(line for line in lines if verbose or not CHATTER.search(line))


def optimized(
    task: Task, provider: str, provider_options: Dict[str, str], disabled: List[str], verbose: bool, exclusive: bool
) -> None:
    """With `exclusive`, it tells of each operator that another provider ran."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 1
    options.enable_profiling = exclusive
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    task.note(stage="load")
    with _noting_optimizers(task, verbose):
        session = open_session(
            onnxruntime, task.model, provider, provider_options, options, disabled_optimizers=disabled
        )
    task.note(stage="run")
    names = [output.name for output in session.get_outputs()]
    _save(dict(zip(names, session.run(names, _feed()))))
    if exclusive:
        tell_of_fall_back(session, provider)


def engine(task: Task, profile: int, timed: int, kept: str, **arguments: Any) -> None:
    """`arguments` are those of the build. If the file `kept` is there, it is that build's plan; else it becomes so."""
    from .builder import lasting
    from .engines import run_engine
    from .tensorrt_api import build

    made, setup = lasting(), arguments["setup"]
    cache, kept_cache = arguments["timing_cache"], kept + ".cache"  # the tactics go with the plan
    if kept and os.path.exists(kept):
        made.begin("WARNING", setup["static_plugins"], setup["dynamic_plugins"])
        with open(kept, "rb") as file:
            plan = file.read()
        if cache and os.path.exists(kept_cache):
            shutil.copyfile(kept_cache, cache)
    else:
        plan = build(task, kept=kept, **arguments)
        if kept and cache:
            shutil.copyfile(cache, kept_cache)
    task.note(stage="load")
    _save(run_engine(made.trt, made.logger, plan, _feed(), profile, lambda: task.note(stage="run"), timed))
