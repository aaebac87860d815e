"""The least and the most that a term can be, found by covering the ranges of its symbols with a grid.

Where the grid has room for every size of the profile, the bounds are exact. Else they are wider, and still true.
"""

import math
from collections.abc import Collection
from functools import lru_cache

import numpy as np

from reducer.rewrites.sizes.intervals import Interval
from reducer.rewrites.sizes.terms import Atom, Box, Monomial, Term, over

FINE, MEDIUM, COARSE = 1 << 20, 1 << 13, 1 << 8  # cells
MOST_AXES = 16
SAMPLES = 32
NEAR_ZERO = 64  # cells of one number each, for a symbol with an open end


def _cells(symbol: Atom, most: int) -> Interval:
    low, high = symbol.low, symbol.high
    if most < 2 or not symbol.is_whole:
        return Interval(np.array([low]), np.array([high]))
    if math.isfinite(high - low):
        starts = np.unique(np.floor(np.linspace(low, high + 1, int(min(most, high - low + 1)) + 1))[:-1])
    else:
        count = min(most, NEAR_ZERO) - 1
        first = low + 1 if math.isfinite(low) else min(high, count // 2) - count + 1
        starts = np.array([low, *(first + np.arange(count))])
    return Interval(starts, np.append(starts[1:] - 1, high))


def _grid(symbols: Collection[Atom], cells: int) -> Box:
    ordered = sorted(symbols, key=lambda symbol: (symbol.high - symbol.low, symbol.serial))
    box = {symbol: Interval(symbol.low, symbol.high) for symbol in ordered[MOST_AXES:]}
    axes = ordered[:MOST_AXES]
    for at, symbol in enumerate(axes):
        ends = _cells(symbol, int(cells ** (1 / (len(axes) - at))))
        box[symbol] = Interval(*(end.reshape([-1] + [1] * at) for end in ends))
        cells //= len(ends.low)
    return box


@lru_cache(maxsize=1 << 14)
def bounds(value: Term, given: frozenset[Term] = frozenset(), cells: int = FINE) -> Interval:
    """Wherever all the claims that are `given` hold."""
    if value.constant is not None or _reaches_its_rough_bounds(value, given):
        return value.rough
    symbols = value.symbols.union(*(claim.symbols for claim in given))
    if len(symbols) > 2 and math.prod(symbol.high - symbol.low + 1 for symbol in symbols) > cells:
        cells = min(cells, MEDIUM)  # no grid would be exact, and a finer one is seldom worth its time
    box = _grid(symbols, cells)
    low, high = over(value, box)
    possible = np.asarray(True)
    for claim in given:
        possible = possible & (over(claim, box).high > 0)
    if not possible.any():  # the model never runs, and nothing is to be built on that
        possible = np.asarray(True)
    return Interval(float(np.where(possible, low, np.inf).min()), float(np.where(possible, high, -np.inf).max()))


@lru_cache(maxsize=1 << 14)
def is_never_negative(value: Term, given: frozenset[Term] = frozenset()) -> bool:
    if value.rough.low >= 0 or _follows_from_an_extreme(value) or _follows_from_a_division(value):
        return True
    if _is_seen_negative(value, given):
        return False
    return bounds(value, given, COARSE).low >= 0 or bounds(value, given).low >= 0


def _follows_from_an_extreme(value: Term) -> bool:
    """`n - min(n, m)` is never negative, however many sizes there are."""
    for monomial, factor in value.parts:
        if atom := _only_atom(monomial, "min" if factor < 0 else "max"):
            rest = value - Term(frozenset({(monomial, factor)}))
            if any((rest + operand * factor).rough.low >= 0 for operand in atom.operands):
                return True
    return False


def _follows_from_a_division(value: Term) -> bool:
    """`8 * (n // 8 + 1) - n` is never negative, as `8 * (n // 8)` lies between `n - 7` and `n`."""
    for monomial, factor in value.parts:
        if division := _as_division(monomial):
            dividend, divisor = division
            rest = value - Term(frozenset({(monomial, factor)}))
            multiple = dividend - (divisor - 1) if factor > 0 else dividend
            if (rest * divisor + multiple * factor).rough.low >= 0:
                return True
    return False


def _as_division(monomial: Monomial) -> tuple[Term, int] | None:
    """Of `n // k`, where both are whole and `k` is a positive constant."""
    floored = _only_atom(monomial, "floor")
    if floored is None or len(floored.operands[0].parts) != 1:
        return None
    ((inner, factor),) = floored.operands[0].parts
    if factor != 1 or (quotient := _only_atom(inner, "quotient")) is None:
        return None
    dividend, divisor = quotient.operands
    is_plain = dividend.is_whole and divisor.is_whole and (divisor.constant or 0) > 0
    return (dividend, int(divisor.constant or 0)) if is_plain else None


def _only_atom(monomial: Monomial, function: str) -> Atom | None:
    """If the monomial is just one use of this function."""
    atom, power = next(iter(monomial)) if len(monomial) == 1 else (None, 0)
    return atom if atom and power == 1 and atom.function == function else None


def _is_seen_negative(value: Term, given: frozenset[Term]) -> bool:
    """A few samples spare the grid for most claims that are false."""
    return bool((_at_samples(value, given).high < 0).any())


def _reaches_its_rough_bounds(value: Term, given: frozenset[Term]) -> bool:
    """No grid could give closer ones."""
    seen = _at_samples(value, given)
    return bool((seen.high <= value.rough.low).any() and (seen.low >= value.rough.high).any())


def _at_samples(value: Term, given: frozenset[Term]) -> Interval:
    """At those of a few points where the claims hold."""
    box = sampled(value.symbols.union(*(claim.symbols for claim in given)), np.random.default_rng(0), SAMPLES)
    possible = np.ones(SAMPLES, bool)
    for claim in given:
        possible &= over(claim, box).low > 0
    return Interval(*(np.broadcast_to(end, SAMPLES)[possible] for end in over(value, box)))


def sampled(symbols: Collection[Atom], random: np.random.Generator, count: int, reach: int = FINE) -> Box:
    """Points that favour small numbers. The first has every symbol at its least, and the second at its most.

    A symbol with an open end goes no further than `reach`.
    """
    box = {}
    for symbol in sorted(symbols, key=lambda symbol: symbol.serial):
        low = symbol.low if math.isfinite(symbol.low) else min(symbol.high, 0) - reach
        high = symbol.high if math.isfinite(symbol.high) else max(low, 0) + reach
        points = np.minimum(np.floor(low + (high - low + 2) ** random.random(count) - 1), high)
        points[:2] = low, high
        box[symbol] = Interval(points, points)
    return box
