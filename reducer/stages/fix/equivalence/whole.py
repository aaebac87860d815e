"""Run both whole models on the same values, at each point of the profile, and compare their tensors."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oracles.inputs import Inputs
from oracles.measure import Gap, gap_between, is_finite
from oracles.sample import Arrays
from reducer.graph.asking import Ask
from reducer.graph.generating import TAME_STYLES, WILD_STYLES, Point, Style, inputs_at
from reducer.graph.quantized import quantizes_activations
from reducer.graph.reference import Computed, Ending, NoReference
from reducer.report.fix import GIVEN, LeftOut
from reducer.stages.fix.equivalence import instrument
from reducer.stages.fix.equivalence.findings import Differs, Findings, in_words, rounding_of
from reducer.stages.fix.equivalence.instrument import Forced
from reducer.stages.fix.equivalence.pieces import is_open, ranged_tensors
from reducer.stages.fix.equivalence.question import Question
from reducer.stages.fix.equivalence.side import Runnable, Side

POINT_SECONDS = 5  # further values are tried at a point until this much processor time is spent there
LONGEST = 120  # seconds; a point that would take longer is left out
LONGEST_AT_RANDOM = 5  # a random one is not worth more
DRIFT = 10  # times the tolerance, beyond which a value has drifted away
FEW = 0.01  # of a tensor's values


@dataclass(frozen=True)
class Run:
    """One set of values for both models."""

    point: str
    inputs: Inputs
    forced: Forced | None = None
    is_spare: bool = False  # it is used only if the original has rejected all before it at this point
    longest: float = math.inf  # seconds that it is worth

    @property
    def where(self) -> str:
        return "on your inputs" if self.point == GIVEN else f"at the profile's {self.point} point"

    @property
    def elements(self) -> int:
        return sum(math.prod(given.shape) for given in self.inputs.values())


class Skipped(Exception):
    """Why a run shows nothing."""

    def __init__(self, why: str, is_failure: bool = False, is_costly: bool = False) -> None:
        super().__init__(why)
        self.is_failure, self.is_costly = is_failure, is_costly


class Whole:
    def __init__(self, question: Question, findings: Findings, parts: Runnable | None = None) -> None:
        """`parts` run in the place of the question's second model."""
        self.question, self.findings, analysis = question, findings, question.original
        self.rounding = rounding_of(set(analysis.element_types.values()), is_one_operator=False)
        changed = instrument.steerable_conditions(analysis.model, question.fixed.model)
        # Sizes further on may rest on a condition that follows from sizes, so that is not forced.
        self.conditions = [x for x in changed if x not in analysis.index.static and is_open(analysis.sizes, x)]
        self.original = Side(analysis, self.conditions)
        self.fixed = parts or Side(analysis.of(question.fixed), self.conditions)
        self._can_pin = parts is None
        self.outputs = [port.name for port in analysis.case.outputs]
        seen = {*analysis.index.position, *(port.name for port in analysis.case.inputs)}
        self.caps = [cap for piece in question.pieces for cap in piece.promise.caps if cap.tensor in seen]
        self.ranged = ranged_tensors(analysis.case) if question.rewritten else []
        self.compared: set[str] = set()
        self.agreed: list[tuple[Run, float]] = []  # each with its largest difference
        self.drifted: list[tuple[str, bool]] = []  # for each such run: what differed first, and whether widely
        self.magnified = ""  # how it differs, if only by a rounding that grew widely in most runs
        self.outputs_agree = True  # in every run
        self._skipped: dict[str, Skipped] = {}  # the first reason at each point
        self._seconds: defaultdict[str, float] = defaultdict(float)  # at each point where the original has run
        self._seconds_per_element = 0.0  # of the inputs, at opt, if that took long enough to tell

    def compare(self) -> None:
        """Raises Differs."""
        for run in self._runs():
            try:
                if self._is_worth(run):
                    self._compare_on(run)
            except Skipped as why:
                if not run.forced and (why.is_costly or run.point not in self._skipped):
                    self._skipped[run.point] = why
            except NoReference as why:  # no values would help
                self.findings.left_out.append(LeftOut("every point", f"your model cannot be loaded: {why.in_brief}"))
                return
        done = {run.point for run, _ in self.agreed if not run.forced}
        skipped = ((point, why) for point, why in self._skipped.items() if point not in done)
        self.findings.left_out += [LeftOut(point, str(why), why.is_failure) for point, why in skipped]
        wide = [why for why, is_wide in self.drifted if is_wide]
        if 2 * len(wide) > len(self.agreed) and not quantizes_activations(self.question.original.case):
            self.magnified = f"the model magnifies the rounding of rewrites that are each right: {wide[0]}"

    def _runs(self) -> Iterator[Run]:
        branches = [Forced(name, branch) for name in self.conditions for branch in (True, False)]
        for feed in self.question.feeds:
            yield from (Run(GIVEN, feed, forced) for forced in [None, *branches])
        for point in self.question.points:
            first, *others = (self._at(point, style) for style in (*WILD_STYLES, *TAME_STYLES))
            run = Run(point.name, first, longest=LONGEST_AT_RANDOM if point.is_random else LONGEST)
            yield from (replace(run, forced=forced) for forced in [None, *([] if point.is_random else branches)])
            needed = len(WILD_STYLES) - 1 if point.name in ("min", "opt") else 0 if point.is_random else 1
            yield from (replace(run, inputs=inputs, is_spare=at >= needed) for at, inputs in enumerate(others))
            if point.name == "min" and self.question.original.defaults:
                yield Run(point.name, {**first, **self._other_defaults()})

    def _at(self, point: Point, style: Style) -> Inputs:
        return inputs_at(self.question.original.case, point, style)

    def _other_defaults(self) -> Arrays:
        """Other values for the inputs that have defaults, but for integers that decide a size."""
        analysis, found = self.question.original, {}
        for name in sorted(analysis.defaults - analysis.index.sizing):
            array = analysis.array(analysis.index.initializers[name]) if name in analysis.index.initializers else None
            if array is not None:
                is_float = "float" in array.dtype.name
                other = array * 0.75 if is_float else ~array if array.dtype == bool else np.roll(array, 1)
                found[name] = np.asarray(other).astype(array.dtype)
        return found

    def _is_worth(self, run: Run) -> bool:
        if run.point == GIVEN:
            return True
        if run.point in self._skipped and self._skipped[run.point].is_costly:
            return False
        expected = self._seconds_per_element * run.elements
        if expected > run.longest:
            raise Skipped(f"it would take about {expected:,.0f} s", is_costly=True)
        if run.point not in self._seconds or run.forced:
            return True
        return not run.is_spare and self._seconds[run.point] <= POINT_SECONDS

    def _compare_on(self, run: Run) -> None:
        """The outputs and the rewritten tensors, and at min every tensor."""
        untouched = self.question.untouched if run.point == "min" else ()
        tensors = list(dict.fromkeys([*self.question.rewritten, *self.outputs, *untouched]))
        inputs = {**run.inputs, **instrument.switches(self.conditions, run.forced)}
        started = time.thread_time()
        expected = self._run_original(inputs, tensors)
        found = self._run_fixed(self.fixed, run, inputs, tensors)
        seconds, gaps = expected.seconds + found.seconds, self._gaps(expected, found, tensors)
        if wrong := [name for name, gap in gaps.items() if not gap.is_rounding]:
            why = f"{run.where}, {in_words(wrong[0], gaps[wrong[0]])}"
            may_drift = self._can_pin and not self._is_exact
            if not may_drift or not self._agrees_from_equal_values(run, inputs, expected, tensors):
                raise Differs(why)
            self.outputs_agree &= set(wrong).isdisjoint(self.outputs)
            self.drifted.append((why, self._has_drifted_widely(expected, found)))
            seconds += found.seconds  # for the run from equal values
        self._spend(run, seconds + time.thread_time() - started)
        self.compared.update(tensors)
        self.agreed.append((run, max((gap.share for gap in gaps.values() if gap.share < math.inf), default=0)))
        self.findings.agreed(expected.tensors)
        self.findings.taken.update([run.forced] if run.forced else [])
        self.findings.runtimes.update(dict.fromkeys((self.original.runtime, self.fixed.runtime)))

    def _spend(self, run: Run, seconds: float) -> None:
        """Reading and comparing large tensors can take longer than computing them."""
        self._seconds[run.point] += seconds
        if seconds > 1 and run.point in ("opt", "opt+1"):
            self._seconds_per_element = seconds / max(1, run.elements)

    @property
    def _is_exact(self) -> bool:
        """Two runtimes round the untouched nodes differently."""
        return self.question.is_exact and self.original.runtime == self.fixed.runtime

    def _gaps(self, expected: Computed, found: Computed, tensors: Sequence[str]) -> dict[str, Gap]:
        rounding = None if self._is_exact else self.rounding
        leeways = dict.fromkeys(self.question.requantized, 1)
        return {x: gap_between(expected.tensors[x], found.tensors[x], rounding, leeways.get(x, 0)) for x in tensors}

    def _run_original(self, inputs: Inputs, tensors: Sequence[str]) -> Computed:
        wanted = [*tensors, *self.ranged, *(cap.tensor for cap in self.caps)]
        try:
            expected = self.original.run(inputs, list(map(Ask, wanted)))
        except NoReference as why:
            if why.ending is Ending.NOT_LOADED:
                raise
            if why.is_costly:
                raise Skipped(f"your model is too large to run here: {why.in_brief}", is_costly=True) from None
            analysis = self.question.original
            is_users = analysis.surroundings.ranged.issuperset(analysis.case.shapes)  # else the sizes are made up
            raise Skipped(f"your model fails: {why.in_brief}", is_failure=is_users) from None
        if any(cap.is_passed(expected.tensors) for cap in self.caps):
            raise Skipped("a size is above its cap")
        if not all(is_finite(expected.tensors[name]) for name in self.ranged):
            raise Skipped("your model gives a dynamic quantizer what is not finite")
        if any(_is_all_nan(expected.tensors[name]) for name in self.outputs):
            raise Skipped("an output of your model is all NaN")
        return expected

    def _run_fixed(self, side: Runnable, run: Run, inputs: Inputs, tensors: Sequence[str]) -> Computed:
        try:
            return side.run(inputs, list(map(Ask, tensors)), must_load=not self.original.in_python)
        except NoReference as why:
            if why.ending is Ending.OUT_OF_TIME and side.in_python:
                raise Skipped("onnx.reference is too slow for it", is_costly=True) from None
            raise Differs(f"{run.where} the original runs and it does not: {why.in_brief}") from None

    def _agrees_from_equal_values(self, run: Run, inputs: Inputs, expected: Computed, tensors: Sequence[str]) -> bool:
        """A quantizer or a comparison makes a whole step of a right rounding.

        So the new model is run again, with whatever reads a rewritten tensor given the original's values.
        """
        pins = {name: expected.tensors[name] for name in self.question.rewritten}
        fixed, renamed = instrument.pinned(self.question.fixed.model, pins)
        side = Side(self.question.original.of(replace(self.question.fixed, model=fixed)), self.conditions)
        found = self._run_fixed(side, run, {**inputs, **renamed}, tensors)
        return all(gap.is_rounding for gap in self._gaps(expected, found, tensors).values())

    def _has_drifted_widely(self, expected: Computed, found: Computed) -> bool:
        loose = replace(self.rounding, rtol=DRIFT * self.rounding.rtol, atol=DRIFT * self.rounding.atol)
        return any(
            gap_between(expected.tensors[x], found.tensors[x], loose).wrong > FEW
            for x in expected.tensors
            if x in found.tensors
        )


def _is_all_nan(value: Any) -> bool:
    is_float = isinstance(value, np.ndarray) and "float" in value.dtype.name
    return is_float and value.size > 0 and bool(np.isnan(value).all())
