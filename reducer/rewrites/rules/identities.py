"""The same value, spelled more plainly. A builder often trips on the spelling."""

import math
from collections.abc import Callable

from onnx import numpy_helper

from reducer.rewrites import EVERYTHING, EXACT, ROUNDING, Declined, Site, Value, Writer, require, rule
from reducer.rewrites.constants import CHEAP
from reducer.rewrites.rules.infinities import is_minus_infinity


def _root(op: Writer, x: Value) -> Value:
    """Pow takes minus infinity as it does infinity. A float that follows from sizes is finite."""
    return op.Sqrt(op.Where(is_minus_infinity(op, x), math.inf, x) if x.known.items is None else x)


POWERS: dict[float, Callable[[Writer, Value], Value]] = {
    0.5: _root,
    -0.5: lambda op, x: 1 / _root(op, x),
    -1: lambda op, x: 1 / x,
    1: lambda op, x: x,
    2: lambda op, x: x * x,
    3: lambda op, x: x * x * x,
}
# The operand that changes nothing, and the positions in which it may stand.
NEUTRAL = {"Add": (0, (1, 0)), "Sub": (0, (1,)), "Mul": (1, (1, 0)), "Div": (1, (1,))}


@rule(
    "power",
    "writes a power as a square root or a product",
    ROUNDING,
    "Pow",
    advice="Write `torch.sqrt(x)` for `x ** 0.5`, and `x * x` for `x ** 2`.",
)
def power(op: Writer, site: Site) -> Value:
    x, exponent = site.input(0), site.input(1).array
    require(exponent.size == 1 and (exponent.ndim == 0 or exponent.ndim <= x.rank), "the exponent broadcasts")
    require(x.is_float and float(exponent.item()) in POWERS, "no plainer form")
    return POWERS[float(exponent.item())](op, x)


def filling_of(value: Value) -> tuple[float, Value] | None:
    """The one number that fills a tensor of computed shape, and that shape."""
    site = value.maker
    if site and site.operator == "ConstantOfShape":
        tensor = site.attribute("value")
        return (0 if tensor is None else numpy_helper.to_array(tensor).item()), site.input(0)
    if site and site.operator == "Expand" and site.input(0).dims in ((), (1,)) and site.input(0).constant is not None:
        keeps_rank = site.input(0).dims == () or (site.input(1).dims or (0,))[0]
        return (site.input(0).array.item(), site.input(1)) if keeps_rank else None
    return None


def _is_shape_of(shape: Value, tensor: Value) -> bool:
    site = shape.maker
    return bool(site and site.operator == "Shape" and not site.attributes and site.input(0).name == tensor.name)


@rule(
    "neutral-operand",
    "drops the adding of a tensor of zeros, or the multiplying by one of ones",
    EXACT,
    tuple(NEUTRAL),
    advice="Do not start a sum from `torch.zeros_like(x)`; start it from its first term.",
)
def without_neutral(op: Writer, site: Site) -> Value:
    neutral, positions = NEUTRAL[site.operator]
    for at in positions:
        operand, other = site.input(at), site.input(1 - at)
        filling = filling_of(operand)
        if filling and filling[0] == neutral:
            return other if _is_shape_of(filling[1], other) else op.Expand(other, filling[1])
    raise Declined("neither operand is filled with the neutral number")


@rule(
    "nonzero-of-ones",
    "writes NonZero of a tensor of ones as a Range",
    EXACT,
    "NonZero",
    advice="Write `torch.arange(n)` for `torch.ones(n).nonzero()`.",
    hints=("nonzero",),
)
def positions_of_all(op: Writer, site: Site) -> Value:
    filling = filling_of(site.input(0))
    if filling is None or filling[0] == 0:
        raise Declined("some elements may be zero")
    shape = filling[1]
    sizes = [op.Gather(shape, axis) for axis in range(shape.size(0))]
    require(sizes, "a scalar has no positions")
    remaining = op.Range(0, math.prod(sizes[1:], start=sizes[0]), 1)
    rows = []
    for size in reversed(sizes[1:]):
        quotient = remaining / op.Max(size, 1)
        rows.append(remaining - quotient * size)
        remaining = quotient
    rows = [op.Unsqueeze(row, [0]) for row in (remaining, *reversed(rows))]
    return op.Concat(*rows, axis=0) if len(rows) > 1 else rows[0]


@rule(
    "fold",
    "computes a constant expression in advance",
    ROUNDING,
    tuple(sorted(CHEAP)),
    last_resort=True,
    passes_on=EVERYTHING,
)
def folded(op: Writer, site: Site) -> Value:
    require(site.operator != "Identity", "it is a constant already")
    return op.constant(site.output().array)
