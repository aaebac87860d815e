"""Minimize a case that goes wrong, and make sure that the result has the original's cause."""

from contextlib import suppress
from dataclasses import dataclass, replace

from oracles.backends.comparing.subject import Switch
from oracles.targets.verdict import Target
from oracles.targets.wrong_result import WrongResult
from reducer.graph.case import Case
from reducer.graph.draft import Unrepairable
from reducer.graph.samples import sample_of
from reducer.graph.tidy import tidied
from reducer.passes import Passes
from reducer.runner.runner import Runner
from reducer.runner.trial import OutOfTime
from reducer.stages.compare.cause import Causes
from reducer.stages.compare.inputs import recording_of
from reducer.stages.compare.locate import Located, Locator
from reducer.stages.compare.passes import Rounds, rounds_for
from reducer.stages.compare.reproduce import Wrong
from reducer.stages.load import Loaded
from reducer.stages.minimize import OUT_OF_TIME, Minimized, minimize
from reducer.stages.minimize.watcher import Watcher
from reducer.stages.policy import BuildPolicy


@dataclass(frozen=True, kw_only=True)
class Diagnosed(Minimized):
    wrong: Wrong
    located: Located
    cause: Switch | None  # it cures the original and the last case alike


def minimize_wrong_result(run: Loaded, wrong: Wrong, watcher: Watcher) -> Diagnosed:
    """The switch is sought on the result, where runs are cheap. Only if it is not the original's does that cost."""
    case, target, policy, located = wrong.case, wrong.target, wrong.policy, Located()
    early = replace(policy, deadline=policy.deadline and policy.deadline - policy.reserve)
    if isinstance(target, WrongResult) and not policy.keep_io:
        with suppress(OutOfTime, Unrepairable):
            located = Locator(run, tidied(case), target, early).locate()
        target = replace(target, overflows=located.overflow)
    rounds = rounds_for(run.settings, recording_of(run), located.region)
    minimized, cause = _shrink(case, target, rounds, run.runner, policy, watcher), None
    with suppress(OutOfTime):
        run.show("finding the switch that cures it", minimized.case)
        causes = Causes(run, minimized.policy)
        switch = causes.find(minimized.case)
        switch = (switch and causes.least_that_cures(switch, case)) or causes.find(case)
        if switch and not causes.cures(switch, minimized.case):
            run.display.note(f"that was another error, so the search starts again: yours is right {switch.words}")
            pinned = replace(case, sample=replace(sample_of(case), cure=switch.flags))
            minimized = _shrink(pinned, target, rounds, run.runner, policy, watcher)
        cause = switch
    return Diagnosed(**vars(minimized), wrong=wrong, located=located, cause=cause)


def _shrink(
    case: Case, target: Target, rounds: Rounds, runner: Runner, policy: BuildPolicy, watcher: Watcher
) -> Minimized:
    def go_on(so_far: Minimized, passes: Passes) -> Minimized:
        found = minimize(
            so_far.case, so_far.target, passes, runner, replace(so_far.policy, intermittent=False), watcher
        )
        others = {failure.id: (failure, example) for failure, example in (*so_far.others, *found.others)}
        failure = found.failure if len(found.history) > 1 else so_far.failure
        history, rate = (*so_far.history, *found.history[1:]), found.rate or so_far.rate
        return replace(found, history=history, failure=failure, rate=rate, others=tuple(others.values()))

    found, nodes = minimize(case, target, rounds.locating, runner, policy, watcher), None
    while found.case.nodes != nodes and found.reason != OUT_OF_TIME:
        nodes, found = found.case.nodes, go_on(found, rounds.cycle)
    return go_on(found, rounds.hiding) if found.reason == OUT_OF_TIME else found
