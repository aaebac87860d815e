"""Run a body whose result may not be wanted, and choose among results afterwards.

A branch that is not taken, or a turn after a loop's end, need not be valid. So each of its nodes must be proved unable
to fail anywhere in the profile. Indices, divisors and empty operands for which that cannot be proved are made
harmless.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from onnx import GraphProto, NodeProto

from reducer.graph import walk
from reducer.rewrites.declining import require
from reducer.rewrites.site import Site, Value
from reducer.rewrites.sizes.algebra import at_least, equal
from reducer.rewrites.writer import Writer

# Given a node's key and its operands in the copy, a result to use in its place, or None.
Replace = Callable[[str, list[Value]], Value | None]

INDEXED = ("Gather", "GatherElements", "ScatterElements")
BY_COORDINATES = ("GatherND", "ScatterND")
EXTREMES = {"ReduceMax": -math.inf, "ReduceMin": math.inf}
GUARDED = (*INDEXED, *BY_COORDINATES, "Div", "Mod")


@contextmanager
def unable_to_fail(op: Writer, what: str, given_safe_values: bool = False) -> Iterator[None]:
    """Declines unless the nodes that the block writes are proved to run."""
    start = len(op.needs)
    yield
    for need in op.needs[start:]:
        is_met = (given_safe_values and need.of_values) or op.holds(need.claim)
        require(is_met, f"{what} would also run when its result is not wanted, and {need.why}")


class Body:
    """A body to copy any number of times. Its constants are written once."""

    def __init__(self, op: Writer, graph: GraphProto, is_copied: bool = False) -> None:
        """With `is_copied`, some other copy of it draws the numbers that its seeds give."""
        require(not graph.sparse_initializer, "the body has sparse weights")
        self.op, self.graph, self._is_copied = op, graph, is_copied
        constants = [node for node in graph.node if node.op_type == "Constant"]
        self._constants = op.paste([*walk.as_constants(graph), *constants], {})
        self.nodes = [node for node in graph.node if node.op_type != "Constant"]

    def run(self, inputs: Sequence[Value] = (), wanted: bool = True, replace: Replace | None = None) -> list[Value]:
        """Unless the result is surely `wanted`, the copy is guarded."""
        bound = self._constants | {port.name: value for port, value in zip(self.graph.input, inputs)}
        for node in self.nodes:
            operands = [bound.get(name) or self.op.value(name) for name in node.input]
            if replace and (result := replace(node.output[0], operands)):
                bound[node.output[0]] = result
            elif wanted:
                self._copy(node, bound)
            elif walk.operator_of(node) in GUARDED and not self._takes_as_they_are(node, operands):
                bound[node.output[0]] = self._guarded(Site(node, self.op), operands)
            else:
                filled = _with_an_element(self.op, node, operands)
                with unable_to_fail(self.op, node.op_type):
                    self._copy(node, bound, filled)
        self._is_copied = True
        return [bound.get(port.name) or self.op.value(port.name) for port in self.graph.output]

    def _copy(self, node: NodeProto, bound: dict[str, Value], first: Value | None = None) -> None:
        """`first` takes the place of its first operand."""
        reads = {name: bound[name] for name in walk.reads(node) if name in bound}
        reads |= {node.input[0]: first} if first else {}
        made = self.op.paste([node], reads, reseed=self._is_copied)
        bound.update((name, made[name]) for name in node.output if name)

    def _takes_as_they_are(self, node: NodeProto, operands: list[Value]) -> bool:
        trial = NodeProto(op_type=node.op_type, attribute=node.attribute, output=[self.op.fresh()])
        trial.input.extend(operand.name for operand in operands)
        return all(self.op.holds(need.claim) for need in self.op.proved.add(trial).needs if need.of_values)

    def _guarded(self, site: Site, operands: list[Value]) -> Value:
        op = self.op
        first, second, *others = operands
        if site.operator in INDEXED:
            axis = site.attribute("axis")
            first = _never_empty(op, first, axis) if site.operator == "Gather" else first
            size = op.cast(op.Squeeze(op.size(first, axis), [0]), second.type)
            harmless = clamped(op, second, size)
        elif site.operator in BY_COORDINATES:
            start = site.attribute("batch_dims", 0)
            size = op.folded(op.Slice(op.Shape(first), [start], [start + second.size(-1)]))
            harmless = clamped(op, second, size)
        else:
            harmless = op.Where(op.Equal(second, 0), 1, second)
        with unable_to_fail(op, site.node.op_type, given_safe_values=True):
            return op.copy(site, [first, harmless, *others])[0]


def _with_an_element(op: Writer, node: NodeProto, operands: list[Value]) -> Value | None:
    """For the largest or least of a whole tensor that may be empty: its elements, and one that never wins."""
    is_whole = len(operands) == 1 and not any(attribute.name == "axes" for attribute in node.attribute)
    if walk.operator_of(node) not in EXTREMES or not is_whole or not (x := operands[0]).is_float:
        return None
    if Site(node, op).attribute("noop_with_empty_axes") or all(op.holds(at_least(size, 1)) for size in x.extents):
        return None
    padded = op.Concat(op.Reshape(x, [-1]), op.constant([EXTREMES[node.op_type]], x.type), axis=0)
    return op.Unsqueeze(padded, list(range(1, x.rank))) if x.rank > 1 else padded


def clamped(op: Writer, indices: Value, size: Value) -> Value:
    """The nearest indices that an axis of this size has."""
    return op.Max(op.Min(indices, size - 1), -size)


def _never_empty(op: Writer, table: Value, axis: int) -> Value:
    """No index lies within an empty table, so that gets a row of zeros."""
    if op.holds(at_least(table.extent(axis), 1)):
        return table
    axis %= table.rank
    missing = op.Max(1 - op.size(table, axis), 0)
    return op.lengthened(table, axis, missing)


def scalar(op: Writer, value: Value) -> Value:
    """Conditions and trip counts may be vectors of one element."""
    return value if value.dims == () else op.Reshape(value, [])


def choose(op: Writer, condition: Value, a: Value, b: Value) -> Value:
    """`a` if the scalar condition holds, and else `b`. Their sizes may differ."""
    require(a.rank == b.rank, "the ranks differ")
    axes = [axis for axis in range(a.rank) if not op.holds(equal(a.extent(axis), b.extent(axis)))]
    if not axes:
        return op.select(condition, a, b)
    if len(axes) == 1:
        return _choose_along(op, condition, a, b, axes[0])
    flat = _choose_along(op, condition, op.Reshape(a, [-1]), op.Reshape(b, [-1]), 0)
    return op.Reshape(flat, op.Where(condition, op.Shape(a), op.Shape(b)), allowzero=1)


def _choose_along(op: Writer, condition: Value, a: Value, b: Value, axis: int) -> Value:
    first, second = (op.Gather(op.Shape(option), [axis]) for option in (a, b))
    start, end = op.Where(condition, [0], first), op.Where(condition, first, first + second)
    return op.Slice(op.Concat(a, b, axis=axis), start, end, [axis])
