"""Dynamic quantization and products of integers, on floats that hold whole numbers.

A product stays in INT8 if each operand passes through DequantizeLinear with a scale of 1 and no zero point. So the
operands are shifted into the range of int8, and what the shifts and the zero points add is summed apart.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from reducer.rewrites import ROUNDING, Guarantee, Site, Value, Writer, require, rule
from reducer.rewrites.rules.convolution import OF_CONV
from reducer.rewrites.rules.quantization import LIMITS, quantized

FLOAT, INT8, INT32, UINT8 = TensorProto.FLOAT, TensorProto.INT8, TensorProto.INT32, TensorProto.UINT8
WHOLE = 1 << 24  # float32 holds every whole number up to this
LEVELS, MIDDLE = 255, 128
OPERATORS = (
    "DynamicQuantizeLinear",
    "MatMulInteger",
    "ConvInteger",
    "com.microsoft.DynamicQuantizeMatMul",
    "com.microsoft.MatMulIntegerToFloat",
)
ADVICE = "Dynamic quantization is for CPUs. Give TensorRT the model from before it, whose results lack its rounding."
HINTS = ("integer", "quantiz", "uint8")

Product = Callable[[Value, Value], Value]


@dataclass(frozen=True)
class Operand:
    """Integers less their zero point are `levels + offset`. Both are floats, and the levels fit an int8."""

    levels: Value
    offset: Value

    @property
    def has_offset(self) -> bool:
        return self.offset.constant is None or bool(self.offset.array.any())


def _quantize(op: Writer, x: Value) -> list[Value]:
    """The three results of DynamicQuantizeLinear."""
    low, high = op.Min(op.ReduceMin(x, keepdims=0), 0), op.Max(op.ReduceMax(x, keepdims=0), 0)
    low, high = (end if end.dims == () else op.Reshape(end, []) for end in (low, high))  # if `x` has no known rank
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


def _plus(op: Writer, a: Value, b: Value) -> Value:
    """Weights stay weights, however large."""
    return a + b if a.constant is None or b.constant is None else op.constant(a.array + b.array)


def _operand(op: Writer, value: Value, zero: Value | None, trailing: int) -> Operand:
    """`trailing` is the number of axes after the one that a vector of zero points runs along."""
    require(value.type in (INT8, UINT8), "an operand is not of 8 bits")
    shift, zeros = (MIDDLE if value.type == UINT8 else 0), _as_float(op, zero)
    offset = op.folded(shift - (op.Reshape(zeros, [-1] + [1] * trailing) if zeros.rank == 1 else zeros))
    return Operand(_plus(op, _as_float(op, value), op.constant(-shift, FLOAT)), offset)


def _in_int8(op: Writer, levels: Value) -> Value:
    one, zero = op.constant(1.0), op.constant(0, INT8)
    stored = op.QuantizeLinear(levels, one, zero) if levels.constant is None else op.constant(levels.array, INT8)
    return op.DequantizeLinear(stored, one, zero)


def _whole(op: Writer, value: Value) -> Value:
    return op.cast(op.Round(value), INT32)


def _exact_sum(op: Writer, product: Product, a: Value, b: Value, axes: tuple[int, int], step: int) -> Value:
    """The product in int32, in pieces along the summed axes that are short enough never to round."""
    length = b.size(axes[1])
    require(step, "the kernel is too large to sum exactly")
    if length <= step:
        return _whole(op, product(a, b))
    total = op.constant(0, INT32)
    for start in range(0, length, step):
        left = op.Slice(a, [start], [start + step], [axes[0]])
        if b.constant is None:
            right = op.Slice(b, [start], [start + step], [axes[1]])
        else:
            right = op.constant(b.array.take(range(start, min(start + step, length)), axes[1]))
        total = total + _whole(op, product(left, right))
    return total


def _sum_along(op: Writer, levels: Value, axis: int) -> Value:
    if levels.constant is not None:
        return op.constant(levels.array.sum(axis, keepdims=True))
    return op.ReduceSum(levels, [axis])


def _matmul(op: Writer, a: Operand, b: Operand, in_int8: bool) -> Value:
    axes = (-1, max(b.levels.rank - 2, 0))
    if not in_int8:
        left, right = (_plus(op, one.levels, one.offset) for one in (a, b))
        return _exact_sum(op, op.MatMul, left, right, axes, WHOLE // LEVELS**2)
    require(min(a.levels.rank, b.levels.rank) > 1, "an operand is a vector")
    require(b.levels.size(-2) * LEVELS <= WHOLE, "the rows are too long to sum exactly")

    def product(left: Value, right: Value) -> Value:
        return op.MatMul(_in_int8(op, left), _in_int8(op, right))

    total = _exact_sum(op, product, a.levels, b.levels, axes, WHOLE // MIDDLE**2)
    if a.has_offset:
        total = total + _whole(op, a.offset) * _whole(op, _sum_along(op, b.levels, -2))
    if b.has_offset:
        total = total + _whole(op, op.ReduceSum(a.levels + a.offset, [-1])) * _whole(op, b.offset)
    return total


def _conv_integer(op: Writer, site: Site, in_int8: bool, places: tuple[int, int, int] = (2, 1, 3)) -> Value:
    """The padding holds the zero point, so an offset counts only within the image.

    `places` are the positions of the image's zero point, the kernel, and its zero point.
    """
    x = _operand(op, site.input(0), site.optional(places[0]), 0)
    kernel = _operand(op, site.input(places[1]), site.optional(places[2]), site.input(places[1]).rank - 1)
    (filters, depth, *window), groups = kernel.levels.shape, site.attribute("group")
    step = WHOLE // ((MIDDLE if in_int8 else LEVELS) ** 2 * math.prod(window))
    require(groups == 1 or depth <= step, "the groups are too large to sum exactly")

    def convolve(a: Value, b: Value, **changes: int) -> Value:
        return op.Conv(a, b, **{**site.attributes, **changes})

    if not in_int8:
        left, right = (_plus(op, one.levels, one.offset) for one in (x, kernel))
        return _exact_sum(op, convolve, left, right, (1, 1), step)
    require(depth * math.prod(window) * LEVELS <= WHOLE, "the kernel is too large to sum exactly")

    def product(a: Value, b: Value) -> Value:
        return convolve(_in_int8(op, a), _in_int8(op, b))

    total = _exact_sum(op, product, x.levels, kernel.levels, (1, 1), step)
    if x.has_offset:
        ones = op.Expand(op.constant(1.0), op.sizes(1, 1, *(op.size(x.levels, 2 + at) for at in range(len(window)))))
        total = total + _whole(op, x.offset) * _whole(op, convolve(ones, _sum_along(op, kernel.levels, 1), group=1))
    if kernel.has_offset:
        sums = convolve(x.levels + x.offset, op.constant(np.ones((groups, depth, *window), np.float32)))
        sums = sums if groups == 1 else op.Gather(sums, np.arange(filters) // (filters // groups), axis=1)
        total = total + _whole(op, sums) * _whole(op, op.Reshape(kernel.offset, [-1] + [1] * len(window)))
    return total


def _rewritten(op: Writer, site: Site, in_int8: bool) -> Value | list[Value]:
    if site.operator == "DynamicQuantizeLinear":
        levels, scale, zero = _quantize(op, site.input(0))
        return [op.cast(levels, UINT8), scale, op.cast(zero, UINT8)]
    if site.operator == "ConvInteger":
        return _conv_integer(op, site, in_int8)
    if site.operator == "MatMulInteger":
        a, b = _operand(op, site.input(0), site.optional(2), 1), _operand(op, site.input(1), site.optional(3), 0)
        return _matmul(op, a, b, in_int8)
    if site.operator == "com.microsoft.DynamicQuantizeMatMul":
        levels, scale, zero = _quantize(op, site.input(0))
        a, b = Operand(levels - MIDDLE, MIDDLE - zero), _operand(op, site.input(1), site.optional(3), 0)
        scale, bias = scale * site.input(2), site.optional(4)
    else:
        require(site.input(2).dims in ((), (1,)), "the first operand has a scale for each row")
        a, b = _operand(op, site.input(0), site.optional(4), 1), _operand(op, site.input(1), site.optional(5), 0)
        scale, bias = op.wide(site.input(2)) * op.wide(site.input(3)), site.optional(6)
    result = op.cast(_matmul(op, a, b, in_int8), FLOAT) * scale
    return op.cast(result + op.wide(bias) if bias else result, site.output().type)


def _transposed(op: Writer, value: Value) -> Value:
    return op.Transpose(value) if value.constant is None else op.constant(value.array.T)


def _requantized(op: Writer, total: Value, scale: Value, zero: Value) -> Value:
    """Integers, by the very steps of onnxruntime's kernels: another order of rounding would move some by one."""
    levels = op.Clip(op.Round(op.cast(total, FLOAT) * scale) + _as_float(op, zero), *LIMITS[zero.type])
    return op.cast(levels, zero.type)


