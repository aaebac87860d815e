"""Scatters with a reduction, and operators that are scatters, as plain ScatterElements."""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from reducer.rewrites import EXACT, ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.branches import origin
from reducer.rewrites.rules.room import FEW_PAIRS, MOST_ELEMENTS, require_room
from reducer.rewrites.rules.sorting import LARGEST, LEAST, PRODUCT, SUM, reduce_runs, sorted_order, starts_run
from reducer.rewrites.sizes.algebra import equal

INT64 = TensorProto.INT64
SCATTERS = ("ScatterElements", "ScatterND")
HINTS = ("scatter", "reduction")
REDUCTIONS = {"add": SUM, "mean": SUM, "mul": PRODUCT, "max": LARGEST, "min": LEAST}


class Rows(NamedTuple):
    """A scatter, as one of whole rows."""

    table: Value  # the data, as a matrix
    numbers: Value  # of its rows, from the front, one for each entry
    entries: Value


def _reduction(site: Site) -> str:
    require(site.attribute("reduction") in REDUCTIONS, "it has no reduction")
    require(site.input(0).is_float or site.input(0).dtype.kind == "i", "the type has no arithmetic")
    return str(site.attribute("reduction"))


@rule(
    "scatter-reduction",
    "combines the updates that share an index, then scatters without a reduction",
    ROUNDING,
    SCATTERS,
    cost="time and memory grow with the square of the number of updates",
    hints=HINTS,
    in_float32=True,
)
def scatter_reduced(op: Writer, site: Site) -> Value:
    reduction, data = _reduction(site), site.input(0)
    if site.operator == "ScatterElements":
        axis = site.attribute("axis") % data.rank
        indices = op.from_front(op.cast(site.input(1), INT64), op.size(data, axis))
        return _reduce(op, data, indices, site.input(2), axis, reduction)
    table, numbers, entries = _as_rows(op, site)
    return op.reshape(_reduce(op, table, op.Unsqueeze(numbers, [1]), entries, 0, reduction), op.Shape(data))


def _as_rows(op: Writer, site: Site) -> Rows:
    data, indices, updates = site.input(0), site.input(1), site.input(2)
    if site.operator == "ScatterElements":
        return _elements_as_rows(op, data, indices, updates, site.attribute("axis") % data.rank)
    depth, indices = indices.size(-1), op.cast(indices, INT64)
    numbers = op.constant([0])
    for axis in range(depth):
        size = op.size(data, axis)
        numbers = numbers * size + op.from_front(op.Reshape(op.Gather(indices, axis, axis=-1), [-1]), size)
    return Rows(op.Flatten(data, axis=depth), numbers, op.Flatten(updates, axis=indices.rank - 1))


def _elements_as_rows(op: Writer, data: Value, indices: Value, updates: Value, axis: int) -> Rows:
    """A row is the last axes, as far as the updates fill them and the indices were only expanded along them."""
    source = origin(indices)
    source = source.maker.input(0) if source.maker and source.maker.operator == "Expand" else indices
    source = source if source.dims is not None and source.rank == data.rank else indices
    depth = data.rank
    while depth - 1 > axis and _is_within_rows(op, data, source, updates, depth - 1):
        depth -= 1
    numbers = op.constant(0)
    for at in range(depth):
        size = op.size(data, at)
        own = op.from_front(op.cast(source, INT64), size) if at == axis else op.positions(updates, at)
        numbers = numbers * size + own
    shape = op.sizes(*(op.size(updates, at) for at in range(depth)), *[1] * (data.rank - depth))
    numbers = op.Reshape(op.Expand(numbers, shape), [-1])
    return Rows(op.Flatten(data, axis=depth), numbers, op.Flatten(updates, axis=depth))


def _is_within_rows(op: Writer, data: Value, indices: Value, updates: Value, axis: int) -> bool:
    return op.holds(equal(indices.extent(axis), 1)) and op.holds(equal(data.extent(axis), updates.extent(axis)))


@rule(
    "scatter-add-rows",
    "writes a scatter that adds whole rows as a product with a matrix of zeros and ones",
    ROUNDING,
    SCATTERS,
    cost="the matrix has an element for each row and each update",
    hints=HINTS,
    in_float32=True,
)
def add_rows(op: Writer, site: Site) -> Value:
    """Message passing adds whole rows, for which a product needs far less memory than comparing pairs."""
    require(site.attribute("reduction") == "add" and site.input(0).is_float, "it does not add floats")
    table, numbers, entries = _as_rows(op, site)
    require_room(op, [table.extent(0), entries.extent(0)], FEW_PAIRS)
    targets = op.cast(op.Equal(op.positions(table, 0), numbers), table.type)
    return op.reshape(table + _sums(op, targets, entries), op.Shape(site.input(0)))


