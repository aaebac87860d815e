"""Find the switch that cures a wrong result: an optimizer, a flag or a precision. It tells one bug from another."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from oracles.backends.comparing.session import SessionSubject, optimizers_among, without_optimizers
from oracles.backends.comparing.subject import Switch
from oracles.observation import Observation
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.samples import sample_of
from reducer.search import orders
from reducer.stages.compare.inputs import comparing_of
from reducer.stages.load import Loaded
from reducer.stages.policy import BuildPolicy

T = TypeVar("T")
MOST_SUCCESSORS = 4  # optimizers that take over a pattern once another has left it alone


class Causes:
    def __init__(self, run: Loaded, policy: BuildPolicy) -> None:
        self.run, self.policy, self.subject = run, policy, comparing_of(run).subject

    def observe(self, case: Case, attempt: int = 0) -> Observation:
        seen = self.run.runner.observe(self.policy.trial(case, self.run.runner, attempt))
        assert seen is not None
        return seen

    def cures(self, switch: Switch, case: Case) -> bool:
        switched = _switched(case, self._for(switch, case))
        return all(self.observe(switched, attempt).is_right for attempt in range(self.policy.repeats))

    def find(self, case: Case) -> Switch | None:
        if isinstance(self.subject, SessionSubject):
            return self._optimizers(case)
        return next((switch for switch in self.subject.switches(case.flags) if self.cures(switch, case)), None)

    def least_that_cures(self, switch: Switch, case: Case) -> Switch | None:
        """A part of a switch that was found for another case. If less will do here, that one has a further bug."""
        if not self.cures(switch, case):
            return None
        if not isinstance(self.subject, SessionSubject):
            return self._for(switch, case)
        names = list(switch.flags[-1].values)
        needed = fewest(names, lambda some: self.cures(without_optimizers(some, case.flags), case))
        return without_optimizers(needed, case.flags)

    def _for(self, switch: Switch, case: Case) -> Switch:
        """The same switch for a case with other flags."""
        if isinstance(self.subject, SessionSubject):
            return without_optimizers(switch.flags[-1].values, case.flags)
        offered = self.subject.switches(case.flags)
        same = [one for one in offered if one.words == switch.words]
        return next(iter(same or [one for one in offered if one.is_precision and switch.is_precision]), switch)

    def _optimizers(self, case: Case) -> Switch | None:
        """The fewest optimizers that must be off."""
        operators = {node.op_type for node in walk.all_nodes(case.model)}

        def cured_without(names: list[str]) -> bool:
            return bool(names) and self.cures(without_optimizers(names, case.flags), case)

        seen = self.observe(case)
        off = optimizers_among(seen.optimizers, operators)
        if cured_without(off[:1]):  # as it is for most small models
            return without_optimizers(off[:1], case.flags)
        for _ in range(MOST_SUCCESSORS):
            seen = self.observe(_switched(case, without_optimizers(off, case.flags))) if off else seen
            further = [name for name in optimizers_among(seen.optimizers, operators) if name not in off]
            if seen.is_right or not further:
                break
            off += further
        if not cured_without(off):
            return None
        # Those that come last are the least particular, so they are switched on again first.
        return without_optimizers(fewest(off[::-1], cured_without)[::-1], case.flags)


def fewest(items: list[T], suffices: Callable[[list[T]], bool]) -> list[T]:
    """A part of them that suffices, from which no one can be left out. All of them are known to."""
    kept, order = items, orders.halving(len(items), (len(items) + 1) // 2)
    dropped = next(order, None)
    while dropped is not None:
        rest = [item for at, item in enumerate(items) if at not in dropped]
        enough = bool(rest) and suffices(rest)
        kept = rest if enough else kept
        dropped = orders.send(order, enough)
    return kept


def _switched(case: Case, switch: Switch) -> Case:
    return replace(case, flags=switch.flags, sample=replace(sample_of(case), cure=None))
