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
from reducer.passes import LOCATING, Passes
from reducer.runner.runner import Runner
from reducer.runner.trial import OutOfTime
from reducer.stages.compare.cause import Causes
from reducer.stages.compare.locate import Located, Locator
from reducer.stages.compare.passes import Rounds, rounds_for
from reducer.stages.failing import Failing
from reducer.stages.minimize import Minimized, minimize
from reducer.stages.policy import BuildPolicy
from reducer.stages.watcher import Watcher


@dataclass(frozen=True)
class Diagnosis:
    located: Located
    cause: Switch | None  # it cures the original and the last case alike


def minimize_wrong_result(
    failing: Failing, passes: Passes, runner: Runner, watcher: Watcher
) -> tuple[Minimized, Diagnosis]:
    """The switch is sought on the result, where runs are cheap. Only if it is not the original's does that cost."""
    case, policy = failing.case, failing.policy
    located, target = _where_it_starts(failing, runner, watcher)
    rounds = rounds_for(passes, located.region)
    minimized, cause = _shrink(case, target, rounds, runner, policy, watcher), None
    with suppress(OutOfTime):
        watcher.working("finding the switch that cures it", minimized.case)
        causes = Causes(runner, minimized.policy)
        switch = causes.find(minimized.case)
        switch = (switch and causes.least_that_cures(switch, case)) or causes.find(case)
        if switch and not causes.cures(switch, minimized.case):
            watcher.note(f"that was another error, so the search starts again: yours is right {switch.words}")
            pinned = replace(case, sample=replace(sample_of(case), cure=switch.flags))
            minimized = _shrink(pinned, target, rounds, runner, policy, watcher)
        cause = switch
    return minimized, Diagnosis(located, cause)


def locate_wrong_result(failing: Failing, runner: Runner, watcher: Watcher) -> Case:
    located, target = _where_it_starts(failing, runner, watcher)
    rounds = rounds_for(LOCATING, located.region)
    passes = replace(rounds.locating, structure=rounds.cycle.structure)
    return minimize(failing.case, target, passes, runner, failing.policy, watcher).case


def _where_it_starts(failing: Failing, runner: Runner, watcher: Watcher) -> tuple[Located, Target]:
    """Also returns the target from here on, for which an overflow counts if the error began as one."""
    target, policy = failing.target, failing.policy
    if isinstance(target, WrongResult) and not policy.keep_io:
        with suppress(OutOfTime, Unrepairable):  # the search can do without this hint
            early = replace(policy, deadline=policy.deadline and policy.deadline - policy.reserve)
            located = Locator(tidied(failing.case), target, early, runner, watcher).locate()
            return located, replace(target, overflows=located.overflow)
    return Located(), target


def _shrink(
    case: Case, target: Target, rounds: Rounds, runner: Runner, policy: BuildPolicy, watcher: Watcher
) -> Minimized:
    def go_on(so_far: Minimized, passes: Passes) -> Minimized:
        steady = replace(so_far.policy, intermittent=False)  # its rate has been measured
        found = minimize(so_far.case, so_far.target, passes, runner, steady, watcher)
        others = {failure.id: (failure, example) for failure, example in (*so_far.others, *found.others)}
        failure = found.failure if len(found.history) > 1 else so_far.failure
        history, rate = (*so_far.history, *found.history[1:]), found.rate or so_far.rate
        return replace(found, history=history, failure=failure, rate=rate, others=tuple(others.values()))

    found, nodes = minimize(case, target, rounds.locating, runner, policy, watcher), None
    while found.case.nodes != nodes and not found.out_of_time:
        nodes, found = found.case.nodes, go_on(found, rounds.cycle)
    return go_on(found, rounds.hiding) if found.out_of_time else found
