"""Operands that an older parser wants as constants, or wants although ONNX lets them be left out."""

from reducer.graph.spellings import REDUCTIONS
from reducer.rewrites import EVERYTHING, EXACT, ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.branches import origin
from reducer.rewrites.rules.spellings import spread
from reducer.rewrites.sizes.algebra import at_least

WITH_WEIGHTS = ("Conv", "ConvTranspose", "BatchNormalization", "InstanceNormalization", "LSTM", "GRU", "RNN")
WITH_AXES = ("Slice", "Squeeze", "Unsqueeze", "CumSum", "Split", "Pad", "ReduceSum", *REDUCTIONS)
WITH_SETTINGS = ("Clip", "TopK", "Resize", "Upsample", "NonMaxSuppression", "QuantizeLinear", "DequantizeLinear")


@rule(
    "constant-operands",
    "stores the weights, axes and settings that are computed from constants",
    ROUNDING,
    (*WITH_WEIGHTS, *WITH_AXES, *WITH_SETTINGS),
    hints=("initializer", "is_weights", "constant", "dynamic axes"),
    needed_before=(9,),
    passes_on=EVERYTHING,
)
def constant_operands(op: Writer, site: Site) -> list[Value]:
    first, *given = site.inputs
    stored = [value and _stored(op, value) for value in given]
    require(any(new is not old for new, old in zip(stored, given)), "no operand is a computed constant")
    return op.copy(site, [first, *stored])


def _is_stored(value: Value) -> bool:
    return value.maker is None or value.maker.operator == "Constant"


def _stored(op: Writer, value: Value) -> Value:
    """A weight that only passes through Identity is not stored again."""
    if _is_stored(value) or value.constant is None:
        return value
    return source if _is_stored(source := origin(value)) else op.constant(value.constant)


@rule("slice-axes", "gives Slice its axes", EXACT, "Slice", hints=("misaligns",), needed_before=(9,))
def slice_axes(op: Writer, site: Site) -> Value:
    x, starts, ends = map(site.input, range(3))
    require(site.optional(3) is None, "it has axes")
    require(starts.size(0) < x.rank or len(site.node.input) > 3, "it cuts every axis")
    return op.Slice(x, starts, ends, list(range(starts.size(0))), site.optional(4))


@rule("squeeze-axes", "gives Squeeze its axes", EXACT, "Squeeze", hints=("squeeze",))
def squeeze_axes(op: Writer, site: Site) -> Value:
    x = site.input(0)
    require(site.optional(1) is None and site.attribute("axes") is None, "it has axes")
    axes = [axis for axis, size in enumerate(x.extents) if op.least(size) == op.most(size) == 1]
    others = (size for axis, size in enumerate(x.extents) if axis not in axes)
    require(all(op.holds(at_least(size, 2)) for size in others), "its rank changes within the profile")
    return op.Squeeze(x, axes) if axes else x


@rule("pad-all-axes", "gives Pad a margin for every axis", EXACT, "Pad", hints=("axes for pad",), passes_on=("mode",))
def pad_all_axes(op: Writer, site: Site) -> list[Value]:
    x = site.input(0)
    axes = [axis % x.rank for axis in site.input(3).array.tolist()]
    margins = spread(op, site.input(1), [*axes, *(axis + x.rank for axis in axes)], op.constant([0] * 2 * x.rank))
    return op.copy(site, [x, margins, *filter(None, [site.optional(2)])])


@rule("pad-wrap", "writes Pad that wraps around as Gather", EXACT, "Pad", hints=("pad mode",))
def pad_wrap(op: Writer, site: Site) -> Value:
    require(site.attribute("mode") == "wrap", "it does not wrap")
    x, margins, _, given = site.input(0), site.input(1), site.optional(2), site.optional(3)
    items = margins.known.items
    require(items is not None and all(op.least(item) >= 0 for item in items.flat), "a margin may be below zero")
    axes = [axis % x.rank for axis in given.array.tolist()] if given else list(range(x.rank))
    for at, axis in enumerate(axes):
        before, after = (op.folded(op.Gather(margins, place)) for place in (at, at + len(axes)))
        if before.constant != 0 or after.constant != 0:
            size = op.folded(op.Squeeze(op.size(x, axis), [0]))
            period = op.Max(size, 1)
            places = op.Range(0, before + size + after, 1) + (before / period + 1) * period - before
            x = op.Gather(x, op.folded(places - places / period * period), axis=axis)
    return x


@rule("allow-zero", "gives Reshape its `allowzero`", EXACT, "Reshape", hints=("allowzero",), needed_before=(8, 5))
def allow_zero(op: Writer, site: Site) -> list[Value]:
    require(op.analysis.surroundings.builder.predates(8, 5), "this builder does not ask for it")
    require(op.opset >= 14 and "allowzero" not in site.attributes, "it has one, or can have none")
    return op.copy(site, allowzero=0)
