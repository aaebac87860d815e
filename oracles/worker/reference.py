"""The reference's tasks. They run in the reducer's own interpreter, so a pickle can carry any type of tensor."""

import os
import pickle
import signal
import time
from typing import Any, Dict

import numpy
import onnxruntime

from .inputs import feed_of
from .task import Task


def reference_session(path: str, for_shapes: bool = False) -> Any:
    """Unoptimized onnxruntime on the CPU."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED  # Shape runs early, so tensors are freed
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.enable_mem_reuse = False  # planning it takes time in the square of the nodes
    options.log_severity_level = 4
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.add_session_config_entry("session.set_denormal_as_zero", str(int(for_shapes)))  # which is faster
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def run(task: Task, in_python: bool, results: str) -> None:
    """Run the model on each set of values in inputs.pickle.

    Each leaves a numbered file in the folder `results`, with its outputs by name or its error, and its seconds.
    """
    if in_python:
        import onnx.reference

        session: Any = onnx.reference.ReferenceEvaluator(onnx.load(task.model))
        names = session.output_names
    else:
        session = reference_session(task.model)
        names = [output.name for output in session.get_outputs()]
    task.note(loaded=True)
    with open("inputs.pickle", "rb") as given:
        feeds = pickle.load(given)
    for at, inputs in enumerate(feeds):
        feed, started = feed_of(inputs), time.process_time()
        outputs: Any
        try:
            with numpy.errstate(all="ignore"):
                outputs = dict(zip(names, session.run(names, feed)))
        except Exception as error:  # onnxruntime's errors have no common class
            outputs = "%s: %s" % (type(error).__name__, error)
        with open(os.path.join(results, str(at)), "wb") as file:
            pickle.dump((outputs, time.process_time() - started), file, pickle.HIGHEST_PROTOCOL)
        task.note(done=at + 1)


def stop_timer(task: Task) -> None:
    """Between the probes of one process."""
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_PROF, 0)


def probe(task: Task, points: Dict[str, Any], small: int, most_work: float, cpu_seconds: float) -> None:
    """Notes, for each point, either each output's shape, (if `small`) values and type, or the error.

    The max point is left out when the one before it computed more than `most_work` elements.
    The process is killed after `cpu_seconds` of running, unless that is 0.
    """
    session = reference_session(task.model, for_shapes=True)
    names = [output.name for output in session.get_outputs()]
    if cpu_seconds and hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    work = 0.0
    for point, inputs in points.items():
        if point == "max" and work > most_work:
            continue
        try:
            results = session.run(names, feed_of(inputs))
        except Exception as error:  # onnxruntime's errors have no common class
            task.note(**{point: str(error)[:400]})
            continue
        arrays = {name: array for name, array in zip(names, results) if isinstance(array, numpy.ndarray)}
        work = sum(float(array.prod()) if name.endswith("@shape") else array.size for name, array in arrays.items())
        seen = {name: [array.shape, _values(array, small), array.dtype.name] for name, array in arrays.items()}
        task.note(**{point: seen})


def _values(array: Any, small: int) -> Any:
    return array.ravel().tolist() if array.size <= small and array.dtype != object else None
