"""Operators whose result has a size that depends on data: fill a buffer of the largest size, then cut it."""

import numpy as np
from onnx import TensorProto

from reducer.rewrites import EXACT, Site, Value, Writer, require, rule
from reducer.rewrites.rules.barriers import barrier
from reducer.rewrites.rules.room import FEW_PAIRS, MOST_ELEMENTS, require_room
from reducer.rewrites.rules.sorting import sorted_order, starts_run
from reducer.rewrites.sizes.algebra import at_least

INT32, INT64 = TensorProto.INT32, TensorProto.INT64
MOST_COLUMNS = 4  # as a batch number and three coordinates are


def gather_places(op: Writer, places: Value) -> Value:
    """Given each element's place in the result, from 1, or 0 for none: the elements' positions, in that order."""
    places = op.cast(places, INT64)
    buffer = op.Expand(op.constant(0), op.size(places, 0) + 1)
    count = op.ReduceSum(op.cast(op.Greater(places, 0), INT32), [0])
    count = op.cast(barrier(op, count), INT64)  # or the builder takes all that led to it for shape arithmetic
    return op.Slice(op.ScatterElements(buffer, places, op.positions(places, 0)), [1], count + 1, [0])


def true_positions(op: Writer, mask: Value) -> Value:
    flags = op.cast(op.Reshape(mask, [-1]), INT32)
    return gather_places(op, op.CumSum(flags, 0) * flags)


def coordinates(op: Writer, flat: Value, tensor: Value) -> list[Value]:
    """Positions in the flattened tensor, as one vector for each of its axes."""
    found = []
    for axis in reversed(range(1, tensor.rank)):
        size = op.Max(op.size(tensor, axis), 1)
        outer = flat / size
        found.append(flat - outer * size)
        flat = outer
    return [flat, *reversed(found)]


@rule(
    "non-zero",
    "writes NonZero as a running count, a scatter and a slice",
    EXACT,
    "NonZero",
    advice="Indexing with a mask exports as NonZero. `torch.where(mask, a, b)` keeps sizes independent of data.",
    hints=("nonzero",),
)
def non_zero(op: Writer, site: Site) -> Value:
    x = site.input(0)
    require(x.rank and x.type != TensorProto.STRING, "runtimes disagree on a scalar")
    mask = x if x.type == TensorProto.BOOL else op.Not(op.Equal(x, 0))
    return op.Concat(*(op.Unsqueeze(vector, [0]) for vector in coordinates(op, true_positions(op, mask), x)), axis=0)


@rule("compress", "writes Compress as a Gather", EXACT, "Compress")
def compress(op: Writer, site: Site) -> Value:
    x, axis = site.input(0), site.attribute("axis")
    x, axis = (op.Reshape(x, [-1]), 0) if axis is None else (x, axis)
    condition = site.input(1)
    if condition.constant is not None and op.holds(at_least(x.extent(axis), condition.size(0))):
        return op.Gather(x, condition.array.nonzero()[0], axis=axis)
    return op.Gather(x, true_positions(op, op.Slice(condition, [0], op.size(x, axis), [0])), axis=axis)


def _items(op: Writer, site: Site) -> tuple[Value, int, Value]:
    """The tensor of Unique, the axis along which its items lie, and a matrix with a row for each."""
    x, axis = site.input(0), site.attribute("axis")
    require(x.type not in (TensorProto.STRING, TensorProto.BOOL), "the items have no order")
    x, axis = (op.Reshape(x, [-1]), 0) if axis is None else (x, axis % x.rank)
    others = (other for other in range(x.rank) if other != axis)
    return x, axis, op.Flatten(op.Transpose(x, perm=[axis, *others]), axis=1)


def _can_be_sorted(rows: Value) -> bool:
    return rows.type in (INT32, INT64) and rows.dims is not None and 0 < (rows.dims[1] or 0) <= MOST_COLUMNS


@rule(
    "unique-sorted",
    "writes Unique of integers as a radix sort",
    EXACT,
    "Unique",
    cost="a running count and a scatter for every four bits of an item",
)
def unique_sorted(op: Writer, site: Site) -> list[Value | None]:
    x, axis, rows = _items(op, site)
    require(_can_be_sorted(rows), f"an item is not {MOST_COLUMNS} integers or fewer")
    columns = [op.Gather(rows, at, axis=1) for at in range(rows.size(1))]
    order = sorted_order(op, columns, np.iinfo(rows.dtype).max, is_signed=True)
    is_first = op.cast(starts_run(op, op.Gather(rows, order)), INT32)
    runs = op.CumSum(is_first, 0)
    starts = gather_places(op, runs * is_first)
    counts = op.Gather(op.Concat(starts, op.size(rows, 0), axis=0), op.positions(starts, 0) + 1) - starts
    firsts, inverse = op.Gather(order, starts), op.ScatterElements(runs, order, runs - 1)
    if not site.attribute("sorted"):  # in the order in which they first occur
        is_first = op.ScatterElements(is_first, order, is_first)
        places = op.CumSum(is_first, 0)
        occurring = gather_places(op, places * is_first)
        counts = op.Gather(counts, op.Gather(inverse, occurring))
        firsts, inverse = occurring, op.Gather(places, op.Gather(firsts, inverse)) - 1
    return [op.Gather(x, firsts, axis=axis), firsts, op.cast(inverse, INT64), counts]


@rule(
    "unique",
    "writes Unique as a comparison of every pair of items",
    EXACT,
    "Unique",
    cost="time and memory grow with the square of the number of items",
)
def unique(op: Writer, site: Site) -> list[Value | None]:
    x, axis, rows = _items(op, site)
    require_room(op, [x.extent(axis), *x.extents], FEW_PAIRS if _can_be_sorted(rows) else MOST_ELEMENTS)
    mine, theirs = op.Unsqueeze(rows, [1]), op.Unsqueeze(rows, [0])
    differences = op.cast(op.Not(op.Equal(mine, theirs)), INT32)
    same = op.cast(op.Equal(op.ReduceSum(differences, [2], keepdims=0), 0), INT32)
    positions = op.positions(x, axis) if x.rank == 1 else op.Reshape(op.positions(x, axis), [-1])
    earlier = op.cast(op.Less(positions, op.Unsqueeze(positions, [1])), INT32)
    is_first = op.cast(op.Equal(op.ReduceSum(same * earlier, [1], keepdims=0), 0), INT32)
    if site.attribute("sorted"):
        deciding = differences * op.cast(op.Equal(op.CumSum(differences, 2), 1), INT32)
        before = op.ReduceSum(deciding * op.cast(op.Less(theirs, mine), INT32), [2], keepdims=0)
    else:
        before = op.cast(op.Equal(op.CumSum(same, 1), 0), INT32)
    inverse = op.ReduceSum(before * is_first, [1], keepdims=0)
    firsts = gather_places(op, (inverse + 1) * is_first)
    counts = op.cast(op.ReduceSum(same, [1], keepdims=0), INT64)
    return [op.Gather(x, firsts, axis=axis), firsts, op.cast(inverse, INT64), op.Gather(counts, firsts)]
