"""Find the switch that cures a wrong result: an optimizer, a flag or a precision. It tells one bug from another."""

from dataclasses import replace

from oracles.backends.comparing.session import optimizers_among, without_optimizers
from oracles.backends.comparing.subject import Switch, SwitchKind
from oracles.observation import Observation
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.runner.runner import Runner
from reducer.search.fewest import fewest
from reducer.stages.compare.noise import without_noise
from reducer.stages.policy import BuildPolicy

MOST_SUCCESSORS = 4  # optimizers that take over a pattern once another has left it alone


class Causes:
    def __init__(self, runner: Runner, policy: BuildPolicy) -> None:
        self.runner, self.policy = runner, policy

    def observe(self, case: Case, attempt: int = 0) -> Observation:
        seen = self.runner.observe(self.policy.trial(case, self.runner, attempt))
        assert seen is not None
        return seen

    def cures(self, switch: Switch, case: Case) -> bool:
        switched = _switched(case, self._for(switch, case))
        runs = (self.observe(switched, attempt) for attempt in range(self.policy.repeats))
        return all(without_noise(switched, seen, self.runner).is_right for seen in runs)

    def most_precise(self, case: Case) -> Switch | None:
        """None if its flags are that already."""
        return next((switch for switch in reversed(self.runner.switches(case.flags)) if switch.is_precision), None)

    def find(self, case: Case) -> Switch | None:
        found = next((switch for switch in self.runner.switches(case.flags) if self.cures(switch, case)), None)
        return found or (self._optimizers(case) if self.runner.traits.is_onnxruntime else None)

    def _for(self, switch: Switch, case: Case) -> Switch:
        """The same switch for a case with other flags."""
        if switch.kind is SwitchKind.OPTIMIZERS:
            return without_optimizers(switch.flags[-1].values, case.flags)
        offered = self.runner.switches(case.flags)
        same = [other for other in offered if other.kind is switch.kind]
        alike = [other for other in offered if other.is_precision and switch.is_precision]
        return [*same, *alike, switch][0]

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
        return without_optimizers(fewest(off[::-1], lambda some, _: cured_without(some))[::-1], case.flags)


def _switched(case: Case, switch: Switch) -> Case:
    return replace(case, flags=switch.flags)