@rule(
    "requantized-products",
    "writes a product of quantized tensors with DequantizeLinear, and rounds its result as arithmetic",
    ROUNDING,
    ("QLinearConv", "QLinearMatMul", "com.microsoft.QGemm"),
    hints=HINTS,
    passes_on=OF_CONV,
)
def requantized(op: Writer, site: Site) -> Value:
    require(site.input(1).dims in ((), (1,)), "the first operand has a scale for each row")
    require(site.input(1).type == FLOAT, "its scales are not float32")
    scale = op.Reshape(site.input(1), [])
    if site.operator == "QLinearConv":
        total, along = _conv_integer(op, site, True, (2, 3, 5)), [-1] + [1] * (site.input(3).rank - 2)
        total = total + op.folded(op.Reshape(bias, along)) if (bias := site.optional(8)) else total
        return _requantized(
            op, total, op.folded(op.Reshape(scale * site.input(4) / site.input(6), along)), site.input(7)
        )
    a, b = _operand(op, site.input(0), site.optional(2), 1), _operand(op, site.input(3), site.optional(5), 0)
    if site.operator == "QLinearMatMul":
        total = _matmul(op, a, b, in_int8=True)
        return _requantized(op, total, op.folded(scale * site.input(4) / site.input(6)), site.input(7))
    a, b = (
        Operand(_transposed(op, one.levels), one.offset) if site.attribute(f"trans{side}") else one
        for one, side in ((a, "A"), (b, "B"))
    )
    total = _matmul(op, a, b, in_int8=True)
    total = total + bias if (bias := site.optional(6)) else total
    scale = scale * site.attribute("alpha", 1.0) * site.input(4)
    if site.optional(7) is None:
        return op.cast(total, FLOAT) * op.folded(scale)
    return _requantized(op, total, op.folded(scale / site.input(7)), site.input(8))


@rule(
    "dynamic-quantization",
    "computes dynamic quantization on floats, and writes integer products with DequantizeLinear",
    ROUNDING,
    OPERATORS,
    advice=ADVICE,
    hints=HINTS,
    passes_on=OF_CONV,
)
def dynamic_quantization(op: Writer, site: Site) -> Value | list[Value]:
    return _rewritten(op, site, in_int8=True)


@rule(
    "integer-products-on-floats",
    "computes dynamic quantization and integer products on floats",
    Guarantee.PRECISION,
    OPERATORS,
    advice=ADVICE,
    cost="the weights are stored in float32, and the products run in it",
    hints=HINTS,
    passes_on=OF_CONV,
)
def on_floats(op: Writer, site: Site) -> Value | list[Value]:
    return _rewritten(op, site, in_int8=False)
