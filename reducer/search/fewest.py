"""The one search for a smallest subset."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from reducer.search import orders

T = TypeVar("T")


def fewest(items: Sequence[T], suffices: Callable[[list[T], Iterator[list[T]]], bool], singly: bool = False) -> list[T]:
    """A part of the items that suffices, and from which each was seen to be needed. All do suffice, and none do not.

    Halves are left out first, or with `singly` one item at a time. `suffices` also gets the parts that would be asked
    about next if it kept refusing, so that it can work ahead.
    """
    first = 1 if singly else (len(items) + 1) // 2
    kept, answers = list(items), list[bool]()
    for asked, part in enumerate(_parts(items, first, answers), 1):
        upcoming = islice(_parts(items, first, answers.copy()), asked, None)
        answers.append(suffices(part, upcoming))
        if answers[-1]:
            kept = part
    return kept


def _parts(items: Sequence[T], first: int, answers: list[bool]) -> Iterator[list[T]]:
    """Those that are asked about, given these answers and then only refusals. The answers may grow meanwhile."""
    order, given = orders.halving(len(items), first), iter(answers)
    positions = next(order, None)
    while positions is not None:
        left_out = set(positions)
        rest = [item for at, item in enumerate(items) if at not in left_out]
        if rest:
            yield rest
        positions = orders.send(order, bool(rest) and next(given, False))
