"""From what the builder's failures demand to a plan: which node runs in which part.

What follows from weights and sizes alone has no place in a plan. It *floats*: each part that reads it computes it
anew. So the builder still sees constants as constants, and how sizes relate.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from reducer.graph import walk
from reducer.graph.index import SHAPE_READERS
from reducer.graph.plugins import unrunnable_nodes
from reducer.graph.quantized import quantized_operands
from reducer.rewrites.analysis import Analysis
from reducer.search.partition import Division, Link, Problem, Reach, divide, is_inside
from reducer.stages.fix.split.tensors import Dimension, Tensors
from reducer.stages.fix.split.work import holds_a_product, work_of

# Costs are in bytes that cross.
PER_TENSOR = 4096  # what starting a copy costs
PER_OPERATION = 4  # on the processor
OF_LOST_INT8 = 1 << 40
PRODUCTS_DOMINATE = 0.25  # of the arithmetic; with less in products, every node is kept in TensorRT if it can be
WORTH_AN_ENGINE = 0.05  # of the arithmetic, for a part with no product


@dataclass(frozen=True)
class Demands:
    """Nodes of the main graph, by their keys, and tensors."""

    outside: frozenset[str] = frozenset()
    apart: frozenset[tuple[str, str]] = frozenset()
    barred: frozenset[str] = frozenset()  # may be no engine's input

    def __or__(self, other: "Demands") -> "Demands":
        return Demands(self.outside | other.outside, self.apart | other.apart, self.barred | other.barred)


class Stage(NamedTuple):
    in_tensorrt: bool
    positions: tuple[int, ...]


class Rank(NamedTuple):
    """The lowest is best."""

    lost: int  # arithmetic that belongs in TensorRT, and is outside
    parts: int
    cost: int


@dataclass(frozen=True)
class Plan:
    stages: tuple[Stage, ...]
    floating: frozenset[int]
    forced: frozenset[int]  # outside, on demand or because of what no engine takes
    barred: frozenset[str]
    rank: Rank

    @property
    def outside(self) -> list[int]:
        return [at for stage in self.stages if not stage.in_tensorrt for at in stage.positions]


class _Need(NamedTuple):
    tensor: str
    only_its_shape: bool = False


class Layout:
    """Positions count the nodes of the main graph."""

    def __init__(self, analysis: Analysis) -> None:
        self.case, self.index, self.tensors = analysis.case, analysis.index, Tensors(analysis)
        position = self.index.position
        self._ends = {position[port.name] for port in self.case.outputs if port.name in position}
        self.live = sorted(self.index.ancestors(self._ends))
        self._plans: dict[Demands, Plan] = {}

    @cached_property
    def work(self) -> dict[int, int]:
        """What floats is mostly done when the engine is built, and is left out."""
        top, floating = self.index.top, self.index.computations
        return {at: 0 if at in floating else work_of(top[at], self.tensors) for at in self.live}

    @cached_property
    def plugins(self) -> frozenset[int]:
        """What only TensorRT may be able to run."""
        keys = set(map(walk.key_of, unrunnable_nodes(self.case.model)))
        return frozenset(
            at for at in self.live if keys & set(map(walk.key_of, walk.with_inner_nodes(self.index.top[at])))
        )

    @cached_property
    def heavy(self) -> frozenset[int]:
        """The nodes that are worth a part of their own in TensorRT."""
        products = {at for at in self.live if at not in self.index.computations and holds_a_product(self.index.top[at])}
        return frozenset(products | self.plugins)

    def has_heavy(self, keys: Collection[str]) -> bool:
        return any(self.index.position.get(key) in self.heavy for key in keys)

    def share(self, positions: Collection[int]) -> float:
        """Of the arithmetic."""
        total = sum(self.work.values())
        return sum(self.work[at] for at in positions) / total if total else len(positions) / len(self.live)

    def input_with(self, dimension: Dimension) -> tuple[str, int] | None:
        """The smallest of the model's inputs that has this size, and its axis."""
        return next((place for place, own in self._input_dimensions if self.tensors.is_same(own, dimension)), None)

    def plan(self, demands: Demands) -> Plan:
        if demands not in self._plans:
            self._plans[demands] = self._plan(demands)
        return self._plans[demands]

    @cached_property
    def _input_dimensions(self) -> list[tuple[tuple[str, int], Dimension]]:
        names = sorted((port.name for port in self.case.inputs), key=self.tensors.usual_bytes)
        found = (((x, axis), one) for x in names for axis, one in enumerate(self.tensors.dimensions(x) or ()))
        return [(place, dimension) for place, dimension in found if dimension.fixed is None]

    def _plan(self, demands: Demands) -> Plan:
        position, live = self.index.position, set(self.live)
        outside = {position[key] for key in demands.outside if position.get(key) in live}
        apart = sorted(
            (position[a], position[b]) for a, b in demands.apart if {position.get(a), position.get(b)} <= live
        )
        floating = self._floating(outside.union(self._ends, *apart))
        costs = {at: 1 + PER_OPERATION * self.work[at] for at in self.live if at not in floating}
        kept = self.heavy.intersection(costs)
        if self.share(kept) < PRODUCTS_DOMINATE:
            kept |= {at for at in costs if self.work[at]}
        problem = Problem(costs, self._links(floating, demands.barred), kept, outside, apart)
        division = first = divide(problem)
        while needless := self._needless(division):
            problem = replace(problem, outside={*problem.outside, *needless})
            division = divide(problem)
        stages = _stages(division)
        lost = sum(self.work[at] for at in kept if not is_inside(division.stages[at]))
        return Plan(stages, floating, first.forced, demands.barred, Rank(lost, len(stages), division.cost))

    def _floating(self, placed: set[int]) -> frozenset[int]:
        found: set[int] = set()
        for at in self.live:
            if at in self.index.computations and at not in placed:
                node = self.index.top[at]
                measures = node.op_type in SHAPE_READERS and self.tensors.dimensions(node.input[0]) is not None
                is_weight = not any(name in self._inputs for name in node.input)
                if measures or (is_weight and found.issuperset(self.index.parents[at])):
                    found.add(at)
        return frozenset(found)

    @cached_property
    def _inputs(self) -> frozenset[str]:
        return frozenset(port.name for port in self.case.inputs)

    def _links(self, floating: frozenset[int], barred: frozenset[str]) -> list[Link]:
        """A node needs what the floating nodes before it do."""
        index, behind = self.index, dict[int, frozenset[_Need]]()
        readers: defaultdict[_Need, list[int]] = defaultdict(list)
        for at in self.live:
            is_shape = at in floating and index.top[at].op_type in SHAPE_READERS
            needs: set[_Need] = set()
            for name in filter(index.position.__contains__, index.reads[at]):
                if index.position[name] in floating:
                    needs |= behind[index.position[name]]
                elif not (is_shape and self._is_sized_by_inputs(name)):
                    needs.add(_Need(name, is_shape))
            if at in floating:
                behind[at] = frozenset(needs)
            else:
                for need in needs:
                    readers[need].append(at)
        return [self._link(need, tuple(some), barred) for need, some in sorted(readers.items())]

    def _is_sized_by_inputs(self, name: str) -> bool:
        return all(one.fixed is not None or self.input_with(one) for one in self.tensors.dimensions(name) or ())

    def _link(self, need: _Need, readers: tuple[int, ...], barred: frozenset[str]) -> Link:
        name, tensors, maker = need.tensor, self.tensors, self.index.position[need.tensor]
        if need.only_its_shape:
            cost, reach = PER_TENSOR, Reach.ANYWHERE if tensors.has_bounds(name) else Reach.TO_OUTSIDE
        else:
            lost_int8 = OF_LOST_INT8 if name in self._dequantized else 0
            cost, reach = PER_TENSOR + tensors.usual_bytes(name) + lost_int8, tensors.reach(name)
        return Link(maker, readers, cost, min(reach, Reach.TO_OUTSIDE) if name in barred else reach)

    @cached_property
    def _dequantized(self) -> frozenset[str]:
        return frozenset(
            name for key, some in self.case.remember(quantized_operands).items() for name in some if name != key
        )

    def _needless(self, division: Division) -> list[int]:
        """The nodes of the first part that would be an engine for next to nothing."""
        engines = [stage.positions for stage in _stages(division) if stage.in_tensorrt]
        slight = (x for x in engines if self.heavy.isdisjoint(x) and self.share(x) < WORTH_AN_ENGINE)
        return list(next(slight, ())) if len(engines) > 1 else []


def _stages(division: Division) -> tuple[Stage, ...]:
    members = defaultdict(list)
    for at, stage in division.stages.items():
        members[stage].append(at)
    return tuple(Stage(is_inside(stage), tuple(members[stage])) for stage in sorted(members))
