"""Pooling in any mode, one axis at a time: gather each window, then reduce it."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from reducer.rewrites import EXACT, ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.sizes.computing import POOLS, lacks_batch_axis

INT64 = TensorProto.INT64
PADDINGS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
OF_POOL = ("auto_pad", "ceil_mode", "count_include_pad", "kernel_shape", "pads", "strides")
COPIES = "each value is copied once for each window that holds it"


@dataclass(frozen=True)
class Windows:
    """Each field is [windows, taps]. The masks have further axes of size 1, to broadcast against what is gathered."""

    axis: int
    taps: Value  # moved into the input, where they fall outside
    inside: Value
    inside_pads: Value


def _windows(op: Writer, site: Site) -> list[Windows]:
    """The last axis comes first, which breaks ties in row-major order."""
    kernel, mode = site.attribute("kernel_shape"), site.choice("auto_pad", *PADDINGS)
    count = len(kernel)
    strides, dilations = site.attribute("strides", [1] * count), site.attribute("dilations", [1] * count)
    pads = site.attribute("pads", [0] * 2 * count)
    rounds_up, found = site.attribute("ceil_mode"), []
    require(not mode.startswith("SAME") or max(dilations) == 1, "runtimes disagree on how a dilated window is padded")
    for at in reversed(range(count)):
        size, stride = op.Squeeze(op.size(site.input(0), 2 + at), [0]), strides[at]
        span, before, after = (kernel[at] - 1) * dilations[at] + 1, pads[at], pads[count + at]
        if mode.startswith("SAME"):
            length = (size + (stride - 1)) / stride
            total = op.Max((length - 1) * stride + span - size, 0)
            before = (total + int(mode == "SAME_LOWER")) / 2
            after = total - before
        elif rounds_up:  # no window starts in the padding at the end
            length = op.Min((size + (before + after - span + stride - 1)) / stride, (size + (before - 1)) / stride) + 1
        else:
            length = (size + (before + after - span)) / stride + 1
        starts = op.Unsqueeze(op.Range(0, op.folded(length), 1) * stride - before, [1])
        taps = op.folded(starts + np.arange(0, span, dilations[at]))
        moved = op.folded(op.Min(op.Max(taps, 0), size - 1))
        layout = [0, 0] + [1] * (count - at - 1)
        masks = (op.Equal(taps, moved), op.Less(taps, size + after))
        found.append(Windows(2 + at, moved, *(op.folded(op.Reshape(mask, layout)) for mask in masks)))
    return found


@rule(
    "max-pool",
    "writes MaxPool as Gather and ReduceMax",
    EXACT,
    "MaxPool",
    advice="Pool without `return_indices` and without dilation. The second changes the results, so train it so.",
    cost=COPIES,
    hints=("pool",),
    passes_on=("storage_order",),
)
def max_pool(op: Writer, site: Site) -> list[Value | None]:
    require(_has_rare_mode(site), "plain pooling builds everywhere")
    x = site.input(0)
    require(x.is_float, "the input is quantized")
    places = _flat_positions(op, x, site.attribute("storage_order")) if site.uses_output(1) else None
    for window in _windows(op, site):
        inner = window.axis + 1
        values = op.Where(window.inside, op.Gather(x, window.taps, axis=window.axis), -np.inf)
        best = op.ReduceMax(values, [inner])
        if places:
            first = op.ArgMax(op.cast(op.And(window.inside, op.Equal(values, best)), x.type), axis=inner)
            places = op.GatherElements(op.Gather(places, window.taps, axis=window.axis), first, axis=inner)
            places = op.Squeeze(places, [inner])
        x = op.Squeeze(best, [inner])
    return [x, places]


def _flat_positions(op: Writer, x: Value, by_columns: bool) -> Value:
    spatial = range(2, x.rank)
    places = op.positions(x, 0)
    for axis in (1, *(reversed(spatial) if by_columns else spatial)):
        places = places * op.size(x, axis) + op.positions(x, axis)
    return places


@rule(
    "sum-pool",
    "writes AveragePool or LpPool as Gather and ReduceSum",
    ROUNDING,
    ("AveragePool", "LpPool"),
    cost=COPIES,
    hints=("pool",),
)
def sum_pool(op: Writer, site: Site) -> Value:
    require(_has_rare_mode(site), "plain pooling builds everywhere")
    given = site.input(0)
    x = given if given.type == TensorProto.DOUBLE else op.cast(given, TensorProto.FLOAT)
    power = site.attribute("p")
    require_agreed_divisor(site)
    x = op.Pow(op.Abs(x), op.constant(power, x.type)) if power else x
    for window in _windows(op, site):
        x = op.ReduceSum(
            op.Where(window.inside, op.Gather(x, window.taps, axis=window.axis), 0), [window.axis + 1], keepdims=0
        )
        if not power:
            counted = window.inside_pads if site.attribute("count_include_pad") else window.inside
            x = x / op.Max(op.ReduceSum(op.cast(counted, x.type), [1], keepdims=0), 1)
    return op.cast(op.Pow(x, op.constant(1 / power, x.type)) if power else x, given.type)


@rule(
    "pool-batch-axis",
    "gives a batch axis to a pool that the exporter left without one, which made the model invalid",
    EXACT,
    POOLS,
    advice="PyTorch pools without a batch axis, and ONNX does not. Pool `x[None]`, and take `[0]` of the result.",
    hints=("pool",),
    passes_on=(*OF_POOL, "dilations", "p"),
)
def with_batch_axis(op: Writer, site: Site) -> Value:
    require(lacks_batch_axis(site.node, site.input(0).rank), "it has a batch axis")
    return op.Squeeze(op.copy(site, [op.Unsqueeze(site.input(0), [0])])[0], [0])


def require_agreed_divisor(site: Site) -> None:
    counts_overhang = site.attribute("ceil_mode") and site.attribute("count_include_pad")
    require(not counts_overhang, "runtimes disagree on the size of a window that overhangs the padding")


def _has_rare_mode(site: Site) -> bool:
    is_dilated = max(site.attribute("dilations", [1])) > 1
    is_spatial = len(site.attribute("kernel_shape", [])) in (1, 2, 3)
    rounds_up = site.attribute("ceil_mode") or site.attribute("auto_pad") == "SAME_LOWER"
    return bool(site.operator == "LpPool" or site.uses_output(1) or is_dilated or rounds_up or not is_spatial)
