"""A node and its tensors, as a rule sees them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, TypeProto, helper

from oracles.sample import Array
from reducer.graph import walk
from reducer.graph.walk import key_of, operator_of
from reducer.rewrites.analysis import Analysis
from reducer.rewrites.declining import Declined
from reducer.rewrites.inference import dims_of
from reducer.rewrites.observed import Observed


class Writing(Protocol):
    """What a value needs of the Writer that it belongs to."""

    analysis: Analysis

    def value(self, name: str) -> "Value": ...
    def type_of(self, name: str) -> TypeProto | None: ...
    def constant_of(self, name: str) -> Array | None: ...
    def call(self, operator: str, *operands: Any, **attributes: Any) -> Any: ...
    def cast(self, value: "Value", element_type: int) -> "Value": ...


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the model, or one that the rule has made. Arithmetic on it writes nodes.

    `type`, `dtype`, `rank`, `shape`, `size()` and `array` decline the site where the answer is not known.
    `kind`, `dims`, `constant` and `observed` give None instead.
    """

    name: str
    op: Writing

    @property
    def kind(self) -> TypeProto | None:
        return self.op.type_of(self.name)

    @property
    def type(self) -> int:
        """The element type, as in TensorProto.FLOAT."""
        kind = self.kind
        if kind is None or not kind.tensor_type.elem_type:
            raise Declined(f"the type of {self.name} is not known")
        return kind.tensor_type.elem_type

    @property
    def dtype(self) -> np.dtype[Any]:
        return helper.tensor_dtype_to_np_dtype(self.type)

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype.name

    @property
    def is_bool(self) -> bool:
        """False if the type is not known."""
        return self.kind is not None and self.kind.tensor_type.elem_type == TensorProto.BOOL

    @property
    def dims(self) -> tuple[int | None, ...] | None:
        """None for each dynamic size."""
        return dims_of(self.kind)

    @property
    def rank(self) -> int:
        if self.dims is None:
            raise Declined(f"the rank of {self.name} is not known")
        return len(self.dims)

    def size(self, axis: int) -> int:
        found = self.dims[axis] if self.dims and -self.rank <= axis < self.rank else None
        if found is None:
            raise Declined(f"axis {axis} of {self.name} has no fixed size")
        return found

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.size(axis) for axis in range(self.rank))

    @cached_property
    def constant(self) -> Array | None:
        return self.op.constant_of(self.name)

    @property
    def array(self) -> Array:
        if self.constant is None:
            raise Declined(f"{self.name} is not a constant")
        return self.constant

    @property
    def observed(self) -> Observed | None:
        """Costly: it may run the model."""
        return self.op.analysis.observed(self.name)

    @property
    def maker(self) -> "Site | None":
        node = self.op.analysis.index.maker.get(self.name)
        return None if node is None else Site(node, self.op)

    @property
    def readers(self) -> list["Site"]:
        """The nodes, at any depth, that have this tensor as an input."""
        return [Site(node, self.op) for node in self.op.analysis.index.readers.get(self.name, ())]

    @property
    def is_used(self) -> bool:
        """Whether a node reads it or a graph returns it."""
        return self.op.analysis.index.uses[self.name] > 0

    def __add__(self, other: Any) -> "Value":
        return self.op.call("Add", self, other)

    def __radd__(self, other: Any) -> "Value":
        return self.op.call("Add", other, self)

    def __sub__(self, other: Any) -> "Value":
        return self.op.call("Sub", self, other)

    def __rsub__(self, other: Any) -> "Value":
        return self.op.call("Sub", other, self)

    def __mul__(self, other: Any) -> "Value":
        return self.op.call("Mul", self, other)

    def __rmul__(self, other: Any) -> "Value":
        return self.op.call("Mul", other, self)

    def __truediv__(self, other: Any) -> "Value":
        return self.op.call("Div", self, other)

    def __rtruediv__(self, other: Any) -> "Value":
        return self.op.call("Div", other, self)

    def __neg__(self) -> "Value":
        return self.op.call("Neg", self)


@dataclass(frozen=True, eq=False)
class Site:
    """A node of the model. Nothing reached from here may be changed."""

    node: NodeProto
    op: Writing

    @property
    def key(self) -> str:
        return key_of(self.node)

    @property
    def operator(self) -> str:
        """As in `Rule.operators`."""
        return operator_of(self.node)

    @property
    def graph(self) -> GraphProto:
        """The graph that holds the node."""
        return self.op.analysis.index.holder[self.key]

    @property
    def inputs(self) -> list[Value | None]:
        return [self.optional(at) for at in range(len(self.node.input))]

    def optional(self, at: int) -> Value | None:
        name = self.node.input[at] if at < len(self.node.input) else ""
        return self.op.value(name) if name else None

    def input(self, at: int) -> Value:
        found = self.optional(at)
        if found is None:
            raise Declined(f"input {at} is missing")
        return found

    def output(self, at: int = 0) -> Value:
        """To ask about, not to compute with."""
        return self.op.value(self.node.output[at])

    def uses_output(self, at: int) -> bool:
        return at < len(self.node.output) and self.output(at).is_used

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """The attributes that the node itself sets. Strings are decoded."""
        return {attribute.name: _plain(attribute) for attribute in self.node.attribute}

    def attribute(self, name: str, default: Any = None) -> Any:
        """The node's value, or else the schema's default, or else `default`."""
        if name in self.attributes:
            return self.attributes[name]
        schema = walk.schema(self.node, self.op.analysis.model)
        if schema and name in schema.attributes and schema.attributes[name].default_value.type:
            return _plain(schema.attributes[name].default_value)
        return default


def _plain(attribute: AttributeProto) -> Any:
    if attribute.type == AttributeProto.STRING:
        return attribute.s.decode(errors="replace")
    if attribute.type == AttributeProto.STRINGS:
        return [text.decode(errors="replace") for text in attribute.strings]
    return helper.get_attribute_value(attribute)
