"""Minimize a failure in the way that its kind needs."""

from reducer.passes import passes_for
from reducer.stages.compare.reproduce import Wrong
from reducer.stages.compare.search import minimize_wrong_result
from reducer.stages.load import Loaded
from reducer.stages.minimize import Minimized, minimize
from reducer.stages.minimize.watcher import Watcher
from reducer.stages.one_cause import with_one_cause
from reducer.stages.reproduce import Failing


def shrink(run: Loaded, failing: Failing | Wrong, watcher: Watcher) -> Minimized:
    if isinstance(failing, Wrong):
        return minimize_wrong_result(run, failing, watcher)
    passes = passes_for(run.settings.keep_names, run.settings.keep_weights)
    minimized = minimize(failing.case, failing.target, passes, run.runner, failing.policy, watcher)
    return with_one_cause(minimized, passes, run.runner, watcher)
