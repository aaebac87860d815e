"""Functions of terms. Each gives the plainest form that it can prove, so that equal sizes mostly look alike."""

import math
from collections import Counter
from collections.abc import Iterable

import ml_dtypes
import numpy as np

from reducer.rewrites.sizes.bounds import is_never_negative
from reducer.rewrites.sizes.terms import Monomial, Term, applied, polynomial, term, unknown

Number = Term | float
ZERO, ONE = term(0), term(1)


def product(factors: Iterable[Term]) -> Term:
    return math.prod(factors, start=ONE)


def is_at_least(a: Number, b: Number) -> bool:
    return is_never_negative(term(a) - b)


def is_equal(a: Number, b: Number) -> bool:
    return is_at_least(a, b) and is_at_least(b, a)


def minimum(a: Number, b: Number) -> Term:
    a, b = term(a), term(b)
    return b if is_at_least(a, b) else a if is_at_least(b, a) else _of_both("min", a, b)


def maximum(a: Number, b: Number) -> Term:
    a, b = term(a), term(b)
    return b if is_at_least(b, a) else a if is_at_least(a, b) else _of_both("max", a, b)


def _of_both(function: str, a: Term, b: Term) -> Term:
    ordered = sorted((a, b), key=lambda operand: [atom.serial for atom in operand.atoms])
    return applied(function, *ordered, is_whole=a.is_whole and b.is_whole)


def up_to(most: Term, least: float = 0) -> Term:
    """A size that only the data decides."""
    return minimum(unknown(least, max(least, most.rough.high)), most)


def less(a: Number, b: Number) -> Term:
    gap = term(b) - a
    if is_never_negative(-gap):
        return ZERO
    return ONE if gap.is_whole and is_never_negative(gap - 1) else applied("is positive", gap)


def at_least(a: Number, b: Number) -> Term:
    return 1 - less(a, b)


def equal(a: Number, b: Number) -> Term:
    gap = term(a) - b
    if is_equal(gap, 0):
        return ONE
    if gap.is_whole and (is_at_least(gap, 1) or is_at_least(-1, gap)):
        return ZERO
    latest = max(gap.parts, key=lambda part: sorted((atom.serial, power) for atom, power in part[0]))
    return applied("is zero", gap if latest[1] > 0 else -gap)


def all_of(claims: Iterable[Term]) -> Term:
    found = ONE
    for claim in claims:
        found = claim if found in (ONE, claim) else found if claim == ONE else _of_both("min", found, claim)
    return found


def any_of(claims: Iterable[Term]) -> Term:
    return 1 - all_of(1 - claim for claim in claims)


def where(claim: Term, a: Number, b: Number) -> Term:
    a, b = term(a), term(b)
    if claim.constant is not None or a == b:
        return a if claim == ONE else b
    return applied("where", claim, a, b, is_whole=a.is_whole and b.is_whole)


def floor(a: Term) -> Term:
    return a if a.is_whole else applied("floor", a)


def ceil(a: Term) -> Term:
    return -floor(-a)


def truncated(a: Term) -> Term:
    return where(less(a, 0), ceil(a), floor(a))


def quotient(a: Term, b: Term) -> Term:
    return applied("quotient", a, b, is_whole=False)


def rounded_to(dtype: np.dtype, a: Term) -> Term:
    """As a float of this type holds it."""
    if a.is_whole and max(map(abs, a.rough)) <= 2 ** (ml_dtypes.finfo(dtype).nmant + 1):
        return a
    return applied(dtype.name, a, is_whole=False)


def floor_divided(a: Number, b: Number) -> Term:
    """Of whole numbers. What the divisor goes into is taken out."""
    a, b = term(a), term(b)
    if b.constant is not None and b.constant > 0:
        step = int(b.constant)
        whole = polynomial((monomial, x // step) for monomial, x in a.parts if x % step == 0 or not monomial)
        rest = a - whole * step
        return whole + (ZERO if rest.constant is not None else floor(quotient(rest, b)))
    exact = _exactly_divided(a, b)
    return floor(quotient(a, b)) if exact is None else exact


def _exactly_divided(a: Term, b: Term) -> Term | None:
    """By a divisor of one part, or where the result has one."""
    if not b.parts:
        return None
    divisor = next(iter(b.parts))
    parts = [part for part in (_part_divided(one, divisor) for one in a.parts) if part]
    guesses = (polynomial(parts), *(polynomial([part]) for part in parts))
    return next((guess for guess in guesses if guess * b == a), None)


def _part_divided(a: tuple[Monomial, float], b: tuple[Monomial, float]) -> tuple[Monomial, float] | None:
    powers = Counter(dict(a[0]))
    powers.subtract(dict(b[0]))
    if a[1] % b[1] or min(powers.values(), default=0) < 0:
        return None
    return frozenset((+powers).items()), a[1] // b[1]


def ceil_divided(a: Number, b: int) -> Term:
    return floor_divided(term(a) + (b - 1), b)


def divided(a: Term, b: Term) -> Term:
    """Whole numbers, rounded towards zero."""
    if is_at_least(a, 0) and is_at_least(b, 0):
        return floor_divided(a, b)
    return truncated(quotient(a, b))


def remainder(a: Term, b: Term) -> Term:
    """With the sign of the divisor."""
    return ZERO if floor_divided(a, b) * b == a else applied("remainder", a, b)
