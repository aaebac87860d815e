"""Dynamic quantization and products of integers, computed on floats that hold whole numbers."""

import math
from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from reducer.rewrites import ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.quantization import quantized

FLOAT, INT32, UINT8 = TensorProto.FLOAT, TensorProto.INT32, TensorProto.UINT8
WHOLE = 1 << 24  # float32 holds every whole number up to this
LEVELS = 255


def _quantize(op: Writer, x: Value) -> list[Value]:
    """The three results of DynamicQuantizeLinear."""
    low, high = op.Min(op.ReduceMin(x, keepdims=0), 0), op.Max(op.ReduceMax(x, keepdims=0), 0)
    low, high = op.declare(low, FLOAT, []), op.declare(high, FLOAT, [])  # even where the rank of `x` is not known
    scale = op.Where(op.Equal(high, low), 1, (high - low) / LEVELS)
    zero = op.Round(op.Clip(-low / scale, 0, LEVELS))
    return [op.Clip(op.Round(x / scale) + zero, 0, LEVELS), scale, zero]


def _as_float(op: Writer, value: Value | None) -> Value:
    """TensorRT has no 8-bit tensors between layers, so this goes back to where the integers were made."""
    if value is None:
        return op.constant(0.0)
    if value.constant is not None:
        return op.constant(value.array, FLOAT)
    maker = value.maker
    if maker and maker.operator == "DynamicQuantizeLinear":
        return _quantize(op, maker.input(0))[list(maker.node.output).index(value.name)]
    if maker and maker.operator == "QuantizeLinear":
        return quantized(op, maker)
    if maker and maker.operator == "Cast" and value.type == UINT8 and maker.input(0).type == FLOAT:
        return op.Floor(maker.input(0))
    return op.cast(value, FLOAT)


def _centred(op: Writer, value: Value, zero: Value | None, trailing: int) -> Value:
    """`trailing` is the number of axes after the one that a vector of zero points runs along."""
    if value.constant is not None and (zero is None or zero.constant is not None):
        offsets = zero.array.astype(np.float32) if zero else np.zeros((), np.float32)
        offsets = offsets.reshape([-1] + [1] * trailing) if offsets.ndim == 1 else offsets
        return op.constant(value.array.astype(np.float32) - offsets)
    offset = _as_float(op, zero)
    return _as_float(op, value) - (op.Reshape(offset, [-1] + [1] * trailing) if offset.rank == 1 else offset)


def _exact_sum(
    op: Writer, product: Callable[[Value, Value], Value], a: Value, b: Value, axes: tuple[int, int], taps: int
) -> Value:
    """The product in int32, in pieces along the summed axes that are short enough never to round."""
    length = b.size(axes[1])
    largest = LEVELS if b.constant is None else max(1, int(np.abs(b.array).max(initial=0)))
    step = WHOLE // (LEVELS * largest * taps)
    require(step, "the kernel is too large to sum exactly")
    if length <= step:
        return op.cast(op.Round(product(a, b)), INT32)
    total = op.constant(0, INT32)
    for start in range(0, length, step):
        left = op.Slice(a, [start], [start + step], [axes[0]])
        if b.constant is None:
            right = op.Slice(b, [start], [start + step], [axes[1]])
        else:
            right = op.constant(b.array.take(range(start, min(start + step, length)), axes[1]))
        total = total + op.cast(op.Round(product(left, right)), INT32)
    return total


def _matmul(op: Writer, a: Value, b: Value) -> Value:
    return _exact_sum(op, op.MatMul, a, b, (-1, max(b.rank - 2, 0)), 1)


def _conv_integer(op: Writer, site: Site) -> Value:
    x = _centred(op, site.input(0), site.optional(2), 0)
    kernel = _centred(op, site.input(1), site.optional(3), site.input(1).rank - 1)
    taps = math.prod(kernel.shape[2:])
    if site.attribute("group") > 1:
        require(kernel.size(1) * taps * LEVELS * LEVELS <= WHOLE, "the groups are too large to sum exactly")
    return _exact_sum(op, lambda a, b: op.Conv(a, b, **site.attributes), x, kernel, (1, 1), taps)


@rule(
    "dynamic-quantization",
    "computes dynamic quantization and integer products on floats",
    ROUNDING,
    (
        "DynamicQuantizeLinear",
        "MatMulInteger",
        "ConvInteger",
        "com.microsoft.DynamicQuantizeMatMul",
        "com.microsoft.MatMulIntegerToFloat",
    ),
    advice="Dynamic quantization is for CPUs. Give TensorRT the model from before it, or quantize that statically.",
    cost="the weights are stored in float32, and the products run in it",
    hints=("integer", "quantiz", "uint8"),
)
def dynamic_quantization(op: Writer, site: Site) -> Value | list[Value]:
    if site.operator == "DynamicQuantizeLinear":
        levels, scale, zero = _quantize(op, site.input(0))
        return [op.cast(levels, UINT8), scale, op.cast(zero, UINT8)]
    if site.operator == "ConvInteger":
        return _conv_integer(op, site)
    a, b = site.input(0), site.input(1)
    if site.operator == "MatMulInteger":
        return _matmul(op, _centred(op, a, site.optional(2), 1), _centred(op, b, site.optional(3), 0))
    if site.operator == "com.microsoft.DynamicQuantizeMatMul":
        levels, scale, zero = _quantize(op, a)
        a, b = levels - zero, _centred(op, b, site.optional(3), 0)
        scale, bias = scale * site.input(2), site.optional(4)
    else:
        require(site.input(2).dims in ((), (1,)), "the first operand has a scale for each row")
        a, b = _centred(op, a, site.optional(4), 1), _centred(op, b, site.optional(5), 0)
        scale, bias = site.input(2) * site.input(3), site.optional(6)
    result = op.cast(op.cast(_matmul(op, a, b), FLOAT) * op.cast(scale, FLOAT), scale.type)
    return result + bias if bias else result
