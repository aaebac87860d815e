"""What is known of one tensor, and of the operands of one node."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, TypeProto, defs, helper

from oracles.sample import Array
from reducer.rewrites.constants import Dims
from reducer.rewrites.node_attributes import attribute_of
from reducer.rewrites.sizes.algebra import ONE, all_of, at_least, equal
from reducer.rewrites.sizes.terms import Term, term, unknown

Shape = tuple[Term, ...]
MOST_ITEMS = 128  # of a tensor whose elements are followed
MOST_FLOATS = 16  # likewise, if they are floats or come from the data


class NotKnown(Exception):
    """Something that a derivation needs."""


@dataclass(frozen=True, eq=False)
class Known:
    element: int = 0  # as in TensorProto.FLOAT; 0 if it is not known
    shape: Shape | None = None
    items: Array | None = None  # a term for each element
    container: TypeProto | None = None  # of a sequence or an optional

    @cached_property
    def dims(self) -> Dims | None:
        if self.shape is None:
            return None
        return tuple(None if size.constant is None else max(0, int(size.constant)) for size in self.shape)

    @cached_property
    def kind(self) -> TypeProto | None:
        return self.container or (helper.make_tensor_type_proto(self.element, self.dims) if self.element else None)

    @property
    def dtype(self) -> np.dtype[Any]:
        if not self.element:
            raise NotKnown
        return helper.tensor_dtype_to_np_dtype(self.element)

    @cached_property
    def constant(self) -> Array | None:
        """Its value, if every element is followed and is a number."""
        numbers = [] if self.items is None else [item.constant for item in self.items.flat]
        if self.items is None or None in numbers:
            return None
        return np.array(numbers, self.dtype).reshape(self.items.shape)


def items_of(values: Any, shape: Sequence[int]) -> Array:
    return np.array([term(value) for value in values], object).reshape(shape)


def of_array(element: int, dims: Sequence[int], array: Array | None) -> Known:
    """`array` is None for a large one."""
    shape = tuple(map(term, dims))
    if array is None or array.dtype.kind not in "biuf":
        return Known(element, shape)
    if array.dtype.kind == "f" and (array.size > MOST_FLOATS or not np.isfinite(array).all()):
        return Known(element, shape)
    return Known(element, shape, items_of(array.ravel().tolist(), array.shape))


def of_data(element: int, shape: Shape | None) -> Known:
    """A few integers or booleans each get a symbol, as they may go on to decide a size or a branch."""
    bare = Known(element, shape)
    if not element or bare.dims is None or None in bare.dims or bare.dtype.kind not in "biu":
        return bare
    dims = [size or 0 for size in bare.dims]
    if math.prod(dims) > MOST_FLOATS:
        return bare
    low, high = {"b": (0, 1), "u": (0, math.inf), "i": (-math.inf, math.inf)}[bare.dtype.kind]
    return Known(element, shape, items_of([unknown(low, high, is_data=True) for _ in range(math.prod(dims))], dims))


class Need(NamedTuple):
    """A node may fail unless the claim holds."""

    claim: Term
    why: str  # completes "It may fail, as ..."
    of_values: bool = False  # other indices or divisors would meet it
    is_certain: bool = False  # every runtime fails without it; the others err on the safe side


@dataclass(frozen=True)
class Operands:
    """A node, as a derivation sees it. What is asked for and is not known raises NotKnown."""

    node: NodeProto
    schema: defs.OpSchema | None
    inputs: Sequence[Known | None]
    needs: list[Need] = field(default_factory=list)

    @property
    def version(self) -> int:
        return self.schema.since_version if self.schema else 0

    def has(self, at: int) -> bool:
        return at < len(self.inputs) and self.inputs[at] is not None

    def input(self, at: int) -> Known:
        found = self.inputs[at] if at < len(self.inputs) else None
        if found is None:
            raise NotKnown
        return found

    def shape(self, at: int = 0, least_rank: int = 0) -> Shape:
        found = self.input(at).shape
        if found is None or len(found) < least_rank:
            raise NotKnown
        return found

    def array(self, at: int = 0) -> Array:
        found = self.input(at).items
        if found is None:
            raise NotKnown
        return found

    def items(self, at: int, attribute: str = "") -> list[Term]:
        """Of an input, or of the attribute that it was in earlier opsets. Empty if there is neither."""
        if self.has(at):
            return list(self.array(at).flat)
        return [term(value) for value in np.ravel(self.attribute(attribute, [])).tolist()]

    def item(self, at: int, attribute: str = "") -> Term:
        found = self.items(at, attribute)
        if len(found) != 1:
            raise NotKnown
        return found[0]

    def numbers(self, at: int, attribute: str = "") -> list[int]:
        found = [item.constant for item in self.items(at, attribute)]
        if None in found:
            raise NotKnown
        return [int(number or 0) for number in found]

    def attribute(self, name: str, default: Any = None) -> Any:
        found = attribute_of(self.node, self.schema, name, default)
        if found is None and self.schema and name in self.schema.attributes and self.schema.attributes[name].required:
            raise NotKnown
        return found

    def axis(self, default: int = 0) -> int:
        """Of the first input, counted from the front."""
        return from_front([self.attribute("axis", default)], len(self.shape()))[0]

    def need(self, claim: Term, why: str, of_values: bool = False, is_certain: bool = False) -> None:
        if claim != ONE:
            self.needs.append(Need(claim, why, of_values, is_certain))

    def need_equal(self, a: Sequence[Term], b: Sequence[Term]) -> None:
        if len(a) != len(b):
            raise NotKnown
        for x, y in zip(a, b):
            self.need(equal(x, y), "the sizes of its operands may not fit")

    def need_some(self, sizes: Sequence[Term]) -> None:
        self.need(all_of(at_least(size, 1) for size in sizes), "its operand may be empty")


def from_front(axes: Sequence[int], rank: int) -> list[int]:
    if not all(-rank <= axis < rank for axis in axes):
        raise NotKnown
    return [axis % rank for axis in axes]


def replaced(shape: Shape, axis: int, *sizes: Term) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
