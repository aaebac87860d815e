"""The runs of the user's model that must all be right before it is called so."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from oracles.comparison import Tolerance
from oracles.errors import UsageError
from oracles.observation import Observation
from oracles.sample import Arrays
from reducer.graph.case import Case
from reducer.runner.runner import Runner
from reducer.runner.trial import OutOfTime, Trial
from reducer.stages.compare.inputs import with_each, with_generated
from reducer.stages.compare.noise import without_noise
from reducer.stages.watcher import Watcher

TRIES = 8  # builds, in case the failure is intermittent
TRY_SECONDS = 5  # ... for as long as that is cheap


class Run(NamedTuple):
    case: Case
    seen: Observation
    values: str  # which generated ones, in words
    attempt: int = 0
    forced: str = ""  # how the precision was forced, in words


def sets_of_values(
    case: Case, feeds: Sequence[Arrays], tolerance: Tolerance, runner: Runner
) -> Iterator[tuple[str, Case]]:
    """The user's, or else generated ones, each with the words for it."""
    if feeds:
        return (("", fed) for fed in with_each(case, feeds, tolerance))
    return with_generated(case, tolerance, runner.reference)


def forced(case: Case, runner: Runner) -> Case | None:
    """Under flags that force the low precision which its own only allow. None if the builder has none."""
    switch = runner.forcing(case.flags)
    return replace(case, flags=switch.flags) if switch else None


def check_reference_ran(seen: Observation) -> None:
    if seen.comparison and (why := seen.comparison.no_reference):
        raise UsageError(f"onnxruntime is the reference, and does not run the model on these inputs: {why}")


class Provoking:
    def __init__(self, usual: Trial, repeat: int | None, runner: Runner, watcher: Watcher) -> None:
        """`usual` has the user's model, and the limits."""
        self.usual, self.repeat, self.runner, self.watcher = usual, repeat, runner, watcher

    def runs(self, sets: Iterator[tuple[str, Case]], several: bool) -> Iterator[Run]:
        """Raises OutOfTime only if there is none. `several` says whether there may be more than one set."""
        runs = self._in_every_way(sets, several)
        yield next(runs)
        try:
            yield from runs
        except OutOfTime:
            self.watcher.display.warn("the budget ran out before all that might provoke an error had been tried")

    def _in_every_way(self, sets: Iterator[tuple[str, Case]], several: bool) -> Iterator[Run]:
        """Every set on one engine, then on further ones, and then on one whose precision is forced."""
        known: list[tuple[str, Case]] = []
        spent = 0.0
        for words, case in sets:
            is_commands = not known and self.runner.traits.searches_by_api  # the user's command has the first word
            seen = self._run(case, "running the original", fresh=is_commands, keep_engine=several)
            known.append((words, case))
            spent += seen.cost
            yield Run(case, seen, words)
        is_by_chance = self.runner.traits.has_timing_cache and not self.runner.users_tactics
        for attempt in count(1):
            if attempt >= (self.repeat or (TRIES if is_by_chance else 1)) or (not self.repeat and spent > TRY_SECONDS):
                break
            for words, case in known:
                seen = self._run(case, "building it again", attempt=attempt)
                spent += seen.cost
                yield Run(case, seen, words, attempt)
        if switch := self.runner.forcing(self.usual.case.flags):
            for words, case in known:
                case = replace(case, flags=switch.flags)
                seen = self._run(case, f"running it {switch.words}", keep_engine=several)
                yield Run(case, seen, words, forced=switch.words)
                if seen.comparison is None:  # it cannot be built so
                    break

    def _run(
        self, case: Case, title: str, attempt: int = 0, fresh: bool = False, keep_engine: bool = False
    ) -> Observation:
        self.watcher.working(title, case)
        seen = self.runner.observe(
            replace(self.usual, case=case, attempt=attempt, fresh=fresh, keep_engine=keep_engine)
        )
        assert seen is not None
        check_reference_ran(seen)
        if seen.cache_refused and self.runner.users_tactics:
            raise UsageError(
                "--timingCacheFile: the builder refuses it, as it is of another GPU or release, or damaged"
            )
        return without_noise(case, seen, self.runner)
