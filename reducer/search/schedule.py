"""The sequence of candidates, as a pure function of the verdicts.

That is what lets a run resume by replay, and lets builds run ahead on guessed verdicts.
"""

from collections.abc import Generator, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from reducer.search.edits import Edits
from reducer.search.orders import send

C = TypeVar("C", bound=Hashable)  # a candidate
P = TypeVar("P", bound=Hashable)  # a pass
P_contra = TypeVar("P_contra", contravariant=True)


class Space(Protocol[C, P_contra]):
    """The candidates, and the ways from one to another."""

    def edits(self, base: C, kind: P_contra) -> Edits[Any]: ...
    def make(self, base: C, kind: P_contra, edits: Edits[Any], chosen: Sequence[int]) -> C | None: ...
    def is_same(self, one: C, other: C) -> bool: ...
    def is_smaller(self, one: C, other: C) -> bool: ...


@dataclass(frozen=True)
class Round(Generic[C]):
    """The start of one round, in which one pass works on one candidate."""

    base: C
    turn: int = 0
    quiet: int = 0  # rounds since the last accepted edit


class Single(NamedTuple):
    target: Any
    label: str  # completes "It builds ..."
    subject: int  # shared by the edits of one pass that are alternatives for one thing


@dataclass(frozen=True)
class Proposal(Generic[C, P]):
    """A candidate, and where in the schedule it stands."""

    case: C
    parent: C  # the best candidate, when this one is tried
    kind: P
    single: Single | None  # if it is one edit of the round's base, and that can be told
    edits: int  # how many targets it changes or keeps
    odds: float
    round: Round[C]
    answers: tuple[bool, ...]  # given since the round began


class Schedule(Generic[C, P]):
    def __init__(self, space: Space[C, P], passes: Sequence[P], repeat: bool, remember: int) -> None:
        """With `repeat`, go round until no pass changes anything. `remember` candidates are kept for replays."""
        self.space, self.passes, self.repeat = space, passes, repeat
        self._edits = lru_cache(remember)(space.edits)
        self._candidate = lru_cache(remember)(self._make)

    def proposals(self, start: Round[C]) -> Generator[Proposal[C, P], bool, None]:
        """Yields each candidate, and is sent whether it was accepted."""
        while (start.quiet if self.repeat else start.turn) < len(self.passes):
            best = yield from self._round(start)
            start = Round(best, start.turn + 1, start.quiet + 1 if best is start.base else 0)

    def after(self, proposal: Proposal[C, P], accepted: bool) -> Proposal[C, P] | None:
        """The proposal that would follow."""
        proposals = self.proposals(proposal.round)
        following: Proposal[C, P] | None = next(proposals)
        for answer in (*proposal.answers, accepted):
            following = send(proposals, answer)
        return following

    def _round(self, start: Round[C]) -> Generator[Proposal[C, P], bool, C]:
        best, kind = start.base, self.passes[start.turn % len(self.passes)]
        edits, answers = self._edits(start.base, kind), list[bool]()
        order = edits.order()
        chosen = next(order, None) if edits.targets else None
        while chosen is not None:
            case = self._candidate(start.base, kind, tuple(chosen))
            accepted = case is not None and self.space.is_same(case, best)
            if case is not None and not accepted and self.space.is_smaller(case, best):
                single = _single(edits, chosen[0]) if len(chosen) == 1 else None
                accepted = yield Proposal(case, best, kind, single, len(chosen), edits.odds, start, tuple(answers))
                answers.append(accepted)
                if accepted:
                    best = case
            chosen = send(order, accepted)
        return best

    def _make(self, base: C, kind: P, chosen: tuple[int, ...]) -> C | None:
        return self.space.make(base, kind, self._edits(base, kind), chosen)


def _single(edits: Edits[Any], at: int) -> Single | None:
    if edits.describe is None:
        return None
    return Single(edits.targets[at], edits.describe(edits.targets[at]), edits.subjects[at] if edits.subjects else at)
