"""Modes of convolution that the builder lacks, and Col2Im."""

import math

import numpy as np

from reducer.rewrites import ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.heads import END
from reducer.rewrites.rules.levels import may_be_shifted

MOST_TAPS = 128
OF_CONV = ("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")


def _is_symmetric(site: Site) -> bool:
    """Whether it dequantizes stored weights, filter by filter at the finest, and their level 0 stands for zero."""
    if site.operator != "DequantizeLinear" or site.input(0).constant is None or site.attribute("block_size"):
        return False
    is_by_filter = site.attribute("axis", 1) % site.input(0).rank < 2
    return not may_be_shifted(site) and is_by_filter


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

    def spread(stored: Value) -> Value:
        taps = np.zeros((*stored.array.shape[:2], *spans), stored.dtype)
        taps[tuple(slice(None, None, step) for step in (1, 1, *dilations))] = stored.array
        return op.constant(taps)

    if kernel.maker and _is_symmetric(kernel.maker):  # so the product stays in INT8
        (kernel,) = op.copy(kernel.maker, [spread(kernel.maker.input(0)), *kernel.maker.inputs[1:]])
    elif kernel.constant is not None:
        kernel = spread(kernel)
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
    cost="each pixel gathers a value for each tap of the block, along each axis",
    in_float32=True,
)
def col2im(op: Writer, site: Site) -> Value:
    """Along one axis at a time, each pixel sums, for every tap, the one block that puts that tap on it, or a zero."""
    x, block = site.input(0), site.input(2).array.tolist()
    count, image = len(block), [op.folded(op.Gather(site.input(1), [at])) for at in range(len(block))]
    strides, dilations = site.attribute("strides", [1] * count), site.attribute("dilations", [1] * count)
    pads = site.attribute("pads", [0] * 2 * count)
    spare = [pads[at] + pads[count + at] - dilations[at] * (block[at] - 1) - 1 for at in range(count)]
    lengths = [op.folded((size + extra) / stride + 1) for size, extra, stride in zip(image, spare, strides)]
    front = op.size(x, 0), op.folded(op.size(x, 1) / math.prod(block))
    paired = [axis for at in range(2, 2 + count) for axis in (at, at + count)]
    x = op.Transpose(op.reshape(x, op.sizes(*front, *block, *lengths)), perm=[0, 1, *paired])
    x = op.reshape(x, op.sizes(*front, *(op.folded(length * taps) for length, taps in zip(lengths, block))))
    for at, (length, taps) in enumerate(zip(lengths, map(np.arange, block))):
        pixels = op.Unsqueeze(op.Range(0, op.folded(op.Squeeze(image[at], [0])), 1), [1])
        starts = pixels + (pads[at] - taps * dilations[at])
        steps = op.Min(op.Max(starts, 0) / strides[at], length - 1)
        sources = op.Where(op.Equal(steps * strides[at], starts), length * taps + steps, length * len(taps))
        padded = op.Pad(x, [int(place == 4 + count + at) for place in range(2 * (2 + count))])
        x = op.ReduceSum(op.Gather(padded, op.folded(sources), axis=2 + at), [3 + at], keepdims=0)
    return x
