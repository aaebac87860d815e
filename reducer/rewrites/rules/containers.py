"""Sequences and optionals, which TensorRT lacks, where the graph shows what they hold."""

import numpy as np
from onnx import TensorProto

from reducer.rewrites import EXACT, Declined, Site, Value, Writer, require, rule

STARTS = ("SequenceEmpty", "SequenceConstruct", "SplitToSequence")
EDITS = ("SequenceInsert", "SequenceErase")
MAKE_SEQUENCES = (*STARTS, *EDITS)
READ_SEQUENCES = ("SequenceAt", "ConcatFromSequence", "SequenceLength")
MOST_ITEMS = 1024


def items_in(op: Writer, sequence: Value) -> list[Value]:
    edits, maker = [], sequence.maker
    while maker and maker.operator in (*EDITS, "Identity"):
        edits.append(maker)
        maker = maker.input(0).maker
    if maker is None or maker.operator not in STARTS:
        raise Declined("the sequence comes from an input or a body")
    items = _pieces(op, maker) if maker.operator == "SplitToSequence" else list(filter(None, maker.inputs))
    for edit in reversed(edits):
        if edit.operator == "SequenceInsert":
            items.insert(edit.input(2).array.item() if edit.optional(2) else len(items), edit.input(1))
        elif edit.operator == "SequenceErase":
            del items[_position(edit.input(1).array.item() if edit.optional(1) else -1, items)]
    return items


def _position(at: int, items: list[Value]) -> int:
    require(-len(items) <= at < len(items), "the position is outside the sequence")
    return at


def _sizes(split: Site) -> Value | None:
    """PyTorch writes `unbind` with a size of 1, for which onnxruntime heeds `keepdims` as if there were no size."""
    sizes = split.optional(1)
    return None if sizes and sizes.dims == () and sizes.constant == 1 else sizes


def _is_counted(split: Site) -> bool:
    """Whether the number of its pieces is fixed."""
    sizes = split.input(1)
    if sizes.rank:
        return sizes.extent(0).constant is not None
    return sizes.constant is not None and split.input(0).extent(split.attribute("axis")).constant is not None


def _piece(op: Writer, split: Site, at: Value) -> Value:
    """One of any number."""
    x, axis, sizes = split.input(0), split.attribute("axis"), op.cast(split.input(1), TensorProto.INT64)
    if sizes.rank:
        size, start = op.Gather(sizes, at), op.ReduceSum(op.Slice(sizes, [0], op.folded(at), [0]), [0])
    else:
        require(split.attribute("keepdims") or not op.least(sizes.number) <= 1, "a size of 1 may drop the axis")
        size = op.Reshape(sizes, [1])
        start = op.Where(op.Less(at, 0), at + (op.size(x, axis) + size - 1) / size, at) * size
    return op.Slice(x, start, start + size, [axis])


def _pieces(op: Writer, split: Site) -> list[Value]:
    x, axis, sizes = split.input(0), split.attribute("axis"), _sizes(split)
    if sizes and sizes.rank == 1:
        return op.Split(x, op.cast(sizes, TensorProto.INT64), axis=axis, outputs=sizes.size(0))
    step = sizes.array.item() if sizes else 1
    require(step > 0 and x.size(axis) <= MOST_ITEMS * step, "the sequence is too long")
    if sizes or split.attribute("keepdims"):
        return [op.Slice(x, [start], [start + step], [axis]) for start in range(0, x.size(axis), step)]
    return [op.Gather(x, at, axis=axis) for at in range(x.size(axis))]


def joined(op: Writer, stacked: Value, join: Site) -> Value:
    """What a ConcatFromSequence makes of the items along the first axis."""
    is_new = join.attribute("new_axis")
    axis = join.attribute("axis") % (stacked.rank if is_new else stacked.rank - 1)
    moved = op.Transpose(stacked, perm=[*range(1, axis + 1), 0, *range(axis + 1, stacked.rank)])
    if is_new:
        return moved
    sizes = [op.size(moved, at) for at in range(moved.rank)]
    return op.reshape(moved, op.sizes(*sizes[:axis], op.folded(sizes[axis] * sizes[axis + 1]), *sizes[axis + 2 :]))


def _read_slices(op: Writer, site: Site, split: Site) -> Value:
    """Of a split into any number of single slices."""
    x, keeps_axis = split.input(0), split.attribute("keepdims")
    if site.operator == "SequenceAt":
        at = op.Reshape(site.input(1), [1] if keeps_axis else np.zeros(0, np.int64))
        return op.Gather(x, op.folded(at), axis=split.attribute("axis"))
    axis = split.attribute("axis") % x.rank
    if site.operator == "SequenceLength":
        return op.folded(op.Squeeze(op.size(x, axis), [0]))
    stacked = op.Transpose(x, perm=[axis, *range(axis), *range(axis + 1, x.rank)]) if axis else x
    return joined(op, op.Unsqueeze(stacked, [axis + 1]) if keeps_axis else stacked, site)


@rule(
    "sequence",
    "reads the tensors of a sequence directly, without the sequence",
    EXACT,
    READ_SEQUENCES,
    advice="Lists of tensors export as sequences. Index the tensor in place of `unbind` or `split`.",
    hints=("sequence",),
)
def read_sequence(op: Writer, site: Site) -> Value:
    maker = site.input(0).maker
    if maker and maker.operator == "SplitToSequence" and not _sizes(maker):
        return _read_slices(op, site, maker)
    if site.operator == "SequenceAt" and maker and maker.operator == "SplitToSequence" and not _is_counted(maker):
        return _piece(op, maker, op.cast(op.Reshape(site.input(1), [1]), TensorProto.INT64))
    items = items_in(op, site.input(0))
    if site.operator == "SequenceLength":
        return op.constant(len(items))
    if site.operator == "SequenceAt":
        return items[_position(site.input(1).array.item(), items)]
    require(items, "the sequence is empty")
    axis = site.attribute("axis")
    return op.Concat(*(op.Unsqueeze(item, [axis]) if site.attribute("new_axis") else item for item in items), axis=axis)


@rule(
    "optional",
    "reads the tensor of an optional directly",
    EXACT,
    ("OptionalGetElement", "OptionalHasElement"),
    hints=("optional",),
)
def read_optional(op: Writer, site: Site) -> Value:
    content = site.optional(0)
    if content and content.maker and content.maker.operator == "Optional":
        content = content.maker.optional(0)
    require(content is None or content.type, "only the run tells whether it holds a tensor")
    if site.operator == "OptionalHasElement":
        return op.constant(content is not None)
    if content is None:
        raise Declined("the optional is empty")
    return content
