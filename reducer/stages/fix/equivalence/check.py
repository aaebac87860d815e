"""Compare a rewritten model with the original, in the supervised worker."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import takewhile
from typing import Any

from onnx import ModelProto, TensorProto

from oracles.hosting.job import Job, JobResult
from reducer.graph import infer
from reducer.graph.case import Case
from reducer.graph.feeds import Feed, as_npz
from reducer.report.fix import GIVEN, ONLY, Equivalence
from reducer.stages.fix.equivalence import instrument, samples

# The largest difference that is rounding, as a share of a tensor's magnitude, by the coarsest type in the model.
TOLERANCES = {TensorProto.BFLOAT16: 5e-2, TensorProto.FLOAT16: 1e-2, TensorProto.FLOAT: 1e-3}
POINT_SECONDS = 5  # further values are tried at a point until this much processor time is spent there
RUN_SECONDS = 60  # a point that would take longer is left out
MOST_DEATHS = 4
KILLED = 9


@dataclass(frozen=True)
class Question:
    original: Case
    fixed: Case
    points: tuple[samples.Point, ...]
    weights: str  # the folder with the external data of both
    feeds: tuple[Feed, ...] = ()  # the user's own
    caps: Mapping[str, int] = field(default_factory=dict)  # runs in which a tensor passes its cap do not count
    lower_precision: bool = False
    decided: frozenset[str] = frozenset()  # conditions that the profile fixes, which are not to be forced


def compare(question: Question, run: Callable[[Job], JobResult]) -> Equivalence:
    """First every shared tensor at the smallest point, and then the outputs and rewritten tensors everywhere."""
    original, fixed = question.original.model, question.fixed.model
    outputs = [value.name for value in original.graph.output]
    rewritten, untouched = instrument.shared_tensors(original, fixed)
    conditions = instrument.steerable_conditions(original, fixed, question.decided)
    tolerance = _tolerance(original, question.lower_precision)
    made = {*rewritten, *untouched, *(port.name for port in question.original.inputs)}
    caps = {name: cap for name, cap in question.caps.items() if name in made}
    trials = [{**trial, "number": at} for at, trial in enumerate(_trials(question, conditions))]
    smallest = list(takewhile(lambda trial: trial["point"] == "min", trials))
    outcomes: dict[int, dict[str, Any]] = {}
    compared: set[str] = set()
    for batch, extra in ((smallest, untouched), (trials[len(smallest) :], [])):
        tensors = list(dict.fromkeys([*outputs, *rewritten, *caps, *extra]))
        plan = {
            "tensors": tensors,
            "outputs": outputs,
            "caps": caps,
            "types": {port.name: port.dtype for port in question.original.inputs},
            "weights": question.weights,
            "tolerance": tolerance,
            "point_seconds": POINT_SECONDS,
            "run_seconds": RUN_SECONDS,
        }
        files = {f"feed-{at}.npz": as_npz(feed) for at, feed in enumerate(question.feeds)}
        for name, model in (("original", original), ("fixed", fixed)):
            files[f"{name}.onnx"] = instrument.instrumented(model, tensors, conditions).SerializeToString()
        outcomes |= _run_all(batch, plan, files, run)
        if any("difference" in outcomes.get(trial["number"], ()) for trial in batch):
            compared.update(tensors)
        found = _conclusion(trials, outcomes, tolerance)
        if found.verdict == "differs":
            break
    if len(question.points) == 1 and found.points == ("min",):
        found = replace(found, points=(ONLY,))
    return replace(found, tensors=len(compared), tolerance=tolerance)


def _tolerance(model: ModelProto, lower_precision: bool) -> float:
    used = {kind.tensor_type.elem_type for kind in infer.types_of(infer.inferred(model)).values()}
    used.add(TensorProto.FLOAT16 if lower_precision else TensorProto.FLOAT)
    return next(tolerance for kind, tolerance in TOLERANCES.items() if kind in used)


def _trials(question: Question, conditions: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Beside the user's values, generated ones only test that the new model runs wherever the original does."""
    forced = [(name, branch) for name in conditions for branch in (True, False)]

    def trial(point: str, steering: tuple[str, bool] = ("", False), **details: Any) -> dict[str, Any]:
        switches = instrument.switches(conditions, *steering)
        usual = {"file": "", "spare": False, "compared": point == GIVEN or not question.feeds, "elements": 0}
        return {**usual, "point": point, "switches": switches, "steering": steering, **details}

    for at in range(len(question.feeds)):
        for steering in [("", False), *forced]:
            yield trial(GIVEN, steering, file=f"feed-{at}.npz")
    for point in question.points:

        def generated(style: int, point: samples.Point = point) -> dict[str, Any]:
            recipes = samples.recipes(question.original, point, style)
            elements = sum(math.prod(recipe.shape) for recipe in recipes.values())
            return {"inputs": {name: asdict(one) for name, one in recipes.items()}, "seed": style, "elements": elements}

        thorough = point.name in ("min", "opt") and not question.feeds
        first, *others = samples.WILD_STYLES
        yield trial(point.name, **generated(first))
        for steering in forced:
            yield trial(point.name, steering, **generated(first))
        for style in (*others, *samples.TAME_STYLES):
            needed = style == others[0] or (thorough and style in others)
            yield trial(point.name, spare=not needed, **generated(style))


