"""Older parsers write CumSum as a loop with a turn for each element, which is far too slow for a long axis."""

from onnx import TensorProto

from reducer.rewrites import EXACT, Site, Value, Writer, require, rule
from reducer.rewrites.rules.room import MOST_ELEMENTS

BLOCK = 128
FEW_TURNS = 512


@rule(
    "running-sum-in-blocks",
    f"writes a long CumSum of integers as short ones, within blocks of {BLOCK} and over their totals",
    EXACT,
    "CumSum",
    needed_before=(10, 8),
    last_resort=True,
)
def in_blocks(op: Writer, site: Site) -> Value:
    x = site.input(0)
    require(x.type in (TensorProto.INT32, TensorProto.INT64), "it is not of int32 or int64")
    require(not site.attribute("reverse"), "it runs backwards")
    axis = site.input(1).array.item() % x.rank
    most = int(min(op.most(x.extent(axis)), MOST_ELEMENTS))
    require(most > FEW_TURNS and not _is_over_blocks(x), "the axis is short")
    others = [other for other in range(x.rank) if other != axis]
    moved = op.Transpose(x, perm=[*others, axis]) if axis != x.rank - 1 else x
    sums = op.reshape(_along_rows(op, op.Flatten(moved, axis=x.rank - 1), most), op.Shape(moved))
    if axis != x.rank - 1:
        sums = op.Transpose(sums, perm=[*range(axis), x.rank - 1, *range(axis, x.rank - 1)])
    return sums - x if site.attribute("exclusive") else sums


def _is_over_blocks(x: Value) -> bool:
    """Where the length has no bound, nor has that of the last level, which this rule wrote."""
    return bool(x.maker and x.maker.operator == "ReduceSum" and x.maker.input(0).dims == (*(x.dims or ()), BLOCK))


def _along_rows(op: Writer, rows: Value, most: int) -> Value:
    if most <= FEW_TURNS:
        return op.CumSum(rows, 1)
    height, length = op.size(rows, 0), op.size(rows, 1)
    count = op.folded(length / BLOCK + 1)
    padded = op.lengthened(rows, 1, op.folded(count * BLOCK - length))
    blocks = op.reshape(padded, op.sizes(height, count, BLOCK))
    totals = op.ReduceSum(blocks, [2], keepdims=0)
    before = _along_rows(op, totals, most // BLOCK + 1) - totals
    sums = op.CumSum(blocks, 2) + op.Unsqueeze(before, [2])
    return op.Slice(op.reshape(sums, op.Shape(padded)), [0], length, [1])
