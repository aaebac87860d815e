"""Modes of convolution that the builder lacks, and Col2Im."""

import math

import numpy as np

from reducer.rewrites import ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.heads import END

LARGEST_TABLE = 1 << 26
MOST_TAPS = 128
OF_CONV = ("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")


@rule(
    "undilate",
    "replaces dilation with a larger kernel that has zeros between its taps",
    ROUNDING,
    ("Conv", "ConvTranspose"),
    cost="the kernel is larger; an infinite input meets its zeros, and gives NaN",
    hints=("dilat",),
    passes_on=(*OF_CONV, "output_padding", "output_shape"),
    spreads_nan=True,
)
def undilate(op: Writer, site: Site) -> list[Value]:
    require(max(site.attribute("dilations", [1])) > 1, "it has no dilation")
    kernel, dilations = site.input(1), site.attribute("dilations")
    sizes = [kernel.size(2 + at) for at in range(len(dilations))]
    spans = [(size - 1) * step + 1 for size, step in zip(sizes, dilations)]
    if kernel.constant is not None:
        spread = np.zeros((*kernel.array.shape[:2], *spans), kernel.dtype)
        spread[tuple(slice(None, None, step) for step in (1, 1, *dilations))] = kernel.array
        kernel = op.constant(spread)
    else:
        kernel = op.Pad(kernel, [0] * (kernel.rank + 2) + [1] * len(sizes))
        for at, (size, step, span) in enumerate(zip(sizes, dilations, spans)):
            kernel = op.Gather(kernel, [size if tap % step else tap // step for tap in range(span)], axis=2 + at)
    return op.copy(site, [site.input(0), kernel, *site.inputs[2:]], dilations=None, kernel_shape=spans)


@rule(
    "conv-as-matmul",
    "writes a Conv whose kernel is computed as slices and a MatMul",
    ROUNDING,
    "Conv",
    advice="Write a convolution with a computed kernel as `unfold` and `matmul`.",
    cost="the input is held in memory once for each tap of the kernel",
    hints=("output channels", "kernel weights"),
    passes_on=("kernel_shape",),
)
def as_matmul(op: Writer, site: Site) -> Value:
    """TensorRT needs to know the number of filters, and release 8.2 their values."""
    x, kernel, groups = site.input(0), site.input(1), site.attribute("group")
    require(kernel.constant is None, "the kernel is a constant")
    site.choice("auto_pad", "NOTSET", "VALID")
    axes = list(range(2, kernel.rank))
    window = [kernel.size(axis) for axis in axes]
    require(math.prod(window) <= MOST_TAPS, f"the kernel has more than {MOST_TAPS} taps")
    strides, dilations = site.attribute("strides", [1] * len(axes)), site.attribute("dilations", [1] * len(axes))
    if any(pads := site.attribute("pads", [])):
        x = op.Pad(x, [0, 0, *pads[: len(axes)], 0, 0, *pads[len(axes) :]])
    shifted = []
    for tap in np.ndindex(*window):
        starts = [at * step for at, step in zip(tap, dilations)]
        ends = [(at + 1 - size) * step or END for at, size, step in zip(tap, window, dilations)]
        shifted.append(op.Slice(x, starts, ends, axes, strides))
    batch, image = op.size(x, 0), [op.size(shifted[0], axis) for axis in axes]
    filters, depth = op.size(kernel, 0), op.folded(op.size(kernel, 1) * math.prod(window))
    taps = op.Concat(*(op.Unsqueeze(one, [2]) for one in shifted), axis=2)
    columns = op.reshape(taps, op.sizes(batch, groups, depth, op.folded(math.prod(image[1:], start=image[0]))))
    rows = op.reshape(kernel, op.sizes(groups, op.folded(filters / groups), depth))
    result = op.reshape(op.MatMul(rows, columns), op.sizes(batch, filters, *image))
    bias = site.optional(2)
    return result + op.Unsqueeze(bias, list(range(1, 1 + len(axes)))) if bias else result


@rule(
    "col2im",
    "writes Col2Im as a Gather and a sum",
    ROUNDING,
    "Col2Im",
    cost="a table with an index for each pixel and each tap of the block",
)
def col2im(op: Writer, site: Site) -> Value:
    """Each pixel sums, for every tap of the block, the one column that puts that tap on it, or a zero."""
    x, image, block = site.input(0), site.input(1).array.tolist(), site.input(2).array.tolist()
    count, taps = len(image), math.prod(block)
    strides, dilations = site.attribute("strides", [1] * count), site.attribute("dilations", [1] * count)
    pads = site.attribute("pads", [0] * 2 * count)
    require(math.prod(image) * taps <= LARGEST_TABLE, "the table of sources is too large")
    grids = np.indices((*image, *block), sparse=True)
    column, tap, is_hit, columns = np.array(0), np.array(0), np.array(True), 1
    for at in range(count):
        length = (image[at] + pads[at] + pads[count + at] - dilations[at] * (block[at] - 1) - 1) // strides[at] + 1
        step, rest = np.divmod(grids[at] + pads[at] - grids[count + at] * dilations[at], strides[at])
        is_hit = is_hit & (rest == 0) & (step >= 0) & (step < length)
        column, tap, columns = column * length + step, tap * block[at] + grids[count + at], columns * length
    sources = np.where(is_hit, tap * columns + column, taps * columns).reshape(*image, taps)
    flat = op.Pad(op.Reshape(x, op.sizes(0, op.folded(op.size(x, 1) / taps), taps * columns)), [0, 0, 0, 0, 0, 1])
    return op.ReduceSum(op.Gather(flat, sources.astype(np.int32), axis=2), [2 + count], keepdims=0)
