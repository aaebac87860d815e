"""A failure that a split must get round: the nodes that it needs, and the ways of keeping them from one engine."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import networkx

from oracles.comparison import Comparison
from oracles.logs.signature import Signature
from reducer.graph.index import SHAPE_READERS, Index
from reducer.graph.walk import key_of
from reducer.stages.culprits import Culprits
from reducer.stages.failing import Failing
from reducer.stages.fix.split.layout import Demands

FARTHEST = 12  # steps from the culprit, up to which a needed node is also looked for before each of its like
MOST_NODES = 12  # of one failure, for which ways round are weighed


@dataclass(frozen=True)
class Obstacle:
    failure: Signature
    places: tuple[tuple[str, ...], ...]  # at each, the keys of the main graph's nodes that it needs; "" if unknown
    culprit: int  # which of those it is
    keys: frozenset[str]  # all the nodes that it is known to need, at any depth
    comparison: Comparison | None = None  # of a wrong result
    is_of_a_cut: bool = False  # the whole model does not have it

    @property
    def culprits(self) -> frozenset[str]:
        return frozenset(place[self.culprit] for place in self.places)


def obstacle_of(index: Index, failing: Failing, culprits: Culprits) -> Obstacle:
    """`culprits` are of a case whose provenance leads to its own keys."""
    holders = sorted({*culprits.holders[-MOST_NODES:], culprits.chief})
    routes = [_route(index, culprits.chief, at) for at in holders]
    places = [tuple(key_of(index.top[at]) for at in holders)]
    for alike in sorted(culprits.positions - {culprits.chief}):
        places.append(tuple(_twin(index, alike, route, at) for route, at in zip(routes, holders)))
    keys = frozenset(node.output for node in culprits.nodes)
    return Obstacle(
        failing.target.signature, tuple(places), holders.index(culprits.chief), keys, failing.seen.comparison
    )


def _route(index: Index, start: int, end: int) -> list[int] | None:
    """Which operand to follow at each step."""
    path = networkx.single_source_shortest_path(index.upstream, start, FARTHEST).get(end)
    return path and [index.parents[child].index(parent) for child, parent in pairwise(path)]


def _twin(index: Index, at: int, route: list[int] | None, model: int) -> str:
    for operand in route or ():
        if operand >= len(index.parents[at]):
            return ""
        at = index.parents[at][operand]
    return key_of(index.top[at]) if route is not None and index.top[at].op_type == index.top[model].op_type else ""


def ways_round(index: Index, obstacle: Obstacle) -> Iterator[Demands]:
    """The failure needs all its nodes. So any one may run outside, or a cut may go between any two."""
    first = [index.position[key] for key in obstacle.places[0]]
    yield Demands(outside=obstacle.culprits)
    for which, at in reversed(list(enumerate(first))):
        if which != obstacle.culprit and index.top[at].op_type not in SHAPE_READERS:
            yield Demands(outside=frozenset(filter(None, (place[which] for place in obstacle.places))))
    for a, b in pairwise(which for which, at in enumerate(first) if at not in index.computations):
        pairs = [(place[a], place[b]) for place in obstacle.places if place[a] and place[b]]
        yield Demands(apart=frozenset((x, y) for x, y in pairs if index.position[x] < index.position[y]))
