"""Run the saved parts in a row, TensorRT's as engines, and compare the outputs with those of the user's model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from oracles.comparison import Comparison, Difference
from oracles.measure import measure
from oracles.sample import Arrays, Sample
from oracles.targets.wrong_result import describe
from oracles.worker.measure import tensors_among
from reducer.graph.case import Case
from reducer.graph.reference import NoReference
from reducer.graph.samples import sample_of
from reducer.rewrites.analysis import Analysis
from reducer.stages.compare.inputs import why_not_comparable
from reducer.stages.fix.building import Building
from reducer.stages.fix.engine_runs import (
    EngineRuns,
    Ran,
    at_each_point,
    held_to,
    how_it_compares,
    in_tolerance,
    why_none_runs,
    without_tf32,
)
from reducer.stages.fix.equivalence.faithful import faithful
from reducer.stages.fix.split.check import holding_profiles
from reducer.stages.fix.split.files import Saved


class _Failed(Exception):
    """How a part failed when it was run."""


def run_in_a_row(original: Analysis, saved: Sequence[Saved], building: Building) -> EngineRuns:
    runner, whole = building.runner, original.case
    if why := why_none_runs(whole, runner, building.watcher):
        return EngineRuns(why_none=why)
    engines = [one.part.case for one in saved if one.part.in_tensorrt]
    if why := next(filter(None, map(runner.why_not_fed, engines)), ""):
        return EngineRuns(not_compared=why)
    if any(port.container for port in whole.inputs):
        return EngineRuns(not_compared=why_not_comparable(whole))
    points = (
        (point, _if_within(whole, case)) for point, case in at_each_point(faithful(original), building.feeds, runner)
    )
    return held_to(whole, _Row(saved, bool(why_not_comparable(whole)), building), points)


def _if_within(whole: Case, case: Case | str) -> Case | str:
    is_outside = isinstance(case, Case) and not holding_profiles(whole, sample_of(case).values)
    return "they are outside the profile" if is_outside else case


@dataclass(frozen=True)
class _Row:
    saved: Sequence[Saved]
    is_random: bool
    building: Building

    def run(self, point: str, case: Case) -> Ran:
        self.building.watcher.working(f"running the parts as engines: {point}", case)
        return self._ran(self.saved, sample_of(case))

    def run_without_tf32(self, case: Case) -> Ran | None:
        requests = [without_tf32(one.request, self.building.runner) for one in self.saved]
        strict = [replace(one, request=request) for one, request in zip(self.saved, requests) if request]
        return self._ran(strict, sample_of(case)) if all(requests) else None

    def _ran(self, saved: Sequence[Saved], sample: Sample) -> Ran:
        try:
            comparison = _compared(saved, sample, self.is_random, self.building)
        except _Failed as how:
            return Ran(False, str(how))
        if not comparison.is_right and comparison.worst:
            return Ran(False, describe(comparison.worst), comparison)
        return Ran(True, in_tolerance(comparison, sample), comparison)


def _compared(saved: Sequence[Saved], sample: Sample, is_random: bool, building: Building) -> Comparison:
    """A model that draws random numbers has no outputs to expect, so each engine is held to its own part."""
    values, differences = dict(sample.values), list[Difference]()
    for one in saved:
        given = {port.name: values[port.name] for port in one.part.case.inputs}
        if not one.part.in_tensorrt:
            values |= _in_reference(one, given, building)
            continue
        made = _as_engine(one, replace(sample, values=given, expected=None), building)
        if is_random and not why_not_comparable(one.part.case):
            differences += measure(_in_reference(one, given, building), made, sample.tolerance).differences
        values |= made
    return Comparison(tuple(differences)) if is_random else measure(sample.expected or {}, values, sample.tolerance)


def _in_reference(one: Saved, given: Arrays, building: Building) -> Arrays:
    try:
        return tensors_among(building.runner.reference.run_file(one.request.model, one.request.weights, given).tensors)
    except NoReference as why:
        raise _Failed(f"{one.name} fails on what the engines before it made: {why.in_brief}") from None


def _as_engine(one: Saved, sample: Sample, building: Building) -> Arrays:
    """In the types and ranks that the part declares, as run.py hands them on."""
    request = replace(one.request, keep_engine=True)
    seen, made, _ = building.runner.produce(request, sample)
    if made is None and seen.reused:
        seen, made, _ = building.runner.produce(one.request, sample, fresh=True)
    if made is None or any(port.name not in made for port in request.outputs):
        raise _Failed(f"with {one.name}, {how_it_compares(seen, sample)}")
    shaped = {
        x.name: made[x.name].reshape(()) if not x.dims and made[x.name].size == 1 else made[x.name]
        for x in request.outputs
    }
    return {port.name: shaped[port.name].astype(port.dtype or shaped[port.name].dtype) for port in request.outputs}
