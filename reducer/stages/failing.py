"""A case, and the failure that it is to be reduced or cured for. A wrong result is a failure with another target."""

from dataclasses import dataclass, replace

from oracles.observation import Observation
from oracles.sample import Arrays
from oracles.targets.same_failure import SameFailure
from oracles.targets.verdict import Target
from oracles.targets.wanted import Wanted
from oracles.targets.wrong_result import FailsOnValues, WrongResult, describe
from reducer.graph.case import Case
from reducer.runner.runner import Runner
from reducer.stages.policy import BuildPolicy
from reducer.stages.shortcuts import with_shortcuts


@dataclass(frozen=True)
class Failing:
    case: Case  # it has a sample if it builds, and goes wrong when it is run
    target: Target
    seen: Observation
    policy: BuildPolicy
    feeds: tuple[Arrays, ...] = ()  # with a sample: every set of values that the user or their command gave
    forced: str = ""  # it went wrong only once its precision was forced, in these words; its flags then do that


def fails_before_running(seen: Observation) -> bool:
    return seen.status != 0 and seen.stage in ("setup", "parse", "build")


def select_target(wanted: Wanted, case: Case, seen: Observation, opaque: bool) -> Target | None:
    """None if what was seen of the case is not what is wanted."""
    if case.sample is None or seen.comparison is None:
        failure = SameFailure.select(wanted, seen, case.names, opaque)
        return FailsOnValues(failure) if failure and case.sample else failure
    worst = seen.comparison.worst
    if worst is None or not worst.kind or not wanted.in_text(f"{describe(worst)}\n{seen.output}"):
        return None
    return WrongResult.of(worst, case.sample.tolerance, opaque)


def further_failure(case: Case, seen: Observation, earlier: BuildPolicy, runner: Runner) -> Failing | None:
    """The first failure of a case from which an earlier one has been taken out."""
    if case.sample:
        sample = None if fails_before_running(seen) else replace(case.sample, expected=None)
        case = replace(case, sample=sample)
    target = select_target(Wanted(), case, seen, runner.traits.opaque)
    if target is None:
        return None
    policy = BuildPolicy(earlier.keep_io, earlier.repeats, deadline=earlier.deadline, reserve=earlier.reserve)
    return Failing(case, target, seen, with_shortcuts(policy, case, target, seen, runner))
