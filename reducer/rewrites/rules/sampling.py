"""Operators that read an image within boxes, or between its pixels."""

import math

import numpy as np
from onnx import TensorProto

from reducer.rewrites import EXACT, ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.barriers import barrier
from reducer.rewrites.rules.sorting import LARGEST, reduce_runs
from reducer.rewrites.rules.taps import Tap, weighted_pixels

INT64 = TensorProto.INT64


def _corners(op: Writer, images: Value, which: Value, y: Value, x: Value) -> list[Value]:
    """The four weighted pixels around each point, channels last. Pixels outside the image count as zero."""
    return weighted_pixels(op, images, which, [_taps(op, y, op.size(images, 2)), _taps(op, x, op.size(images, 3))])


def _taps(op: Writer, place: Value, size: Value) -> list[Tap]:
    low = op.Floor(place)
    first = op.cast(low, INT64)
    found = []
    for index, weight in ((first, 1 - (place - low)), (first + 1, place - low)):
        moved = op.Min(op.Max(index, 0), size - 1)
        found.append(Tap(moved, weight, op.Equal(moved, index)))
    return found


def _bins(op: Writer, site: Site, at: int) -> tuple[Value, Value, Value, Value]:
    """Along x (0) or y (1): the samples as [boxes, bins, samples], which count, which hit the image, and how many."""
    boxes, ratio = site.input(1), site.attribute("sampling_ratio")
    bins = site.attribute("output_height" if at else "output_width")
    is_aligned = site.choice("coordinate_transformation_mode", "output_half_pixel", "half_pixel") == "half_pixel"
    start, end = (
        op.Reshape(op.Gather(boxes, i, axis=1), [-1, 1, 1]) * site.attribute("spatial_scale") for i in (at, at + 2)
    )
    start, end = (start - 0.5, end - 0.5) if is_aligned else (start, end)
    step = (end - start if is_aligned else op.Max(end - start, 1)) / bins
    count = op.constant([[[ratio]]], boxes.type) if ratio > 0 else op.Ceil(step)
    most = op.constant(ratio) if ratio > 0 else _most_samples(op, count)
    samples = op.cast(op.Range(0, most, 1), boxes.type)
    places = start + step * np.arange(bins).reshape(-1, 1) + (samples + 0.5) * step / op.Max(count, 1)
    size = op.cast(op.size(site.input(0), 3 - at), boxes.type)
    hits = op.Not(op.Or(op.Less(places, -1), op.Greater(places, size)))
    return op.Min(op.Max(places, 0), size - 1), op.Less(samples, count), hits, op.Max(count, 1)


def _most_samples(op: Writer, count: Value) -> Value:
    """Without the barrier, the builder takes the boxes for a shape."""
    most = op.Max(op.ReduceMax(op.Reshape(count, [-1])), 1)
    return op.cast(op.Squeeze(barrier(op, most), [0]), INT64)


@rule(
    "roi-align",
    "writes RoiAlign as gathers of the pixels around each sample",
    ROUNDING,
    "RoiAlign",
    cost="every sample of every box is held in memory, and with no `sampling_ratio` the largest box sets their number",
    hints=("roialign", "plugin"),
    in_float32=True,
)
def roi_align(op: Writer, site: Site) -> Value:
    """The layout is [boxes, rows, samples, columns, samples, channels]."""
    x, counts_x, hits_x, across = (op.Unsqueeze(part, [1, 2]) for part in _bins(op, site, 0))
    y, counts_y, hits_y, down = (op.Unsqueeze(part, [3, 4]) for part in _bins(op, site, 1))
    terms = _corners(op, site.input(0), op.Reshape(site.input(2), [-1, 1, 1, 1, 1]), y, x)
    counts, hits = op.Unsqueeze(op.And(counts_x, counts_y), [5]), op.Unsqueeze(op.And(hits_x, hits_y), [5])
    if (
        site.choice("mode", "avg", "max") == "max"
    ):  # of the weighted pixels, as onnxruntime and ONNX's own tests have it
        best = op.ReduceMax(op.Where(counts, op.Where(hits, op.Max(*terms), 0), -np.inf), [2, 4], keepdims=0)
        result = op.Where(op.Equal(best, -np.inf), 0, best)
    else:
        total = op.ReduceSum(op.Where(op.And(counts, hits), op.Sum(*terms), 0), [2, 4], keepdims=0)
        result = total / op.Squeeze(across * down, [4])
    return op.Transpose(result, perm=[0, 3, 1, 2])


