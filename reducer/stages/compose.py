"""Gather what the stages found into the report."""

from dataclasses import replace

from oracles.backends.backend import Traits
from reducer.clock import Clock
from reducer.graph.case import SHAREABLE_BYTES
from reducer.report import privacy
from reducer.report.data import NOT_ANONYMOUS, Explanation, Moment, Report, Repro
from reducer.settings import Settings
from reducer.stages.compare.account import kept_with_values
from reducer.stages.confirm import Confirmed
from reducer.stages.minimize import Minimized

USERS_TACTICS = "the tactics that were timed for its layers, in `timing.cache`: the error was not seen without them"
TOO_LARGE = "the model still has over 64 MiB of weights, which may be real, so it is not safe to share"


def why_no_zip(confirmed: Confirmed) -> str:
    """Empty when the result may be shared."""
    if not confirmed.anonymous:
        return NOT_ANONYMOUS
    return TOO_LARGE if confirmed.request.weights.files or len(confirmed.request.model) > SHAREABLE_BYTES else ""


def compose(
    so_far: Report,
    minimized: Minimized,
    confirmed: Confirmed,
    explanation: Explanation,
    repro: Repro | None,
    settings: Settings,
    clock: Clock,
    builder: Traits,
) -> Report:
    case, progress = confirmed.case, so_far.progress
    if case is not minimized.case:
        progress += (Moment(progress[-1].seconds, progress[-1].builds, case.nodes),)
    choices = settings.keep_names, settings.keep_weights, minimized.policy.keep_io
    kept = kept_with_values(case, *choices) if case.sample else privacy.kept(case, *choices)
    # onnxruntime is run on the values of any input, and the other builders take only those of shape tensors.
    told = case.values if builder.is_onnxruntime and not case.sample else confirmed.request.shape_inputs
    kept += privacy.kept_in_profile(case, told)
    if confirmed.has_users_tactics:
        kept.append(USERS_TACTICS)
    if repro:
        kept += privacy.kept_in_command(repro.recipe, case, repro.of_own_program)
    return replace(
        so_far,
        case=case,
        signature=confirmed.failure,
        model=b"" if confirmed.request.weights.files else confirmed.request.model,
        shape_inputs=confirmed.request.shape_inputs,
        reason=clock.ran_out if minimized.out_of_time and confirmed.reason == minimized.reason else confirmed.reason,
        confirmed=True,
        progress=progress,
        rate=minimized.rate,
        keeps_io=minimized.policy.keep_io,
        explanation=explanation,
        kept=tuple(kept) if confirmed.anonymous else (),
        repro=repro,
        no_zip=why_no_zip(confirmed),
    )
