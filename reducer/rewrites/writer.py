"""Writes a rule's replacement, in words close to ONNX's own: `op.Where(op.Equal(a, b), x, 0)`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from oracles.sample import Array
from reducer.graph import infer, walk, weights
from reducer.graph.names import rename_tensors
from reducer.rewrites import opsets
from reducer.rewrites.analysis import Analysis
from reducer.rewrites.constants import compute
from reducer.rewrites.declining import Declined
from reducer.rewrites.inference import node_types
from reducer.rewrites.site import Site, Value


class Writer:
    """Any capitalised method is the ONNX operator of that name, as opset 21 has it.

    Inputs are values, None, arrays, or Python numbers and lists, which take the type that the operator's other
    inputs imply. Attributes are keywords. With `outputs=N` the result is a list.
    """

    def __init__(self, analysis: Analysis, prefix: str) -> None:
        self.analysis = analysis
        self.opset = analysis.opset
        self.nodes: list[NodeProto] = []
        self._prefix = prefix
        self._count = 0
        self._types: dict[str, TypeProto] = {}
        self._literals: dict[str, NodeProto] = {}
        self._makers: dict[str, NodeProto] = {}
        self._computed: dict[str, Array | None] = {}

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        if not operator[0].isupper():
            raise AttributeError(operator)
        return partial(self.call, operator)

    def value(self, name: str) -> Value:
        return Value(name, self)

    def type_of(self, name: str) -> TypeProto | None:
        return self._types[name] if name in self._types else self.analysis.types.get(name)

    def constant_of(self, name: str) -> Array | None:
        return self.analysis.literal(self._literals[name]) if name in self._literals else self.analysis.constant(name)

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
        kind = value.kind
        if kind is not None and kind.tensor_type.elem_type == element_type:
            return value
        return self.Cast(value, to=element_type)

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
        """Append a finished node of the model's own opset, and infer the types of its outputs."""
        self.nodes.append(node)
        if node.op_type == "Constant":
            self._literals[node.output[0]] = node
        elif len(node.output) == 1:
            self._makers[node.output[0]] = node
        schema = walk.schema_at(node.op_type, self.opset) if node.domain in ("", "ai.onnx") else None
        try:
            if schema is not None:
                self._types.update(node_types(node, schema, self.opset, self.type_of, self.constant_of))
        except infer.REJECTIONS as error:
            raise Declined(f"{node.op_type}: {error}") from error

    def folded(self, value: Value) -> Value:
        """A constant in place of a new tensor, if that follows cheaply from constants and fixed sizes."""
        array = self._evaluate(value.name) if value.name in self._makers else None
        return value if array is None else self.constant(array)

    def _evaluate(self, name: str) -> Array | None:
        if name not in self._makers:
            return self.constant_of(name)
        if name not in self._computed:
            self._computed[name] = compute(
                self._makers[name], self.opset, self._evaluate, lambda tensor: self.value(tensor).dims
            )
        return self._computed[name]

    def declare(self, value: Value, element_type: int, dims: Sequence[int | None] | None) -> Value:
        """State the type of a new tensor where ONNX's inference loses it."""
        self._types[value.name] = helper.make_tensor_type_proto(element_type, dims)
        return value

    def copy(self, site: Site, inputs: Sequence[Value | None] | None = None, **changes: Any) -> list[Value]:
        """The site's node again, perhaps with other inputs or attributes. None removes an attribute."""
        node = NodeProto()
        node.CopyFrom(site.node)
        node.ClearField("name")
        walk.retain(node.attribute, [attribute.name not in changes for attribute in node.attribute])
        node = self._renamed([node], {})[0][0]
        node.attribute.extend(helper.make_attribute(name, new) for name, new in changes.items() if new is not None)
        if inputs is not None:
            node.input[:] = _names(inputs)
        self.add(node)
        return list(map(self.value, node.output))

    def paste(self, nodes: Iterable[NodeProto], bound: Mapping[str, Value | None]) -> dict[str, Value]:
        """Copies of nodes, reading `bound` in place of those names. Returns the new value of each old name."""
        copies, names = self._renamed(nodes, {old: new.name if new else "" for old, new in bound.items()})
        for node in copies:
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

    def body(self, write: Callable[..., Sequence[Value]], inputs: Sequence[TypeProto] = ()) -> GraphProto:
        """A graph for If, Loop or Scan. `write` gets a value of each input type, and returns the outputs."""
        names = [self.fresh() for _ in inputs]
        self._types.update(zip(names, inputs))
        outer, self.nodes = self.nodes, []
        try:
            results = [self.Identity(result) for result in write(*map(self.value, names))]
            ports = [helper.make_value_info(result.name, result.kind or TypeProto()) for result in results]
            return helper.make_graph(self.nodes, self.fresh(), list(map(helper.make_value_info, names, inputs)), ports)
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
