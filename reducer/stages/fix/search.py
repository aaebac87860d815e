"""Look for a chain of rewrites after which the whole model is cured, likeliest first.

A *state* is a variant that still fails. A chain's penalty grows with a rewrite far from the failure, with a failure
in nodes that a rewrite made, and most with a rewrite that changed nothing. A chain without any is followed to its
end, and a dead end leads back to the next best. The same verdicts always give the same search.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

from oracles.comparison import Comparison
from oracles.logs.signature import Signature
from reducer.rewrites.contract import Rule
from reducer.stages.fix import moves
from reducer.stages.fix.judge import Judge, Outcome
from reducer.stages.fix.moves import AT_FAULT, ELSEWHERE, NEARBY, Move
from reducer.stages.fix.variant import Step, Variant

SELF_MADE, SEEN_BEFORE, NO_CHANGE = 1, 2, 3  # penalties
NAMED_BY_PARSER = 3  # the penalty of searching for the nodes at fault, when the parser has named one
MOST_PENALTY = 4
PATIENCE = 40  # tries, and so many more for each failure that was got past
PATIENCE_PER_STEP = 15
FOR_A_CHEAPER_CURE = 20  # further tries, once there is a costly one
LOCATING = 8  # tries that finding a failure's nodes counts as
LOOK_AHEAD = 16


@dataclass(eq=False)
class State:
    variant: Variant
    failure: Signature
    comparison: Comparison | None = None  # of a wrong result
    penalty: int = 0
    suspects: frozenset[str] = frozenset()
    progress: bool = True  # each step so far got past a failure of the user's own nodes
    offered: set[tuple[Step, bool, tuple[Rule, ...]]] = field(default_factory=set)

    @cached_property
    def depth(self) -> int:
        return len(self.variant.steps)

    @cached_property
    def named(self) -> frozenset[str]:
        return moves.named_nodes(self.variant.case.index, self.failure)


@dataclass(frozen=True)
class Attempt:
    variant: Variant
    outcome: Outcome
    changed: bool  # the failure is not the one that it was meant to cure
    differs: str = ""  # how it does not compute the same, though it is cured
    drawback: str = ""  # why a cheaper cure was looked for


class _Rank(NamedTuple):
    """The lowest goes first."""

    penalty: int
    shallowness: int  # minus the number of steps
    is_no_move: bool
    serial: int


@dataclass(order=True)
class _Task:
    rank: _Rank
    state: State = field(compare=False)
    work: Move | Callable[[], None] = field(compare=False)

    @cached_property
    def variant(self) -> Variant | None:
        if not isinstance(self.work, Move):
            return None
        variant = self.state.variant.after(self.work.step)
        return variant and variant.after_all(self.work.then)


class Search:
    def __init__(self, judge: Judge, rules: Mapping[Rule, int], start: State) -> None:
        """`rules` gives the penalty that using each one adds."""
        self.judge, self.rules = judge, dict(rules)
        self.states, self.first_suspects = [start], start.suspects
        self.attempts: list[Attempt] = []
        self._tasks: list[_Task] = []
        self._serial = itertools.count()
        self._wrong: list[Step] = []
        self._effort = 0
        self._most_effort = math.inf

    @property
    def furthest(self) -> State:
        """What still blocks."""
        sound = (state for state in self.states if state.progress and not self._holds_wrong(state.variant.steps))
        return max(sound, key=lambda state: state.depth)

    def cures(self) -> Iterator[Variant]:
        yield from self._begin()
        while self._tasks and self._effort < min(self._patience(), self._most_effort):
            task = heapq.heappop(self._tasks)
            if self._is_ruled_out(task):
                continue
            if not isinstance(task.work, Move):
                task.work()
            elif (
                task.variant and not self._holds_wrong(task.variant.steps) and self._try(task, task.work, task.variant)
            ):
                yield task.variant

    def rule_out(self, culprit: Variant, why: str) -> None:
        """Its last step changed what the model computes, so no chain that holds that step is tried."""
        self._wrong.append(culprit.steps[-1])
        self.attempts[-1] = Attempt(culprit, Outcome(True), changed=True, differs=why)

    def set_aside(self, culprit: Variant, drawback: str) -> None:
        """Its last step made a cure costly, so only chains without that step are still worth a try."""
        self._wrong.append(culprit.steps[-1])
        self.attempts[-1] = Attempt(culprit, Outcome(True), changed=True, drawback=drawback)
        self._most_effort = min(self._most_effort, self._effort + FOR_A_CHEAPER_CURE)

    def _begin(self) -> Iterator[Variant]:
        """What the builder misreads is respelled first, since the node to change is then far from the failure."""
        state = start = self.states[0]
        if (variant := start.variant.respelled()) is not start.variant:
            outcome = self.judge.outcome(variant)
            child = State(variant, outcome.failure, outcome.comparison) if outcome.failure else None
            unchanged = child is not None and same_place(child, start)
            self.attempts.append(Attempt(variant, outcome, not unchanged))
            if outcome.cured:
                yield variant
            elif child:
                child.suspects = start.suspects.intersection(variant.case.index.by_key) if unchanged else frozenset()
                self.states.append(state := child)
        self._open(state)

    def _patience(self) -> int:
        return PATIENCE + PATIENCE_PER_STEP * max(state.depth for state in self.states if state.progress)

    def _is_ruled_out(self, task: _Task) -> bool:
        own = [task.work.step] if isinstance(task.work, Move) else []
        return self._holds_wrong([*task.state.variant.steps, *own])

    def _holds_wrong(self, steps: Iterable[Step]) -> bool:
        return any(step.rule == bad.rule and set(step.keys) >= set(bad.keys) for step in steps for bad in self._wrong)

    def _try(self, task: _Task, move: Move, variant: Variant) -> bool:
        parent = task.state
        upcoming = (other.variant for other in heapq.nsmallest(LOOK_AHEAD, self._tasks))
        outcome = self.judge.outcome(variant, filter(None, upcoming))
        self._effort += 1
        child = State(variant, outcome.failure, outcome.comparison, task.rank.penalty) if outcome.failure else None
        unchanged = child is not None and same_place(child, parent)
        self.attempts.append(Attempt(variant, outcome, not unchanged))
        if move.is_guess:  # if it is at the failure, it comes up again, and the cache answers
            return outcome.cured
        if move.is_narrowed and child and _same_failure(child, parent):  # the other sites are needed too
            return False
        if not unchanged:
            self._offer(parent, move.narrowed())
        if child is None:
            return outcome.cured
        if unchanged:
            child.penalty += NO_CHANGE
            child.suspects = variant.follow(parent.suspects)
        elif any(same_place(child, other) for other in self.states):
            child.penalty += SEEN_BEFORE
        elif any(map(variant.is_new, child.named)):
            child.penalty += SELF_MADE
        child.progress = parent.progress and child.penalty == task.rank.penalty
        self.states.append(child)
        self._push(child, child.penalty, child.depth, partial(self._open, child))
        return False

    def _open(self, state: State) -> None:
        """First what costs no search: known suspects, the nodes that the error names, and guesses."""
        if state.suspects:
            self._around(state, state.suspects | state.named)
            if state.depth:
                self._push(state, state.penalty + 1, state.depth - 1, partial(self._locate, state))
            return
        state.suspects = state.named
        if state.named:
            self._around(state, state.named)
        else:
            self._offer(state, moves.guesses(state.variant, list(self.rules), state.failure))
        trusted = state.named and (state.failure.stage == "parse" or state.failure.kind == "parser-error")
        penalty = state.penalty + (NAMED_BY_PARSER if trusted else 0)
        self._push(state, penalty, state.depth - 1, partial(self._locate, state))

    def _locate(self, state: State) -> None:
        self._effort += LOCATING
        state.suspects = self.judge.locate(state.variant) or state.suspects
        if state.progress and state.suspects and all(map(state.variant.is_new, state.suspects)):
            state.penalty, state.progress = state.penalty + SELF_MADE, False
        self._around(state, state.suspects | state.named)

    def _around(self, state: State, suspects: frozenset[str]) -> None:
        index = state.variant.case.index
        guilty = moves.with_holders(index, moves.with_readers_of_sequences(index, suspects))
        self._at(state, guilty, AT_FAULT)
        self._offer(state, moves.by_families(state.variant, list(self.rules), guilty))

        def nearby() -> None:
            self._at(state, moves.neighbours(index, guilty), NEARBY)

        self._push(state, state.penalty + NEARBY, state.depth, nearby)
        self._push(state, state.penalty + ELSEWHERE, state.depth, partial(self._at, state, index.by_key, ELSEWHERE))

    def _at(self, state: State, keys: Iterable[str], penalty: int) -> None:
        self._offer(state, moves.moves_at(state.variant, list(self.rules), state.failure, frozenset(keys), penalty))

    def _offer(self, state: State, found: Iterable[Move]) -> None:
        for move in found:
            if (move.step, move.is_guess, move.then) not in state.offered:
                state.offered.add((move.step, move.is_guess, move.then))
                self._push(state, state.penalty + move.penalty + self.rules[move.step.rule], state.depth, move)

    def _push(self, state: State, penalty: int, depth: int, work: Move | Callable[[], None]) -> None:
        if penalty <= MOST_PENALTY:
            rank = _Rank(penalty, -depth, not isinstance(work, Move), next(self._serial))
            heapq.heappush(self._tasks, _Task(rank, state, work))


def _same_failure(a: State, b: State) -> bool:
    if a.comparison and b.comparison:
        return a.comparison.shows_same_error(b.comparison)
    names = a.variant.case.names | b.variant.case.names | {*a.failure.nodes, *b.failure.nodes}
    return replace(a.failure, stage=b.failure.stage).same_as(b.failure, names)


def same_place(a: State, b: State) -> bool:
    """Whether both show one failure, and do not say that it is in different nodes of the user's."""
    if not _same_failure(a, b):
        return False
    owners = [set(map(state.variant.owner, state.named)) for state in (a, b)]
    return not all(owners) or not owners[0].isdisjoint(owners[1])
