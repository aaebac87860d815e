"""`--all`: every failure of a model, found by cutting out the nodes at fault and building what is left."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from oracles.targets.verdict import Verdict
from reducer.graph.case import Case
from reducer.graph.provenance import NodeId
from reducer.graph.tidy import tidied
from reducer.report.data import Inventory, Listed
from reducer.runner.runner import Runner
from reducer.runner.trial import OutOfTime
from reducer.stages.culprits import Culprits, cut_out, find_culprits, is_made_by_a_cut
from reducer.stages.failing import Failing, further_failure
from reducer.stages.shrink import locate
from reducer.stages.watcher import Watcher

MOST_ROUNDS = 64
TITLE = "looking for further failures"


@dataclass
class Found:
    """One failure, and the places where it has been seen so far."""

    failing: Failing
    operators: tuple[str, ...]
    nodes: dict[NodeId, None] = field(default_factory=dict)

    def is_also(self, other: Failing) -> bool:
        known = self.failing
        return other.target.signature.same_as(known.target.signature, other.case.names | known.case.names)


def take_inventory(
    first: Failing,
    repro: Case,
    runner: Runner,
    watcher: Watcher,
    name: Callable[[NodeId], str] = str,
    uncut: Case | None = None,
) -> tuple[Inventory, tuple[Failing, ...]]:
    """`repro` is the result for the first failure. Also returns each further one, ready to be reduced.

    If the first failure's case was itself cut from a model, that is `uncut`.
    """
    found: list[Found] = []
    interrupted = False
    try:
        builds, rest = _explore(first, repro, uncut, found, runner, watcher)
    except OutOfTime:
        builds, rest = None, "the budget ran out"
    except KeyboardInterrupt:
        builds, rest, interrupted = None, "the run was interrupted", True
    if builds is None:
        rest += ", so the model may hold further failures"
    order = {origin: at for at, origin in enumerate(first.case.provenance.nodes.values())}
    listed = tuple(
        Listed(
            entry.failing.target.signature,
            entry.operators,
            tuple(dict.fromkeys(map(name, sorted(entry.nodes, key=order.__getitem__)))),
            f"failure-{at + 1}" if at else ".",
        )
        for at, entry in enumerate(found)
    )
    return Inventory(listed, builds, rest, interrupted), tuple(entry.failing for entry in found[1:])


def _explore(
    failing: Failing, repro: Case, uncut: Case | None, found: list[Found], runner: Runner, watcher: Watcher
) -> tuple[bool | None, str]:
    """Adds to `found`. Returns whether the rest builds, and that in words."""
    original = failing.case
    policy = replace(failing.policy, reserve=0)
    whole, unexamined = tidied(original), 0
    for _ in range(MOST_ROUNDS):
        watcher.working(TITLE, whole)
        culprits = find_culprits(whole, repro.provenance.origins(repro.model), failing.target, failing.policy, runner)
        if (found or uncut) and is_made_by_a_cut(repro, failing, uncut or original, runner):
            unexamined += len(culprits.positions)
        else:
            _note(found, failing, repro, culprits)
        rest = cut_out(whole, culprits, policy.keep_io, runner)
        if rest.case is None:
            return (True, "nothing else is in the model") if not rest.lost else (None, "no valid model is left")
        whole, unexamined = rest.case, unexamined + rest.lost
        seen = runner.observe(policy.whole_trial(whole, runner))
        assert seen is not None
        verdict, failure = failing.target.remaining(seen, whole.names)
        if verdict is Verdict.BUILDS:
            if unexamined:
                return None, f"the rest builds, but {unexamined} more nodes had to be cut out with those"
            return True, f"the rest builds ({whole.nodes:,} of {original.nodes:,} nodes)"
        is_hang = seen.timed_out and runner.limits.timeout is not None
        has_verdict = verdict is not Verdict.UNRESOLVED or is_hang
        further = further_failure(whole, seen, failing.policy, runner) if has_verdict else None
        if further is None:
            return None, f"the machine could not build the rest ({failure and failure.message[:200]})"
        failing, repro = further, locate(further, runner, watcher.during(TITLE))
    return None, f"stopped looking after {MOST_ROUNDS} rounds"


def _note(found: list[Found], failing: Failing, repro: Case, culprits: Culprits) -> None:
    known = next((entry for entry in found if entry.is_also(failing)), None)
    if known is None:
        operators = (origin.op_type for origin in repro.provenance.origins(repro.model))
        found.append(known := Found(failing, tuple(dict.fromkeys(operators))))
    known.nodes.update(dict.fromkeys(culprits.nodes))
