"""A builder that is kept alive, or the API in a command's place, is trusted only while a fresh process agrees."""

from dataclasses import replace

from oracles.observation import Observation
from oracles.request import Request
from oracles.targets.verdict import PASSING, Target, Verdict
from reducer.graph.case import Case
from reducer.runner.runner import Runner
from reducer.stages.policy import BuildPolicy


class Disagreement(Exception):
    """What one kind of process showed, the other does not. Its words say of which model."""


def should_show_again(seen: Observation, runner: Runner) -> bool:
    """Whether the original is worth one more build. A slow one is not: its result is built in both kinds anyway."""
    if runner.fresh_only:
        return False
    its_process_lives = seen.status is not None and seen.status >= 0
    return seen.reused or runner.traits.searches_by_api or (its_process_lives and seen.seconds < seen.start_seconds)


def shown_again(
    case: Case, request: Request, seen: Observation, target: Target, policy: BuildPolicy, runner: Runner
) -> Observation:
    """The original's failure in the other kind of process. Returns the observation that is like a candidate's."""
    # It may come and go. But where the API does not show a command's failure, that is seldom chance.
    for attempt in range(policy.repeats if runner.traits.searches_by_api else 2 * policy.repeats + 1):
        key = f"again:{case.digest}:{attempt}"
        again = runner.recorded(key, replace(request, original=False), policy.deadline, fresh=seen.reused)
        verdict = target.judge(again, case.names).verdict
        if verdict is Verdict.WANTED:
            runner.has_reused |= again.reused
            return seen if seen.reused else again
        if verdict not in PASSING:
            break
    raise Disagreement("your model's failure")


def check_healthy(control: Case, seen: Observation, target: Target, policy: BuildPolicy, runner: Runner) -> None:
    """For a healthy model that did not pass."""
    if seen.reused:
        request = replace(runner.request(control, runner.limits.usual(1)), build_only=policy.build_only)
        fresh = runner.recorded(f"fresh:{control.digest}", request, policy.deadline, fresh=True)
        if target.judge(fresh, control.names).verdict in PASSING:
            raise Disagreement("a healthy model")


def check_result(case: Case, request: Request, target: Target, policy: BuildPolicy, runner: Runner) -> None:
    """For a result that no fresh process has shown yet."""
    builds = (runner.build(request, fresh=True) for _ in range(2 * policy.repeats - 1))
    if not any(target.judge(seen, case.names).verdict is Verdict.WANTED for seen in builds):
        raise Disagreement("the result")


def in_words(disagreement: Disagreement, runner: Runner) -> str:
    if runner.traits.searches_by_api:
        return f"the Python API and your command disagree on {disagreement}, so your command builds every candidate"
    return f"a builder that is kept alive and a new one disagree on {disagreement}, so each build gets a new process"
