"""Quantized integers as floats that hold whole numbers, since TensorRT has no 8-bit tensors between layers."""

import numpy as np
from onnx import TensorProto

from reducer.rewrites import Site, Value, Writer, require
from reducer.rewrites.rules.narrow_integers import PICKING

FLOAT, UINT8 = TensorProto.FLOAT, TensorProto.UINT8
LIMITS: dict[int, tuple[int, int]] = {
    TensorProto.INT4: (-8, 7),
    TensorProto.UINT4: (0, 15),
    TensorProto.INT8: (-128, 127),
    TensorProto.UINT8: (0, 255),
    TensorProto.INT16: (-32768, 32767),
    TensorProto.UINT16: (0, 65535),
}
LEVELS = 255
GRAIN = ("axis", "block_size")  # of no bearing where there is one scale
QUANTIZERS = ("QuantizeLinear", "DynamicQuantizeLinear")


def parameter(op: Writer, site: Site, at: int, data: Value) -> Value:
    """The scale or zero point of a QuantizeLinear or DequantizeLinear, in float32, to broadcast against the data."""
    value = site.optional(at)
    if value is None:
        return op.constant(0.0)
    if value.constant is not None and value.array.size == 1:
        return op.constant(value.array.reshape(()), FLOAT)
    value = levels_of(op, value) if value.type in LIMITS else value
    value = op.cast(value, FLOAT) if value.constant is None else op.constant(value.array, FLOAT)
    if value.rank == 0:
        return value
    axis = site.attribute("axis", 1) % data.rank
    if block := site.attribute("block_size"):
        return op.Gather(value, np.arange(data.size(axis)) // block, axis=axis)
    return op.Reshape(value, [-1] + [1] * (data.rank - axis - 1))


def may_be_shifted(site: Site) -> bool:
    """Whether the zero point of a QuantizeLinear or DequantizeLinear is not known to be 0."""
    zero = site.optional(2)
    return zero is not None and (zero.constant is None or bool(zero.array.any()))


def _saturated(op: Writer, levels: Value, lowest: int, highest: int) -> Value:
    """NaN gets the lowest level, as in onnxruntime, and so spreads no further."""
    return op.Where(op.Greater(levels, lowest), op.Min(levels, highest), lowest)


def quantized(op: Writer, site: Site) -> Value:
    """The result of a QuantizeLinear node."""
    x = site.input(0)
    require(site.output().type in LIMITS, "the quantized type is not an integer")
    require(site.attribute("precision", 0) in (0, FLOAT), "the division has a precision of its own")
    levels = op.Round(op.cast(x, FLOAT) / parameter(op, site, 1, x)) + parameter(op, site, 2, x)
    site.require_understood((*GRAIN, "output_dtype", "saturate"))  # the last is only for floats of 8 bits
    lowest, highest = LIMITS[site.output().type]
    if x.name in op.analysis.index.static:  # it may become a size again, and the builder computes none with Where
        return op.Max(op.Min(levels, highest), lowest)
    return _saturated(op, levels, lowest, highest)


def dynamically_quantized(op: Writer, x: Value) -> list[Value]:
    """The three results of DynamicQuantizeLinear. NaN, as at a padded token, is kept out of the range."""
    numbers = op.Where(op.IsNaN(x), 0, x)
    low, high = op.Min(op.ReduceMin(numbers, keepdims=0), 0), op.Max(op.ReduceMax(numbers, keepdims=0), 0)
    low, high = (end if end.dims == () else op.Reshape(end, []) for end in (low, high))  # if `x` has no known rank
    scale = op.Where(op.Equal(high, low), 1, (high - low) / LEVELS)
    zero = op.Round(op.Clip(-low / scale, 0, LEVELS))
    return [_saturated(op, op.Round(x / scale) + zero, 0, LEVELS), scale, zero]


def _picks(site: Site) -> bool:
    return site.operator in PICKING or (site.operator == "Resize" and site.attribute("mode") == "nearest")


def follows_a_quantizer(value: Value) -> bool:
    """Whether quantizers made all of its elements that are not constant, and there are such."""
    maker = value.maker
    if maker is None or not _picks(maker):
        return maker is not None and maker.operator in QUANTIZERS
    sources = [x for x in maker.inputs if x and x.known.element == value.known.element and x.constant is None]
    return bool(sources) and all(map(follows_a_quantizer, sources))


def levels_of(op: Writer, value: Value | None) -> Value:
    """In float32, from where the integers were made, so that they are no longer read. None stands for 0."""
    if value is None:
        return op.constant(0.0)
    if value.constant is not None:
        return op.constant(value.array, FLOAT)
    maker = value.maker
    if maker is None:
        return op.cast(value, FLOAT)
    if maker.operator == "DynamicQuantizeLinear":
        return dynamically_quantized(op, maker.input(0))[value.place]
    if maker.operator == "QuantizeLinear":
        return quantized(op, maker)
    if maker.operator == "Cast":
        return (
            op.Floor(maker.input(0)) if (value.type, maker.input(0).type) == (UINT8, FLOAT) else op.cast(value, FLOAT)
        )
    if _picks(maker):
        operands = [levels_of(op, x) if x and x.type == value.type else x for x in maker.inputs]
        return op.copy(maker, operands)[value.place]
    return op.DequantizeLinear(value, op.constant(1.0))  # which pairs up with the quantizer of its maker's replacement
