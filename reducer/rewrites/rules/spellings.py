"""What a newer opset added, written as it was before. An older parser silently misreads the newer form."""

import math

from reducer.rewrites import EXACT, ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.heads import END


@rule("whole-shape", "writes part of a shape as Shape and Slice", EXACT, "Shape", misread_before=(9,))
def whole_shape(op: Writer, site: Site) -> Value:
    start, end = site.attribute("start", 0), site.attribute("end")
    require(start or end is not None, "it takes the whole shape")
    return op.Slice(op.Shape(site.input(0)), [start], [END if end is None else min(end, END)])


@rule(
    "mean-as-sum",
    "writes ReduceMean as ReduceSum and a division",
    ROUNDING,
    "ReduceMean",
    misread_before=(9,),
    in_float32=True,
)
def mean_as_sum(op: Writer, site: Site) -> Value:
    x, given = site.input(0), site.optional(1)
    require(given is not None and given.array.size, "it has no axes as an input")
    require(x.is_float, "it is of integers")
    axes = site.input(1).array.tolist()
    site.attribute("noop_with_empty_axes")  # which has no bearing
    count = math.prod((op.size(x, axis) for axis in axes[1:]), start=op.size(x, axes[0]))
    total = op.ReduceSum(x, axes, keepdims=site.attribute("keepdims"))
    return total / op.folded(op.cast(op.Squeeze(count, [0]), x.type))
