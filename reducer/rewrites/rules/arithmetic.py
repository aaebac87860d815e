"""Elementwise functions, products and running totals that the builder lacks."""

import math

import numpy as np
from onnx import TensorProto

from reducer.rewrites import EXACT, ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.infinities import is_plus_infinity
from reducer.rewrites.rules.room import require_room

FLOAT = TensorProto.FLOAT
NEAR_ZERO = 0.25  # inside it the series are good to float32, and outside it the plain formulas are
TERMS = 12
LARGEST_MATRIX = 32


def _in_float32(op: Writer, x: Value) -> Value:
    require(x.type != TensorProto.DOUBLE, "double precision would be lost")
    return op.cast(x, FLOAT)


def _series(op: Writer, x: Value, coefficients: list[float], elsewhere: Value) -> Value:
    """Not one of the usual corrections, such as (1 + x) - 1, because an optimizer may simplify those away."""
    total = x * coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = (total + coefficient) * x
    return op.Where(op.Less(op.Abs(x), NEAR_ZERO), total, elsewhere)


def log1p(op: Writer, x: Value) -> Value:
    return _series(op, x, [(-1) ** (power + 1) / power for power in range(1, TERMS)], op.Log(x + 1))


@rule(
    "log1p-expm1",
    "writes Log1p or Expm1 as a series near zero, and as Log or Exp elsewhere",
    ROUNDING,
    ("Log1p", "Expm1"),
)
def near_zero(op: Writer, site: Site) -> Value:
    x = _in_float32(op, site.input(0))
    if site.operator == "Log1p":
        return op.cast(log1p(op, x), site.input(0).type)
    coefficients = [1 / math.factorial(power) for power in range(1, TERMS)]
    return op.cast(_series(op, x, coefficients, op.Exp(x) - 1), site.input(0).type)


@rule("softplus", "writes Softplus with Exp and Log, safe from overflow", ROUNDING, "Softplus")
def softplus(op: Writer, site: Site) -> Value:
    x = _in_float32(op, site.input(0))
    return op.cast(op.Relu(x) + log1p(op, op.Exp(-op.Abs(x))), site.input(0).type)


def log_softmax(op: Writer, given: Value, axis: int) -> Value:
    """Keeps results near zero, which a sum that includes the largest term's 1 rounds away."""
    x = op.cast(given, FLOAT)
    shifted = x - op.ReduceMax(x, [axis])
    is_largest = op.Equal(op.ArgMax(x, axis=axis), op.positions(x, axis))
    return op.cast(shifted - log1p(op, op.ReduceSum(op.Where(is_largest, 0, op.Exp(shifted)), [axis])), given.type)


@rule("floored-remainder", "writes Mod of floats as the truncated remainder, with its sign corrected", ROUNDING, "Mod")
def floored_remainder(op: Writer, site: Site) -> Value:
    require(site.input(0).is_float and not site.attribute("fmod"), "it is of integers, or truncates already")
    x, y = site.input(0), site.input(1)
    is_unchanged = op.And(is_plus_infinity(op, op.Abs(y)), op.Less(op.Abs(x), np.inf))
    rest = op.Where(is_unchanged, x, op.Mod(x, y, fmod=1))
    return op.Where(
        op.Equal(rest, 0), op.Sign(y) * 0, op.Where(op.Xor(op.Less(rest, 0), op.Less(y, 0)), rest + y, rest)
    )


@rule("exponent-type", "gives a constant exponent the type of its base", ROUNDING, "Pow")
def same_type_power(op: Writer, site: Site) -> Value:
    x, exponent = site.input(0), site.input(1)
    require(x.is_float and exponent.type != x.type, "the types are the same, or the base is an integer")
    require(
        (exponent.array.astype(x.dtype).astype(exponent.dtype) == exponent.array).all(), "the exponent would change"
    )
    return op.Pow(x, op.constant(exponent.array, x.type))


@rule("matmul-vector", "makes a vector operand of MatMul a matrix", ROUNDING, "MatMul")
def vector_as_matrix(op: Writer, site: Site) -> Value:
    a, b = site.input(0), site.input(1)
    added = [axis for axis, operand in ((-2, a), (-1, b)) if operand.rank == 1]
    require(added, "neither operand is a vector")
    product = op.MatMul(op.Unsqueeze(a, [0]) if a.rank == 1 else a, op.Unsqueeze(b, [1]) if b.rank == 1 else b)
    return op.Squeeze(product, added)


