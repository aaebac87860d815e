"""From a small repro to all the nodes of the whole model that have its failure, and the model without them."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from oracles.profile import Range
from oracles.targets.verdict import Target
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.cut import extract, with_computations
from reducer.graph.draft import Draft, Unrepairable
from reducer.graph.facts import facts_of
from reducer.graph.index import fingerprint, layers
from reducer.graph.interface import with_interface_of
from reducer.graph.provenance import NodeId
from reducer.graph.samples import with_values_of
from reducer.graph.validate import Validator
from reducer.runner.runner import Runner
from reducer.stages.failing import Failing
from reducer.stages.policy import BuildPolicy, fails_alike

RADII = (0, 1, 3, 8)  # how many steps of what feeds a node go with it
MOST_KINDS = 64  # of look-alikes that are built in one round; a later round meets the others


@dataclass(frozen=True)
class Culprits:
    positions: frozenset[int]  # in the whole model's main graph
    nodes: tuple[NodeId, ...]  # in the user's model, at any depth
    holders: tuple[int, ...]  # the positions of all that the repro needs
    chief: int  # the one of those that is among `positions`


@dataclass(frozen=True)
class Rest:
    case: Case | None
    lost: int  # nodes that had to go with the culprits


def find_culprits(
    whole: Case, guilty: Sequence[NodeId], target: Target, policy: BuildPolicy, runner: Runner
) -> Culprits:
    """The last node that holds one of a repro's, preferring one with a body, and its like that fail as it does."""
    index, origin = whole.index, whole.provenance.origin
    within = {at: map(origin, walk.with_inner_nodes(index.top[at])) for at in index.operations}
    holders = [at for at, origins in within.items() if any(node in guilty for node in origins)]
    # A repro of a function's nodes is held by the calls.
    holders = holders or [at for at in index.operations if not walk.schema(index.top[at], whole.model)]
    if not holders:
        return Culprits(frozenset(index.operations), tuple(guilty), (), max(index.operations, default=0))
    culprit = max(holders, key=lambda at: (bool(walk.bodies(index.top[at])), at))
    alike = _failing_alike(whole, culprit, target, policy, runner)
    others = filter(None, (origin(index.top[at]) for at in alike))
    return Culprits(frozenset([culprit, *alike]), tuple(dict.fromkeys([*guilty, *others])), tuple(holders), culprit)


def region_of(whole: Case, positions: Collection[int], keep_io: bool, runner: Runner) -> Case:
    """Just these nodes, as a model that the builder can be given. Raises Unrepairable."""
    case = extract(whole, positions, facts_of(whole, runner.reference))
    case = with_interface_of(whole, case) if keep_io else case
    return with_values_of(whole, case, runner.reference) if whole.sample else case


def _failing_alike(whole: Case, culprit: int, target: Target, policy: BuildPolicy, runner: Runner) -> list[int]:
    """Models repeat their blocks. One build decides for all the nodes that the builder cannot tell apart."""
    index = whole.index
    kin = [at for at in index.operations if index.top[at].op_type == index.top[culprit].op_type]
    if len(kin) == 1:
        return []
    facts = facts_of(whole, runner.reference)
    stored = {tensor.name: tensor for tensor in whole.model.graph.initializer}

    def region(at: int, radius: int) -> list[int]:
        near = {position for layer in islice(layers(index.upstream, [at]), radius + 1) for position in layer}
        return sorted(with_computations(whole, near).difference(kin) | {at})

    def operand(name: str) -> str:
        fact = facts.get(name)
        small = stored[name].raw_data[:64] if name in stored and len(stored[name].raw_data) <= 64 else b""
        return repr(fact and (fact.data_type, fact.shape, fact.dynamic, fact.values, name in index.constant, small))

    def looks(positions: list[int]) -> Hashable:
        return tuple(fingerprint(index.top[at], operand) for at in positions)

    def fails(positions: list[int]) -> bool:
        with suppress(Unrepairable):
            return fails_alike(region_of(whole, positions, policy.keep_io, runner), target, policy, runner)
        return False

    radius = next((radius for radius in RADII if fails(region(culprit, radius))), None)
    if radius is None:
        return []
    kinds = defaultdict(list)
    for at in kin:
        kinds[looks(region(at, radius))].append(at)
    tested = islice(kinds.values(), MOST_KINDS)
    return sorted(at for some in tested if culprit in some or fails(region(some[0], radius)) for at in some)


def cut_out(whole: Case, culprits: Culprits, keep_io: bool, runner: Runner) -> Rest:
    """What they made becomes inputs. Where that gives no valid model, what follows them goes too."""
    index, validator = whole.index, Validator(runner.reference, whole)
    everything = set(index.operations)
    readers = {child for at in culprits.positions for child in index.children.get(at, ())}
    cuts = [set(culprits.positions), readers | culprits.positions, index.descendants(culprits.positions)]
    for cut in cuts:
        lost = len(cut & everything - culprits.positions)
        if everything <= cut:
            return Rest(None, lost)
        with suppress(Unrepairable):
            case = region_of(whole, with_computations(whole, everything - cut) - cut, keep_io, runner)
            if validator.as_valid(case, whole):
                return Rest(case, lost)
    return Rest(None, len(everything))


def is_made_by_a_cut(repro: Case, failing: Failing, original: Case, runner: Runner) -> bool:
    """Whether a case that was cut from the original fails because it is fed what that computes.

    The repro has cuts of its own. They did not make the failure, which the case had before them.
    """
    case = failing.case
    if not Validator(runner.reference, original).accepts(repro, original):
        return True
    # A size that followed from shapes, and now follows from the value of an input.
    lost = _users_names(original, original.index.static) - _users_names(case, case.index.static)
    if not lost.isdisjoint(_users_names(repro, repro.shape_inputs)):
        return True
    if failing.policy.keep_io or case.sample:
        return False
    # An input or output that no engine can have.
    own = {port.name for port in (*original.inputs, *original.outputs)}
    graph = case.model.graph
    new = [value for value in (*walk.real_inputs(graph), *graph.output) if value.name not in own]
    return bool(new) and fails_alike(_passing_through(case, new), failing.target, failing.policy, runner)


def _users_names(case: Case, tensors: Collection[str]) -> set[str]:
    return {case.provenance.tensors[name] for name in tensors if name in case.provenance.tensors}


def _passing_through(case: Case, values: list[walk.ValueInfoProto]) -> Case:
    """A model that only hands on tensors of these types."""
    draft = Draft(replace(case, flags=tuple(flag for flag in case.flags if not flag.binds)))
    graph = draft.graph
    del graph.node[:], graph.input[:], graph.output[:], graph.initializer[:]
    for value in values:
        graph.input.append(value)
        graph.output.add(name=draft.fresh("y"), type=value.type)
        graph.node.append(draft.new_node("Identity", [value.name], [graph.output[-1].name]))
        if -1 in (dims := walk.dimensions(value)):
            for shapes in draft.shapes:
                shapes.setdefault(value.name, Range(*[tuple(map(abs, dims))] * 3))
    return draft.finish(reshaped=False)
