"""What the report says of a comparison."""

from dataclasses import replace

from oracles.sample import LARGEST_HALF
from reducer.graph import values
from reducer.graph.samples import sample_of
from reducer.passes.values import round_scalars, with_tensors
from reducer.report import privacy
from reducer.report.comparison import Compared
from reducer.report.data import NOT_ANONYMOUS, Blame, Report
from reducer.stages.compare.cause import Causes
from reducer.stages.compare.search import Diagnosed
from reducer.stages.load import Loaded

ROUNDING = 1e-5  # of an output's magnitude


def with_comparison(report: Report, found: Diagnosed, run: Loaded) -> Report:
    """What only a comparison can tell, and the rest in its words."""
    sample, is_last = sample_of(report.case), report.case is found.case
    seen = found.wrong.seen
    if report.case is not found.wrong.case:  # as the journal has it
        seen = Causes(run, replace(found.policy, deadline=None)).observe(report.case)
    before = found.wrong.seen.comparison
    compared = Compared(
        sample.tolerance,
        result=seen.comparison.worst if seen.comparison else None,
        original=before.worst if before else None,
        cure=found.cause.words if found.cause and is_last else "",
        by_precision=bool(found.cause and found.cause.is_precision),
        marks=found.located.marks,
        hidden=found.located.hidden,
    )
    needs, public = (
        tuple(f"is right {line.removeprefix('builds ')}" for line in lines)
        for lines in (report.explanation.needs, report.explanation.public_needs)
    )
    # The nearest model that is right would need inputs of its own.
    explanation = replace(report.explanation, needs=needs, public_needs=public, passing=None)
    explanation = replace(explanation, blame=_blame(compared, explanation.blame))
    return replace(report, compared=compared, kept=_kept(report, found, run), explanation=explanation)


def _kept(report: Report, found: Diagnosed, run: Loaded) -> tuple[str, ...]:
    if report.no_zip == NOT_ANONYMOUS:
        return ()
    case, scalars = report.case, round_scalars(report.case)
    choices = run.settings.keep_names, run.settings.keep_weights, found.policy.keep_io
    ones = {name: values.filled(one.data_type, one.dims, (1,)) for name, one in scalars.items()}
    lines = privacy.kept(with_tensors(case, ones), *choices)
    lines += [line for line in report.kept if line not in privacy.kept(case, *choices)]
    rows = (
        ("the one-digit constants", scalars, "they are part of the formula"),
        ("the input values of", sorted(sample_of(case).private), "the error was not seen with synthetic ones"),
    )
    lines += [f"{what} {', '.join(f'`{name}`' for name in names)}: {why}" for what, names, why in rows if names]
    return tuple(lines)


def _blame(compared: Compared, usual: Blame) -> Blame:
    result, cure = compared.result, compared.cure
    if result and result.kind == "values" and result.share < ROUNDING:
        return Blame("unknown", "the error is within the rounding of float32, so the tolerance may be too tight")
    if result and result.overflow:
        return Blame("unsupported", f"the model computes values beyond {LARGEST_HALF:,.0f}, the largest in float16")
    if cure and compared.by_precision:
        return Blame("unknown", f"it is right {cure}, so either the model needs that precision or a kernel is at fault")
    if cure:
        return Blame("builder", f"the model is right {cure}, which should not change what it computes")
    return usual
