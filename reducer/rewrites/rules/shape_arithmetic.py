"""Sizes that pass through floating point, computed in int64 instead.

A float is held as an integer over a fixed denominator. That is exact while every step is exact in the float's own
type: sums and products of whole numbers and of fractions such as 0.25, and one last division before rounding.
"""

import math
from dataclasses import dataclass

import ml_dtypes
from onnx import TensorProto

from reducer.rewrites import EXACT, ROUNDING, Declined, Site, Value, Writer, require, rule

COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
MOVES = ("Identity", "Gather", "Slice", "Squeeze", "Unsqueeze", "Reshape", "Neg")
ON_COMMON_DENOMINATOR = ("Add", "Sub", "Min", "Max", "Concat")
FINEST = 1 << 10
LARGE_SIZE = 1 << 22
DEEPEST = 32


@dataclass(frozen=True)
class Ratio:
    top: Value
    bottom: int
    largest: float  # of the magnitude of `top`; with LARGE_SIZE for each size that has no bound

    @property
    def was_exact(self) -> bool:
        """Whether the float held it exactly."""
        return self.bottom & (self.bottom - 1) == 0


def _ratio(op: Writer, value: Value, depth: int = 0) -> Ratio:
    require(depth < DEEPEST and value.is_float, "not a float computed from sizes")
    found = _constant(op, value) if value.constant is not None else _computed(op, value, depth + 1)
    require(found.largest <= 2 ** (ml_dtypes.finfo(value.dtype).nmant + 1), "the float may have rounded it")
    return found


def _constant(op: Writer, value: Value) -> Ratio:
    numbers = value.array.astype(float)
    require(all(map(math.isfinite, numbers.flat)), "not finite")
    bottom = max((float(number).as_integer_ratio()[1] for number in numbers.flat), default=1)
    require(bottom <= FINEST and abs(numbers).max(initial=0) < 2**53, "not a plain fraction")
    return Ratio(op.constant(numbers * bottom, TensorProto.INT64), bottom, abs(numbers).max(initial=0) * bottom)


def _largest(op: Writer, integers: Value) -> float:
    items = integers.known.items
    return math.inf if items is None else max((max(op.most(x), -op.least(x)) for x in items.flat), default=0)


def _is_bounded(op: Writer, site: Site) -> bool:
    """Whether all the integers are from which its floats are computed."""
    if site.operator == "Cast" and not site.input(0).is_float:
        return _largest(op, site.input(0)) < math.inf
    floats = [operand for operand in site.inputs if operand and operand.is_float and operand.constant is None]
    return all(operand.maker and _is_bounded(op, operand.maker) for operand in floats)


def _computed(op: Writer, value: Value, depth: int) -> Ratio:
    site = value.maker
    if site is None or value.name not in op.analysis.index.static:
        raise Declined("it does not follow from sizes")
    first = site.input(0)
    if site.operator == "Cast" and not first.is_float:
        largest = _largest(op, first)
        return Ratio(op.cast(first, TensorProto.INT64), 1, LARGE_SIZE if largest == math.inf else largest)
    if site.operator in ON_COMMON_DENOMINATOR:
        parts = _aligned(op, site, depth)
        largest = (sum if site.operator in ("Add", "Sub") else max)(part.largest for part in parts)
        return Ratio(op.copy(site, [part.top for part in parts])[0], parts[0].bottom, largest)
    a = _ratio(op, first, depth)
    if site.operator in MOVES:
        return Ratio(op.copy(site, [a.top, *site.inputs[1:]])[0], a.bottom, a.largest)
    if site.operator in ("Floor", "Ceil"):
        return Ratio(_rounded(op, a, up=site.operator == "Ceil"), 1, a.largest // a.bottom + 1)
    require(a.was_exact, "the float has rounded it")
    if site.operator == "Cast":
        return a
    require(site.operator in ("Mul", "Div"), f"{site.operator} has no integer form")
    b = _ratio(op, site.input(1), depth)
    require(b.was_exact, "the float has rounded it")
    if site.operator == "Mul":
        return Ratio(a.top * b.top, a.bottom * b.bottom, a.largest * b.largest)
    divisor = b.top.array
    require(divisor.size == 1 and divisor.item() > 0, "the divisor is not one positive number")
    return Ratio(a.top * op.constant(divisor * 0 + b.bottom), a.bottom * divisor.item(), a.largest * b.bottom)


def _aligned(op: Writer, site: Site, depth: int = 0) -> list[Ratio]:
    """The node's operands over one denominator."""
    parts = [_ratio(op, site.input(at), depth) for at in range(len(site.node.input))]
    require(all(part.was_exact for part in parts), "the float has rounded it")
    bottom = max(part.bottom for part in parts)
    factors = [bottom // part.bottom for part in parts]
    return [
        part if factor == 1 else Ratio(part.top * factor, bottom, part.largest * factor)
        for part, factor in zip(parts, factors)
    ]


def _rounded(op: Writer, ratio: Ratio, up: bool) -> Value:
    """Integer division rounds towards zero, so the other direction needs a push."""
    if ratio.bottom == 1:
        return ratio.top
    push = ratio.bottom - 1
    pushed = op.Where(op.Greater(ratio.top, 0), push, 0) if up else op.Where(op.Less(ratio.top, 0), -push, 0)
    return (ratio.top + pushed) / ratio.bottom


ON_FLOATS = ("Cast", "Range", *COMPARISONS)
ADVICE = "Compute sizes with integers: `n // 2`, not `int(n * 0.5)`."


@rule(
    "integer-sizes",
    "computes sizes in int64 and not in floating point",
    EXACT,
    ON_FLOATS,
    advice=ADVICE,
    hints=("shape",),
)
def in_integers(op: Writer, site: Site) -> Value:
    result = _in_integers(op, site)
    require(_is_bounded(op, site), "a size has no bound, so the float may have rounded it")
    return result


@rule(
    "open-integer-sizes",
    "computes sizes that have no bound in int64 and not in floating point",
    ROUNDING,
    ON_FLOATS,
    advice=ADVICE,
    cost=f"the float may have rounded a size above {LARGE_SIZE:,}, and the integer does not",
    hints=("shape",),
)
def open_in_integers(op: Writer, site: Site) -> Value:
    result = _in_integers(op, site)
    require(not _is_bounded(op, site), "every size has a bound")
    return result


def _in_integers(op: Writer, site: Site) -> Value:
    require(site.key not in op.analysis.index.constant, "it is a constant")
    if site.operator == "Cast":
        require(site.attribute("to") and site.output().dtype.kind == "i", "the result is no integer")
        ratio = _ratio(op, site.input(0))
        return op.cast(ratio.top if ratio.bottom == 1 else ratio.top / ratio.bottom, site.output().type)
    parts = _aligned(op, site)
    result = op.copy(site, [part.top for part in parts])[0]
    if site.operator != "Range":
        return result
    require(parts[0].bottom == 1, "the range has fractions")
    return op.cast(result, site.output().type)
