"""The minimizer: the smallest case that a target still wants. It touches no file."""

from dataclasses import dataclass, replace

from oracles.logs.signature import Signature
from oracles.targets.verdict import Target
from reducer.graph.case import Case
from reducer.passes import Passes
from reducer.runner.runner import Runner
from reducer.runner.trial import OutOfTime
from reducer.stages.minimize.descent import Descent
from reducer.stages.minimize.doubts import Doubts
from reducer.stages.minimize.space import Step
from reducer.stages.minimize.watcher import Watcher
from reducer.stages.terms import Terms

WORTH_DOUBTING = 16  # nodes left after locating
OUT_OF_TIME = "the budget ran out"


@dataclass(frozen=True)
class Minimized:
    history: tuple[Case, ...]  # the start, and each accepted case
    target: Target
    failure: Signature  # as the last case showed it
    terms: Terms  # as they ended, since the search may have had to be more careful
    reason: str  # why the last case is not minimal; empty if it is
    anonymous: bool  # every pass that hides something has had its turn on it
    rate: tuple[int, int] | None  # (failures, builds), for an intermittent failure
    cures: tuple[Step, ...]  # single edits of it after which a whole build succeeded
    others: tuple[tuple[Signature, Case], ...]  # other failures met on the way, each with its smallest example

    @property
    def case(self) -> Case:
        return self.history[-1]


def minimize(
    case: Case, target: Target, passes: Passes, runner: Runner, terms: Terms = Terms(), watcher: Watcher = Watcher()
) -> Minimized:
    search_deadline = terms.deadline and terms.deadline - terms.reserve
    descent = Descent(case, target, runner, replace(terms, deadline=search_deadline), watcher)
    doubts = Doubts(descent)
    try:
        _descend(descent, doubts, passes)
        reason, anonymous = _why_not_minimal(descent), bool(passes.polish)
    except OutOfTime:
        descent.terms = replace(descent.terms, deadline=terms.deadline)
        reason, anonymous = OUT_OF_TIME, _hide_in_haste(descent, passes)
    return Minimized(
        tuple(descent.history),
        descent.target,
        descent.failure,
        replace(descent.terms, deadline=terms.deadline),
        reason,
        anonymous,
        doubts.rate,
        tuple(descent.findings.cures),
        tuple(descent.findings.others.values()),
    )


def _descend(descent: Descent, doubts: Doubts, passes: Passes) -> None:
    """Starts over from the best case whenever a doubt proves right."""
    if descent.terms.intermittent:
        doubts.measure_rate()
    if descent.target.signature.cut:
        descent.search(passes.short_names, repeat=False)
    while True:
        descent.search(passes.locate, repeat=False, in_haste=True)
        if _learns_to_keep_io(descent):
            continue
        if descent.best.nodes > WORTH_DOUBTING and not (doubts.still_hangs() and doubts.fails_reliably()):
            continue
        descent.search([one for one in passes.structure if not one.last_resort], repeat=True, in_haste=True)
        # Before any polish: once sizes are shrunk, a failure can come to need nodes that it did not.
        descent.search(passes.structure, repeat=True, in_haste=True)
        if not passes.polish:
            if doubts.still_hangs():
                return
            continue
        if not descent.hang:  # or a batch would wait out the strict limit for edits that need not
            descent.search(passes.batches, repeat=False)
        # Names go last, so that they are numbered for the nodes that stay.
        everything = sorted([*passes.polish, *passes.structure], key=lambda one: one.hides == "names")
        descent.search(everything, repeat=True, in_haste=True)
        descent.search(everything, repeat=True)
        if _learns_to_keep_io(descent):
            continue
        if doubts.still_hangs() and doubts.fails_reliably() and doubts.shortcuts_hold():
            return


def _learns_to_keep_io(descent: Descent) -> bool:
    """Whether the user's code has just been found to hard-code the model's inputs or outputs."""
    if descent.terms.keep_io or not descent.runner.traits.opaque or not descent.findings.needs_its_interface():
        return False
    descent.terms = replace(descent.terms, keep_io=True)
    return True


def _why_not_minimal(descent: Descent) -> str:
    if errors := descent.findings.pass_errors:
        return f"some edits could not be made: {errors[0]}"
    if unresolved := descent.findings.unresolved:
        return f"{len(unresolved)} edits ran out of time or memory; a larger --timeout or --max-memory may help"
    return ""


def _hide_in_haste(descent: Descent, passes: Passes) -> bool:
    """Whether the time left was enough to replace names and weights."""
    hiding = sorted((one for one in passes.polish if one.hides), key=lambda one: one.hides == "weights")
    try:
        descent.search(hiding, repeat=False)
    except OutOfTime:
        return False
    return bool(hiding)
