"""Tasks that run a model in onnxruntime: as the builder under test, and as a probe of shapes and soundness."""

import signal
from typing import Any, Dict, List, Optional

import numpy
import onnxruntime

from .feeds import feed
from .sessions import fail_on_fall_back, open_session
from .task import Task

Inputs = Dict[str, List[Any]]  # for each input, the arguments of `feed`


def list_providers(task: Task) -> None:
    task.note(providers=onnxruntime.get_available_providers())


def load_and_run(task: Task, provider: str, options: Dict[str, str], exclusive: bool, points: List[Inputs]) -> None:
    """With `exclusive`, it fails if another provider runs any node."""
    task.note(stage="load")
    settings = onnxruntime.SessionOptions()
    settings.enable_profiling = exclusive
    session = open_session(onnxruntime, task.model, provider, options, settings)
    task.note(stage="run")
    for inputs in points:
        session.run(None, {name: feed(*spec) for name, spec in inputs.items()})
    if exclusive:
        fail_on_fall_back(session, provider)
    print("The model ran.")


def unoptimized_session(path: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED  # Shape runs early, so tensors are freed
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 4
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _values(array: Any, small: int) -> Optional[List[Any]]:
    return array.ravel().tolist() if array.size <= small and array.dtype != object else None


def probe(task: Task, points: Dict[str, Inputs], small: int, most_work: float, cpu_seconds: float, costly: str) -> None:
    """Notes, for each point, either each output's shape, (if `small`) values and type, or the error.

    The max point is noted as `costly` when the one before it computed more than `most_work` elements.
    The process is killed after `cpu_seconds` of running, unless that is 0.
    """
    session = unoptimized_session(task.model)
    names = [output.name for output in session.get_outputs()]
    if cpu_seconds and hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    work = 0.0
    for point, inputs in points.items():
        if point == "max" and work > most_work:
            task.note(max=costly)
            continue
        try:
            results = session.run(names, {name: feed(*spec) for name, spec in inputs.items()})
        except Exception as error:
            task.note(**{point: str(error)[:400]})
            continue
        arrays = {name: array for name, array in zip(names, results) if isinstance(array, numpy.ndarray)}
        work = sum(float(array.prod()) if name.endswith("@shape") else array.size for name, array in arrays.items())
        seen = {name: [array.shape, _values(array, small), array.dtype.name] for name, array in arrays.items()}
        task.note(**{point: seen})
