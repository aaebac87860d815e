"""A node and its tensors, as a rule sees them."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, TypeProto, helper

from oracles.sample import Array
from reducer.graph import walk
from reducer.graph.walk import key_of, operator_of
from reducer.rewrites.analysis import Analysis
from reducer.rewrites.declining import Declined, require
from reducer.rewrites.node_attributes import attribute_of, default_of, plain
from reducer.rewrites.sizes.bodies import only_item
from reducer.rewrites.sizes.known import Known
from reducer.rewrites.sizes.scope import Sizes
from reducer.rewrites.sizes.terms import Term


class Writing(Protocol):
    """What a value needs of the Writer that it belongs to."""

    analysis: Analysis
    proved: Sizes
    asked: set[tuple[str, str | int]]  # a node's key, with an attribute or the position of an input

    def value(self, name: str) -> "Value": ...
    def wide(self, value: "Value") -> "Value": ...
    def constant_of(self, name: str) -> Array | None: ...
    def call(self, operator: str, *operands: Any, **attributes: Any) -> Any: ...
    def cast(self, value: "Value", element_type: int) -> "Value": ...


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the model, or one that the rule has made. Arithmetic on it writes nodes.

    `type`, `dtype`, `rank`, `shape`, `size()`, `extent()` and `array` decline the site where the answer is not
    proved. `kind`, `dims` and `constant` give None instead.
    """

    name: str
    op: Writing

    @property
    def known(self) -> Known:
        return self.op.proved.of(self.name)

    @property
    def kind(self) -> TypeProto | None:
        return self.known.kind

    @property
    def type(self) -> int:
        """The element type, as in TensorProto.FLOAT."""
        require(self.known.element, f"the type of {self.name} is not known")
        return self.known.element

    @property
    def dtype(self) -> np.dtype[Any]:
        return helper.tensor_dtype_to_np_dtype(self.type)

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype.name

    @property
    def is_bool(self) -> bool:
        """False if the type is not known."""
        return self.known.element == TensorProto.BOOL

    @property
    def dims(self) -> tuple[int | None, ...] | None:
        """None for each dynamic size."""
        return self.known.dims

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

    def extent(self, axis: int) -> Term:
        """One size, fixed or not, to prove things about."""
        require(-self.rank <= axis < self.rank, f"{self.name} has no axis {axis}")
        return (self.known.shape or ())[axis]

    @property
    def extents(self) -> list[Term]:
        return [self.extent(axis) for axis in range(self.rank)]

    @property
    def number(self) -> Term:
        """The one element of a count or a condition, to prove things about."""
        return only_item(self.known, *((0, 1) if self.is_bool else (-np.inf, np.inf)))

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
    def maker(self) -> "Site | None":
        node = self.op.analysis.index.maker.get(self.name)
        return None if node is None else Site(node, self.op)

    @property
    def place(self) -> int:
        """Among the outputs of its maker, which it must have."""
        return list(self.op.analysis.index.maker[self.name].output).index(self.name)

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
    in_float32: bool = False  # as in a Rule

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
        self.op.asked.add((self.key, at))
        if not name:
            return None
        return self.op.wide(self.op.value(name)) if self.in_float32 else self.op.value(name)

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
        """The attributes that the node itself sets, to pass on. Strings are decoded."""
        return {attribute.name: plain(attribute) for attribute in self.node.attribute}

    def attribute(self, name: str, default: Any = None) -> Any:
        """The node's value, or else the schema's default, or else `default`."""
        self.op.asked.add((self.key, name))
        return attribute_of(self.node, walk.schema(self.node, self.op.analysis.model), name, default)

    def choice(self, name: str, *known: Any) -> Any:
        """An attribute that must have one of these values. Where the schema has no default, the first is that."""
        value = self.attribute(name, known[0])
        require(value in known, f"{name}={value} is not supported")
        return value

    def require_understood(self, passed_on: Collection[str] = ()) -> None:
        """Decline for any input, and any attribute that is not at its default, that has not been asked for."""
        schema = walk.schema(self.node, self.op.analysis.model)
        for name, value in self.attributes.items():
            is_known = (self.key, name) in self.op.asked or name in passed_on or value == default_of(schema, name)
            require(is_known, f"the attribute {name} of {self.node.op_type} is not supported")
        for at, name in enumerate(self.node.input):
            require(not name or (self.key, at) in self.op.asked, f"input {at} of {self.node.op_type} is not supported")
