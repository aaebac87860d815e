"""Scatters with a reduction, and operators that are scatters, as plain ScatterElements."""

import numpy as np
from onnx import TensorProto

from reducer.rewrites import EXACT, ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.compaction import require_room
from reducer.rewrites.sizes.algebra import equal

INT64 = TensorProto.INT64
# The operator for two values, and the one for an axis.
REDUCTIONS = {
    "add": ("Add", "ReduceSum"),
    "mean": ("Add", "ReduceSum"),
    "mul": ("Mul", "ReduceProd"),
    "max": ("Max", "ReduceMax"),
    "min": ("Min", "ReduceMin"),
}


@rule(
    "scatter-reduction",
    "combines the updates that share an index, then scatters without a reduction",
    ROUNDING,
    ("ScatterElements", "ScatterND"),
    cost="time and memory grow with the square of the number of updates",
    hints=("scatter", "reduction"),
    in_float32=True,
)
def scatter_reduced(op: Writer, site: Site) -> Value:
    require(site.attribute("reduction") in REDUCTIONS, "it has no reduction")
    data, indices, updates = site.input(0), op.cast(site.input(1), INT64), site.input(2)
    reduction = site.attribute("reduction")
    require(data.is_float or data.dtype.kind == "i", "the type has no arithmetic")
    if site.operator == "ScatterElements":
        axis = site.attribute("axis") % data.rank
        return _reduce(op, data, _from_front(op, indices, op.size(data, axis)), updates, axis, reduction)
    table, rows, entries = _as_rows(op, data, indices, updates)
    return op.reshape(_reduce(op, table, op.Unsqueeze(rows, [1]), entries, 0, reduction), op.Shape(data))


def _as_rows(op: Writer, data: Value, indices: Value, updates: Value) -> tuple[Value, Value, Value]:
    """ScatterND's operands as a matrix, the numbers of its rows, and the rows to put there."""
    depth = indices.size(-1)
    rows = op.constant([0])
    for axis in range(depth):
        size = op.size(data, axis)
        rows = rows * size + _from_front(op, op.Reshape(op.Gather(indices, axis, axis=-1), [-1]), size)
    return op.Flatten(data, axis=depth), rows, op.Flatten(updates, axis=indices.rank - 1)


@rule(
    "scatter-add-rows",
    "writes a scatter that adds whole rows as a product with a matrix of zeros and ones",
    ROUNDING,
    ("ScatterElements", "ScatterND"),
    cost="the matrix has an element for each row and each update",
    hints=("scatter", "reduction"),
    in_float32=True,
)
def add_rows(op: Writer, site: Site) -> Value:
    """Message passing adds whole rows, for which a product needs far less memory than comparing pairs."""
    require(site.attribute("reduction") == "add" and site.input(0).is_float, "it does not add floats")
    data, indices, updates = site.input(0), site.input(1), site.input(2)
    if site.operator == "ScatterND":
        table, rows, entries = _as_rows(op, data, op.cast(indices, INT64), updates)
    else:
        require(site.attribute("axis") % data.rank == 0, "the axis is not the first")
        column = indices.maker.input(0) if indices.maker and indices.maker.operator == "Expand" else indices
        require(column.rank == data.rank and set((column.dims or ())[1:]) <= {1}, "a row has several indices")
        sizes = zip(data.extents[1:], updates.extents[1:])
        require(all(op.holds(equal(*pair)) for pair in sizes), "the rows are not whole")
        rows = _from_front(op, op.Reshape(op.cast(column, INT64), [-1]), op.size(data, 0))
        table, rows, entries = op.Flatten(data), op.Expand(rows, op.size(updates, 0)), op.Flatten(updates)
    require_room(op, [table.extent(0), entries.extent(0)])
    targets = op.cast(op.Equal(op.positions(table, 0), rows), data.type)
    return op.reshape(table + _sums(op, targets, entries), op.Shape(data))


