"""The minimizer: the smallest case that a target still wants. It touches no file."""

from dataclasses import dataclass, replace

from oracles.logs.signature import Signature
from oracles.targets.verdict import Target
from reducer.graph.case import Case
from reducer.passes import FINE_POLISH, Pass, Passes, without
from reducer.report.data import Blame
from reducer.runner.runner import Runner
from reducer.runner.trial import OutOfTime
from reducer.stages.minimize.assumptions import AssumptionChecks
from reducer.stages.minimize.descent import Descent
from reducer.stages.minimize.space import CaseProposal
from reducer.stages.policy import BuildPolicy
from reducer.stages.watcher import Watcher

WORTH_CHECKING = 16  # nodes left after locating


@dataclass(frozen=True)
class Minimized:
    history: tuple[Case, ...]  # the start, and each accepted case
    target: Target
    failure: Signature  # as the last case showed it
    policy: BuildPolicy  # as they ended, since the search may have had to be more careful
    reason: str  # why the last case is not minimal; empty if it is
    out_of_time: bool  # that is why
    anonymous: bool  # every pass that hides something has had its turn on it
    rate: tuple[int, int] | None  # (failures, builds), for an intermittent failure
    cures: tuple[CaseProposal, ...]  # single edits of it after which a whole build succeeded
    others: tuple[tuple[Signature, Case], ...]  # other failures met on the way, each with its smallest example
    misread: Blame | None = None  # where the cause is a node that the parser misreads

    @property
    def case(self) -> Case:
        return self.history[-1]


def minimize(
    case: Case, target: Target, passes: Passes, runner: Runner, policy: BuildPolicy, watcher: Watcher
) -> Minimized:
    search_deadline = policy.deadline and policy.deadline - policy.reserve
    descent = Descent(case, target, runner, replace(policy, deadline=search_deadline), watcher)
    checks = AssumptionChecks(descent)
    try:
        _descend(descent, checks, passes)
        out_of_time, anonymous = False, bool(passes.polish)
    except OutOfTime:
        descent.policy = replace(descent.policy, deadline=policy.deadline)
        out_of_time, anonymous = True, _hide_in_the_time_left(descent, passes)
    return Minimized(
        tuple(descent.history),
        descent.target,
        descent.failure,
        replace(descent.policy, deadline=policy.deadline),
        "the budget ran out" if out_of_time else _why_not_minimal(descent),
        out_of_time,
        anonymous,
        checks.rate,
        tuple(descent.findings.cures),
        tuple(descent.findings.others.values()),
    )


def _descend(descent: Descent, checks: AssumptionChecks, passes: Passes) -> None:
    """Starts over from the best case whenever an assumption proves wrong."""
    if descent.policy.intermittent:
        checks.measure_rate()
    if descent.target.signature.cut:
        descent.search(passes.short_names, repeat=False)
    while True:
        descent.search(passes.locate, repeat=False, skip_unlikely=True)
        if _learns_to_keep_io(descent):
            continue
        if descent.best.nodes > WORTH_CHECKING and not (checks.still_hangs() and checks.fails_reliably()):
            continue
        descent.search([kind for kind in passes.structure if not kind.last_resort], repeat=True, skip_unlikely=True)
        # Before any polish: once sizes are shrunk, a failure can come to need nodes that it did not.
        descent.search(passes.structure, repeat=True, skip_unlikely=True)
        if not passes.polish:
            if checks.still_hangs():
                return
            continue
        if not descent.hang:  # or a batch would wait out the strict limit for edits that need not
            descent.search(passes.batches, repeat=False)
        # Names go last, so that they are numbered for the nodes that stay.
        everything = sorted(
            [*_affordable(passes.polish, descent), *passes.structure], key=lambda kind: kind.hides == "names"
        )
        descent.search(everything, repeat=True, skip_unlikely=True)
        descent.search(everything, repeat=True)
        if _learns_to_keep_io(descent):
            continue
        if checks.still_hangs() and checks.fails_reliably() and checks.shortcuts_hold():
            return


def _affordable(polish: tuple[Pass, ...], descent: Descent) -> tuple[Pass, ...]:
    """Where builds are dear, the batch is all the turn that the finer passes get."""
    seconds = descent.runner.limits.dear_seconds()
    if not seconds or descent.hang:
        return polish
    descent.watcher.note(f"a build takes about {seconds:.0f} s, so sizes and attributes are not tried one by one")
    return without(polish, *FINE_POLISH)


def _learns_to_keep_io(descent: Descent) -> bool:
    """Whether the user's code has just been found to hard-code the model's inputs or outputs."""
    if descent.policy.keep_io or not descent.runner.traits.opaque or not descent.findings.needs_its_interface():
        return False
    descent.policy = replace(descent.policy, keep_io=True)
    return True


def _why_not_minimal(descent: Descent) -> str:
    if errors := descent.findings.pass_errors:
        return f"some edits could not be made: {errors[0]}"
    if unresolved := descent.findings.unresolved:
        return f"{len(unresolved)} edits ran out of time or memory; a larger --timeout or --max-memory may help"
    return ""


def _hide_in_the_time_left(descent: Descent, passes: Passes) -> bool:
    """Whether the time left was enough to replace names and weights."""
    hiding = sorted((kind for kind in passes.polish if kind.hides), key=lambda kind: kind.hides == "weights")
    try:
        descent.search(hiding, repeat=False)
    except OutOfTime:
        return False
    return bool(hiding)
