"""The judge of a cure: the whole model, on the user's values, against the original's reference."""

from dataclasses import dataclass, replace

from oracles.observation import Observation
from oracles.targets.wrong_result import describe
from reducer.graph.case import Case
from reducer.graph.samples import sample_of
from reducer.graph.tidy import tidied
from reducer.graph.validate import Validator
from reducer.report.fix import Change, Tried, WayOut
from reducer.stages.compare.inputs import recording_of
from reducer.stages.compare.reproduce import Wrong
from reducer.stages.load import Loaded


@dataclass(frozen=True)
class Remedy:
    case: Case
    change: Change
    also: WayOut | None = None


class Whole:
    def __init__(self, run: Loaded, wrong: Wrong, repro: Case) -> None:
        self.run, self.policy, self.target = run, wrong.policy, wrong.target
        case = tidied(wrong.case)
        self.case = replace(case, sample=replace(sample_of(case), expected=recording_of(run).outputs(wrong.case)))
        guilty = {repro.provenance.origin(node) for node in repro.index.top} - {None}
        self.suspects = [at for at in case.index.operations if case.provenance.origin(case.index.top[at]) in guilty]
        self.tried: list[Tried] = []
        self._validator = Validator(run.runner.prober, self.case)

    def is_right(self, case: Case, rule: str, sites: int) -> bool:
        self.run.show(f"looking for a fix: {rule}", self.case)
        outcome = "the model was less valid, and was not run"
        if self._validator.as_valid(case, self.case):
            trials = (self.policy.trial(case, self.run.runner, attempt) for attempt in range(self.policy.repeats))
            runs = (self.run.runner.observe(trial) for trial in trials)
            outcome = next(("it is still wrong" for seen in runs if not (seen and self.passes(seen, case))), "")
        self.tried.append(Tried((rule,), sites, outcome or "it is right"))
        return not outcome

    def passes(self, seen: Observation, case: Case) -> bool:
        """A program may exit with 0 even when it fails, so the target is asked too."""
        return seen.is_right and self.target.judge(seen, case.names).failure is None

    def change(self, rule: str, does: str, guarantee: str, positions: list[int], case: Case, cost: str) -> Change:
        nodes = [self.case.index.top[at] for at in positions]
        names = tuple(str(self.case.provenance.origin(node) or node.name) for node in nodes)
        operators = tuple(dict.fromkeys(node.op_type for node in nodes))
        return Change(rule, does, guarantee, names, operators, case.nodes - self.case.nodes, cost)


def how_it_compares(seen: Observation, case: Case) -> str:
    worst = seen.comparison.worst if seen.comparison else None
    if worst is None:
        return "your own comparison passed on the saved file"
    start = "the saved file was run in a fresh process, and compared with your model in unoptimized onnxruntime"
    if worst.kind:
        return f"{start}: {describe(worst)}"
    assert seen.comparison
    largest = max(one.largest for one in seen.comparison.differences)
    return f"{start}: the largest difference is {largest:.3g}, within {sample_of(case).tolerance}"
