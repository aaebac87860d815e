"""How a failure's candidates are built."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from oracles.request import Shortcuts
from oracles.targets.verdict import Target, Verdict
from reducer.graph.case import Case
from reducer.runner.runner import Runner
from reducer.runner.trial import Trial

MISS_CHANCE = 0.001  # that repeating a build still misses an intermittent failure
MOST_REPEATS = 40


@dataclass(frozen=True)
class BuildPolicy:
    keep_io: bool = False
    repeats: int = 1  # builds of a case before it counts as not failing
    intermittent: bool = False  # the original did not fail at the first try
    rechecks: int = 6  # further builds of the best case that must all fail, to show that it always does
    shortcuts: Shortcuts = Shortcuts()
    build_only: bool = False  # the failure comes before the engine runs
    hints: tuple[str, ...] = ()  # nodes that the builder's verbose log named just before the failure
    rehearsing: bool = False  # a candidate must show the failure in repro.py too
    deadline: float | None = None
    reserve: float = 0.0  # seconds before the deadline that are kept for replacing names and weights
    requires: Callable[[Case], bool] | None = None  # of a candidate, besides the failure

    def for_rate(self, failures: int, builds: int) -> "BuildPolicy":
        """With enough repeats for a failure that showed this often."""
        cautious = max(failures - 2, 1) / builds
        enough = min(MOST_REPEATS, math.ceil(math.log(MISS_CHANCE) / math.log(1 - cautious)))
        return replace(self, repeats=max(self.repeats, enough))

    def within(self, share: float) -> "BuildPolicy":
        """With this share of the time that is left."""
        if self.deadline is None:
            return self
        return replace(self, deadline=self.deadline - (1 - share) * max(0, self.deadline - time.monotonic()))

    @property
    def is_out_of_time(self) -> bool:
        return self.deadline is not None and time.monotonic() >= self.deadline

    def trial(self, case: Case, runner: Runner, attempt: int = 0) -> Trial:
        """With the shortcuts, so it shows only whether the case has this failure."""
        limit = runner.limits.usual(case.nodes, whole=not self.shortcuts.stop_at)
        return Trial(case, limit, attempt, self.shortcuts, self.build_only, self.deadline)

    def whole_trial(self, case: Case, runner: Runner, attempt: int = 0) -> Trial:
        """The only kind that can show that a case builds, or that it has some later failure."""
        return Trial(case, runner.limits.usual(case.nodes), attempt, Shortcuts(), self.build_only, self.deadline)


def fails_alike(case: Case, target: Target, policy: BuildPolicy, runner: Runner, attempt: int = 0) -> bool:
    """Whether one build of the case shows the target's failure."""
    seen = runner.observe(policy.trial(case, runner, attempt))
    return seen is not None and target.judge(seen, case.names).verdict is Verdict.WANTED


def shows_in_script(case: Case, target: Target, policy: BuildPolicy, runner: Runner) -> bool:
    """A builder that reads memory which it never wrote can fail in one way in our worker, and in another elsewhere."""
    request = replace(runner.request(case, runner.limits.usual(case.nodes)), build_only=policy.build_only)
    runs = (runner.rehearse(runner.recipe(request), request) for _ in range(policy.repeats))
    return any(target.judge(seen, case.names).verdict is Verdict.WANTED for seen in runs)
