"""Which rewrites to try for a failure, and how unlikely each is.

What is in the graph chooses the rules. The error's words only bring some forward.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import networkx

from oracles.logs.signature import Signature
from reducer.graph import walk
from reducer.graph.index import Index
from reducer.graph.walk import key_of, operator_of
from reducer.rewrites.contract import ANY_OPERATOR, CaseRewrite, Rule
from reducer.rewrites.rules import FAMILIES
from reducer.rewrites.rules.containers import MAKE_SEQUENCES, READ_SEQUENCES
from reducer.stages.fix.variant import Step, Variant

# The penalty of a move, by where its sites are.
AT_FAULT, NEARBY, LAST_RESORT, ELSEWHERE = 0, 1, 2, 3
CONTROL_FLOW = frozenset({"If", "Loop", "Scan"})
REACH = 2  # nodes
FEW_SITES = 8
MOST_SINGLES = 4


@dataclass(frozen=True)
class Move:
    step: Step
    penalty: int
    is_guess: bool = False  # unless it cures, the search does not go on from it
    is_narrowed: bool = False
    then: tuple[Rule, ...] = ()  # which follow at once, wherever they fit

    def narrowed(self) -> list["Move"]:
        """For when rewriting every site leads to another failure, which a needless one may have caused."""
        if self.is_narrowed or self.then or isinstance(self.step.rule.rewrite, CaseRewrite):
            return []
        singles = [(key,) for key in (self.step.near or self.step.keys)[:MOST_SINGLES]]
        choices = dict.fromkeys([self.step.near, *singles])
        steps = [Step(self.step.rule, keys) for keys in choices if keys and keys != self.step.keys]
        return [Move(step, self.penalty, is_narrowed=True) for step in steps]


def named_nodes(index: Index, failure: Signature) -> frozenset[str]:
    """The nodes that the error names. TensorRT calls an unnamed node after its first output."""
    names = set(failure.nodes)
    found = [key for key, node in index.by_key.items() if not names.isdisjoint((node.name, key, f"node_of_{key}"))]
    return frozenset(found)


def with_holders(index: Index, keys: Collection[str]) -> frozenset[str]:
    """These nodes, and each If, Loop or Scan that holds one."""
    found = set(keys)
    for key, node in reversed(index.by_key.items()):
        if any(key_of(inner) in found for body in walk.bodies(node) for inner in body.node):
            found.add(key)
    return frozenset(found)


def with_readers_of_sequences(index: Index, keys: Collection[str]) -> frozenset[str]:
    """These nodes, and all that a sequence of theirs goes on to. A sequence is removed where it is read."""
    found = set(keys)
    for key, node in index.by_key.items():
        if key in found:
            readers = (reader for name in node.output for reader in index.readers.get(name, ()))
            makes_one = node.op_type in MAKE_SEQUENCES
            found.update(key_of(reader) for reader in readers if makes_one or reader.op_type in READ_SEQUENCES)
    return frozenset(found)


def neighbours(index: Index, keys: Collection[str]) -> frozenset[str]:
    graph = networkx.Graph()
    graph.add_nodes_from(keys)
    for key, node in index.by_key.items():
        makers = (index.maker[name] for name in walk.reads(node) if name in index.maker)
        graph.add_edges_from((key_of(maker), key) for maker in makers if maker.op_type != "Constant")
        graph.add_edges_from((key_of(inner), key) for body in walk.bodies(node) for inner in body.node if key in keys)
    return frozenset(networkx.multi_source_dijkstra_path_length(graph, set(keys), cutoff=REACH) if keys else ())


def _is_hinted(rule: Rule, failure: Signature) -> bool:
    words = f"{failure.message} {failure.cause}".lower()
    return any(hint in words for hint in rule.hints)


def moves_at(
    variant: Variant, rules: Sequence[Rule], failure: Signature, keys: Collection[str], penalty: int
) -> Iterator[Move]:
    """For each rule that fits one of these nodes: all its sites of that operator, as models repeat their blocks."""
    nodes = variant.case.index.by_key
    for rule in sorted(rules, key=lambda rule: not _is_hinted(rule, failure)):
        if isinstance(rule.rewrite, CaseRewrite):
            if penalty == AT_FAULT and variant.sites(rule):
                yield from _ever_wider(variant, rule, rule.rewrite, keys)
            continue
        if rule.last_resort and penalty > AT_FAULT:
            continue
        near = variant.sites(rule, keys)
        for operator in dict.fromkeys(operator_of(nodes[key]) for key in near):
            alike = variant.sites(rule, [key for key, node in nodes.items() if operator_of(node) == operator])
            chosen = tuple(key for key in near if operator_of(nodes[key]) == operator)
            yield Move(Step(rule, alike, chosen), penalty + (LAST_RESORT if rule.last_resort else 0))
        if near and not rule.last_resort and penalty < ELSEWHERE:
            everywhere = Step(rule, variant.sites(rule))
            if ANY_OPERATOR not in rule.operators:  # its operators belong together, and may need each other's change
                yield Move(everywhere, penalty)
            else:
                yield Move(everywhere, penalty + (NEARBY if len(everywhere.keys) <= FEW_SITES else ELSEWHERE))


def by_families(variant: Variant, rules: Sequence[Rule], keys: Collection[str]) -> Iterator[Move]:
    """Every rule of a family that fits at or near these nodes. Alone, each only trades one refusal for another."""
    near = neighbours(variant.case.index, keys)
    for family in FAMILIES:
        members = [rule for rule in family if rule in rules]
        if any(variant.sites(rule, near) for rule in members):
            first = next(at for at, rule in enumerate(members) if variant.sites(rule))
            yield Move(Step(members[first], variant.sites(members[first])), AT_FAULT, then=tuple(members[first + 1 :]))


def _ever_wider(variant: Variant, rule: Rule, rewrite: CaseRewrite, at_fault: Collection[str]) -> list[Move]:
    """What a narrow region leaves may be more of the same failure, so only the widest shows another."""
    with variant.calling(rule, variant.sites(rule)[0]):
        regions = dict.fromkeys(variant.sites(rule, keys) for keys in rewrite.regions(variant.analysis, at_fault))
        *narrow, widest = (Step(rule, keys) for keys in regions if keys)
        return [*(Move(step, AT_FAULT, is_guess=True) for step in narrow), Move(widest, AT_FAULT)]
    return []


def guesses(variant: Variant, rules: Sequence[Rule], failure: Signature) -> Iterator[Move]:
    """Each costs one build, where finding the nodes at fault costs dozens. Control flow is rare and often to blame."""
    for rule in sorted(rules, key=lambda rule: not _is_hinted(rule, failure)):
        fits_few = ANY_OPERATOR not in rule.operators and not rule.last_resort
        likely = _is_hinted(rule, failure) or CONTROL_FLOW.issuperset(rule.operators)
        if fits_few and likely and (keys := variant.sites(rule)):
            yield Move(Step(rule, keys), AT_FAULT, is_guess=True)
