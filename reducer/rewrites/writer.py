"""Writes a rule's replacement, in words close to ONNX's own: `op.Where(op.Equal(a, b), x, 0)`."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper, numpy_helper

from oracles.sample import Array
from reducer.graph import walk, weights
from reducer.graph.names import rename_tensors
from reducer.rewrites import opsets
from reducer.rewrites.analysis import Analysis
from reducer.rewrites.constants import compute
from reducer.rewrites.declining import Declined, require
from reducer.rewrites.site import Site, Value
from reducer.rewrites.sizes.known import Known, Need
from reducer.rewrites.sizes.terms import Term

HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)


class Writer:
    """Any capitalised method is the ONNX operator of that name, as opset 21 has it.

    Inputs are values, None, arrays, or Python numbers and lists, which take the type that the operator's other
    inputs imply. Attributes are keywords. With `outputs=N` the result is a list.
    """

    def __init__(self, analysis: Analysis, prefix: str) -> None:
        self.analysis = analysis
        self.opset = analysis.opset
        self.nodes: list[NodeProto] = []
        self.proved = analysis.sizes.child()
        self.needs: list[Need] = []  # of the nodes so far, in their order
        self.asked: set[tuple[str, str | int]] = set()
        self._prefix = prefix
        self._count = 0
        self._widened: dict[str, Value] = {}
        self._literals: dict[str, NodeProto] = {}
        self._makers: dict[str, NodeProto] = {}
        self._computed: dict[str, Array | None] = {}

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        if not operator[0].isupper():
            raise AttributeError(operator)
        return partial(self.call, operator)

    def value(self, name: str) -> Value:
        return Value(name, self)

    def constant_of(self, name: str) -> Array | None:
        if name in self._literals:
            return self.analysis.literal(self._literals[name])
        return self.proved.of(name).constant if name in self._makers else self.analysis.constant(name)

    def holds(self, claim: Term) -> bool:
        """Whether it is proved for the whole profile."""
        return self.proved.holds(claim)

    def least(self, value: Term) -> float:
        return float(self.proved.bounds(value).low)

    def most(self, value: Term) -> float:
        """Within the profile; infinite if nothing bounds it."""
        return float(self.proved.bounds(value).high)

    def fresh(self) -> str:
        self._count += 1
        name = f"{self._prefix}_{self._count}"
        return self.fresh() if name in self.analysis.case.names else name

    def constant(self, data: Any, element_type: int | None = None) -> Value:
        """Python's integers default to int64, and its floats to float32."""
        array = np.asarray(data)
        if element_type is not None:
            array = array.astype(helper.tensor_dtype_to_np_dtype(element_type))
        elif not isinstance(data, np.ndarray | np.generic) and array.dtype.kind != "b":
            array = array.astype(np.float32 if array.dtype.kind == "f" and array.size else np.int64)
        if self.opset < 9 and array.dtype.kind != "f":
            raise opsets.NeedsOpset(opsets.NEGATIVE_AXES)
        if self.opset < opsets.FOUR_BITS and array.dtype.name in ("int4", "uint4"):
            raise opsets.NeedsOpset(opsets.FOUR_BITS)
        tensor = numpy_helper.from_array(array)
        if array.nbytes > weights.SMALL_BYTES:
            self.analysis.surroundings.store.keep(tensor)
        node = helper.make_node("Constant", [], [self.fresh()], value=tensor)
        self.add(node)
        return self.value(node.output[0])

    def cast(self, value: Value, element_type: int) -> Value:
        """Writes no node if the type is already right."""
        return value if value.known.element == element_type else self.Cast(value, to=element_type)

    def wide(self, value: Value) -> Value:
        """In float32, if it is a float of 16 bits."""
        if value.known.element in HALVES and value.name not in self._widened:
            self._widened[value.name] = self.cast(value, TensorProto.FLOAT)
        return self._widened.get(value.name, value)

    def call(self, operator: str, *operands: Any, outputs: int | None = None, **attributes: Any) -> Any:
        inputs = self._values(operator, operands)
        while inputs and inputs[-1] is None:
            inputs.pop()
        attributes = {name: value for name, value in attributes.items() if value is not None}
        if other := opsets.substitute(self, operator, inputs, attributes):
            return other if outputs is None else [other]
        inputs, attributes = opsets.adapt(operator, inputs, attributes, self.opset)
        names = [self.fresh() for _ in range(outputs or 1)]
        self.add(helper.make_node(operator, _names(inputs), names, **attributes))
        return self.value(names[0]) if outputs is None else list(map(self.value, names))

    def _values(self, operator: str, operands: Sequence[Any]) -> list[Value | None]:
        schema = walk.schema_at(operator, opsets.MODERN) or walk.schema_at(operator, self.opset)
        if schema is None:
            raise Declined(f"ONNX has no {operator}")
        parameters = schema.inputs
        groups = [walk.formal(parameters, at).type_str for at in range(len(operands))]
        typed = {group: operand for group, operand in zip(groups, operands) if isinstance(operand, Value)}
        values = []
        for group, operand in zip(groups, operands):
            if operand is None or isinstance(operand, Value):
                values.append(operand)
            else:
                values.append(self.constant(operand, typed[group].type if group in typed else None))
        return values

    def add(self, node: NodeProto) -> None:
        """Append a finished node of the model's own opset, and derive what follows for its outputs."""
        self.nodes.append(node)
        if node.op_type == "Constant":
            self._literals[node.output[0]] = node
        elif len(node.output) == 1:
            self._makers[node.output[0]] = node
        derived = self.proved.add(node)
        require(not derived.rejection, f"{node.op_type}: {derived.rejection}")
        self.needs += derived.needs

    def folded(self, value: Value) -> Value:
        """A constant in place of a new tensor, if that follows cheaply from constants and fixed sizes."""
        array = self._evaluate(value.name) if value.name in self._makers else None
        return value if array is None else self.constant(array)

    def _evaluate(self, name: str) -> Array | None:
        if name not in self._makers or self.proved.of(name).constant is not None:
            return self.constant_of(name)
        if name not in self._computed:
            self._computed[name] = compute(
                self._makers[name], self.opset, self._evaluate, lambda tensor: self.value(tensor).dims
            )
        return self._computed[name]

    def copy(self, site: Site, inputs: Sequence[Value | None] | None = None, **changes: Any) -> list[Value]:
        """The site's node again, perhaps with other inputs or attributes. None removes an attribute."""
        node = walk.copied(site.node)
        node.ClearField("name")
        walk.retain(node.attribute, [attribute.name not in changes for attribute in node.attribute])
        node = self._renamed([node], {})[0][0]
        node.attribute.extend(helper.make_attribute(name, new) for name, new in changes.items() if new is not None)
        node.input[:] = _names(site.inputs if inputs is None else inputs)
        self.add(node)
        return list(map(self.value, node.output))

    def paste(
        self, nodes: Iterable[NodeProto], bound: Mapping[str, Value | None], reseed: bool = False
    ) -> dict[str, Value]:
        """Copies of nodes, reading `bound` in place of those names. Returns the new value of each old name.

        With `reseed`, a random operator that has a seed gets another, so that it does not repeat an earlier copy.
        """
        copies, names = self._renamed(nodes, {old: new.name if new else "" for old, new in bound.items()})
        for node in copies:
            for inner in walk.with_inner_nodes(node) if reseed else ():
                _reseed(inner)
            self.add(node)
        return {old: self.value(new) for old, new in names.items()}

    def _renamed(self, nodes: Iterable[NodeProto], names: dict[str, str]) -> tuple[list[NodeProto], dict[str, str]]:
        holder = GraphProto(node=nodes)
        for graph in (holder, *walk.nested(holder)):
            names.update((name, self.fresh()) for name in walk.defined(graph))
            for node in graph.node:
                node.ClearField("name")
        rename_tensors(holder, lambda name: names.get(name, name))
        return list(holder.node), names

    def body(self, write: Callable[..., Sequence[Value]], inputs: Sequence[Known] = ()) -> GraphProto:
        """A graph for If, Loop or Scan. `write` gets a value for each of the inputs, and returns the outputs."""
        names = [self.fresh() for _ in inputs]
        self.proved.bind(names, inputs)
        outer, self.nodes = self.nodes, []
        try:
            results = [self.Identity(result) for result in write(*map(self.value, names))]
            return helper.make_graph(self.nodes, self.fresh(), _ports(map(self.value, names)), _ports(results))
        finally:
            self.nodes = outer

    def size(self, value: Value, axis: int) -> Value:
        """One size of a tensor, as an int64 vector of one element. It is a constant if the size is fixed."""
        if value.dims is not None and value.dims[axis] is not None:
            return self.constant([value.dims[axis]])
        return self.Gather(self.Shape(value), [axis])

    def positions(self, value: Value, axis: int) -> Value:
        """0, 1, 2 and so on along one axis of a tensor, shaped to broadcast against it."""
        axis %= value.rank
        counted = self.Range(0, self.folded(self.Squeeze(self.size(value, axis), [0])), 1)
        trailing = list(range(1, value.rank - axis))
        return self.Unsqueeze(counted, trailing) if trailing else counted

    def from_front(self, indices: Value, size: Value) -> Value:
        """With those that count from the back of an axis of this size counted from its front."""
        return self.Where(self.Less(indices, 0), indices + size, indices)

    def lengthened(self, value: Value, axis: int, extra: Value, fill: float | None = None) -> Value:
        """With so many more elements at the end of one axis. They are zeros, unless `fill` is given."""
        before = value.rank + axis % value.rank
        return self.Pad(value, self.sizes(*[0] * before, extra, *[0] * (2 * value.rank - before - 1)), fill)

    def reshape(self, value: Value, shape: Value) -> Value:
        """Reshape, where a size of 0 means 0. Before opset 14, this holds only where the input has it too."""
        return self.Reshape(value, shape, allowzero=1 if self.opset >= 14 else None)

    def select(self, condition: Value, yes: Value, no: Value) -> Value:
        """Where, also for booleans, which onnxruntime's lacks."""
        if yes.is_bool:
            return self.Or(self.And(condition, yes), self.And(self.Not(condition), no))
        return self.Where(condition, yes, no)

    def sizes(self, *parts: Value | int) -> Value:
        """A shape, from numbers and int64 vectors."""
        vectors = [part if isinstance(part, Value) else self.constant([part], TensorProto.INT64) for part in parts]
        if all(vector.constant is not None for vector in vectors):
            return self.constant([size for vector in vectors for size in vector.array], TensorProto.INT64)
        return self.Concat(*vectors, axis=0)


def _names(values: Sequence[Value | None]) -> list[str]:
    return [value.name if value else "" for value in values]


def _ports(values: Iterable[Value]) -> list[ValueInfoProto]:
    return [helper.make_value_info(value.name, value.kind or TypeProto()) for value in values]


def _reseed(node: NodeProto) -> None:
    """From the node's own name, so that a resumed run makes the same model. A float holds 24 bits."""
    for attribute in node.attribute:
        if attribute.name == "seed":
            seed = zlib.crc32(walk.key_of(node).encode() + attribute.SerializeToString()) >> 8
            attribute.CopyFrom(helper.make_attribute("seed", float(seed) if attribute.HasField("f") else seed))
