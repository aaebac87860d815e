"""Which rewrites to try for a failure, and how unlikely each is.

What is in the graph chooses the rules. The error's words only bring some forward.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import networkx

from oracles.logs.signature import Signature
from reducer.graph import walk
from reducer.rewrites.analysis import Analysis, key_of, operator_of
from reducer.rewrites.rule import ANY_OPERATOR, Rule
from reducer.stages.fix.variant import Step, Variant

# How much doubt a move adds, by where its sites are.
AT_FAULT, NEARBY, LAST_RESORT, ELSEWHERE = 0, 1, 2, 3
CONTROL_FLOW = frozenset({"If", "Loop", "Scan"})
REACH = 2  # nodes
FEW_SITES = 8
MOST_SINGLES = 4


@dataclass(frozen=True)
class Move:
    step: Step
    doubt: int
    near: tuple[str, ...] = ()  # those of its sites that are at or near the failure
    is_guess: bool = False
    is_narrowed: bool = False

    def narrowed(self) -> list["Move"]:
        """For when rewriting every site leads to another failure, which a needless one may have caused."""
        if self.is_narrowed:
            return []
        singles = [(key,) for key in (self.near or self.step.keys)[:MOST_SINGLES]]
        choices = dict.fromkeys([self.near, *singles])
        steps = [Step(self.step.rule, keys) for keys in choices if keys and keys != self.step.keys]
        return [Move(step, self.doubt, is_narrowed=True) for step in steps]


def named_nodes(analysis: Analysis, failure: Signature) -> frozenset[str]:
    """The nodes that the error names. TensorRT calls an unnamed node after its first output."""
    names = set(failure.nodes)
    found = [key for key, node in analysis.nodes.items() if not names.isdisjoint((node.name, key, f"node_of_{key}"))]
    return frozenset(found)


def with_holders(analysis: Analysis, keys: Collection[str]) -> frozenset[str]:
    """These nodes, and each If, Loop or Scan that holds one."""
    found = set(keys)
    for key, node in reversed(analysis.nodes.items()):
        if any(key_of(inner) in found for body in walk.bodies(node) for inner in body.node):
            found.add(key)
    return frozenset(found)


def neighbours(analysis: Analysis, keys: Collection[str]) -> frozenset[str]:
    graph = networkx.Graph()
    graph.add_nodes_from(keys)
    for key, node in analysis.nodes.items():
        makers = (analysis.makers[name] for name in walk.reads(node) if name in analysis.makers)
        graph.add_edges_from((key_of(maker), key) for maker in makers if maker.op_type != "Constant")
        graph.add_edges_from((key_of(inner), key) for body in walk.bodies(node) for inner in body.node if key in keys)
    return frozenset(networkx.multi_source_dijkstra_path_length(graph, set(keys), cutoff=REACH) if keys else ())


def _is_hinted(rule: Rule, failure: Signature) -> bool:
    words = f"{failure.message} {failure.cause}".lower()
    return any(hint in words for hint in rule.hints)


def moves_at(
    variant: Variant, rules: Sequence[Rule], failure: Signature, keys: Collection[str], doubt: int
) -> Iterator[Move]:
    """For each rule that fits one of these nodes: all its sites of that operator, as models repeat their blocks."""
    nodes = variant.analysis.nodes
    ordered = [key for key in nodes if key in keys]
    for rule in sorted(rules, key=lambda rule: not _is_hinted(rule, failure)):
        if rule.last_resort and doubt > AT_FAULT:
            continue
        near = variant.sites(rule, ordered)
        for operator in dict.fromkeys(operator_of(nodes[key]) for key in near):
            alike = tuple(variant.sites(rule, [key for key, node in nodes.items() if operator_of(node) == operator]))
            chosen = tuple(key for key in near if operator_of(nodes[key]) == operator)
            yield Move(Step(rule, alike), doubt + (LAST_RESORT if rule.last_resort else 0), chosen)
        if near and not rule.last_resort and doubt < ELSEWHERE:
            everywhere = tuple(variant.sites(rule))
            if ANY_OPERATOR not in rule.operators:  # its operators belong together, and may need each other's change
                yield Move(Step(rule, everywhere), doubt)
            else:
                yield Move(Step(rule, everywhere), doubt + (1 if len(everywhere) <= FEW_SITES else ELSEWHERE))


def guesses(variant: Variant, rules: Sequence[Rule], failure: Signature) -> Iterator[Move]:
    """Each costs one build, where finding the nodes at fault costs dozens. Control flow is rare and often to blame."""
    for rule in sorted(rules, key=lambda rule: not _is_hinted(rule, failure)):
        fits_few = ANY_OPERATOR not in rule.operators and not rule.last_resort
        likely = _is_hinted(rule, failure) or CONTROL_FLOW.issuperset(rule.operators)
        if fits_few and likely and (keys := variant.sites(rule)):
            yield Move(Step(rule, tuple(keys)), AT_FAULT, is_guess=True)
