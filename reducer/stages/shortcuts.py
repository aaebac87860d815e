"""Choose the ways in which candidates' builds may be made cheaper, from how the original failed."""

import re
from dataclasses import replace

from oracles.landmarks import Landmark, beyond
from oracles.observation import Observation
from oracles.request import Shortcuts
from oracles.targets.verdict import Target
from reducer.graph.case import Case
from reducer.runner.runner import Runner
from reducer.runner.trial import OutOfTime
from reducer.stages.policy import BuildPolicy, fails_alike

ENGINE_RAN = re.compile(r"Starting inference|Setting up inference")
# With --saveEngine, trtexec 10.13 to 11.1 reports an engine of no size after a failed build.
ENGINE_BUILT = re.compile(rf"{ENGINE_RAN.pattern}|Created engine with size: (?!0 MiB)|Loaded engine size")
WORTH_HASTENING = 5  # seconds of the original's build, below which trying a shortcut on it costs more than it saves


def with_shortcuts(policy: BuildPolicy, case: Case, target: Target, seen: Observation, runner: Runner) -> BuildPolicy:
    if case.sample:  # it must be built wholly, and run
        return replace(policy, rechecks=1)
    policy = replace(policy, build_only=not ENGINE_BUILT.search(seen.output))
    reached = () if seen.stage == "parse" else seen.reached
    if reached is None:
        return policy
    policy = replace(policy, shortcuts=Shortcuts(stop_at=beyond(reached), after_calibration=seen.calibrated))
    fails_in_timing = Landmark.OPTIMIZED in reached and Landmark.TIMED not in reached
    if not fails_in_timing or seen.seconds < WORTH_HASTENING or seen.timed_out or policy.intermittent:
        return policy
    if runner.traits.has_levels:
        policy = _if_it_fails_alike(policy, replace(policy.shortcuts, lowest_level=True), case, target, runner)
    if runner.traits.has_timing_cache and not policy.shortcuts.lowest_level:  # which ignores the cache
        policy = _if_it_fails_alike(policy, replace(policy.shortcuts, timing_cache=True), case, target, runner)
    return policy


def _if_it_fails_alike(
    policy: BuildPolicy, shortcuts: Shortcuts, case: Case, target: Target, runner: Runner
) -> BuildPolicy:
    hasty = replace(policy, shortcuts=shortcuts)
    attempts = range(2 if shortcuts.timing_cache else 1)  # the first build fills the cache
    try:
        return hasty if all(fails_alike(case, target, hasty, runner, attempt) for attempt in attempts) else policy
    except OutOfTime:
        return policy
