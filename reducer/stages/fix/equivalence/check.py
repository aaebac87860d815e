"""Run a rewritten model and the original in the reference, on the same values, and compare their tensors."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto

from oracles.inputs import Inputs
from oracles.measure import share_of_magnitude
from reducer.graph import infer, walk
from reducer.graph.asking import Ask
from reducer.graph.case import Case
from reducer.graph.generating import TAME_STYLES, WILD_STYLES, inputs_at
from reducer.graph.reference import Computed, Ending, How, NoReference, Reference
from reducer.graph.weights import byte_size
from reducer.report.fix import GIVEN, ONLY, Equivalence
from reducer.stages.fix.equivalence import instrument
from reducer.stages.fix.equivalence.instrument import Forced
from reducer.stages.fix.equivalence.question import Question

# The largest difference that is rounding, as a share of a tensor's magnitude, by the coarsest type in the model.
TOLERANCES = {TensorProto.BFLOAT16: 5e-2, TensorProto.FLOAT16: 1e-2, TensorProto.FLOAT: 1e-3}
POINT_SECONDS = 5  # further values are tried at a point until this much processor time is spent there
RUN_SECONDS = 60  # a point that would take longer is left out
MEMORY = 4 << 30  # bytes, besides a multiple of the weights


@dataclass(frozen=True)
class Run:
    """One set of values for both models."""

    point: str
    inputs: Inputs
    forced: Forced | None = None
    is_spare: bool = False  # it is used only if the original has rejected all before it at this point

    @property
    def where(self) -> str:
        return "on your inputs" if self.point == GIVEN else f"at the profile's {self.point} point"

    @property
    def elements(self) -> int:
        return sum(math.prod(given.shape) for given in self.inputs.values())


class Differs(Exception):
    """The rewritten model does not compute the same."""


def compare(question: Question, reference: Reference) -> Equivalence:
    check = _Check(question, reference)
    try:
        for run in _runs(question, check.conditions):
            if check.is_worth(run):
                check.compare_on(run)
        found = check.conclusion()
    except Differs as why:
        found = Equivalence("differs", str(why))
    return replace(found, tensors=len(check.compared), tolerance=check.tolerance)


def _runs(question: Question, conditions: Sequence[str]) -> Iterator[Run]:
    branches = [Forced(name, branch) for name in conditions for branch in (True, False)]
    for feed in question.feeds:
        yield from (Run(GIVEN, feed, forced) for forced in [None, *branches])
    for point in question.points:
        first, *others = (inputs_at(question.original, point, style) for style in (*WILD_STYLES, *TAME_STYLES))
        yield from (Run(point.name, first, forced) for forced in [None, *branches])
        is_thorough = point.name in ("min", "opt") and not question.feeds
        needed = len(WILD_STYLES) - 1 if is_thorough else 1
        yield from (Run(point.name, inputs, is_spare=at >= needed) for at, inputs in enumerate(others))


class _Side:
    """One of the two models. It moves to onnx.reference once onnxruntime lacks something for it."""

    def __init__(self, case: Case, conditions: Sequence[str], reference: Reference) -> None:
        self.case, self.reference = replace(case, model=instrument.instrumented(case.model, conditions)), reference
        weights = sum(byte_size(stored.data_type, stored.dims) for stored in walk.all_tensors(case.model))
        self.memory = MEMORY + 4 * weights
        self.in_python = False

    def run(self, inputs: Inputs, tensors: Sequence[str], must_load: bool) -> Computed:
        """Unless it `must_load` in onnxruntime, any refusal to load it counts as a lack."""
        how = How(4 * RUN_SECONDS, self.memory, self.in_python)
        try:
            return self.reference.run(self.case, inputs, list(map(Ask, tensors)), how)
        except NoReference as why:
            if self.in_python or not (why.is_lack or (why.ending is Ending.NOT_LOADED and not must_load)):
                raise
            first_refusal, self.in_python = why, True
        try:
            return self.run(inputs, tensors, must_load)
        except NoReference as why:
            if why.ending is Ending.NOT_LOADED:  # onnxruntime's words tell more
                raise NoReference(first_refusal.words, why.ending) from None
            raise


class _Check:
    def __init__(self, question: Question, reference: Reference) -> None:
        original, fixed = question.original, question.fixed
        self.question, self.tolerance = question, _tolerance(original.model, question.lower_precision)
        self.conditions = instrument.steerable_conditions(original.model, fixed.model, question.decided)
        self.original, self.fixed = (_Side(case, self.conditions, reference) for case in (original, fixed))
        self.outputs = [port.name for port in original.outputs]
        self.rewritten, self.untouched = instrument.shared_tensors(original.model, fixed.model)
        shared = {*self.rewritten, *self.untouched, *(port.name for port in original.inputs)}
        self.caps = {name: cap for name, cap in question.caps.items() if name in shared}
        self.compared: set[str] = set()
        self.agreed: list[tuple[Run, float]] = []  # each with its largest difference
        self.skipped: list[NoReference] = []
        self._too_large: set[str] = set()  # points
        self._seconds: defaultdict[str, float] = defaultdict(float)  # at each point where the original has run
        self._seconds_per_element = 0.0  # of the inputs, at opt, if that took long enough to tell

    def is_worth(self, run: Run) -> bool:
        if any(why.ending is Ending.NOT_LOADED for why in self.skipped):
            return False
        if run.point == GIVEN:
            return True
        if run.point in self._too_large or self._seconds_per_element * run.elements > RUN_SECONDS:
            return False
        if run.point not in self._seconds or run.forced:
            return True
        return not run.is_spare and self._seconds[run.point] <= POINT_SECONDS

    def compare_on(self, run: Run) -> None:
        """The outputs and the rewritten tensors, and at min every tensor. Raises Differs."""
        # Beside the user's values, generated ones only test that the new model runs wherever the original does.
        counts = run.point == GIVEN or not self.question.feeds
        untouched = self.untouched if counts and run.point == "min" else []
        tensors = list(dict.fromkeys([*self.outputs, *self.rewritten, *self.caps, *untouched]))
        try:
            expected, found = self._run_both(run, tensors)
        except NoReference as why:
            self.skipped.append(why)
            if why.is_costly:
                self._too_large.add(run.point)
            return
        seconds = expected.seconds + found.seconds
        self._seconds[run.point] += seconds
        if seconds > 1 and run.point in ("opt", "opt+1"):
            self._seconds_per_element = seconds / max(1, run.elements)
        if not counts:
            return
        self.compared.update(tensors)
        shares = {name: share_of_magnitude(expected.tensors[name], found.tensors[name]) for name in tensors}
        worst = max(tensors, key=shares.__getitem__)
        if shares[worst] > self.tolerance:
            by = f" by {shares[worst]:.2g} of its magnitude" if shares[worst] < math.inf else ""
            raise Differs(f"{run.where}, {worst} differs{by}")
        self.agreed.append((run, shares[worst]))

    def _run_both(self, run: Run, tensors: Sequence[str]) -> tuple[Computed, Computed]:
        """Raises NoReference if these values show nothing."""
        inputs = {**run.inputs, **instrument.switches(self.conditions, run.forced)}
        expected = self.original.run(inputs, tensors, must_load=False)
        if any(np.max(expected.tensors[name], initial=0) > cap for name, cap in self.caps.items()):
            raise NoReference("a size is above its cap")
        if any(_is_all_nan(expected.tensors[name]) for name in self.outputs):
            raise NoReference("an output is all NaN")
        try:
            return expected, self.fixed.run(inputs, tensors, must_load=not self.original.in_python)
        except NoReference as why:
            if why.ending is Ending.OUT_OF_MEMORY:
                raise
            raise Differs(f"{run.where} the original runs and it does not: {why}") from None

    def conclusion(self) -> Equivalence:
        points = tuple(dict.fromkeys(run.point for run, _ in self.agreed if not run.forced))
        if not points:
            return Equivalence("unchecked", f"the original could not be run: {self.skipped[0]}")
        forced = {run.forced for run, _ in self.agreed}
        runtimes = ("onnx.reference" if side.in_python else "onnxruntime" for side in (self.original, self.fixed))
        return Equivalence(
            "same",
            runs=len(self.agreed),
            largest_difference=max(difference for _, difference in self.agreed),
            points=(ONLY,) if points == ("min",) and len(self.question.points) == 1 else points,
            runtimes=tuple(dict.fromkeys(runtimes)),
            forced_ifs=sum({Forced(name, True), Forced(name, False)} <= forced for name in self.conditions),
        )


def _tolerance(model: ModelProto, lower_precision: bool) -> float:
    used = {kind.tensor_type.elem_type for kind in infer.types_of(infer.inferred(model)).values()}
    used.add(TensorProto.FLOAT16 if lower_precision else TensorProto.FLOAT)
    return next(tolerance for kind, tolerance in TOLERANCES.items() if kind in used)


def _is_all_nan(value: Any) -> bool:
    is_float = isinstance(value, np.ndarray) and "float" in value.dtype.name
    return is_float and value.size > 0 and bool(np.isnan(value).all())