@rule(
    "scatter-sorted",
    "sorts a scatter's updates by their index, and reduces each run of them",
    ROUNDING,
    SCATTERS,
    cost="a radix sort of the indices, and a few passes over the updates",
    hints=HINTS,
    in_float32=True,
)
def scatter_sorted(op: Writer, site: Site) -> Value:
    name, (table, numbers, entries) = _reduction(site), _as_rows(op, site)
    rows = min(op.most(table.extent(0)), MOST_ELEMENTS)
    order = sorted_order(op, [numbers], rows - 1, is_signed=False)
    starts, ends = _runs(op, op.Gather(numbers, order), op.size(table, 0))
    is_sparse = op.most(entries.extent(0)) < rows  # so a run is reduced for each entry, and not for each row
    starts, ends, old = (op.Gather(x, numbers) if is_sparse else x for x in (starts, ends, table))
    totals = reduce_runs(op, op.Gather(entries, order), starts, ends, REDUCTIONS[name])
    results = op.call(REDUCTIONS[name].pair, old, totals)
    if name == "mean":
        results = _mean(op, results, op.cast(op.Unsqueeze(ends - starts + 1, [1]), table.type))
    if is_sparse:
        results = op.ScatterND(table, op.Unsqueeze(numbers, [1]), results)
    return op.reshape(results, op.Shape(site.input(0)))


def _runs(op: Writer, numbers: Value, rows: Value) -> tuple[Value, Value]:
    """For each row, where its number starts and ends among the sorted ones."""
    positions = op.positions(numbers, 0)
    is_first = starts_run(op, op.Unsqueeze(numbers, [1]))
    is_last = op.Gather(is_first, positions + 1 - op.size(numbers, 0))
    buffer = op.Expand(op.constant(0), rows + op.size(numbers, 0))  # the others each write to a place of their own
    starts, ends = (
        op.Slice(op.ScatterElements(buffer, op.Where(is_wanted, numbers, positions + rows), values), [0], rows, [0])
        for is_wanted, values in ((is_first, positions), (is_last, positions + 1))
    )
    return starts, ends


def _mean(op: Writer, total: Value, count: Value) -> Value:
    """That of integers is rounded down."""
    mean = total / count
    return mean if total.is_float else mean - op.cast(op.Greater(mean * count, total), total.type)


def _sums(op: Writer, targets: Value, entries: Value) -> Value:
    """What is not finite is counted apart, since the zeros of the matrix would carry it to every row."""
    rises, falls = (op.Not(test) for test in (op.Less(entries, np.inf), op.Greater(entries, -np.inf)))  # NaN is both
    total = op.MatMul(targets, op.Where(op.Or(rises, falls), 0, entries))
    for marks, infinity in ((rises, np.inf), (falls, -np.inf)):
        is_hit = op.Greater(op.MatMul(targets, op.cast(marks, entries.type)), 0)
        total = total + op.Where(is_hit, op.constant(infinity, entries.type), 0)
    return total


def _reduce(op: Writer, data: Value, indices: Value, updates: Value, axis: int, reduction: str) -> Value:
    """Every update first becomes the total of all that share its index, so duplicates write the same value."""
    require_room(op, [updates.extent(axis), *updates.extents], FEW_PAIRS)
    (pair, along), neutral = REDUCTIONS[reduction], REDUCTIONS[reduction].neutral(data)
    shared = op.Equal(op.Unsqueeze(indices, [axis + 1]), op.Unsqueeze(indices, [axis]))
    totals = op.call(along, op.Where(shared, op.Unsqueeze(updates, [axis]), neutral), [axis + 1], keepdims=0)
    indices = op.Expand(indices, op.Shape(updates))
    results = op.call(pair, op.GatherElements(data, indices, axis=axis), totals)
    if reduction == "mean":
        results = _mean(op, results, op.ReduceSum(op.cast(shared, data.type), [axis + 1], keepdims=0) + 1)
    return _scatter(op, data, indices, results, axis)


def _scatter(op: Writer, data: Value, indices: Value, updates: Value, axis: int) -> Value:
    """TensorRT's parser refuses more updates along the axis than there are elements."""
    size = op.size(data, axis)
    extra = op.folded(op.Max(op.size(updates, axis) - size, 0))
    if extra.constant == 0:
        return op.ScatterElements(data, indices, updates, axis=axis)
    longer = op.lengthened(data, axis, extra)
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
