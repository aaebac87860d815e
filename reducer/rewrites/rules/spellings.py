"""What a newer opset added, written as it was before. An older parser silently misreads the newer form."""

from reducer.rewrites import EXACT, Site, Value, Writer, require, rule

TO_THE_END = 2**31 - 1


@rule("whole-shape", "writes part of a shape as Shape and Slice", EXACT, "Shape", misread_before=(9,))
def whole_shape(op: Writer, site: Site) -> Value:
    start, end = site.attribute("start", 0), site.attribute("end")
    require(start or end is not None, "it takes the whole shape")
    return op.Slice(op.Shape(site.input(0)), [start], [TO_THE_END if end is None else min(end, TO_THE_END)])
