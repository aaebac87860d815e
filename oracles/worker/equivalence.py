"""The task that runs two models on the same values and compares their tensors.

It notes each run before and after, so that a crash loses only that run.
"""

import faulthandler
import math
import time
from typing import Any, Callable, Dict, List

import ml_dtypes
import numpy as np
import onnx

from .task import Task

Feed = Dict[str, Any]
Run = Callable[[List[str], Feed], List[Any]]


def in_onnxruntime(path: str, weights: str) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 4
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", weights)
    with open(path, "rb") as file:
        return onnxruntime.InferenceSession(file.read(), options, providers=["CPUExecutionProvider"]).run


def in_reference(path: str, weights: str) -> Run:
    from onnx.reference import ReferenceEvaluator

    model = onnx.load(path, load_external_data=False)
    onnx.load_external_data_for_model(model, weights)
    return ReferenceEvaluator(model).run  # type: ignore[return-value]


def _is_a_lack(error: Exception) -> bool:
    return any(words in str(error) for words in ("NOT_IMPLEMENTED", "umpy type", "umpy_type"))


class Side:
    """One model, in onnxruntime unless that lacks a kernel, the opset or a way to pass some type."""

    def __init__(self, path: str, weights: str, must_load: bool = False) -> None:
        """With `must_load`, only such a lack excuses it from onnxruntime."""
        self.path, self.weights = path, weights
        self.runtime = "onnxruntime"
        self.refusal = ""
        try:
            self._run = in_onnxruntime(path, weights)
        except Exception as error:
            if must_load and not _is_a_lack(error):
                self.refusal = str(error)
            else:
                self._fall_back(error)

    def run(self, names: List[str], feed: Feed) -> List[Any]:
        if self.refusal:
            raise RuntimeError(self.refusal)
        try:
            return self._run(names, feed)
        except Exception as error:
            if not _is_a_lack(error) or self.runtime != "onnxruntime":
                raise
            self._fall_back(error)
            return self.run(names, feed)

    def _fall_back(self, error: Exception) -> None:
        self.runtime = "onnx.reference"
        try:
            self._run = in_reference(self.path, self.weights)
        except Exception:
            self.refusal = str(error)


