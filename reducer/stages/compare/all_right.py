"""What is said of a model that no run showed to be wrong."""

from collections.abc import Sequence

from oracles.backends.backend import Traits
from oracles.targets.wrong_result import describe
from reducer.graph.samples import sample_of
from reducer.graph.start import UserModel
from reducer.report.fix_words import count
from reducer.stages.compare.provoking import Run


def values_in_words(model: UserModel, runs: Sequence[Run]) -> str:
    return "your inputs" if model.feeds else "its inputs" if sample_of(runs[0].case).private else "generated inputs"


def closeness(runs: Sequence[Run]) -> list[str]:
    """Lines that tell how far the outputs were from the reference's."""
    comparisons = [run.seen.comparison for run in runs if run.seen.comparison]
    differences = [difference for comparison in comparisons for difference in comparison.differences]
    largest = max((difference.largest for difference in differences), default=0)
    lines = [f"The largest difference is {largest:.3g}."]
    if largest:
        nearest = max(differences, key=lambda difference: difference.times)
        lines.append(f"Nearest to the tolerance: {describe(nearest)}.")
        if nearest.times > 1 and sample_of(runs[0].case).tolerance.scales:
            lines.append("That is the model's own rounding: onnxruntime is off by about as much once it rounds alike.")
    if ties := max(run.seen.near_ties for run in runs):
        lines.append(f"At near ties, {count(ties, 'value')} fell otherwise by rounding; all that follows is right.")
    if not all(comparison.reference_finite for comparison in comparisons):
        lines.append("Unoptimized onnxruntime itself gives NaN or Inf, which comes from the model or its inputs.")
    return lines


def is_right(model: UserModel, runs: Sequence[Run], builder: Traits) -> str:
    name, values = model.source.name, values_in_words(model, runs)
    if not any(run.seen.comparison for run in runs):
        return f"{name} passes {builder.name} on {values}, so there is nothing to reduce."
    tolerance = sample_of(runs[0].case).tolerance
    ways = ["the flags of your failing command", "a tighter --rtol and --atol", "other --inputs"]
    if builder.has_timing_cache:
        ways += ["--repeat 10 for further builds", "your own engine with --loadEngine=FILE"]
    return "\n".join(
        [
            f"{name} is right with {builder.name} on {values}, within {tolerance}, so there is nothing to reduce.",
            f"Try {', '.join(ways[:-1])}, or {ways[-1]}.",
            f"What was tried: {_tried(runs)}.",
            *closeness(runs),
        ]
    )


def _tried(runs: Sequence[Run]) -> str:
    first = [run for run in runs if not run.attempt and not run.forced]
    named = ", ".join(run.values for run in first if run.values)
    sets = count(len(first), "set") + " of values" + (f" ({named})" if named else "")
    tried = f"{sets} on {count(1 + max(run.attempt for run in runs), 'build')} with your flags"
    if not (last := runs[-1]).forced:
        return tried
    return f"{tried}, and on one {last.forced}" if last.seen.is_right else f"{tried}; none could be run {last.forced}"
