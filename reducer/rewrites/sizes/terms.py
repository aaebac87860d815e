"""A number that follows from the sizes of the inputs: a polynomial in symbols, and in functions of other terms."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from weakref import WeakValueDictionary

import numpy as np

from reducer.rewrites.sizes import intervals
from reducer.rewrites.sizes.intervals import Interval

DEEPEST = 40  # a function of deeper terms is known only by its bounds
DEEPEST_OF_DATA = 8  # long arithmetic on values, as in a hash, is costly to follow and proves little
MOST_PARTS = 64  # and so is a longer polynomial
_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class Atom:
    """A symbol, or one of `intervals.FUNCTIONS`. Equal ones are one object."""

    low: float
    high: float
    is_whole: bool = True
    function: str = ""
    operands: tuple["Term", ...] = ()
    depth: int = 0
    is_data: bool = False  # it is a symbol for the value of some tensor, and no size
    serial: int = field(default_factory=lambda: next(_serials))


Monomial = frozenset[tuple[Atom, int]]  # each with its power
Box = Mapping[Atom, Interval]  # where each symbol lies


@dataclass(frozen=True)
class Term:
    """A claim is a term that is 1 where it holds, and else 0."""

    parts: frozenset[tuple[Monomial, float]]  # each with its factor

    @cached_property
    def atoms(self) -> list[Atom]:
        return sorted({atom for monomial, _ in self.parts for atom, _ in monomial}, key=lambda atom: atom.serial)

    @cached_property
    def symbols(self) -> frozenset[Atom]:
        inner = (operand.symbols for atom in self.atoms for operand in atom.operands)
        return frozenset(atom for atom in self.atoms if not atom.function).union(*inner)

    @cached_property
    def constant(self) -> float | None:
        return None if self.atoms else sum(factor for _, factor in self.parts)

    @cached_property
    def is_whole(self) -> bool:
        return all(isinstance(factor, int) for _, factor in self.parts) and all(atom.is_whole for atom in self.atoms)

    @cached_property
    def rough(self) -> Interval:
        """Bounds that cost nothing, and may be loose."""
        if self.constant is not None:
            return Interval(self.constant, self.constant)
        return Interval(*map(float, over(self, {atom: Interval(atom.low, atom.high) for atom in self.atoms})))

    def __add__(self, other: "Term | float") -> "Term":
        return polynomial([*self.parts, *term(other).parts])

    def __mul__(self, other: "Term | float") -> "Term":
        pairs = itertools.product(self.parts, term(other).parts)
        return polynomial((_times(a, b), x * y) for (a, x), (b, y) in pairs)

    def __neg__(self) -> "Term":
        return Term(frozenset((monomial, -factor) for monomial, factor in self.parts))

    def __sub__(self, other: "Term | float") -> "Term":
        return self + -term(other)

    def __rsub__(self, other: float) -> "Term":
        return -self + other

    __radd__, __rmul__ = __add__, __mul__


def term(value: Term | Atom | float) -> Term:
    if isinstance(value, Term):
        return value
    return polynomial([(frozenset({(value, 1)}), 1) if isinstance(value, Atom) else (frozenset(), value)])


def polynomial(parts: Iterable[tuple[Monomial, float]]) -> Term:
    totals: dict[Monomial, float] = {}
    for monomial, factor in parts:
        totals[monomial] = totals.get(monomial, 0) + factor
    found = Term(frozenset((monomial, int(x) if x == int(x) else x) for monomial, x in totals.items() if x))
    return found if len(found.parts) <= MOST_PARTS else term(Atom(*found.rough, found.is_whole))


def _times(a: Monomial, b: Monomial) -> Monomial:
    return frozenset((Counter(dict(a)) + Counter(dict(b))).items()) if a and b else a or b


def unknown(low: float = 0, high: float = math.inf, is_data: bool = False) -> Term:
    """A whole number that is equal to no other."""
    return term(Atom(low, high, is_data=is_data))


@lru_cache(maxsize=1024)
def named(name: str, position: int, low: float, high: float) -> Term:
    """A size or a value of an input. It is the same in every rewrite of a model, so that proofs are made once."""
    return unknown(low, high)


_applied: "WeakValueDictionary[tuple[str, tuple[Term, ...]], Atom]" = WeakValueDictionary()


def applied(function: str, *operands: Term, is_whole: bool = True) -> Term:
    """With no attempt to simplify it."""
    atom = _applied.get((function, operands))
    if atom is None:
        rough = (Interval(*map(np.float64, operand.rough)) for operand in operands)
        with np.errstate(all="ignore"):
            low, high = map(float, intervals.outwards(intervals.FUNCTIONS[function](*rough)))
        if low == high and math.isfinite(low):
            return term(low)
        depth = 1 + max((inner.depth for operand in operands for inner in operand.atoms), default=0)
        is_data = any(symbol.is_data for operand in operands for symbol in operand.symbols)
        if depth > (DEEPEST_OF_DATA if is_data else DEEPEST):
            atom = Atom(low, high, is_whole, is_data=is_data)
        else:
            atom = Atom(low, high, is_whole, function, operands, depth)
        _applied[function, operands] = atom
    return term(atom)


def over(value: Term, box: Box) -> Interval:
    """The term's bounds where its symbols lie in the box, whose ends may be arrays that broadcast."""
    found = {atom: Interval(np.asarray(low, float), np.asarray(high, float)) for atom, (low, high) in box.items()}

    def of_atom(atom: Atom) -> Interval:
        if atom not in found:
            found[atom] = intervals.outwards(intervals.FUNCTIONS[atom.function](*map(of_term, atom.operands)))
        return found[atom]

    def of_part(monomial: Monomial, factor: float) -> Interval:
        factors = [of_atom(atom) for atom, power in monomial for _ in range(power)]
        low, high = reduce(intervals.multiply, factors) if factors else (np.float64(1), np.float64(1))
        scaled = low * float(factor), high * float(factor)
        return Interval(*scaled) if factor > 0 else Interval(*scaled[::-1])

    def of_term(inner: Term) -> Interval:
        parts = (intervals.outwards(of_part(*part)) for part in inner.parts)
        return intervals.outwards(reduce(intervals.add, parts, Interval(np.float64(0), np.float64(0))))

    with np.errstate(all="ignore"):
        return of_term(value)
