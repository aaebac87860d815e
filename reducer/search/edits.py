"""A list of things that could be changed, and the order in which to try subsets of it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from reducer.search import orders

T = TypeVar("T")
FEW = 8


@dataclass(frozen=True)
class Edits(Generic[T]):
    targets: Sequence[T]
    apply: Callable[[list[T]], Any]  # gives the candidate in which these targets are changed
    order: Callable[[], orders.Order]
    describe: Callable[[T], str] | None = None  # completes "It builds ..."
    odds: float = 0.2  # that a try is accepted, which guides building ahead
    subjects: Sequence[int] = ()  # for each target, a number that its alternatives share; empty if none has any


NO_EDITS: Edits[Any] = Edits((), lambda _: None, lambda: orders.first_of(0))


def in_halves(targets: Sequence[T], apply: Callable[[list[T]], Any], describe: Callable[[T], str]) -> Edits[T]:
    """For edits of which many will lose the failure: halves first, or one at a time if they are few."""
    first = 1 if len(targets) <= FEW else (len(targets) + 1) // 2
    return Edits(targets, apply, lambda: orders.halving(len(targets), first), describe)


def all_at_once(targets: Sequence[T], apply: Callable[[list[T]], Any], describe: Callable[[T], str]) -> Edits[T]:
    """For edits that seldom matter: all of them first, then halves."""
    return Edits(targets, apply, lambda: orders.halving(len(targets), len(targets)), describe, odds=0.7)


def grouped(
    groups: Iterable[Sequence[T]],
    apply: Callable[[list[T]], Any],
    describe: Callable[[T], str],
    order: Callable[[Sequence[int]], orders.Order] = orders.alternatives,
) -> Edits[T]:
    """For edits that exclude the others of their group."""
    listed = list(groups)
    targets = [target for group in listed for target in group]
    subjects = [number for number, group in enumerate(listed) for _ in group]
    return Edits(targets, apply, lambda: order(list(map(len, listed))), describe, subjects=subjects)
