"""Cases and passes, as the search sees them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from reducer.faults import containing_faults, fault_in_words
from reducer.graph.case import Case
from reducer.graph.draft import Unrepairable
from reducer.graph.interface import with_interface_of
from reducer.graph.measures import is_smaller
from reducer.passes.context import Context, Pass
from reducer.search import schedule
from reducer.search.edits import NO_EDITS, Edits
from reducer.stages.watcher import Watcher

CaseProposal = schedule.Proposal[Case, Pass]
CaseSchedule = schedule.Schedule[Case, Pass]


class CaseSpace:
    def __init__(self, context: Context, watcher: Watcher) -> None:
        self.context, self.watcher = context, watcher
        self.errors: list[str] = []  # of the passes themselves

    def edits(self, base: Case, kind: Pass) -> Edits[Any]:
        if not (self.context.keep_io and kind.changes_inputs):
            with self._contained(kind):
                return kind.edits(base, self.context)
        return NO_EDITS

    def make(self, base: Case, kind: Pass, edits: Edits[Any], chosen: Sequence[int]) -> Case | None:
        with self._contained(kind):
            edited: Case = edits.apply([edits.targets[at] for at in chosen])
            return with_interface_of(base, edited) if self.context.keep_io else edited
        return None

    def is_same(self, one: Case, other: Case) -> bool:
        return one.digest == other.digest

    def is_smaller(self, one: Case, other: Case) -> bool:
        return is_smaller(one, other)

    @contextmanager
    def _contained(self, kind: Pass) -> Iterator[None]:
        """An edit that cannot be made gives no candidate."""

        def tell(error: Exception) -> None:
            culprit = f"the pass {kind.name}"
            self.errors.append(fault_in_words(culprit, error))
            self.watcher.own_fault(culprit, error)

        with containing_faults(tell), suppress(Unrepairable):
            yield
