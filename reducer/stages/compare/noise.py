"""A deep model can amplify its rounding to just beyond the default tolerance. That is no fault of the builder's."""

from dataclasses import replace

from oracles.measure import measure
from oracles.observation import Observation
from oracles.precision import Precision
from oracles.worker.measure import tensors_among
from reducer.graph.case import Case
from reducer.graph.reference import NoReference
from reducer.graph.rounded import with_fewer_bits
from reducer.graph.samples import sample_of
from reducer.runner.runner import Runner
from reducer.stages.compare.inputs import TOLERANCES

BITS = {Precision.BF16: 8, Precision.FP16: 11, Precision.TF32: 11}  # of the significand
SLIGHT = 4  # times the tolerance; beyond that it matters to the user, whatever its cause
LUCK = 4  # times the error of one way of rounding, which another may reach


def without_noise(case: Case, seen: Observation, runner: Runner) -> Observation:
    """The same, but right if each error is slight, and the reference has one like it once that rounds as much."""
    sample, comparison = sample_of(case), seen.comparison
    bits = next((count for kind, count in BITS.items() if TOLERANCES[kind] == sample.tolerance.rtol), None)
    wrong = [one for one in comparison.differences if one.kind] if comparison else []
    if not (comparison and wrong and bits and sample.tolerance.scales):
        return seen
    if any(one.kind != "values" or one.times > SLIGHT for one in wrong):
        return seen
    try:
        exact, rounded = (
            tensors_among(runner.reference.run(one, sample.values).tensors)
            for one in (case, with_fewer_bits(case, bits))
        )
    except NoReference:  # so nothing excuses it
        return seen
    noise = {one.output: one.times for one in measure(exact, rounded, sample.tolerance).differences}
    if any(exact[one.output].dtype.kind != "f" or one.times > LUCK * noise[one.output] for one in wrong):
        return seen
    return replace(seen, comparison=comparison.excused())
