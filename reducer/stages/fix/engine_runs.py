"""Run a saved model as an engine, at min, opt and max, and compare it with the original in the reference."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from oracles.backends.backend import Traits
from oracles.backends.comparing.subject import SwitchKind
from oracles.comparison import Comparison
from oracles.errors import UsageError
from oracles.logs.usage import engine_seconds
from oracles.observation import Observation
from oracles.request import Request
from oracles.sample import Arrays, Sample
from oracles.targets.failures import machine_fault
from oracles.targets.wrong_result import describe
from reducer.graph.case import Case
from reducer.graph.feeds import check_within
from reducer.graph.generating import Point, point_of
from reducer.graph.reference import NoReference
from reducer.graph.samples import expecting, sample_of
from reducer.report.cost import ENGINE, Figure
from reducer.report.fix import GIVEN, Fix, LeftOut
from reducer.rewrites.analysis import Analysis
from reducer.runner.runner import Runner
from reducer.stages.compare.inputs import at_point, tolerance_for, why_not_comparable, with_each
from reducer.stages.control import check_still_working, why_no_engine_runs
from reducer.stages.fix.equivalence.faithful import faithful
from reducer.stages.shortcuts import ENGINE_RAN
from reducer.stages.watcher import Watcher


@dataclass(frozen=True)
class EngineRuns:
    why_none: str = ""  # no engine runs here
    not_compared: str = ""  # one does, but there is nothing to hold it to
    points: tuple[str, ...] = ()  # at which it was right
    left_out: tuple[LeftOut, ...] = ()
    said: str = ""  # the worst that a comparison showed
    wrong_on: Sample | None = None
    seconds: float | None = None  # at opt
    in_tf32: float = 0.0  # times the tolerance, where it was right only with TF32 off

    def right_at(self, point: str) -> "EngineRuns":
        return replace(self, points=tuple(dict.fromkeys([*self.points, point])))

    def wrong_at(self, point: str, sample: Sample, how: str) -> "EngineRuns":
        where = "on your inputs" if point == GIVEN else f"at {point}"
        return replace(self, said=f"{where}, {how}", wrong_on=sample)

    def leaving_out(self, point: str, why: str) -> "EngineRuns":
        return replace(self, left_out=(*self.left_out, LeftOut(point, why)))

    def with_tf32(self, comparison: Comparison | None) -> "EngineRuns":
        worst = comparison and comparison.worst
        return replace(self, in_tf32=max(self.in_tf32, worst.times if worst else 0))

    @property
    def in_words(self) -> str:
        if not self.in_tf32 or self.wrong_on:
            return self.said
        return f"{self.said}, with `--noTF32`; TF32's rounding, the default, reaches {self.in_tf32:.2g} times that"


class Ran(NamedTuple):
    """What the engine, or the parts in a row, made of one sample."""

    is_right: bool
    said: str
    comparison: Comparison | None = None
    seconds: float | None = None

    @property
    def largest(self) -> float:
        return _largest(self.comparison)


class Engines(Protocol):
    def run(self, point: str, case: Case) -> Ran:
        """On the case's sample."""

    def run_without_tf32(self, case: Case) -> Ran | None:
        """None if the builder has no such switch, or it is off already."""


def held_to(original: Case, engines: Engines, points: Iterable[tuple[str, Case | str]]) -> EngineRuns:
    """Stops at the first point that is wrong. `points` are as `at_each_point` gives them."""
    runs, largest = EngineRuns(), -1.0
    for point, case in points:
        if isinstance(case, str):
            runs = runs.leaving_out(point, case)
            continue
        ran, sample = engines.run(point, case), sample_of(case)
        if point == "opt" and runs.seconds is None:
            runs = replace(runs, seconds=ran.seconds)
        again = engines.run_without_tf32(case) if _may_be_tf32(ran.comparison, original, sample) else None
        if again and again.is_right:
            runs, ran = runs.with_tf32(ran.comparison), again
        if not ran.is_right:
            return runs.wrong_at(point, sample, ran.said)
        if ran.largest > largest:
            runs, largest = replace(runs, said=ran.said), ran.largest
        runs = runs.right_at(point)
    return runs if runs.points else replace(runs, not_compared=runs.left_out[0].why)


def run_engines(
    original: Analysis, saved: Request, feeds: Sequence[Arrays], runner: Runner, watcher: Watcher
) -> EngineRuns:
    if why := why_none_runs(original.case, runner, watcher):
        return EngineRuns(why_none=why)
    if why := why_not_comparable(original.case) or runner.why_not_fed(original.case):
        return EngineRuns(not_compared=why)
    points = at_each_point(replace(faithful(original), profiles=saved.profiles), feeds, runner)
    return held_to(original.case, _OneEngine(saved, runner, watcher), points)


