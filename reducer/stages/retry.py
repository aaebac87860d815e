"""A result that its own repro.py does not show is no repro. The search is then made again, more warily."""

from dataclasses import replace

from reducer.report.data import Repro
from reducer.runner.runner import Runner
from reducer.stages.compare.reproduce import Wrong
from reducer.stages.policy import shows_in_script
from reducer.stages.reproduce import Failing


def retry_with_script_check(failing: Failing | Wrong, repro: Repro | None, runner: Runner) -> Failing | Wrong | None:
    """None when the result stands, or when repro.py does not show the original's failure either."""
    if repro is None or not repro.missed or failing.policy.rehearsing:
        return None
    if not shows_in_script(failing.case, failing.target, failing.policy, runner):
        return None
    return replace(failing, policy=replace(failing.policy, rehearsing=True))