def generated(spec: Dict[str, Any], rng: np.random.Generator) -> Any:
    shape, low, high = spec["shape"], spec["low"], spec["high"]
    if spec["values"] is not None:
        array = np.reshape(spec["values"], shape)
    elif spec["kind"] == "integers":
        array = rng.integers(low, high, shape, endpoint=True)
    elif spec["kind"] == "uniform":
        array = rng.uniform(low, high, shape)
    elif spec["kind"] == "padded" and shape:  # ones, then zeros
        lengths = rng.integers((shape[-1] + 1) // 2, shape[-1], [*shape[:-1], 1], endpoint=True)
        array = np.arange(shape[-1]) < lengths
    elif spec["kind"] == "normal":  # an offset for each feature reaches branches that plain noise does not
        array = rng.standard_normal(shape) + high * rng.standard_normal(shape[-1:])
    else:
        array = np.full(shape, high)
    array = np.asarray(array).astype(str if spec["dtype"] == "object" else spec["dtype"])
    return [array, array] if spec["container"] == "sequence" else array


def feed_of(trial: Dict[str, Any], types: Dict[str, str]) -> Feed:
    if trial["file"]:
        stored = np.load(trial["file"], allow_pickle=False)
        feed = {name: array.view(types[name]) if array.dtype.kind == "V" else array for name, array in stored.items()}
    else:
        rng = np.random.default_rng(trial["seed"])
        feed = {name: generated(spec, rng) for name, spec in trial["inputs"].items()}
    return feed | {name: np.array(setting) for name, setting in trial["switches"].items()}


def difference(found: Any, expected: Any) -> float:
    """The largest error as a share of the tensor's magnitude; infinite where the two are plainly not the same."""
    if isinstance(expected, list):
        if not isinstance(found, list) or len(found) != len(expected):
            return math.inf
        return max(map(difference, found, expected), default=0.0)
    found, expected = np.asarray(found), np.asarray(expected)
    if found.shape != expected.shape:
        return math.inf
    if "float" not in expected.dtype.name:
        return 0.0 if np.array_equal(found, expected) else math.inf
    if found.dtype != expected.dtype:
        return math.inf
    near_the_limit = float(ml_dtypes.finfo(expected.dtype).max) / 4
    unequal = (found != expected) & ~np.isnan(expected)
    if not unequal.any():
        return 0.0
    # A mask's huge values would hide every error beside them, so each is a scale for itself alone.
    sizes = np.abs(expected[np.isfinite(expected)].astype(np.float64))
    magnitude = sizes[sizes < near_the_limit].max(initial=0)
    found, expected = found[unequal].astype(np.float64), expected[unequal].astype(np.float64)
    largest = float((np.abs(found - expected) / np.maximum(magnitude, np.abs(expected))).max())
    return largest if math.isfinite(largest) else math.inf


def shows_nothing(value: Any) -> bool:
    is_float = isinstance(value, np.ndarray) and "float" in value.dtype.name
    return is_float and value.size > 0 and bool(np.isnan(value).all())


def compare_once(task: Task, sides: List[Side], trial: Dict[str, Any], plan: Dict[str, Any]) -> Dict[str, Any]:
    names, feed = plan["tensors"], feed_of(trial, plan["types"])
    task.note(running=[trial["number"], "original"])
    try:
        expected = dict(zip(names, sides[0].run(names, feed)))
    except Exception as error:
        return {"skipped": str(error)[-400:]}
    if any(np.max(expected[name], initial=0) > cap for name, cap in plan["caps"].items()):
        return {"skipped": "a size is above its cap"}
    if any(shows_nothing(expected[name]) for name in plan["outputs"]):
        return {"skipped": "an output is all NaN"}
    task.note(running=[trial["number"], "fixed"])
    try:
        found = dict(zip(names, sides[1].run(names, feed)))
    except Exception as error:
        return {"error": str(error)[-400:]}
    differences = {name: difference(found[name], expected[name]) for name in names}
    worst = max(names, key=differences.__getitem__)
    return {"difference": differences[worst], "tensor": worst, "runtimes": [side.runtime for side in sides]}


def compare(task: Task, plan: Dict[str, Any], trials: List[Dict[str, Any]]) -> None:
    """Notes each trial's outcome under its number. Ends at the first sign that the models are not the same."""
    np.seterr(all="ignore")
    original = Side("original.onnx", plan["weights"])
    sides = [original, Side("fixed.onnx", plan["weights"], must_load=original.runtime == "onnxruntime")]
    accepted = set()  # the points at which the original has run
    spent: Dict[str, float] = {}  # processor seconds
    rate = 0.0  # of the last run that was long enough to tell, for each element of the inputs
    for trial in trials:
        point, started = trial["point"], time.process_time()
        enough = trial["spare"] or (spent.get(point, 0) > plan["point_seconds"] and not trial["steering"][0])
        too_long = rate * trial["elements"] > plan["run_seconds"]
        if not trial["file"] and ((point in accepted and enough) or too_long):
            continue
        faulthandler.dump_traceback_later(plan["run_seconds"] * 4, exit=True)
        outcome = compare_once(task, sides, trial, plan)
        task.note(**{str(trial["number"]): outcome})
        if "error" in outcome or (trial["compared"] and outcome.get("difference", 0) > plan["tolerance"]):
            break
        seconds = time.process_time() - started
        spent[point] = spent.get(point, 0) + seconds
        if "difference" in outcome:
            accepted.add(point)
            if seconds > 1 and point.startswith("opt"):
                rate = seconds / max(1, trial["elements"])
    task.note(finished=True)
