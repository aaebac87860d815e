"""Shrink static dimensions, together with the weights, shape constants and attributes that follow them."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from onnx import TensorProto, numpy_helper

from oracles.profile import Range
from reducer.graph import values, walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft, Unrepairable
from reducer.graph.weights import Store, byte_size, embed
from reducer.passes.context import Context, smaller_sizes
from reducer.search import orders
from reducer.search.edits import Edits, grouped

SIZE_ATTRIBUTES = (
    "group",
    "hidden_size",
    "kernel_shape",
    "split",
    "shape",
    "k",
    "num_groups",
    "q_num_heads",
    "kv_num_heads",
)


@dataclass(frozen=True)
class Shrink:
    old: int  # 0 stands for every size above `new`
    new: int
    multiples: bool = False  # 3 x hidden follows hidden
    place: tuple[str, int] | None = None  # only this axis of this input or weight

    def __call__(self, size: int, place: tuple[str, int] | None = None) -> int:
        if self.place not in (None, place):
            return size
        if not self.old:
            return min(size, self.new) if size < 1 << 31 else size  # beyond that is "to the end", in a Slice
        follows = size == self.old or (self.multiples and 0 < size < 1 << 31 and size % self.old == 0)
        return size // self.old * self.new if follows else size


def _is_shape_constant(tensor: TensorProto) -> bool:
    return (
        values.is_integer(tensor.data_type) and len(tensor.dims) <= 1 and values.elements(tensor) <= values.SETTING_SIZE
    )


def _crop(draft: Draft, tensor: TensorProto, dims: list[int], store: Store) -> None:
    if tensor.data_type == TensorProto.STRING:
        raise Unrepairable(tensor.name)
    draft.reserve(tensor.data_type, dims)
    embed(tensor, store.read(tensor, byte_size(tensor.data_type, dims)))
    tensor.dims[:] = dims


def _apply(case: Case, store: Store, chosen: list[Shrink]) -> Case:
    def shrunk(size: int, place: tuple[str, int] | None = None) -> int:
        return min(shrink(size, place) for shrink in chosen)

    draft = Draft(case)
    for value in draft.graph.input:
        dims = walk.tensor_type(value.type).shape.dim
        for axis, dim in enumerate(dims):
            if dim.dim_value > 1:
                dim.dim_value = shrunk(dim.dim_value, (value.name, axis))
        for shapes, given in zip(draft.shapes, draft.values):
            if span := shapes.get(value.name):
                fixed = walk.dimensions(value)
                shapes[value.name] = Range(*(tuple(a if a >= 0 else b for a, b in zip(fixed, at)) for at in span))
            elif value.name in case.shape_inputs and (span := given.get(value.name)):
                steady = [low == high for low, high in zip(span.min, span.max)]
                given[value.name] = Range(*(tuple(shrunk(v) if s else v for v, s in zip(at, steady)) for at in span))
    for name, tensor in values.named_tensors(draft.model):
        if _is_shape_constant(tensor) and (array := values.array_of(tensor)) is not None:
            smaller = np.array([shrunk(int(item)) for item in array.flat], array.dtype).reshape(array.shape)
            if name in case.index.sizing and not np.array_equal(array, smaller):
                values.overwrite(tensor, numpy_helper.from_array(smaller))
        elif _is_weight(case, name, tensor):
            sizes = [shrunk(size, (name, axis)) for axis, size in enumerate(tensor.dims)]
            if sizes != list(tensor.dims):
                _crop(draft, tensor, sizes, store)
    for attribute in walk.all_attributes(draft.model):
        if attribute.name in SIZE_ATTRIBUTES:
            attribute.ints[:] = map(shrunk, attribute.ints)
            if attribute.HasField("i"):
                attribute.i = shrunk(attribute.i)
    return draft.finish()


def _is_weight(case: Case, name: str, tensor: TensorProto) -> bool:
    """The length of a list of sizes or scales is a rank, which does not shrink."""
    return not _is_shape_constant(tensor) and not (name in case.index.sizing and len(tensor.dims) == 1)


def _places(case: Case, context: Context) -> dict[tuple[str, int], int]:
    shapes = [(port.name, port.dims) for port in case.inputs if port.name not in case.shape_inputs]
    stored = values.named_tensors(case.model)
    shapes += [(name, tuple(tensor.dims)) for name, tensor in stored if _is_weight(case, name, tensor)]
    fixed = context.fixed_names(case)
    free = [(name, dims) for name, dims in shapes if name not in fixed]
    return {(name, axis): size for name, dims in free for axis, size in enumerate(dims) if size > 1}


def _describe(shrink: Shrink) -> str:
    if shrink.place:
        return f"when dimension {shrink.place[1]} of `{shrink.place[0]}` is {shrink.new}, not {shrink.old}"
    return f"with size {shrink.new} in place of {shrink.old}" if shrink.old else f"with no size above {shrink.new}"


def _ladders(case: Case, context: Context, groups: list[list[Shrink]]) -> Edits[Shrink]:
    return grouped(groups, partial(_apply, case, context.store), _describe, orders.ladders)


def _distinct_sizes(case: Case, context: Context) -> list[int]:
    return sorted(set(_places(case, context).values()), reverse=True)


def shrink_everything(case: Case, context: Context) -> Edits[Shrink]:
    return _ladders(case, context, [[Shrink(0, 1), Shrink(0, 2)]])


def shrink_equal_sizes(case: Case, context: Context) -> Edits[Shrink]:
    groups = [[Shrink(size, new) for new in smaller_sizes(size)] for size in _distinct_sizes(case, context)]
    return _ladders(case, context, groups)


def shrink_multiples(case: Case, context: Context) -> Edits[Shrink]:
    sizes = _distinct_sizes(case, context)
    factors = [size for size in sizes if any(other > size and other % size == 0 for other in sizes)]
    return _ladders(case, context, [[Shrink(size, new, True) for new in smaller_sizes(size)] for size in factors])


def shrink_one_axis(case: Case, context: Context) -> Edits[Shrink]:
    places = _places(case, context)
    groups = [[Shrink(size, new, place=at) for new in smaller_sizes(size)] for at, size in places.items()]
    return _ladders(case, context, groups)
