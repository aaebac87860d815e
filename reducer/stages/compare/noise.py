"""How far a model's own rounding moves its outputs. A deep model amplifies it, which is no builder's fault."""

from dataclasses import replace

from oracles.comparison import Difference
from oracles.measure import measure
from oracles.observation import Observation
from oracles.precision import Precision
from oracles.worker.measure import tensors_among
from reducer.graph.case import Case
from reducer.graph.reference import NoReference
from reducer.graph.rounded import with_fewer_bits
from reducer.graph.samples import sample_of
from reducer.runner.runner import Runner
from reducer.stages.compare.inputs import lowest_precision

# Of the significand. Float32 has 24, of which a long sum in another order changes the last few.
BITS = {Precision.BF16: 8, Precision.FP16: 11, Precision.TF32: 11, Precision.FP32: 21}
SLIGHT = 4  # times the tolerance; beyond that it matters to the user, whatever its cause
LUCK = 4  # times the error of one way of rounding, which another may reach


def is_rounding(case: Case, seen: Observation, runner: Runner) -> bool:
    """Whether the reference has errors like all those seen, once it rounds to the lowest precision in use."""
    sample, wrong, bits = sample_of(case), _wrong(seen), BITS.get(lowest_precision(case, runner.traits))
    if not wrong or not bits or any(one.kind != "values" for one in wrong):
        return False
    try:
        both = (runner.reference.run(one, sample.values) for one in (case, with_fewer_bits(case, bits)))
        exact, rounded = (tensors_among(computed.tensors) for computed in both)
    except NoReference:  # so nothing shows that it is
        return False
    noise = {one.output: one.times for one in measure(exact, rounded, sample.tolerance).differences}
    return all(exact[one.output].dtype.kind == "f" and one.times <= LUCK * noise[one.output] for one in wrong)


def without_noise(case: Case, seen: Observation, runner: Runner) -> Observation:
    """The same, but right if it is rounding, and only just beyond a tolerance that the user did not choose."""
    is_slight = sample_of(case).tolerance.scales and all(one.times <= SLIGHT for one in _wrong(seen))
    if seen.comparison and is_slight and is_rounding(case, seen, runner):
        return replace(seen, comparison=seen.comparison.excused())
    return seen


def _wrong(seen: Observation) -> list[Difference]:
    return [one for one in seen.comparison.differences if one.kind] if seen.comparison else []
