"""What a newer opset added, written as it was before. An older parser silently misreads the newer form."""

from reducer.graph import spellings
from reducer.rewrites import EVERYTHING, EXACT, ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.heads import END
from reducer.rewrites.rules.recurrent import OF_ACTIVATIONS, SETTINGS, STATES
from reducer.rewrites.rules.resizing import OF_SOME_MODES
from reducer.rewrites.sizes.algebra import equal, remainder
from reducer.rewrites.sizes.terms import term


@rule("whole-shape", "writes part of a shape as Shape and Slice", EXACT, "Shape", respells=spellings.SHAPE_PART)
def whole_shape(op: Writer, site: Site) -> Value:
    start, end = site.attribute("start", 0), site.attribute("end")
    require(start or end is not None, "it takes the whole shape")
    return op.Slice(op.Shape(site.input(0)), [start], [END if end is None else min(end, END)])


@rule("split-sizes", "gives Split the size of each piece", EXACT, "Split", respells=spellings.UNEVEN_SPLIT)
def split_sizes(op: Writer, site: Site) -> list[Value]:
    """The last piece is the smaller. An older parser rounds each down, and drops what is left."""
    x, count = site.input(0), site.attribute("num_outputs")
    require(count == len(site.node.output), "it has no `num_outputs`")
    axis = site.attribute("axis") % x.rank
    if op.holds(equal(remainder(x.extent(axis), term(count)), 0)):
        each = last = op.folded(op.size(x, axis) / count)
    else:
        each = op.folded((op.size(x, axis) + (count - 1)) / count)
        last = op.folded(op.size(x, axis) - each * (count - 1))
    return op.copy(site, [x, op.sizes(*[each] * (count - 1), last)], num_outputs=None)


@rule(
    "time-first",
    "transposes around a recurrent layer whose batch comes first",
    ROUNDING,
    spellings.BATCH_FIRST.operators,
    respells=spellings.BATCH_FIRST,
    passes_on=(*SETTINGS, *OF_ACTIVATIONS, "direction"),
)
def time_first(op: Writer, site: Site) -> list[Value | None]:
    require(site.attribute("layout"), "time comes first")
    inputs = [op.Transpose(x, perm=[1, 0, 2]) if x and at in (0, *STATES) else x for at, x in enumerate(site.inputs)]
    outputs = op.copy(site, inputs, layout=None)
    return [op.Transpose(y, perm=[1, 0, 2] if at else [2, 0, 1, 3]) if y.name else None for at, y in enumerate(outputs)]


@rule(
    "resize-all-axes",
    "gives Resize a scale or a size for every axis",
    EXACT,
    "Resize",
    respells=spellings.RESIZED_AXES,
    passes_on=(*OF_SOME_MODES, "mode"),
)
def resize_all_axes(op: Writer, site: Site) -> list[Value]:
    x, (_, scales, sizes) = site.input(0), map(site.optional, (1, 2, 3))
    axes = [axis % x.rank for axis in site.attribute("axes", ())]
    require(axes, "it has no `axes`")
    require(site.attribute("coordinate_transformation_mode") != "tf_crop_and_resize", "it crops")
    if sizes and sizes.dims != (0,):
        return op.copy(site, [x, None, None, spread(op, sizes, axes, op.Shape(x))], axes=None)
    require(scales, "it has neither scales nor sizes")
    return op.copy(site, [x, None, spread(op, site.input(2), axes, op.constant([1.0] * x.rank))], axes=None)


def spread(op: Writer, given: Value, places: list[int], others: Value) -> Value:
    """The vector `others`, with the elements of `given` at these places."""
    count = others.size(0)
    picks = [count + places.index(at) if at in places else at for at in range(count)]
    return op.folded(op.Gather(op.Concat(others, given, axis=0), picks))


@rule(
    "smallest-as-largest",
    "finds the smallest as the largest of the negated",
    EXACT,
    "TopK",
    respells=spellings.SMALLEST,
    passes_on=("axis", "sorted"),
)
def smallest_as_largest(op: Writer, site: Site) -> list[Value]:
    x = site.input(0)
    require(not site.attribute("largest", 1), "it takes the largest")
    require(x.dtype.kind != "u", "its type has no sign")

    def mirrored(value: Value) -> Value:
        return -value if x.is_float else -1 - value  # the lowest integer has no negative

    values, indices = op.copy(site, [mirrored(x), site.input(1)], largest=None)
    return [mirrored(values), indices]


@rule("state-upper", "gives Trilu its `upper`", EXACT, "Trilu", respells=spellings.UPPER_BY_DEFAULT)
def state_upper(op: Writer, site: Site) -> list[Value]:
    require(spellings.UPPER_BY_DEFAULT.is_in(site.node), "it has one")
    return op.copy(site, upper=1)


@rule(
    "state-sampling-ratio",
    "gives RoiAlign its `sampling_ratio`",
    EXACT,
    "RoiAlign",
    respells=spellings.ADAPTIVE_BY_DEFAULT,
    passes_on=EVERYTHING,
)
def state_sampling_ratio(op: Writer, site: Site) -> list[Value]:
    require(spellings.ADAPTIVE_BY_DEFAULT.is_in(site.node), "it has one")
    return op.copy(site, sampling_ratio=0)