def _sums(op: Writer, targets: Value, entries: Value) -> Value:
    """What is not finite is counted apart, since the zeros of the matrix would carry it to every row."""
    rises, falls = (op.Not(test) for test in (op.Less(entries, np.inf), op.Greater(entries, -np.inf)))  # NaN is both
    total = op.MatMul(targets, op.Where(op.Or(rises, falls), 0, entries))
    for marks, infinity in ((rises, np.inf), (falls, -np.inf)):
        is_hit = op.Greater(op.MatMul(targets, op.cast(marks, entries.type)), 0)
        total = total + op.Where(is_hit, op.constant(infinity, entries.type), 0)
    return total


def _from_front(op: Writer, indices: Value, size: Value) -> Value:
    return op.Where(op.Less(indices, 0), indices + size, indices)


def _reduce(op: Writer, data: Value, indices: Value, updates: Value, axis: int, reduction: str) -> Value:
    """Every update first becomes the total of all that share its index, so duplicates write the same value."""
    require_room(op, [updates.extent(axis), *updates.extents])
    low, high = (-np.inf, np.inf) if data.is_float else (np.iinfo(data.dtype).min, np.iinfo(data.dtype).max)
    neutral = {"mul": 1, "max": low, "min": high}.get(reduction, 0)
    pair, along = REDUCTIONS[reduction]
    shared = op.Equal(op.Unsqueeze(indices, [axis + 1]), op.Unsqueeze(indices, [axis]))
    totals = op.call(along, op.Where(shared, op.Unsqueeze(updates, [axis]), neutral), [axis + 1], keepdims=0)
    indices = op.Expand(indices, op.Shape(updates))
    results = op.call(pair, op.GatherElements(data, indices, axis=axis), totals)
    if reduction == "mean":
        count = op.ReduceSum(op.cast(shared, data.type), [axis + 1], keepdims=0) + 1
        mean = results / count
        results = mean if data.is_float else mean - op.cast(op.Greater(mean * count, results), data.type)
    return _scatter(op, data, indices, results, axis)


def _scatter(op: Writer, data: Value, indices: Value, updates: Value, axis: int) -> Value:
    """TensorRT's parser refuses more updates along the axis than there are elements."""
    size = op.size(data, axis)
    extra = op.folded(op.Max(op.size(updates, axis) - size, 0))
    if extra.constant == 0:
        return op.ScatterElements(data, indices, updates, axis=axis)
    longer = op.Pad(data, op.sizes(*[0] * (data.rank + axis), extra, *[0] * (data.rank - axis - 1)))
    return op.Slice(op.ScatterElements(longer, indices, updates, axis=axis), [0], size, [axis])


@rule("tensor-scatter", "writes TensorScatter as ScatterElements", EXACT, "TensorScatter")
def tensor_scatter(op: Writer, site: Site) -> Value:
    cache, update = site.input(0), site.input(1)
    axis = site.attribute("axis") % cache.rank
    places = op.positions(update, axis)
    if starts := site.optional(2):
        places = places + op.Reshape(starts, [-1] + [1] * (cache.rank - 1))
    if site.choice("mode", "linear", "circular") == "circular":
        places = op.Mod(places, op.size(cache, axis))
    return op.ScatterElements(cache, op.Expand(places, op.Shape(update)), update, axis=axis)


@rule("max-unpool", "writes MaxUnpool as a scatter into zeros", EXACT, "MaxUnpool")
def max_unpool(op: Writer, site: Site) -> Value:
    x, kernel = site.input(0), site.attribute("kernel_shape")
    strides, pads = site.attribute("strides", [1] * len(kernel)), site.attribute("pads", [0] * 2 * len(kernel))
    extras = [size - before - after for size, before, after in zip(kernel, pads, pads[len(kernel) :])]
    sizes = [(op.size(x, 2 + at) - 1) * strides[at] + extras[at] for at in range(len(kernel))]
    shape = site.optional(2) or op.sizes(op.size(x, 0), op.size(x, 1), *sizes)
    zeros = op.Expand(op.constant(0, x.type), op.ReduceProd(shape, [0]))
    return op.Reshape(op.ScatterElements(zeros, op.Reshape(site.input(1), [-1]), op.Reshape(x, [-1])), shape)
