"""Minimize a failure in the way that its kind needs."""

from reducer.graph.case import Case
from reducer.passes import LOCATING, Passes
from reducer.runner.runner import Runner
from reducer.stages.compare.search import Diagnosis, locate_wrong_result, minimize_wrong_result
from reducer.stages.failing import Failing
from reducer.stages.minimize import Minimized, minimize
from reducer.stages.one_cause import with_one_cause
from reducer.stages.watcher import Watcher


def shrink(failing: Failing, passes: Passes, runner: Runner, watcher: Watcher) -> tuple[Minimized, Diagnosis | None]:
    if failing.case.sample:
        return minimize_wrong_result(failing, passes, runner, watcher)
    minimized = minimize(failing.case, failing.target, passes, runner, failing.policy, watcher)
    return with_one_cause(minimized, passes, runner, watcher), None


def locate(failing: Failing, runner: Runner, watcher: Watcher) -> Case:
    """Just the nodes at fault, with no polish."""
    if failing.case.sample:
        return locate_wrong_result(failing, runner, watcher)
    return minimize(failing.case, failing.target, LOCATING, runner, failing.policy, watcher).case
