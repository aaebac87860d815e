"""Resize in any mode, one axis at a time: gather the neighbours of each result, and weigh them."""

from dataclasses import dataclass
from functools import reduce

from onnx import TensorProto

from reducer.rewrites import ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.opsets import NeedsOpset
from reducer.rewrites.rules.taps import far_cubic, near_cubic
from reducer.rewrites.sizes.algebra import equal

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
REACH = {"linear": 1, "cubic": 2}
TRACE = 1e-20
OF_SOME_MODES = ("antialias", "cubic_coeff_a", "exclude_outside", "extrapolation_value", "nearest_mode")
# Each is a shift, and then an operator that rounds.
NEAREST = {
    "round_prefer_floor": (-0.5, "Ceil"),
    "round_prefer_ceil": (0.5, "Floor"),
    "floor": (0, "Floor"),
    "ceil": (0, "Ceil"),
}


@dataclass(frozen=True)
class Axis:
    """The values are scalars, and all but the count are float32."""

    number: int
    count: Value  # of the results; the builder bounds it better if it has never been a float
    old: Value
    new: Value
    scale: Value
    crop: tuple[Value, Value] | None


def _axes(op: Writer, site: Site) -> list[Axis]:
    """Those that change."""
    x, _, _, sizes = site.input(0), *map(site.optional, (1, 2, 3))  # the others count only in some modes
    sizes = None if sizes and sizes.dims == (0,) else sizes
    numbers = [axis % x.rank for axis in site.attribute("axes", range(x.rank))]
    olds = [op.folded(op.cast(op.Squeeze(op.size(x, axis), [0]), FLOAT)) for axis in numbers]
    given = [op.cast(_element(op, sizes or site.input(2), at), FLOAT) for at in range(len(numbers))]
    scales = [new / old for new, old in zip(given, olds)] if sizes else given
    news = given if sizes else [op.Floor(scale * old) for scale, old in zip(scales, olds)]
    policy = site.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if sizes and policy != "stretch":
        scales = [op.call("Min" if policy == "not_larger" else "Max", *scales)] * len(numbers)
        news = [op.Floor(scale * old + 0.5) for scale, old in zip(scales, olds)]
    if not sizes or policy != "stretch":
        scales = _where_sizes_change(op, scales, olds, news, site.attribute("antialias"))
    crops = site.attribute("coordinate_transformation_mode") == "tf_crop_and_resize"
    require(sizes or not crops, "runtimes disagree on the size of a crop that is given by scales")
    wanted = sizes.known.items if sizes and policy == "stretch" else None
    found = []
    for at, number in enumerate(numbers):
        is_kept = wanted is not None and op.holds(equal(wanted[at], x.extent(number)))
        scale, crop = op.constant(1.0) if is_kept else op.folded(scales[at]), None
        if crops:
            start, end = (op.folded(op.cast(_element(op, site.input(1), i), FLOAT)) for i in (at, len(numbers) + at))
            crop = None if (start.constant, end.constant) == (0, 1) and scale.constant == 1 else (start, end)
        if crop or scale.constant != 1:
            count = _element(op, sizes, at) if sizes and policy == "stretch" else op.folded(op.cast(news[at], INT64))
            found.append(Axis(number, count, olds[at], op.folded(news[at]), scale, crop))
    return found


def _where_sizes_change(
    op: Writer, scales: list[Value], olds: list[Value], news: list[Value], by_axis: bool
) -> list[Value]:
    """A scale near 1 may leave a size as it is. onnxruntime then copies: each such axis, or else only if all are."""
    kept = [op.folded(op.Equal(old, new)) for old, new in zip(olds, news)]
    flags = kept if by_axis else [op.folded(reduce(op.And, kept))] * len(kept)
    return [
        scale if op.holds(1 - flag.number) or op.folded(scale).constant == 1 else op.Where(flag, 1, scale)
        for flag, scale in zip(flags, scales)
    ]


def _element(op: Writer, vector: Value, at: int) -> Value:
    return op.folded(op.Gather(vector, at))


