"""Interval arithmetic on arrays, so that one pass covers every cell of a grid. A single point gives an exact result."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

WHOLE = 2.0**53  # float64 holds every whole number up to this


class Interval(NamedTuple):
    low: Any
    high: Any


def outwards(a: Interval) -> Interval:
    """Makes up for what float64 may have rounded, and for infinities that met."""
    slack = [np.where(np.abs(end) > WHOLE, np.abs(end) / 2**40, 0) for end in a]
    return Interval(np.fmax(a.low - slack[0], -np.inf), np.fmin(a.high + slack[1], np.inf))


def add(a: Interval, b: Interval) -> Interval:
    return Interval(a.low + b.low, a.high + b.high)


def multiply(a: Interval, b: Interval) -> Interval:
    corners = [np.where((x == 0) | (y == 0), 0.0, x * y) for x in a for y in b]
    return Interval(reduce(np.minimum, corners), reduce(np.maximum, corners))


def _quotient(a: Interval, b: Interval) -> Interval:
    corners = [np.divide(x, y) for x in a for y in b]
    is_open = (b.low <= 0) & (b.high >= 0)
    low, high = reduce(np.fmin, corners), reduce(np.fmax, corners)
    return Interval(np.where(is_open, -np.inf, low), np.where(is_open, np.inf, high))


def _remainder(a: Interval, b: Interval) -> Interval:
    """With the sign of the divisor."""
    is_point = (a.low == a.high) & (b.low == b.high) & (b.low != 0)
    exact = np.mod(a.low, b.low)
    low, high = np.minimum(b.low + 1, 0), np.maximum(b.high - 1, 0)
    return Interval(np.where(is_point, exact, low), np.where(is_point, exact, high))


def _is_positive(a: Interval) -> Interval:
    return Interval((a.low > 0) * 1.0, (a.high > 0) * 1.0)


def _is_zero(a: Interval) -> Interval:
    return Interval(((a.low == 0) & (a.high == 0)) * 1.0, ((a.low <= 0) & (a.high >= 0)) * 1.0)


def _where(condition: Interval, a: Interval, b: Interval) -> Interval:
    either = Interval(np.minimum(a.low, b.low), np.maximum(a.high, b.high))
    ends = (np.where(condition.low > 0, x, np.where(condition.high > 0, z, y)) for x, y, z in zip(a, b, either))
    return Interval(*ends)


def _rising(function: Callable[..., Any]) -> Callable[..., Interval]:
    """For a function that never falls when an operand rises."""
    return lambda *operands: Interval(*(function(*ends) for ends in zip(*operands)))


def _rounding_to(dtype: Any) -> Callable[..., Interval]:
    return _rising(lambda x: np.asarray(x).astype(dtype).astype(np.float64))


FUNCTIONS: dict[str, Callable[..., Interval]] = {
    "quotient": _quotient,
    "remainder": _remainder,
    "is positive": _is_positive,
    "is zero": _is_zero,
    "where": _where,
    "min": _rising(np.minimum),
    "max": _rising(np.maximum),
    "floor": _rising(np.floor),
    "round": _rising(np.rint),
    "root": _rising(np.sqrt),
    "float16": _rounding_to(np.float16),
    "bfloat16": _rounding_to(ml_dtypes.bfloat16),
    "float32": _rounding_to(np.float32),
    "float64": _rounding_to(np.float64),
}
