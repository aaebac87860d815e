"""`--all`: every failure of a model, found by cutting out the nodes at fault and building what is left."""

from dataclasses import dataclass, field, replace

from oracles.targets.same_failure import SameFailure
from oracles.targets.verdict import Verdict
from oracles.targets.wanted import Wanted
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.provenance import NodeId
from reducer.graph.tidy import tidied
from reducer.passes import LOCATING
from reducer.report.data import Inventory, Listed
from reducer.runner.trial import OutOfTime
from reducer.stages.culprits import Culprits, cut_out, find_culprits, is_made_by_a_cut
from reducer.stages.load import Loaded
from reducer.stages.minimize import minimize
from reducer.stages.policy import BuildPolicy
from reducer.stages.recorder import Shown
from reducer.stages.reproduce import Failing
from reducer.stages.shortcuts import with_shortcuts

MOST_ROUNDS = 64
TITLE = "looking for further failures"


@dataclass
class Found:
    """One failure, and the places where it has been seen so far."""

    failing: Failing
    operators: tuple[str, ...]
    nodes: dict[NodeId, None] = field(default_factory=dict)

    def is_also(self, target: SameFailure) -> bool:
        known = self.failing.target
        return target.signature.same_as(known.signature, target.names | known.names)


def take_inventory(run: Loaded, first: Failing, repro: Case) -> tuple[Inventory, tuple[Failing, ...]]:
    """`repro` is the result for the first failure. Also returns each further one, ready to be reduced."""
    found: list[Found] = []
    interrupted = False
    try:
        builds, rest = _explore(run, first, repro, found)
    except OutOfTime:
        builds, rest = None, "the budget ran out"
    except KeyboardInterrupt:
        builds, rest, interrupted = None, "the run was interrupted", True
    if builds is None:
        rest += ", so the model may hold further failures"
    order = {origin: at for at, origin in enumerate(first.case.provenance.nodes.values())}
    listed = tuple(
        Listed(
            one.failing.target.signature,
            one.operators,
            tuple(map(str, sorted(one.nodes, key=order.__getitem__))),
            f"failure-{at + 1}" if at else ".",
        )
        for at, one in enumerate(found)
    )
    return Inventory(listed, builds, rest, interrupted), tuple(one.failing for one in found[1:])


def _explore(run: Loaded, failing: Failing, repro: Case, found: list[Found]) -> tuple[bool | None, str]:
    """Adds to `found`. Returns whether the rest builds, and that in words."""
    runner, original = run.runner, failing.case
    policy = replace(failing.policy, reserve=0)
    whole, unexamined = tidied(original), 0
    for _ in range(MOST_ROUNDS):
        run.show(TITLE, whole)
        culprits = find_culprits(whole, repro, failing.target, failing.policy, runner)
        if found and is_made_by_a_cut(repro, original, failing.target, failing.policy, runner):
            unexamined += len(culprits.positions)
        else:
            _note(found, failing, repro, culprits)
        rest = cut_out(whole, culprits, policy.keep_io, runner)
        if rest.case is None:
            return (True, "nothing else is in the model") if not rest.lost else (None, "no valid model is left")
        whole, unexamined = rest.case, unexamined + rest.lost
        seen = runner.observe(policy.whole_trial(whole, runner))
        assert seen is not None
        verdict, failure = failing.target.builds.judge(seen)
        if verdict is Verdict.BUILDS:
            if unexamined:
                return None, f"the rest builds, but {unexamined} more nodes had to be cut out with those"
            return True, f"the rest builds ({whole.nodes:,} of {original.nodes:,} nodes)"
        is_hang = seen.timed_out and run.settings.timeout is not None
        target = SameFailure.select(Wanted(), seen, whole.names, runner.traits.opaque)
        if target is None or (verdict is Verdict.UNRESOLVED and not is_hang):
            return None, f"the machine could not build the rest ({failure and failure.message[:200]})"
        fresh = BuildPolicy(policy.keep_io, policy.repeats, deadline=policy.deadline, reserve=failing.policy.reserve)
        failing = Failing(whole, target, seen, with_shortcuts(fresh, whole, target, seen, runner))
        repro = minimize(whole, target, LOCATING, runner, failing.policy, Shown(run, TITLE)).case
    return None, f"stopped looking after {MOST_ROUNDS} rounds"


def _note(found: list[Found], failing: Failing, repro: Case, culprits: Culprits) -> None:
    known = next((one for one in found if one.is_also(failing.target)), None)
    if known is None:
        nodes = [node for node in walk.all_nodes(repro.model) if node.op_type != "Constant"]
        operators = (origin.op_type for origin in map(repro.provenance.origin, nodes) if origin)
        found.append(known := Found(failing, tuple(dict.fromkeys(operators))))
    known.nodes.update(dict.fromkeys(culprits.nodes))
