"""Divide a directed acyclic graph into the fewest stages, and among such divisions find the cheapest: a minimum cut.

Stages run in order. Those with even numbers run *outside*, and the odd ones *inside*. A stage may be empty, so two
inside ones can follow each other.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import count

import networkx

AT_LEAST, BELOW = 0, 1  # the source and the sink of the flow


class Reach(IntEnum):
    """Between which stages something can pass. Each includes those before it."""

    NOWHERE = 0
    AMONG_OUTSIDE = 1
    TO_OUTSIDE = 2
    ANYWHERE = 3


@dataclass(frozen=True)
class Link:
    """Something that one node makes for others. It crosses if a reader is in a later stage."""

    maker: int
    readers: tuple[int, ...]
    cost: int
    reach: Reach = Reach.ANYWHERE


@dataclass(frozen=True)
class Problem:
    costs: Mapping[int, int]  # of running each node outside
    links: Sequence[Link]
    inside: Collection[int] = ()  # nodes that leave only if a link forces them to
    outside: Collection[int] = ()
    apart: Collection[tuple[int, int]] = ()  # an earlier and a later node that no inside stage may both hold


@dataclass(frozen=True)
class Division:
    stages: Mapping[int, int]  # of each node
    cost: int
    forced: frozenset[int]  # the nodes that must run outside: those given, and those that links tie to them


def is_inside(stage: int) -> bool:
    return stage % 2 == 1


def divide(problem: Problem) -> Division:
    groups, forced = _tied_groups(problem)
    order = _Order(problem, groups, forced)
    of_groups, cost = _cheapest(problem, order)
    return Division({node: of_groups[order.group_of[node]] for node in problem.costs}, cost, forced)


def _tied_groups(problem: Problem) -> tuple[networkx.DiGraph, frozenset[int]]:
    """The graph of the groups of nodes that must share a stage, and all the nodes that must run outside."""
    outside = set(problem.outside)
    dragging = networkx.DiGraph()
    dragging.add_nodes_from(problem.costs)
    for link in problem.links:
        dragging.add_edges_from((link.maker, reader) for reader in link.readers if link.reach < Reach.ANYWHERE)
        dragging.add_edges_from((reader, link.maker) for reader in link.readers if link.reach < Reach.TO_OUTSIDE)
    while True:
        outside.update(*networkx.bfs_layers(dragging, list(outside)))
        apart = [pair for pair in problem.apart if outside.isdisjoint(pair)]
        graph = networkx.DiGraph()
        graph.add_nodes_from(problem.costs)
        graph.add_edges_from(apart)
        for link in problem.links:
            for reader in link.readers:
                graph.add_edge(link.maker, reader)
                if link.reach is Reach.NOWHERE or (link.reach < Reach.ANYWHERE and reader not in outside):
                    graph.add_edge(reader, link.maker)
        groups = networkx.condensation(graph)
        group_of = groups.graph["mapping"]
        leaving = {group_of[node] for node in outside} | {group_of[a] for a, b in apart if group_of[a] == group_of[b]}
        further = {node for node in problem.costs if group_of[node] in leaving} - outside
        if not further:
            networkx.set_edge_attributes(groups, 0, "gap")
            networkx.set_edge_attributes(groups, {(group_of[a], group_of[b]): 1 for a, b in apart}, "gap")
            return groups, frozenset(outside)
        outside |= further


class _Order:
    """The stages that each group can be in, if there are to be as few as can be."""

    def __init__(self, problem: Problem, groups: networkx.DiGraph, forced: frozenset[int]) -> None:
        self.groups, self.group_of = groups, groups.graph["mapping"]
        self._sorted = list(networkx.topological_sort(groups))
        self._outside = {self.group_of[node] for node in forced}
        self._inside = {self.group_of[node] for node in problem.inside} - self._outside
        self._empty: set[int] = set()
        self.earliest = self._earliest()
        last = max(1, *self.earliest.values())
        latest = self._latest(last)
        needed = {latest[group] for group in self._outside if self.earliest[group] == latest[group]}
        for stage in sorted(set(range(0, last + 1, 2)) - needed):
            self._empty.add(stage)
            if max(self._earliest().values()) > last:
                self._empty.remove(stage)
        self.earliest, self.latest = self._earliest(), self._latest(last)

    def allows(self, group: int, stage: int) -> bool:
        return stage not in self._empty and group not in (self._outside if is_inside(stage) else self._inside)

    def _earliest(self) -> dict[int, int]:
        found: dict[int, int] = {}
        for group in self._sorted:
            start = max((found[other] + edge["gap"] for other, edge in self.groups.pred[group].items()), default=0)
            found[group] = next(stage for stage in count(start) if self.allows(group, stage))
        return found

    def _latest(self, last: int) -> dict[int, int]:
        found: dict[int, int] = {}
        for group in reversed(self._sorted):
            end = min((found[other] - edge["gap"] for other, edge in self.groups.succ[group].items()), default=last)
            found[group] = next(stage for stage in count(end, -1) if self.allows(group, stage))
        return found


def _cheapest(problem: Problem, order: _Order) -> tuple[dict[int, int], int]:
    """Each vertex of the flow claims that a group is in some stage or a later one. Those by the source are true."""
    flow = networkx.DiGraph()
    flow.add_nodes_from((AT_LEAST, BELOW))

    def claim(group: int, stage: int) -> Hashable:
        if order.earliest[group] < stage <= order.latest[group]:
            return group, stage
        return AT_LEAST if stage <= order.earliest[group] else BELOW

    def charge(true: Hashable, false: Hashable, cost: float = float("inf")) -> None:
        if cost and true not in (BELOW, false) and false != AT_LEAST:
            flow.add_edge(true, false, capacity=flow.edges.get((true, false), {}).get("capacity", 0) + cost)

    def stages_of(group: int) -> Iterator[int]:
        return iter(range(order.earliest[group], order.latest[group] + 1))

    for group, members in order.groups.nodes(data="members"):
        outside = sum(problem.costs[node] for node in members)
        for stage in stages_of(group):
            cost = (0 if is_inside(stage) else outside) if order.allows(group, stage) else float("inf")
            charge(claim(group, stage), claim(group, stage + 1), cost)
            charge(claim(group, stage + 1), claim(group, stage))
            for later, edge in order.groups.succ[group].items():
                charge(claim(group, stage), claim(later, stage + edge["gap"]))
    for number, link in enumerate(problem.links):
        maker = order.group_of[link.maker]
        readers = sorted({order.group_of[reader] for reader in link.readers} - {maker})
        for stage in range(order.earliest[maker] + 1, max((order.latest[x] for x in readers), default=0) + 1):
            is_read = -1, number, stage  # in this stage or a later one
            for reader in readers:
                charge(claim(reader, stage), is_read)
            charge(is_read, claim(maker, stage), link.cost)
    cost, (true, _) = networkx.minimum_cut(flow, AT_LEAST, BELOW, flow_func=networkx.flow.boykov_kolmogorov)
    return {group: max(x for x in stages_of(group) if claim(group, x) in true) for group in order.groups}, cost
