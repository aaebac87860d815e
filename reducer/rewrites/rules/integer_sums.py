"""Products of 8-bit integers, on floats that hold whole numbers.

A product stays in INT8 if each operand passes through DequantizeLinear with a scale of 1 and no zero point. So the
operands are shifted into the range of int8, and what the shifts and the zero points add is summed apart.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto

from reducer.rewrites import Site, Value, Writer, require
from reducer.rewrites.rules.levels import LEVELS, levels_of

FLOAT, INT8, INT32, UINT8 = TensorProto.FLOAT, TensorProto.INT8, TensorProto.INT32, TensorProto.UINT8
WHOLE = 1 << 24  # float32 holds every whole number up to this
MIDDLE = 128

Product = Callable[[Value, Value], Value]


@dataclass(frozen=True)
class Operand:
    """Integers less their zero point are `levels + offset`. Both are floats, and the levels fit an int8."""

    levels: Value
    offset: Value
    is_quantized: bool = True  # else the levels are any floats

    @property
    def has_offset(self) -> bool:
        return self.offset.constant is None or bool(self.offset.array.any())


def _plus(op: Writer, a: Value, b: Value) -> Value:
    """Weights stay weights, however large."""
    return a + b if a.constant is None or b.constant is None else op.constant(a.array + b.array)


def operand(op: Writer, value: Value, zero: Value | None, trailing: int) -> Operand:
    """`trailing` is the number of axes after the one that a vector of zero points runs along."""
    require(value.type in (INT8, UINT8), "an operand is not of 8 bits")
    shift, zeros = (MIDDLE if value.type == UINT8 else 0), levels_of(op, zero)
    offset = op.folded(shift - (op.Reshape(zeros, [-1] + [1] * trailing) if zeros.rank == 1 else zeros))
    return Operand(_plus(op, levels_of(op, value), op.constant(-shift, FLOAT)), offset)


def as_gemm_reads(op: Writer, site: Site, a: Operand, b: Operand) -> list[Operand]:
    return [_transposed(op, one) if site.attribute(f"trans{side}") else one for one, side in ((a, "A"), (b, "B"))]


def _transposed(op: Writer, matrix: Operand) -> Operand:
    levels = matrix.levels
    flipped = op.Transpose(levels) if levels.constant is None else op.constant(levels.array.T)
    return Operand(flipped, matrix.offset, matrix.is_quantized)


def _in_int8(op: Writer, levels: Value) -> Value:
    one, zero = op.constant(1.0), op.constant(0, INT8)
    stored = op.QuantizeLinear(levels, one, zero) if levels.constant is None else op.constant(levels.array, INT8)
    return op.DequantizeLinear(stored, one, zero)


def _sum_along(op: Writer, levels: Value, axis: int) -> Value:
    if levels.constant is not None:
        return op.constant(levels.array.sum(axis, keepdims=True))
    return op.ReduceSum(levels, [axis])


def _is_padded(attributes: Mapping[str, Any]) -> bool:
    return any(attributes.get("pads", ())) or attributes.get("auto_pad", "NOTSET") not in ("NOTSET", "VALID")


@dataclass(frozen=True)
class Sums:
    """One way to write products."""

    op: Writer
    in_int8: bool = True
    is_exact: bool = True  # the result is int32, as that of an integer operator is; else it is a float32 that may round

    def matmul(self, a: Operand, b: Operand) -> Value:
        op, axes = self.op, (-1, max(b.levels.rank - 2, 0))
        if not self.in_int8:
            left, right = (_plus(op, one.levels, one.offset) for one in (a, b))
            return self._in_pieces(op.MatMul, left, right, axes, WHOLE // LEVELS**2)
        require(min(a.levels.rank, b.levels.rank) > 1, "an operand is a vector")
        self._require_exact(op.most(b.levels.extent(-2)) * LEVELS <= WHOLE, "the rows may be too long")
        total = self._in_pieces(self._quantized(op.MatMul, a, b), a.levels, b.levels, axes, WHOLE // MIDDLE**2)
        if a.has_offset:
            total = total + op.folded(self._whole(a.offset) * self._whole(_sum_along(op, b.levels, -2)))
        if b.has_offset:
            total = total + self._whole(op.ReduceSum(a.levels + a.offset, [-1])) * self._whole(b.offset)
        return total

    def conv(self, x: Operand, kernel: Operand, attributes: Mapping[str, Any], is_transposed: bool = False) -> Value:
        """The padding holds the zero point, so an offset counts only within the image."""
        op, groups, summed = self.op, attributes.get("group", 1), 0 if is_transposed else 1
        shape, window = kernel.levels.shape, kernel.levels.shape[2:]
        depth, filters = shape[summed], shape[1 - summed]
        step = WHOLE // ((MIDDLE if self.in_int8 else LEVELS) ** 2 * math.prod(window))
        self._require_exact(groups == 1 or depth <= step, "the groups are too large")
        require(groups == 1 or not is_transposed, "a transposed convolution has groups")

        def convolve(a: Value, b: Value, **changes: int) -> Value:
            return op.call("ConvTranspose" if is_transposed else "Conv", a, b, **{**attributes, **changes})

        if not self.in_int8:
            left, right = (_plus(op, one.levels, one.offset) for one in (x, kernel))
            return self._in_pieces(convolve, left, right, (1, summed), step)
        self._require_exact(depth * math.prod(window) * LEVELS <= WHOLE, "the kernel is too large")
        total = self._in_pieces(self._quantized(convolve, x, kernel), x.levels, kernel.levels, (1, summed), step)
        if x.has_offset:
            taps = _sum_along(op, kernel.levels, summed)
            if is_transposed or _is_padded(attributes):
                image = op.sizes(1, 1, *(op.size(x.levels, 2 + at) for at in range(len(window))))
                sums = convolve(op.Expand(op.constant(1.0), image), taps, group=1)
            else:  # every result meets every tap
                sums = op.folded(op.Reshape(_sum_along(op, op.folded(op.Flatten(taps)), 1), [-1] + [1] * len(window)))
            total = total + self._whole(x.offset) * op.folded(self._whole(sums))
        if kernel.has_offset:
            ones = np.ones((depth, 1, *window) if is_transposed else (groups, depth, *window), np.float32)
            sums = convolve(x.levels + x.offset, op.constant(ones))
            sums = sums if groups == 1 else op.Gather(sums, np.arange(filters) // (filters // groups), axis=1)
            total = total + self._whole(sums) * self._whole(op.Reshape(kernel.offset, [-1] + [1] * len(window)))
        return total

    def _require_exact(self, is_met: object, otherwise: str) -> None:
        require(is_met or not self.is_exact, f"{otherwise} to sum exactly")

    def _whole(self, value: Value) -> Value:
        return self.op.cast(self.op.Round(value), INT32) if self.is_exact else value

    def _quantized(self, product: Product, *operands: Operand) -> Product:
        def of_levels(*levels: Value) -> Value:
            return product(*(_in_int8(self.op, x) if one.is_quantized else x for x, one in zip(levels, operands)))

        return of_levels

    def _in_pieces(self, product: Product, a: Value, b: Value, axes: tuple[int, int], step: int) -> Value:
        """An exact product is taken in pieces along the summed axes that are short enough never to round."""
        op, length = self.op, self.op.most(b.extent(axes[1]))
        if length <= step or not self.is_exact:
            return self._whole(product(a, b))
        self._require_exact(step, "the kernel is too large")
        self._require_exact(length < math.inf, "the rows may be too long")
        total = op.constant(0, INT32)
        for start in range(0, int(length), step):
            left = op.Slice(a, [start], [start + step], [axes[0]])
            if b.constant is None:
                right = op.Slice(b, [start], [start + step], [axes[1]])
            else:
                right = op.constant(b.array.take(range(start, min(start + step, int(length))), axes[1]))
            total = total + self._whole(product(left, right))
        return total