@dataclass(frozen=True)
class _OneEngine:
    saved: Request
    runner: Runner
    watcher: Watcher

    def run(self, point: str, case: Case) -> Ran:
        self.watcher.working(f"running the engine: {point}", case)
        seen = self.runner.build(replace(self._request(case), measure=True, keep_engine=True))
        if seen.reused and not seen.is_right:
            again = self.runner.build(self._request(case), fresh=True)
            seen = seen if seen.comparison and machine_fault(again, self.runner.traits.opaque) else again
        if fault := machine_fault(seen, self.runner.traits.opaque):
            check_still_working(case, self.runner, fault)
        return _ran(seen, case)

    def run_without_tf32(self, case: Case) -> Ran | None:
        strict = without_tf32(self._request(case), self.runner)
        return _ran(self.runner.build(replace(strict, keep_engine=True)), case) if strict else None

    def _request(self, case: Case) -> Request:
        return replace(self.saved, profiles=case.profiles, sample=case.sample, timeout=self.runner.limits.timeout)


def _ran(seen: Observation, case: Case) -> Ran:
    return Ran(seen.is_right, how_it_compares(seen, sample_of(case)), seen.comparison, engine_seconds(seen.output))


def _may_be_tf32(comparison: Comparison | None, original: Case, sample: Sample) -> bool:
    """Whether only small values of large tensors are off, as by rounding. `--compare` has its own tolerance."""
    wrong = [difference for difference in comparison.differences if difference.kind] if comparison else []
    is_slight = all(one.kind == "values" and one.share <= sample.tolerance.rtol for one in wrong)
    return bool(wrong) and is_slight and original.sample is None


def without_tf32(request: Request, runner: Runner) -> Request | None:
    """None if the builder has no such switch, or it is off already."""
    switch = next((one for one in runner.switches(request.flags) if one.kind is SwitchKind.NO_TF32), None)
    return replace(request, flags=switch.flags) if switch else None


def why_none_runs(case: Case, runner: Runner, watcher: Watcher) -> str:
    """Empty if this builder hands back the outputs of what it builds."""
    traits = runner.traits
    if traits.compares_itself or not (traits.is_onnxruntime or traits.runs_engines):
        return "this builder cannot be given values for it"
    return "" if traits.is_onnxruntime else why_no_engine_runs(case, runner, watcher)


def with_runs(fix: Fix, runs: EngineRuns) -> Fix:
    """A model that builds, but runs wrongly, is not called a fix."""
    fix = replace(fix, no_engine=runs.why_none, not_compared=runs.not_compared)
    fix = replace(fix, engine_points=runs.points, engine_left_out=runs.left_out)
    if runs.said:
        fix = replace(fix, engine_ran=True, comparison=runs.in_words)
    if fix.cost and runs.seconds is not None:
        seconds = replace(fix.cost.seconds, after=Figure(runs.seconds, ENGINE))
        fix = replace(fix, cost=replace(fix.cost, seconds=seconds))
    return replace(fix, status="unchecked") if runs.wrong_on else fix


def engine_ran_in(build: Observation, traits: Traits) -> bool | None:
    """None where the builder is the user's own code, which may or may not run it."""
    return bool(ENGINE_RAN.search(build.output)) or (None if traits.opaque or traits.in_process else False)


def at_each_point(case: Case, feeds: Sequence[Arrays], runner: Runner) -> Iterator[tuple[str, Case | str]]:
    """Each with its expected outputs, or else why there are none. A sample of the case's own gives the tolerance."""
    tolerance = case.sample.tolerance if case.sample else replace(tolerance_for(case, runner), scales=False)
    distinct: dict[str, Point] = {}
    for point in (point_of(profile, name) for profile in case.profiles for name in ("opt", "min", "max")):
        distinct.setdefault(repr((point.shapes, point.values)), point)
    sources: list[Arrays | Point] = [*feeds, *distinct.values()]
    for wanted in sources:
        name = wanted.name if isinstance(wanted, Point) else GIVEN
        try:
            if isinstance(wanted, Point):
                fed = at_point(case, wanted, feeds, tolerance, runner.reference)
            else:
                fed = next(with_each(case, [wanted], tolerance))
                check_within([wanted], [profile.shapes for profile in fed.profiles])
            yield name, expecting(fed, runner.reference)
        except (UsageError, NoReference) as error:
            yield name, str(error)


def _largest(comparison: Comparison | None) -> float:
    return max((difference.largest for difference in comparison.differences), default=0) if comparison else 0


def in_tolerance(comparison: Comparison, sample: Sample) -> str:
    return f"the largest difference is {_largest(comparison):.3g}, within {sample.tolerance}"


def how_it_compares(seen: Observation, sample: Sample) -> str:
    if not seen.is_right and not seen.comparison:
        return f"it fails when it is run: {seen.exception[:200] or seen.fault or seen.output[-200:]}"
    if seen.comparison is None or (worst := seen.comparison.worst) is None:
        return "your own comparison passed on the saved file"
    start = "the saved file was run, and compared with your model in unoptimized onnxruntime"
    if worst.kind:
        return f"{start}: {describe(worst)}"
    return f"{start}: {in_tolerance(seen.comparison, sample)}"
