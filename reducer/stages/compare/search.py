"""Minimize a case that goes wrong, and make sure that the result has the original's cause."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from oracles.backends.comparing.subject import Switch, SwitchKind
from oracles.targets.verdict import Target
from oracles.targets.wanted import Wanted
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
from reducer.stages.compare.noise import is_rounding
from reducer.stages.compare.passes import Rounds, rounds_for
from reducer.stages.failing import Failing, select_target
from reducer.stages.minimize import Minimized, minimize
from reducer.stages.policy import BuildPolicy, fails_alike
from reducer.stages.watcher import Watcher

FOR_THE_SWITCH = 0.4  # of a budget's time for searching


@dataclass(frozen=True)
class Diagnosis:
    located: Located
    cause: Switch | None  # it cures the original and the last case alike
    forced: str = ""  # how the search forced the low precision, in words
    is_rounding: bool = False  # the reference is as far off once it rounds as much, and no fault hides behind that


def minimize_wrong_result(
    failing: Failing, passes: Passes, runner: Runner, watcher: Watcher
) -> tuple[Minimized, Diagnosis]:
    """The switch that cures the original is found first, and must cure what the search accepts."""
    switch, causes = None, Causes(runner, failing.policy)
    with suppress(OutOfTime):  # the search can do without one
        watcher.working("finding the switch that cures it", failing.case)
        early = _without_reserve(failing.policy).within(FOR_THE_SWITCH)
        switch = Causes(runner, early).find(failing.case)
        if switch and switch.kind in (SwitchKind.FP32, SwitchKind.FULL_FP32):
            failing = _forced_if_alike(failing, early, runner, watcher)
    by_rounding = is_rounding(failing.case, failing.seen, runner)
    with suppress(OutOfTime):
        if by_rounding and not switch and (clearer := _in_the_highest_precision(failing, causes)):
            watcher.note("rounding hides another error, which is reduced in the highest precision")
            failing, by_rounding = clearer, False
    located, target = _where_it_starts(failing, by_rounding and not runner.traits.compares_itself, runner, watcher)
    of_the_original = switch
    if located.tighter:  # under which even TF32's rounding counts
        sample = replace(sample_of(failing.case), tolerance=located.tighter)
        failing = replace(failing, case=replace(failing.case, sample=sample))
        switch = causes.most_precise(failing.case) or switch
    rounds = rounds_for(passes, located.region, keeps_forcing=bool(failing.forced))
    has_its_cause = partial(causes.cures, switch) if switch else None
    pinned = replace(failing.policy, requires=has_its_cause)
    start = minimize(failing.case, target, rounds.locating, runner, pinned, watcher)
    # Small edits seldom change the cause, so they are checked all at once.
    minimized = _polished(start, rounds, None, runner, watcher)
    last = Causes(runner, replace(failing.policy, deadline=None))  # like the confirmation, this outlasts a budget
    if switch and not last.cures(switch, minimized.case):
        watcher.note(f"that was another error, so the last edits are made again: it must be right {switch.words}")
        minimized = _polished(start, rounds, has_its_cause, runner, watcher)
    cause = of_the_original if switch and last.cures(switch, minimized.case) else None
    return minimized, Diagnosis(located, cause, failing.forced, by_rounding)


def _without_reserve(policy: BuildPolicy) -> BuildPolicy:
    return replace(policy, deadline=policy.deadline and policy.deadline - policy.reserve)


def _forced_if_alike(failing: Failing, policy: BuildPolicy, runner: Runner, watcher: Watcher) -> Failing:
    """Left to its timing, the builder keeps a small model in FP32, where converting costs more than it saves."""
    switch = runner.forcing(failing.case.flags)
    if switch is None or not runner.traits.has_timing_cache:
        return failing
    watcher.working(f"running it {switch.words}", failing.case)
    case = replace(failing.case, flags=switch.flags)
    return (
        replace(failing, case=case, forced=switch.words)
        if fails_alike(case, failing.target, policy, runner)
        else failing
    )


def _in_the_highest_precision(failing: Failing, causes: Causes) -> Failing | None:
    """None unless it has wrong outputs there too, which are no rounding."""
    switch = causes.most_precise(failing.case)
    if switch is None or not isinstance(failing.target, WrongResult):
        return None
    case = replace(failing.case, flags=switch.flags)
    seen = causes.observe(case)
    target = select_target(Wanted(), case, seen, failing.target.opaque)
    if not isinstance(target, WrongResult) or is_rounding(case, seen, causes.runner):
        return None
    return replace(failing, case=case, seen=seen, target=target, forced="")


def locate_wrong_result(failing: Failing, runner: Runner, watcher: Watcher) -> Case:
    located, target = _where_it_starts(failing, False, runner, watcher)
    rounds = rounds_for(LOCATING, located.region, keeps_forcing=False)
    passes = replace(rounds.locating, structure=rounds.cycle.structure)
    return minimize(failing.case, target, passes, runner, failing.policy, watcher).case


def _where_it_starts(failing: Failing, by_rounding: bool, runner: Runner, watcher: Watcher) -> tuple[Located, Target]:
    """Also returns the target from here on, for which an overflow counts if the error began as one."""
    target, policy = failing.target, failing.policy
    if isinstance(target, WrongResult) and not policy.keep_io:
        with suppress(OutOfTime, Unrepairable):  # the search can do without this hint
            locator = Locator(tidied(failing.case), target, by_rounding, _without_reserve(policy), runner, watcher)
            located = locator.locate()
            return located, replace(locator.target, overflows=located.overflow)
    return Located(), target


def _polished(
    start: Minimized, rounds: Rounds, requires: Callable[[Case], bool] | None, runner: Runner, watcher: Watcher
) -> Minimized:
    def go_on(so_far: Minimized, passes: Passes) -> Minimized:
        steady = replace(so_far.policy, intermittent=False, requires=requires)  # its rate has been measured
        found = minimize(so_far.case, so_far.target, passes, runner, steady, watcher)
        others = {failure.id: (failure, example) for failure, example in (*so_far.others, *found.others)}
        failure = found.failure if len(found.history) > 1 else so_far.failure
        history, rate = (*so_far.history, *found.history[1:]), found.rate or so_far.rate
        return replace(found, history=history, failure=failure, rate=rate, others=tuple(others.values()))

    found, nodes = start, None
    while found.case.nodes != nodes and not found.out_of_time:
        nodes, found = found.case.nodes, go_on(found, rounds.cycle)
    return go_on(found, rounds.hiding) if found.out_of_time else found
