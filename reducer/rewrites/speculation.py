"""Run a body whose result may not be wanted, and choose among results afterwards.

A branch that is not taken, or a turn after a loop's end, need not be valid. So its indices and divisors are
made harmless, and what cannot be made so is declined.
"""

from collections.abc import Callable, Sequence

from onnx import GraphProto

from reducer.graph import walk
from reducer.graph.index import size_operands
from reducer.rewrites.declining import require
from reducer.rewrites.site import Site, Value
from reducer.rewrites.writer import Writer

# Given a node's key and its operands in the copy, a result to use in its place, or None.
Replace = Callable[[str, list[Value]], Value | None]

ENDLESS = 2**31 - 1
INDEXED = ("Gather", "GatherElements", "ScatterElements")
# They fail on some values of this input, and no guard is written for them.
UNGUARDED = {"GatherND": 1, "ScatterND": 1, "Compress": 1, "SequenceAt": 1, "MaxUnpool": 1, "OptionalGetElement": 0}


class Body:
    """A body to copy any number of times. Its constants are written once."""

    def __init__(self, op: Writer, graph: GraphProto) -> None:
        require(not graph.sparse_initializer, "the body has sparse weights")
        self.op, self.graph = op, graph
        constants = [node for node in graph.node if node.op_type == "Constant"]
        self._constants = op.paste([*walk.as_constants(graph), *constants], {})
        self.nodes = [node for node in graph.node if node.op_type != "Constant"]

    def run(self, inputs: Sequence[Value] = (), wanted: bool = True, replace: Replace | None = None) -> list[Value]:
        """Unless the result is surely `wanted`, the copy is guarded."""
        bound = self._constants | {port.name: value for port, value in zip(self.graph.input, inputs)}
        for node in self.nodes:
            operands = [bound.get(name) or self.op.value(name) for name in node.input]
            result = replace(node.output[0], operands) if replace else None
            if result is None and not wanted:
                result = self._guarded(Site(node, self.op), operands)
            if result is None:
                made = self.op.paste([node], {name: bound[name] for name in walk.reads(node) if name in bound})
                bound.update((name, made[name]) for name in node.output if name)
            else:
                bound[node.output[0]] = result
        return [bound.get(port.name) or self.op.value(port.name) for port in self.graph.output]

    def _guarded(self, site: Site, operands: list[Value]) -> Value | None:
        """The node's result, if it needs a guard."""
        op = self.op
        for body in walk.bodies(site.node):
            for inner in walk.nodes_in(body):
                require(not _needs_guard(Site(inner, op)), f"a nested {inner.op_type} may fail when it is not wanted")
        if not _needs_guard(site):
            return None
        require(site.operator in (*INDEXED, "Div", "Mod"), f"{site.operator} may fail when its result is not wanted")
        first, second, *others = operands
        if site.operator in INDEXED:
            size = op.cast(op.Squeeze(op.size(first, site.attribute("axis")), [0]), site.input(1).type)
            harmless = op.Max(op.Min(second, size - 1), -size)
        else:
            harmless = op.Where(op.Equal(second, 0), 1, second)
        return op.copy(site, [first, harmless, *others])[0]


def _needs_guard(site: Site) -> bool:
    node, analysis = site.node, site.op.analysis
    if site.operator in INDEXED:
        return site.input(1).constant is None
    if site.operator in ("Div", "Mod"):
        return not site.input(1).is_float and site.input(1).constant is None
    if site.operator == "Loop":  # it might never end
        count = site.optional(0)
        if count is None or count.name not in analysis.index.static:
            return True
        return count.constant is not None and count.array.item() >= ENDLESS
    if site.operator in UNGUARDED:
        return site.input(UNGUARDED[site.operator]).constant is None
    # A Slice takes any bounds.
    deciding = [node.input[at] for at in size_operands(node) if site.operator != "Slice"]
    return any(name in analysis.flow.data and name not in analysis.index.static for name in deciding)


def differing_axes(a: Value, b: Value) -> list[int]:
    """The axes along which two tensors of the model are not known to have one size."""
    if a.dims is not None and b.dims is not None:
        require(a.rank == b.rank, "the ranks differ")
        open_axes = [axis for axis in range(a.rank) if not have_one_size(a, axis, b, axis)]
        if not open_axes:
            return []
    else:
        open_axes = None
    first, second = a.observed, b.observed
    if first is None or second is None:
        require(open_axes is not None, "a rank is not known")
        return open_axes or []
    require(len(first.min_shape) == len(second.min_shape), "the ranks differ")
    spans = [list(zip(seen.min_shape, seen.max_shape)) for seen in (first, second)]
    return [axis for axis in open_axes or range(len(spans[0])) if spans[0][axis] != spans[1][axis]]


def have_one_size(a: Value, axis_of_a: int, b: Value, axis_of_b: int) -> bool:
    """Whether both are declared with the same fixed size, or the same symbol."""
    name = _size_name(a, axis_of_a)
    return bool(name) and name == _size_name(b, axis_of_b)


def _size_name(value: Value, axis: int) -> str:
    """A fixed size or a symbol; empty if it has neither."""
    if value.kind is None or value.dims is None:
        return ""
    dim = value.kind.tensor_type.shape.dim[axis]
    return dim.dim_param if value.dims[axis] is None else str(dim.dim_value)


def scalar(op: Writer, value: Value) -> Value:
    """Conditions and trip counts may be vectors of one element."""
    return value if value.dims == () else op.Reshape(value, [])


def choose(op: Writer, condition: Value, a: Value, b: Value, axes: Sequence[int]) -> Value:
    """`a` if the scalar condition holds, and else `b`. Their sizes may differ along `axes`."""
    if not axes:
        return op.select(condition, a, b)
    if len(axes) > 1:
        flat = choose(op, condition, op.Reshape(a, [-1]), op.Reshape(b, [-1]), [0])
        return op.Reshape(flat, op.Where(condition, op.Shape(a), op.Shape(b)), allowzero=1)
    first, second = (op.Gather(op.Shape(option), [axes[0]]) for option in (a, b))
    start, end = op.Where(condition, [0], first), op.Where(condition, first, first + second)
    return op.Slice(op.Concat(a, b, axis=axes[0]), start, end, [axes[0]])
