"""The least and the most that a small tensor can hold under the user's profile, by interval arithmetic.

A dynamic size is taken to stay between the extremes that were observed, unless it depends on the data.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from oracles.sample import Array
from reducer.rewrites.declining import Declined
from reducer.rewrites.inference import is_fixed
from reducer.rewrites.site import Site, Value

DEEPEST = 100
MOST_ELEMENTS = 64
LARGEST_SIZE = 2.0**63


@dataclass(frozen=True)
class Interval:
    low: Array
    high: Array

    @classmethod
    def of(cls, low: Any, high: Any = None) -> "Interval":
        return cls(np.asarray(low, np.float64), np.asarray(low if high is None else high, np.float64))

    @property
    def least(self) -> float:
        return float(self.low.min(initial=math.inf))

    @property
    def most(self) -> float:
        return float(self.high.max(initial=-math.inf))

    def map(self, function: Callable[[Array], Any]) -> "Interval":
        """For a function that moves elements, or never makes a larger one smaller."""
        return Interval.of(function(self.low), function(self.high))


def _corners(function: Callable[[Array, Array], Array], a: Interval, b: Interval) -> Interval:
    corners = [function(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return Interval.of(reduce(np.minimum, corners), reduce(np.maximum, corners))


def _pairwise(function: Callable[[Array, Array], Array]) -> Callable[..., Interval]:
    return lambda *operands: reduce(lambda a, b: _corners(function, a, b), operands)


def _equal(a: Interval, b: Interval) -> Interval:
    return Interval.of((a.low == b.high) & (a.high == b.low), (a.low <= b.high) & (b.low <= a.high))


# Their extremes lie at the corners, or are stated outright.
ELEMENTWISE: dict[str, Callable[..., Interval]] = {
    "Add": _pairwise(np.add),
    "Sub": _pairwise(np.subtract),
    "Mul": _pairwise(np.multiply),
    "Min": _pairwise(np.minimum),
    "Max": _pairwise(np.maximum),
    "And": _pairwise(np.minimum),
    "Or": _pairwise(np.maximum),
    "Less": _pairwise(np.less),
    "LessOrEqual": _pairwise(np.less_equal),
    "Greater": _pairwise(np.greater),
    "GreaterOrEqual": _pairwise(np.greater_equal),
    "Equal": _equal,
    "Not": lambda a: Interval.of(1 - a.high, 1 - a.low),
    "Identity": lambda a: a,
}


class Intervals:
    """Follows integers and booleans only, since floats round. What it cannot follow may be anything."""

    def __init__(
        self, given: Mapping[str, Interval] | None = None, size: Callable[[Value, int], int | None] | None = None
    ) -> None:
        """`given` fixes some tensors, such as a body's inputs, and `size` some dynamic sizes."""
        self._known = dict(given or {})
        self._size = size

    def of(self, value: Value, depth: int = 0) -> Interval:
        if value.name not in self._known:
            try:
                with np.errstate(all="ignore"):
                    found = self._derive(value, depth)
            except Declined:  # something about it is not known
                found = None
            if found is None or np.isnan(found.low).any() or np.isnan(found.high).any():
                found = _anything(value)
            self._known[value.name] = found
        return self._known[value.name]

    def size(self, value: Value, axis: int) -> tuple[float, float]:
        fixed = value.dims[axis] if value.dims else None
        if fixed is None and self._size:
            fixed = self._size(value, axis)
        if fixed is not None:
            return fixed, fixed
        seen = None if value.name in value.op.analysis.flow.sized_by_data else value.observed
        return (seen.min_shape[axis], seen.max_shape[axis]) if seen else (0, LARGEST_SIZE)

    def _derive(self, value: Value, depth: int) -> Interval | None:
        if value.is_float or depth > DEEPEST:
            return None
        if value.dims is not None and math.prod(size or 1 for size in value.dims) > MOST_ELEMENTS:
            return None
        if value.constant is not None:
            return Interval.of(value.constant)
        site = value.maker
        if site is None:
            return None
        if site.operator in ("Shape", "Size"):
            return self._shape(site)
        if site.operator not in (*ELEMENTWISE, "Div", "Cast", "Concat", "Gather", "Slice", *RESHAPING):
            return None
        operands = [self.of(operand, depth + 1) for operand in site.inputs if operand]
        if site.operator in ELEMENTWISE:
            return ELEMENTWISE[site.operator](*operands)
        return _special(site, operands)

    def _shape(self, site: Site) -> Interval:
        tensor = site.input(0)
        seen = tensor.observed if tensor.dims is None else None
        rank = len(seen.min_shape) if seen and tensor.name not in site.op.analysis.flow.sized_by_data else tensor.rank
        spans = [self.size(tensor, axis) for axis in range(rank)][site.attribute("start") : site.attribute("end")]
        shape = Interval.of([low for low, _ in spans], [high for _, high in spans])
        return shape if site.operator == "Shape" else shape.map(np.prod)


RESHAPING = ("Squeeze", "Unsqueeze", "Reshape")


def _special(site: Site, operands: list[Interval]) -> Interval | None:
    first, result = operands[0], site.output()
    if site.operator == "Div":
        return _corners(np.divide, *operands).map(np.trunc) if operands[1].least > 0 else None
    if site.operator == "Cast":
        if result.dtype.kind == "b":
            return first.map(lambda x: x != 0) if first.least >= 0 else None
        limits = np.iinfo(result.dtype)
        return first if limits.min <= first.least and first.most <= limits.max + 1 else None
    if site.operator in RESHAPING:
        return first.map(lambda x: x.reshape(result.shape)) if first.low.size == math.prod(result.shape) else None
    if first.low.ndim != 1:
        return None
    if site.operator == "Concat":
        if any(part.low.ndim != 1 for part in operands):  # its length is open
            return None
        return Interval.of(*(np.concatenate(ends) for ends in zip(*((part.low, part.high) for part in operands))))
    if site.operator == "Gather":
        picks, length = site.input(1).array, first.low.size
        return first.map(lambda x: x[picks]) if ((-length <= picks) & (picks < length)).all() else None
    step = site.input(4).array.item() if site.optional(4) else 1
    return first.map(lambda x: x[site.input(1).array.item() : site.input(2).array.item() : step])


def _anything(value: Value) -> Interval:
    """Of a tensor whose shape is open, it stands for every element."""
    low, high = (0, 1) if value.is_bool else (-math.inf, math.inf)
    fixed = is_fixed(value.dims) and math.prod(value.shape) <= MOST_ELEMENTS
    return Interval.of(np.full(value.shape if fixed else (), low), np.full(value.shape if fixed else (), high))