@rule(
    "integer-matmul",
    "writes MatMul of integers as Mul and ReduceSum",
    EXACT,
    "MatMul",
    cost="every term of every sum is held in memory",
)
def integer_matmul(op: Writer, site: Site) -> Value:
    a, b = site.input(0), site.input(1)
    require(a.dtype.name in ("int32", "int64"), "it is not of int32 or int64")
    require(min(a.rank, b.rank) > 1, "an operand is a vector")
    terms = op.Unsqueeze(a, [-1]) * op.Unsqueeze(b, [-3])
    require_room(op, terms.extents)
    return op.ReduceSum(terms, [-2], keepdims=0)


@rule(
    "reduce-booleans",
    "writes ReduceMax or ReduceMin of booleans as a count",
    EXACT,
    ("ReduceMax", "ReduceMin"),
    passes_on=("keepdims", "noop_with_empty_axes"),
)
def reduce_booleans(op: Writer, site: Site) -> Value:
    """Counts, so that an empty tensor gives the right answer too."""
    require(site.input(0).type == TensorProto.BOOL, "the input is not boolean")
    x, wants_all = site.input(0), site.operator == "ReduceMin"
    flags = op.cast(op.Not(x) if wants_all else x, TensorProto.INT32)
    count = op.ReduceSum(flags, site.optional(1), **site.attributes)
    return op.Equal(count, 0) if wants_all else op.Greater(count, 0)


def _log_add(op: Writer, a: Value, b: Value) -> Value:
    """The gap between equal infinities is NaN, so equals take the other way."""
    return op.Where(op.Equal(a, b), a + math.log(2), op.Max(a, b) + op.Log(op.Exp(-op.Abs(a - b)) + 1))


@rule(
    "running-total",
    "writes CumProd or LogCumSumExp as a few steps of doubling reach",
    ROUNDING,
    ("CumProd", "LogCumSumExp"),
    in_float32=True,
)
def running_total(op: Writer, site: Site) -> Value:
    """Each step combines every element with the one twice as far back."""
    given, is_product = site.input(0), site.operator == "CumProd"
    x = given if is_product else _in_float32(op, given)
    axis = (site.input(1).array.item() if is_product else site.attribute("axis")) % x.rank
    backwards = site.attribute("reverse")
    size, neutral = x.size(axis), op.constant(1 if is_product else -np.inf, x.type)

    def moved(value: Value, by: int) -> Value:
        margins = [0] * 2 * x.rank
        margins[axis + x.rank if backwards else axis] = by
        start = by if backwards else 0
        return op.Slice(op.Pad(value, margins, neutral), [start], [start + size], [axis])

    x = moved(x, 1) if site.attribute("exclusive") else x
    for step in range(max(size - 1, 0).bit_length()):
        x = x * moved(x, 1 << step) if is_product else _log_add(op, x, moved(x, 1 << step))
    return op.cast(x, given.type)


@rule("determinant", "writes Det as Gaussian elimination", ROUNDING, "Det")
def determinant(op: Writer, site: Site) -> Value:
    """Elimination, with the largest entry of each column as its pivot."""
    given = site.input(0)
    size, rows, columns = given.size(-1), given.rank - 2, given.rank - 1
    require(0 < size <= LARGEST_MATRIX, "the matrix is too large to unroll")
    matrix = given if given.type == TensorProto.DOUBLE else op.cast(given, FLOAT)
    result = op.constant(1, matrix.type)
    for left in range(size, 1, -1):
        best = op.ArgMax(op.Abs(op.Slice(matrix, [0], [1], [columns])), axis=rows)
        is_best = op.Equal(best, np.arange(left).reshape(-1, 1))
        chosen = op.ReduceSum(op.Where(is_best, matrix, 0), [rows])
        others = op.Slice(op.Where(is_best, op.Slice(matrix, [0], [1], [rows]), matrix), [1], [left], [rows])
        pivot = op.Slice(chosen, [0], [1], [columns])
        result = result * op.Where(op.Equal(best, 0), pivot, -pivot)
        factors = op.Slice(others, [0], [1], [columns]) / op.Where(op.Equal(pivot, 0), 1, pivot)
        matrix = op.Slice(others - factors * chosen, [1], [left], [columns])
    return op.cast(op.Squeeze(result * matrix, [rows, columns]), given.type)
