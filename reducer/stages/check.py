"""`reduce check`: judge a model that the user changed, as `--fix` judges its own."""

import os
from dataclasses import replace
from typing import Any

from onnx import ModelProto

from oracles.backends.command import path_in
from oracles.errors import MachineError
from oracles.targets.builds import Builds
from oracles.targets.failures import machine_fault
from oracles.targets.verdict import Verdict
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.start import UserModel
from reducer.graph.tidy import tidied
from reducer.report.check import CheckReport
from reducer.report.escape import some_of
from reducer.report.fix import Fix
from reducer.rewrites.analysis import Analysis, Surroundings
from reducer.runner.runner import Runner
from reducer.settings import Settings
from reducer.stages.control import check_machine
from reducer.stages.fix.costing import Costing
from reducer.stages.fix.engine_runs import engine_ran_in, run_engines, with_runs
from reducer.stages.fix.equivalence.by_hand import question_between
from reducer.stages.fix.equivalence.check import compare
from reducer.stages.fix.functions import without_functions
from reducer.stages.watcher import Watcher

MOST_NAMED = 3


def interface_change(original: ModelProto, other: ModelProto) -> str:
    """How the other's inputs and outputs differ, so that a caller would notice. Empty if they do not."""
    before, after = Case(original), Case(other)
    for what, old, new in (("input", before.inputs, after.inputs), ("output", before.outputs, after.outputs)):
        olds, news = ({port.name: port for port in ports} for ports in (old, new))
        if lost := [name for name in olds if name not in news]:
            return f"it lacks the {what} {some_of(lost, MOST_NAMED)}, and has {some_of(list(news), MOST_NAMED)}"
        if added := [name for name in news if name not in olds]:
            return f"it has the further {what} {some_of(added, MOST_NAMED)}"
        for name, port in olds.items():
            if port.dtype and news[name].dtype and port.dtype != news[name].dtype:
                return f"its {what} `{name}` is {news[name].dtype}, and not {port.dtype}"
    kept = {value.name for value in walk.inputs_with_defaults(other)}
    if lost := [value.name for value in walk.inputs_with_defaults(original) if value.name not in kept]:
        return f"it lacks the input {some_of(lost, MOST_NAMED)}, which has a default value but can be given another"
    return ""


def with_other_in_command(settings: Settings, original: Any) -> Settings:
    """A command may be pasted as it failed, with the original's path in it."""

    def replaced(word: str) -> str:
        path = path_in(word)
        is_original = (
            isinstance(original, str | os.PathLike) and os.path.isfile(path) and os.path.samefile(path, original)
        )
        return word.removesuffix(path) + "{}" if is_original else word

    return replace(settings, command=tuple(map(replaced, settings.command)))


def check(original: UserModel, other: UserModel, runner: Runner, watcher: Watcher) -> CheckReport:
    watcher.working("building it", other.case)
    request = runner.request(other.case, runner.limits.timeout)
    seen = runner.build(replace(request, build_only=True, measure=True, keep_engine=True), fresh=True)
    if fault := machine_fault(seen, runner.traits.opaque):
        raise MachineError(f"{runner.traits.name} is stopped by the machine, not by the model: {fault}")
    verdict, failure = Builds(runner.traits.opaque).judge(seen)
    if verdict is not Verdict.BUILDS:
        check_machine(other.case, runner)

    watcher.working("comparing it with the original", other.case)
    surroundings = Surroundings(runner.store, runner.reference, runner.traits, original.ranged, watcher.note)
    before, after = (Analysis(without_functions(tidied(one.case), watcher), surroundings) for one in (original, other))
    equivalence = compare(question_between(before, after, other.feeds))
    watcher.working("measuring its cost", other.case)
    cost = Costing(before.case, other.feeds, runner).cost(after.case, seen.output)
    found = Fix("fixed" if equivalence.verdict == "same" else "unchecked", check=equivalence, cost=cost)
    if verdict is Verdict.BUILDS:
        found = replace(found, model=other.source.name, engine_ran=engine_ran_in(seen, runner.traits))
        if found.found:
            found = with_runs(found, run_engines(before, request, other.feeds, runner, watcher))
    found = replace(found, retried=tuple(runner.faults_overcome))
    return CheckReport(other.source.name, runner.traits.name, verdict is Verdict.BUILDS, failure, found)
