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
from reducer.stages.terms import Terms, fails_alike

ENGINE_RAN = re.compile(r"Starting inference|Setting up inference|Created engine with size|Loaded engine size")
WORTH_HASTENING = 5  # seconds of the original's build, below which trying a shortcut on it costs more than it saves


def with_shortcuts(terms: Terms, case: Case, target: Target, seen: Observation, runner: Runner) -> Terms:
    terms = replace(terms, build_only=not ENGINE_RAN.search(seen.output))
    reached = () if seen.stage == "parse" else seen.reached
    if reached is None:
        return terms
    terms = replace(terms, shortcuts=Shortcuts(stop_at=beyond(reached)))
    fails_in_timing = Landmark.OPTIMIZED in reached and Landmark.TIMED not in reached
    if not fails_in_timing or seen.seconds < WORTH_HASTENING or seen.timed_out or terms.intermittent:
        return terms
    if runner.traits.has_levels:
        terms = _if_it_fails_alike(terms, replace(terms.shortcuts, lowest_level=True), case, target, runner)
    if runner.traits.has_timing_cache and not terms.shortcuts.lowest_level:  # which ignores the cache
        terms = _if_it_fails_alike(terms, replace(terms.shortcuts, timing_cache=True), case, target, runner)
    return terms


def _if_it_fails_alike(terms: Terms, shortcuts: Shortcuts, case: Case, target: Target, runner: Runner) -> Terms:
    hasty = replace(terms, shortcuts=shortcuts)
    attempts = range(2 if shortcuts.timing_cache else 1)  # the first build fills the cache
    try:
        return hasty if all(fails_alike(case, target, hasty, runner, attempt) for attempt in attempts) else terms
    except OutOfTime:
        return terms
