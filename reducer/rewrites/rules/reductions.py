"""Reductions whose axes are an input, as from opset 18. An older parser reads that input only for ReduceSum."""

import math

from reducer.graph.spellings import REDUCED_AXES
from reducer.rewrites import EXACT, ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.room import MOST_ELEMENTS
from reducer.rewrites.rules.sorting import LARGEST, LEAST, PRODUCT, Reduction
from reducer.rewrites.sizes.algebra import at_least

OF_PAIRS = {"ReduceMax": LARGEST, "ReduceMin": LEAST, "ReduceProd": PRODUCT}
OF_SUMS = tuple(operator for operator in REDUCED_AXES.operators if operator not in OF_PAIRS)
SHORT = 4  # an axis that two halvings reduce
TOP_K_AXES = 4  # TensorRT's TopK takes only the last so many


def _axes(site: Site) -> list[int]:
    given = site.optional(1)
    require(given is not None and given.array.size, "it has no axes as an input")
    site.attribute("noop_with_empty_axes")  # which has no bearing
    return sorted({axis % site.input(0).rank for axis in site.input(1).array.ravel().tolist()})


@rule(
    "whole-reduction",
    "drops the axes of a reduction over all of them",
    EXACT,
    REDUCED_AXES.operators,
    respells=REDUCED_AXES,
    passes_on=("keepdims",),
)
def whole_reduction(op: Writer, site: Site) -> list[Value]:
    x, is_idle = site.input(0), site.attribute("noop_with_empty_axes")
    require(site.optional(1), "it has no axes as an input")
    require(len(_axes(site)) == x.rank if site.input(1).array.size else not is_idle, "it leaves some axes")
    return op.copy(site, [x], noop_with_empty_axes=None)


@rule(
    "reduction-as-sum",
    "writes a mean or a norm with ReduceSum",
    ROUNDING,
    OF_SUMS,
    respells=REDUCED_AXES,
    in_float32=True,
)
def as_sum(op: Writer, site: Site) -> Value:
    x, axes, keepdims = site.input(0), _axes(site), site.attribute("keepdims")
    require(x.is_float or site.operator in ("ReduceL1", "ReduceSumSquare"), "it is of integers")
    if site.operator == "ReduceLogSumExp":
        peak = _by_pairs(op, x, axes, LARGEST)
        peak = op.Where(op.Less(op.Abs(peak), math.inf), peak, 0)
        kept = op.Log(op.ReduceSum(op.Exp(x - peak), axes)) + peak
        return kept if keepdims else op.Squeeze(kept, axes)
    terms = x * x if site.operator in ("ReduceL2", "ReduceSumSquare") else x
    total = op.ReduceSum(op.Abs(x) if site.operator == "ReduceL1" else terms, axes, keepdims=keepdims)
    if site.operator == "ReduceMean":
        count = math.prod((op.size(x, axis) for axis in axes[1:]), start=op.size(x, axes[0]))
        return total / op.folded(op.cast(op.Squeeze(op.Max(count, 1), [0]), x.type))
    if site.operator == "ReduceL2":
        return op.Sqrt(total)
    return op.Log(total) if site.operator == "ReduceLogSum" else total


@rule(
    "extreme-as-top-k",
    "writes ReduceMax or ReduceMin as TopK, or by halving",
    EXACT,
    ("ReduceMax", "ReduceMin"),
    respells=REDUCED_AXES,
)
def extreme(op: Writer, site: Site) -> Value:
    x, axes = site.input(0), _axes(site)
    require(not x.is_bool, "it is of booleans")
    kept = _by_pairs(op, x, axes, OF_PAIRS[site.operator])
    return kept if site.attribute("keepdims") else op.Squeeze(kept, axes)


@rule(
    "product-by-halves", "writes ReduceProd by halving", ROUNDING, "ReduceProd", respells=REDUCED_AXES, in_float32=True
)
def product(op: Writer, site: Site) -> Value:
    axes = _axes(site)
    kept = _by_pairs(op, site.input(0), axes, PRODUCT)
    return kept if site.attribute("keepdims") else op.Squeeze(kept, axes)


def _by_pairs(op: Writer, x: Value, axes: list[int], reduction: Reduction) -> Value:
    """The axes stay, with a size of 1."""
    for axis in axes:
        most = min(op.most(x.extent(axis)), MOST_ELEMENTS)
        if not op.holds(at_least(x.extent(axis), 1)):
            x, most = _padded(op, x, axis, op.constant([1]), reduction), most + 1
        if reduction is not PRODUCT and _suits_top_k(op, x, axis):
            signed = x if reduction is LARGEST else -x  # as the oldest parsers ignore `largest`
            best = op.TopK(signed, [1], axis=axis, outputs=2)[0]
            x = best if reduction is LARGEST else -best
            continue
        for _ in range(int(most - 1).bit_length()):
            x = _halved(op, x, axis, reduction)
    return x


def _suits_top_k(op: Writer, x: Value, axis: int) -> bool:
    """TensorRT's rounds integers to float32, and that of onnxruntime 1.30 crashes on an empty tensor."""
    most, is_filled = op.most(x.extent(axis)), all(op.holds(at_least(size, 1)) for size in x.extents)
    return x.is_float and axis >= x.rank - TOP_K_AXES and most > SHORT and (is_filled or most == math.inf)


def _padded(op: Writer, x: Value, axis: int, extra: Value, reduction: Reduction) -> Value:
    return x if extra.constant == 0 else op.lengthened(x, axis, extra, reduction.neutral(x))


def _halved(op: Writer, x: Value, axis: int, reduction: Reduction) -> Value:
    """The halves of an odd size overlap, where meeting a value twice does no harm."""
    size = op.size(x, axis)
    half = op.folded((size + 1) / 2)
    if reduction is PRODUCT:
        x, size = _padded(op, x, axis, op.folded(half * 2 - size), reduction), op.folded(half * 2)
    return op.call(reduction.pair, op.Slice(x, [0], half, [axis]), op.Slice(x, op.folded(size - half), size, [axis]))
