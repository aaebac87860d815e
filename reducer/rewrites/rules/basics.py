"""Operators and types that TensorRT 8.2 to 8.6 lack, in those that they have."""

import math

import numpy as np
from onnx import TensorProto

from reducer.rewrites import EXACT, ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.infinities import is_minus_infinity, is_plus_infinity
from reducer.rewrites.rules.microsoft import normalized
from reducer.rewrites.rules.room import FEW_PAIRS, require_room

FLOAT, INT32, INT64 = TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64
LIMB = 1 << 22  # float32 holds every integer below this
MOST_EXPONENT = 64
# The operands that may be booleans.
OF_BOOLEANS = {"Where": (1, 2), "Equal": (0, 1), "Gather": (0,), "GatherElements": (0,), "GatherND": (0,)}


@rule(
    "integer-remainder",
    "writes Mod of integers as a division and a product",
    EXACT,
    "Mod",
    needed_before=(8, 5),
)
def integer_remainder(op: Writer, site: Site) -> Value:
    x, y = site.input(0), site.input(1)
    require(x.type in (INT32, INT64), "it is not of int32 or int64")
    divisor = op.folded(op.Where(op.Equal(y, -1), 1, y))  # the lowest integer cannot be divided by -1
    rest = x - x / divisor * divisor
    if site.attribute("fmod"):
        return rest
    has_other_sign = op.select(op.Less(y, 0), op.Greater(rest, 0), op.Less(rest, 0))
    return rest + op.Where(has_other_sign, y, 0)


@rule("triangle", "writes Trilu as a comparison of two ranges", EXACT, "Trilu", needed_before=(8, 5))
def triangle(op: Writer, site: Site) -> Value:
    x, k = site.input(0), site.optional(1) or op.constant(0)
    diagonals = op.positions(x, -1) - op.positions(x, -2)
    is_dropped = op.Less(diagonals, k) if site.attribute("upper") else op.Greater(diagonals, k)
    return op.select(is_dropped, op.constant(0, x.type), x)


@rule(
    "basic-operators",
    "writes Xor, IsInf or Reciprocal with And, Equal or Div",
    EXACT,
    ("Xor", "IsInf", "Reciprocal"),
    needed_before=(8, 6),
)
def basic_operators(op: Writer, site: Site) -> Value:
    x = site.input(0)
    if site.operator == "Xor":
        return op.select(x, op.Not(site.input(1)), site.input(1))
    if site.operator == "Reciprocal":
        return 1 / x
    ends = (("detect_positive", is_plus_infinity), ("detect_negative", is_minus_infinity))
    return op.Or(*(is_at(op, op.wide(x)) if site.attribute(name) else op.Less(x, x) for name, is_at in ends))


@rule("round-by-floor", "writes Round with Floor and comparisons", EXACT, "Round", hints=("no runnerbuilders",))
def round_by_floor(op: Writer, site: Site) -> Value:
    """Release 8.6 finds no way to run some Round that follows a convolution. A half goes to the even neighbour."""
    require(op.analysis.surroundings.builder.predates(9), "this builder runs it")
    x = site.input(0)
    below = op.Floor(x)
    rest, is_odd = x - below, op.Greater(below * 0.5, op.Floor(below * 0.5))
    return below + op.cast(op.Or(op.Greater(rest, 0.5), op.And(op.Equal(rest, 0.5), is_odd)), x.type)


@rule(
    "booleans-as-integers",
    "picks or compares booleans as int32",
    EXACT,
    tuple(OF_BOOLEANS),
    hints=("bool",),
    needed_before=(8, 5),
    passes_on=("axis", "batch_dims"),
)
def booleans_as_integers(op: Writer, site: Site) -> Value:
    places = OF_BOOLEANS[site.operator]
    require(site.input(places[0]).is_bool, "it is not of booleans")
    (result,) = op.copy(site, [op.cast(x, INT32) if x and at in places else x for at, x in enumerate(site.inputs)])
    return result if site.operator == "Equal" else op.Greater(result, 0)