def _spans(op: Writer, site: Site, at: int, bins: int) -> list[Value]:
    """Along x (0) or y (1): where each bin of each box starts and ends."""
    boxes, size = site.input(1), op.size(site.input(0), 3 - at)
    corners = (op.Gather(boxes, [i], axis=1) * site.attribute("spatial_scale") for i in (1 + at, 3 + at))
    first, last = (_rounded_away_from_zero(op, corner) for corner in corners)
    step = op.Max(last - first + 1, 1) / bins
    edges = op.Floor(step * np.arange(bins)), op.Ceil(step * np.arange(1, bins + 1))
    return [op.cast(op.Min(op.Max(edge + first, 0), op.cast(size, boxes.type)), INT64) for edge in edges]


def _rounded_away_from_zero(op: Writer, x: Value) -> Value:
    whole = op.Floor(op.Abs(x))
    return op.Sign(x) * (whole + op.cast(op.GreaterOrEqual(op.Abs(x) - whole, 0.5), x.type))


@rule(
    "roi-pool",
    "writes MaxRoiPool as the largest of runs of rows, and then of columns",
    EXACT,
    "MaxRoiPool",
    cost="fourteen rows of the image are held in memory for each row of each box's result",
    hints=("roipool",),
    in_float32=True,
)
def roi_pool(op: Writer, site: Site) -> Value:
    images, (down, across) = site.input(0), site.attribute("pooled_shape")
    require(images.type == TensorProto.FLOAT, "it computes in float64")
    count, (_, channels, height, width) = op.size(site.input(1), 0), (op.size(images, axis) for axis in range(4))
    (top, bottom), (left, right) = _spans(op, site, 1, down), _spans(op, site, 0, across)

    def largest(rows: Value, firsts: Value, starts: Value, ends: Value) -> Value:
        return reduce_runs(op, rows, op.Reshape(firsts + starts, [-1]), op.Reshape(firsts + ends, [-1]), LARGEST)

    which = op.cast(op.Gather(site.input(1), [0], axis=1), INT64)
    strips = largest(op.Flatten(op.Transpose(images, perm=[0, 2, 3, 1]), axis=2), which * height, top, bottom)
    firsts = op.reshape(op.positions(strips, 0) * width, op.sizes(count, down, 1))
    left, right = op.Unsqueeze(left, [1]), op.Unsqueeze(right, [1])
    bins = largest(op.reshape(strips, op.sizes(op.folded(count * down * width), channels)), firsts, left, right)
    is_filled = op.And(op.Unsqueeze(op.Less(top, bottom), [2]), op.Less(left, right))
    bins = op.Max(op.reshape(bins, op.sizes(count, down, across, channels)), float(np.finfo(np.float32).min))
    return op.Transpose(op.Where(op.Unsqueeze(is_filled, [3]), bins, 0), perm=[0, 3, 1, 2])


@rule(
    "deform-conv",
    "writes DeformConv as gathers of the pixels around each tap, and a 1x1 convolution",
    ROUNDING,
    "DeformConv",
    cost="the input is held in memory once for each tap of the kernel",
    hints=("deform", "plugin"),
    passes_on=("kernel_shape",),
    in_float32=True,
)
def deform_conv(op: Writer, site: Site) -> Value:
    """Samples every tap, in the layout [batch, offset groups, taps, rows, columns], then convolves 1x1."""
    images, kernel, offsets = site.input(0), site.input(1), site.input(2)
    require(images.rank == 4, "the input is not an image")
    groups, taps = site.attribute("offset_group", 1), math.prod(kernel.shape[2:])
    batch, rows, columns = (op.size(offsets, axis) for axis in (0, 2, 3))
    shifts = op.Reshape(offsets, op.sizes(batch, groups, taps, 2, rows, columns))
    places = []
    for at, grid in enumerate(np.indices(kernel.shape[2:]).reshape(2, taps, 1, 1)):
        stride, dilation = site.attribute("strides", [1, 1])[at], site.attribute("dilations", [1, 1])[at]
        regular = op.positions(offsets, 2 + at) * stride + (grid * dilation - site.attribute("pads", [0] * 4)[at])
        places.append(op.Gather(shifts, at, axis=3) + op.cast(regular, images.type))
    channels = kernel.size(1) * site.attribute("group", 1)
    split = op.Reshape(images, op.sizes(-1, channels // groups, op.size(images, 2), op.size(images, 3)))
    which = op.Reshape(op.positions(split, 0), [-1, groups, 1, 1, 1])
    sampled = op.Sum(*_corners(op, split, which, *places))
    if mask := site.optional(4):
        sampled = sampled * op.Reshape(mask, op.sizes(batch, groups, taps, rows, columns, 1))
    stacked = op.Reshape(
        op.Transpose(sampled, perm=[0, 1, 5, 2, 3, 4]), op.sizes(batch, channels * taps, rows, columns)
    )
    flat = op.Reshape(kernel, [kernel.size(0), -1, 1, 1])
    return op.Conv(stacked, flat, site.optional(3), group=site.attribute("group", 1))
