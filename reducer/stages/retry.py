"""A result that its repro.py does not show is no repro. The search is then made again, asking repro.py each time."""

from dataclasses import replace

from reducer.report.data import Repro
from reducer.runner.runner import Runner
from reducer.stages.failing import Failing
from reducer.stages.policy import shows_in_script


def retry_with_script_check(failing: Failing, repro: Repro | None, runner: Runner) -> Failing | None:
    """None when the result stands, or when repro.py does not show the original's failure either."""
    if repro is None or not repro.missed or failing.policy.rehearsing:
        return None
    if not shows_in_script(failing.case, failing.target, failing.policy, runner):
        return None
    return replace(failing, policy=replace(failing.policy, rehearsing=True))