def _run_all(
    trials: list[dict[str, Any]], plan: dict[str, Any], files: dict[str, bytes], run: Callable[[Job], JobResult]
) -> dict[int, dict[str, Any]]:
    """The outcome of each trial that was run. After a death, a new process goes on with the next."""
    outcomes: dict[int, dict[str, Any]] = {}
    for _ in range(MOST_DEATHS):
        if not trials:
            break
        ended = run(Job(".equivalence:compare", {"plan": plan, "trials": trials}, files=files))
        outcomes.update((int(key), outcome) for key, outcome in ended.notes.items() if key.isdigit())
        if "finished" in ended.notes:
            break
        starved = bool(ended.fault) or ended.status == -KILLED
        crashed = not starved and ended.status is not None and ended.status < 0
        cause = ended.fault or ended.notes.get("exception") or ("it crashed" if crashed else "it did not finish")
        if "running" not in ended.notes:
            outcomes[trials[0]["number"]] = {"skipped": cause}
            break
        last, side = ended.notes["running"]
        if side == "fixed" and not starved:  # running out of memory shows nothing, but this does
            outcomes[last] = {"error": cause}
            break
        outcomes[last] = {"skipped": cause}
        too_large = "" if crashed else next(trial["point"] for trial in trials if trial["number"] == last)
        trials = [trial for trial in trials if trial["number"] > last and trial["point"] != too_large]
    return outcomes


def _conclusion(trials: list[dict[str, Any]], outcomes: dict[int, dict[str, Any]], tolerance: float) -> Equivalence:
    agreed = []
    for number, outcome in outcomes.items():
        trial = trials[number]
        where = "on your inputs" if trial["point"] == GIVEN else f"at the profile's {trial['point']} point"
        if "error" in outcome:
            return Equivalence("differs", f"{where} the original runs and it does not: {_tidy(outcome['error'])}")
        if "difference" in outcome and trial["compared"]:
            if outcome["difference"] > tolerance:
                by = f" by {outcome['difference']:.2g} of its magnitude" if outcome["difference"] < math.inf else ""
                return Equivalence("differs", f"{where}, {outcome['tensor']} differs{by}")
            agreed.append((trial, outcome))
    free = [trial for trial, _ in agreed if not trial["steering"][0]]
    if not free:
        reason = next((outcome["skipped"] for outcome in outcomes.values() if "skipped" in outcome), "")
        return Equivalence("unchecked", f"the original could not be run: {_tidy(reason)}")
    forced = {tuple(trial["steering"]) for trial, _ in agreed}
    return Equivalence(
        "same",
        runs=len(agreed),
        largest_difference=max(outcome["difference"] for _, outcome in agreed),
        points=tuple(dict.fromkeys(trial["point"] for trial in free)),
        runtimes=tuple(dict.fromkeys(name for _, outcome in agreed for name in outcome["runtimes"])),
        forced_ifs=sum(1 for name, branch in forced if branch and (name, False) in forced),
    )


def _tidy(message: str) -> str:
    return " ".join(message.split())
