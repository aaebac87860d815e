"""What the report says of a comparison."""

from dataclasses import replace

from oracles.backends.comparing.subject import SwitchKind
from oracles.observation import Observation
from oracles.worker.measure import LARGEST_HALF
from reducer.graph import values
from reducer.graph.case import Case
from reducer.graph.layer_norms import spelled_layer_norms
from reducer.graph.samples import sample_of
from reducer.passes.values import real_values, round_scalars, with_tensors
from reducer.report import privacy
from reducer.report.comparison import Compared
from reducer.report.data import Blame, Report
from reducer.runner.runner import Runner
from reducer.stages.compare.noise import is_rounding
from reducer.stages.compare.search import Diagnosis
from reducer.stages.failing import Failing
from reducer.stages.minimize import Minimized

ROUNDING = 1e-5  # of an output's magnitude


def with_comparison(report: Report, failing: Failing, last: Minimized, diagnosis: Diagnosis, runner: Runner) -> Report:
    """Add what only a comparison can tell."""
    seen: Observation | None = failing.seen
    if report.case is not failing.case:  # as the journal has it
        seen = runner.observe(replace(last.policy, deadline=None).trial(report.case, runner))
    cause = diagnosis.cause
    by_precision = bool(cause and cause.is_precision)
    result_is_rounding = seen is not None and is_rounding(report.case, seen, runner)
    compared = Compared(
        sample_of(report.case).tolerance,
        result=seen.comparison.worst if seen and seen.comparison else None,
        original=failing.seen.comparison.worst if failing.seen.comparison else None,
        cure=cause.words if cause and report.case is last.case else "",
        by_precision=by_precision,
        by_rounding=diagnosis.is_rounding and (by_precision or result_is_rounding),
        marks=diagnosis.located.marks,
        hidden=diagnosis.located.hidden,
        forced=diagnosis.forced,
        builds_up_beyond=sample_of(failing.case).tolerance if diagnosis.located.tighter else None,
        only_when_forced=bool(failing.forced),
        in_layer_norm=bool(cause and cause.kind is SwitchKind.FP32) and _is_in_layer_norm(report.case, failing.case),
    )
    blame = _blame(compared, result_is_rounding, report.explanation.blame)
    return replace(report, compared=compared, explanation=replace(report.explanation, blame=blame))


def kept_with_values(case: Case, keep_names: bool, keep_weights: bool, keep_io: bool) -> list[str]:
    """As `privacy.kept`, for a case that has input values, and in which round numbers were left alone."""
    scalars = round_scalars(case)
    ones = {name: values.filled(tensor.data_type, tensor.dims, (1,)) for name, tensor in scalars.items()}
    lines = privacy.kept(with_tensors(case, ones), keep_names, keep_weights, keep_io)
    rows = (
        ("the one-digit constants", scalars, "they are part of the formula"),
        ("the input values of", real_values(case), "the error was not seen with synthetic ones"),
    )
    return lines + [f"{what} {', '.join(f'`{name}`' for name in names)}: {why}" for what, names, why in rows if names]


def _is_in_layer_norm(result: Case, original: Case) -> bool:
    """Whether the result holds the square of a LayerNorm that the user's model spells out."""
    kept = set(result.provenance.origins(result.model))
    return any(original.provenance.origin(norm.square) in kept for norm in spelled_layer_norms(original.index).values())


def _blame(compared: Compared, result_is_rounding: bool, usual: Blame) -> Blame:
    result, cure = compared.result, compared.cure
    if compared.by_rounding:
        cured = f", and is right {cure}" if cure else ""
        return Blame("unsupported", f"the model amplifies its rounding, in onnxruntime too{cured}")
    if result and result.kind == "values" and result.share < ROUNDING:
        return Blame("unknown", "the error is within the rounding of float32, so the tolerance may be too tight")
    if result and result.overflow:
        return Blame("unsupported", f"the model computes values beyond {LARGEST_HALF:,.0f}, the largest in float16")
    if cure and compared.by_precision:
        return Blame("unknown", f"it is right {cure}, so either the model needs that precision or a kernel is at fault")
    if result_is_rounding:
        return Blame("unknown", "rounding alone moves the result as far in onnxruntime, so it shows no bug")
    if cure:
        return Blame("builder", f"the model is right {cure}, which should not change what it computes")
    return usual
