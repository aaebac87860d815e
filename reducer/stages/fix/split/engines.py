"""Run the saved parts in a row, TensorRT's as engines, and compare the outputs with those of the user's model."""

from collections.abc import Sequence
from dataclasses import replace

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
    at_each_point,
    how_it_compares,
    may_be_tf32,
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
    runs, largest, is_random = EngineRuns(), 0.0, bool(why_not_comparable(whole))
    for point, case in at_each_point(faithful(original), building.feeds, runner):
        if isinstance(case, Case) and not holding_profiles(whole, sample_of(case).values):
            case = "they are outside the profile"
        if isinstance(case, str):
            runs = runs.leaving_out(point, case)
            continue
        building.watcher.working(f"running the parts as engines: {point}", case)
        sample = sample_of(case)
        try:
            comparison = _compared(saved, sample, is_random, building)
            if may_be_tf32(comparison, whole, sample) and (strict := _without_tf32(saved, building)):
                again = _compared(strict, sample, is_random, building)
                runs, comparison = (runs.with_tf32(comparison), again) if again.is_right else (runs, comparison)
        except _Failed as how:
            return runs.wrong_at(point, sample, str(how))
        if not comparison.is_right and comparison.worst:
            return runs.wrong_at(point, sample, describe(comparison.worst))
        largest = max([largest, *(difference.largest for difference in comparison.differences)])
        said = f"the largest difference is {largest:.3g}, within {sample.tolerance}"
        runs = replace(runs.right_at(point), said=said)
    return runs if runs.points else replace(runs, not_compared=runs.left_out[0].why)


def _without_tf32(saved: Sequence[Saved], building: Building) -> list[Saved]:
    """Empty if the builder has no such switch."""
    requests = [without_tf32(one.request, building.runner) for one in saved]
    return [replace(one, request=request) for one, request in zip(saved, requests) if request] if all(requests) else []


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
    seen, made = building.runner.produce(request, sample)
    if made is None and seen.reused:
        seen, made = building.runner.produce(one.request, sample, fresh=True)
    if made is None or any(port.name not in made for port in request.outputs):
        raise _Failed(f"with {one.name}, {how_it_compares(seen, sample)}")
    shaped = {
        x.name: made[x.name].reshape(()) if not x.dims and made[x.name].size == 1 else made[x.name]
        for x in request.outputs
    }
    return {port.name: shaped[port.name].astype(port.dtype or shaped[port.name].dtype) for port in request.outputs}
