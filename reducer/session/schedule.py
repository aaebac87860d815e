"""The sequence of candidates, as a pure function of the verdicts.

That is what lets a run resume by replay, and lets builds run ahead on guessed verdicts.
"""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from reducer.case import Case
from reducer.graph.draft import Unrepairable
from reducer.graph.interface import with_interface_of
from reducer.passes import Entry
from reducer.passes.edits import Context, Edits, likely


@dataclass(frozen=True)
class Position:
    """The start of one round, in which one pass works on one case."""

    case: Case
    turn: int = 0
    quiet: int = 0  # rounds since the last accepted edit


@dataclass(frozen=True)
class Step:
    case: Case
    parent: Case  # the best case, when this one is tried
    entry: Entry
    label: str  # completes "It builds ...", if this is one edit of the parent
    odds: float
    position: Position
    answers: tuple[bool, ...]  # given since `position`


class Schedule:
    def __init__(self, entries: Sequence[Entry], context: Context, repeat: bool, remember: int) -> None:
        """With `repeat`, go round until no pass changes anything. `remember` candidates are kept for replays."""
        self.entries, self.context, self.repeat = entries, context, repeat
        self.mishaps: list[str] = []
        self._edits = lru_cache(remember)(self._list)
        self._candidate = lru_cache(remember)(self._make)

    def steps(self, position: Position) -> Generator[Step, bool, None]:
        """Yields each candidate, and is sent whether it was accepted."""
        while (position.quiet if self.repeat else position.turn) < len(self.entries):
            base = best = position.case
            entry = self.entries[position.turn % len(self.entries)]
            edits, answers = self._edits(base, entry), list[bool]()
            search = edits.order()
            chosen = next(search, None) if edits.targets else None
            while chosen is not None:
                case = self._candidate(base, entry, tuple(chosen))
                accepted = case is not None and case.digest == best.digest
                if case is not None and not accepted and case.is_smaller_than(best):
                    label = edits.describe(edits.targets[chosen[0]]) if edits.describe and len(chosen) == 1 else ""
                    accepted = yield Step(case, best, entry, label, edits.odds, position, tuple(answers))
                    answers.append(accepted)
                    best = case if accepted else best
                chosen = send(search, accepted)
            position = replace(
                position, case=best, turn=position.turn + 1, quiet=position.quiet + 1 if best is base else 0
            )

    def after(self, step: Step, accepted: bool) -> Step | None:
        """The step that would follow."""
        steps = self.steps(step.position)
        following: Step | None = next(steps)
        for answer in (*step.answers, accepted):
            following = send(steps, answer)
        return following

    def _list(self, case: Case, entry: Entry) -> Edits[Any]:
        with self._contained(entry):
            return entry.edits(case, self.context)
        return likely([], lambda _: case, str)

    def _make(self, case: Case, entry: Entry, chosen: tuple[int, ...]) -> Case | None:
        edits = self._edits(case, entry)
        with self._contained(entry):
            edited = edits.apply([edits.targets[at] for at in chosen])
            return with_interface_of(case, edited) if self.context.keep_io else edited
        return None

    @contextmanager
    def _contained(self, entry: Entry) -> Iterator[None]:
        """A pass that trips over a strange model costs that edit, and not hours of work."""
        try:
            yield
        except Unrepairable:
            pass
        except (ArithmeticError, LookupError, ValueError, TypeError, StopIteration) as error:
            self.mishaps.append(f"{entry.step} raised {type(error).__name__}: {error}")


def send(generator: Generator[Any, bool, None], answer: bool) -> Any:
    try:
        return generator.send(answer)
    except StopIteration:
        return None