@rule(
    "vector-as-row",
    "gives a second axis to a vector of which ArgMax or ArgMin is taken",
    EXACT,
    ("ArgMax", "ArgMin"),
    hints=("at least 2 dimensions",),
    needed_before=(10,),
    passes_on=("keepdims", "select_last_index"),
)
def vector_as_row(op: Writer, site: Site) -> Value:
    x = site.input(0)
    require(x.rank == 1 and site.attribute("axis") in (0, -1), "it is not of a vector")
    return op.Squeeze(op.copy(site, [op.Unsqueeze(x, [0])], axis=1)[0], [0])


@rule(
    "integer-order",
    "finds the largest or smallest integers by way of floats that hold their order exactly",
    EXACT,
    ("TopK", "ArgMax", "ArgMin"),
    cost="for TopK, time and memory grow with the square of the axis",
    hints=("int32",),
    needed_before=(8, 6),
    passes_on=("keepdims", "select_last_index"),
)
def integer_order(op: Writer, site: Site) -> list[Value]:
    x = site.input(0)
    require(x.type in (INT32, INT64), "it is not of int32 or int64")
    axis = site.attribute("axis") % x.rank
    if site.operator != "TopK":
        extreme = op.call("ReduceMax" if site.operator == "ArgMax" else "ReduceMin", x, [axis])
        marks = op.cast(op.Equal(x, extreme), FLOAT)
        return op.copy(site, [marks if site.operator == "ArgMax" else -marks])
    k, largest = site.optional(1) or op.constant([site.attribute("k")]), site.attribute("largest", 1)
    require(site.attribute("sorted", 1), "the order of its results is left open")
    if x.dims and x.dims[axis] == 1:
        return _only_item(op, x, k, axis)
    indices = op.TopK(-op.cast(_ranks(op, x, axis, largest), FLOAT), k, axis=axis, outputs=2)[1]
    return [op.GatherElements(x, indices, axis=axis), indices]


def _only_item(op: Writer, x: Value, k: Value, axis: int) -> list[Value]:
    """Every bit still passes through a TopK, so that a barrier remains one."""
    limbs = []
    for _ in range(math.ceil(np.iinfo(x.dtype).bits / math.log2(LIMB))):
        rest = x / LIMB
        limb, indices = op.TopK(op.cast(x - rest * LIMB, FLOAT), k, axis=axis, outputs=2)
        limbs.append(op.cast(limb, x.type))
        x = rest
    total = limbs.pop()
    while limbs:
        total = total * LIMB + limbs.pop()
    return [total, indices]


def _ranks(op: Writer, x: Value, axis: int, largest: bool) -> Value:
    """For each element, how many go before it. Of equals, the earlier does."""
    require_room(op, [x.extent(axis), *x.extents], FEW_PAIRS)
    mine, theirs = op.Unsqueeze(x, [axis + 1]), op.Unsqueeze(x, [axis])
    is_earlier = op.Less(op.positions(theirs, axis + 1), op.positions(mine, axis))
    is_better = op.Greater(theirs, mine) if largest else op.Less(theirs, mine)
    goes_before = op.Or(is_better, op.And(op.Equal(theirs, mine), is_earlier))
    return op.ReduceSum(op.cast(goes_before, INT32), [axis + 1], keepdims=0)


@rule("integer-power", "writes a constant power of integers as products", EXACT, "Pow")
def integer_power(op: Writer, site: Site) -> Value:
    x, exponents = site.input(0), site.input(1).array
    require(x.type in (INT32, INT64), "it is not of int32 or int64")
    require(exponents.size == 1 and exponents.ndim <= x.rank, "the exponent broadcasts")
    require(exponents.item() in range(1, MOST_EXPONENT), "the exponent is no small whole number")
    result = x
    for bit in f"{int(exponents.item()):b}"[1:]:
        result = result * result * x if bit == "1" else result * result
    return result


@rule(
    "instance-normalization",
    "writes InstanceNormalization as means and arithmetic",
    ROUNDING,
    "InstanceNormalization",
    in_float32=True,
)
def instance_normalization(op: Writer, site: Site) -> list[Value | None]:
    x = site.input(0)
    require(x.rank > 2, "it has no axis to normalize")
    gain, shift = (op.Reshape(site.input(at), [-1] + [1] * (x.rank - 2)) for at in (1, 2))
    return normalized(op, x, gain, shift, site.attribute("epsilon"), centre=True, axis=2)[:1]