def _sources(op: Writer, axis: Axis, mode: str) -> Value:
    """Where in the input each result lies."""
    places = op.cast(op.Range(0, axis.count, 1), FLOAT)
    is_single, last = op.Equal(axis.new, 1), axis.old - 1
    centred = (places + 0.5) / axis.scale - 0.5
    if axis.crop:
        start, end = axis.crop
        spread = start * last + places * (end - start) * last / op.Max(axis.new - 1, 1)
        return op.Where(is_single, (start + end) * 0.5 * last, spread)
    if mode == "align_corners":
        return places * last / op.Max(axis.new - 1, 1)
    if mode == "asymmetric":
        return places / axis.scale
    if mode == "pytorch_half_pixel":
        return op.Where(is_single, 0, centred)
    if mode == "half_pixel_symmetric":
        return axis.old / 2 * (1 - axis.new / (axis.scale * axis.old)) + (places + 0.5) / axis.scale - 0.5
    require(mode == "half_pixel", f"{mode} is not supported")
    return centred


def _nearest(op: Writer, sources: Value, mode: str) -> Value:
    shift, rounding = NEAREST[mode]
    return op.call(rounding, sources + shift)


def _weights(op: Writer, site: Site, distances: Value) -> Value:
    if site.attribute("mode") == "linear":
        return op.Max(1 - distances, 0)
    near, far = (cubic(distances, site.attribute("cubic_coeff_a")) for cubic in (near_cubic, far_cubic))
    return op.Where(op.Less(distances, 1), near, op.Where(op.Less(distances, 2), far, 0))


def _interpolate(op: Writer, site: Site, x: Value, axis: Axis, sources: Value) -> Value:
    narrowing = op.Min(axis.scale, 1) if site.attribute("antialias") else op.constant(1.0)
    reach = op.folded(op.cast(op.Ceil(REACH[site.attribute("mode")] / narrowing), INT64))
    sources = op.Unsqueeze(sources, [1])
    taps = op.Floor(sources) + op.cast(op.Range(op.folded(1 - reach), op.folded(reach + 1), 1), FLOAT)
    moved = op.Min(op.Max(taps, 0), axis.old - 1)
    weights = _weights(op, site, op.Abs(taps - sources) * narrowing)
    if site.attribute("exclude_outside"):
        weights = op.Where(op.Equal(taps, moved), weights, 0)
    weights = op.folded(weights)
    # Zero times what is not finite would be NaN. So a tap of no weight takes a trace of the closest neighbour.
    is_idle, closest = op.Equal(weights, 0), op.Min(op.Max(op.Floor(sources + 0.5), 0), axis.old - 1)
    moved, weights = op.Where(is_idle, closest, moved), op.folded(op.Where(is_idle, TRACE, weights))
    weights = op.Reshape(weights / op.ReduceSum(weights, [1]), [0, 0] + [1] * (x.rank - axis.number - 1))
    neighbours = op.Gather(x, op.folded(op.cast(moved, INT64)), axis=axis.number)
    return op.ReduceSum(neighbours * op.cast(weights, x.type), [axis.number + 1], keepdims=0)


@rule(
    "resize",
    "writes Resize as Gather and a weighted sum",
    ROUNDING,
    "Resize",
    advice="If it antialiases, `antialias=False` builds. That changes the results, so measure the accuracy again.",
    cost="each result gathers its neighbours",
    hints=("resize",),
    passes_on=OF_SOME_MODES,
    in_float32=True,
    spreads_nan=True,
)
def resize(op: Writer, site: Site) -> Value:
    x, is_nearest = site.input(0), site.choice("mode", "nearest", *REACH) == "nearest"
    if op.opset < 11:  # where it had other inputs
        require(not is_nearest, "before opset 11, which pixel is the nearest depends on the scale")
        raise NeedsOpset(11)
    require(x.is_float or is_nearest, "runtimes round integers differently")
    require(not (is_nearest and site.attribute("antialias")), "runtimes disagree on antialiasing the nearest")
    outside = []
    for axis in _axes(op, site):
        sources = op.folded(_sources(op, axis, site.attribute("coordinate_transformation_mode")))
        if is_nearest:
            picks = op.Min(op.Max(_nearest(op, sources, site.choice("nearest_mode", *NEAREST)), 0), axis.old - 1)
            x = op.Gather(x, op.folded(op.cast(picks, INT64)), axis=axis.number)
        else:
            x = _interpolate(op, site, x, axis, sources)
        if axis.crop:
            is_outside = op.Or(op.Less(sources, 0), op.Greater(sources, axis.old - 1))
            outside.append(op.Reshape(is_outside, [-1] + [1] * (x.rank - axis.number - 1)))
    for mask in outside:
        x = op.Where(mask, site.attribute("extrapolation_value"), x)
    return x
