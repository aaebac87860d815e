"""Shrinking can add a second cause: an Attention that fails for its type fails in any type once it is tiny.

The reader could then no longer see why the user's model fails. So what cured it before it shrank must still cure it.
"""

import math
from contextlib import suppress
from dataclasses import replace

from oracles.targets.verdict import PASSING
from reducer.graph import values, walk
from reducer.graph.case import Case
from reducer.graph.measures import HEAVY
from reducer.graph.validate import Validator
from reducer.passes import Passes, without
from reducer.runner.runner import Runner
from reducer.runner.trial import OutOfTime
from reducer.stages.explain.edited import in_type, other_types
from reducer.stages.explain.experiments import can_experiment, screening
from reducer.stages.minimize import Minimized, minimize
from reducer.stages.watcher import Watcher

LOCATED = 12  # nodes
MOST_WEIGHTS = 1 << 24  # elements, which are converted in memory


def with_one_cause(minimized: Minimized, passes: Passes, runner: Runner, watcher: Watcher) -> Minimized:
    """The same result or, if another type cured it only before it shrank, the smallest that this still cures."""
    history, result = minimized.history, minimized.case
    if not can_experiment(minimized) or minimized.reason:
        return minimized
    at, types = _before_shrinking(history), other_types(result)
    if at is None or not types:
        return minimized
    validator = Validator(runner.reference, history[0])

    def is_cured(case: Case) -> bool:
        edited = in_type(case, *types[0], runner.store).case
        seen = runner.observe(screening(edited, minimized, runner)) if validator.accepts(edited, case) else None
        return seen is not None and minimized.target.judge(seen, edited.names).verdict in PASSING

    with suppress(OutOfTime):
        watcher.working("looking for a second cause", result)
        if is_cured(result) or not is_cured(history[at]):
            return minimized
        policy = replace(minimized.policy, requires=is_cured)
        again = minimize(history[at], minimized.target, _sparing(passes), runner, policy, watcher)
        if again.anonymous and not again.reason:
            return replace(again, history=history[:at] + again.history, others=minimized.others)
        watcher.improved(result, minimized.failure)
    return minimized


def _sparing(passes: Passes) -> Passes:
    """Each try now takes two builds, and sizes are what brought the second cause. One pass over them is enough."""
    polish = without(passes.polish, "shrink-all", "shrink-multiples", "shrink-axis")
    return replace(passes, locate=(), batches=(), polish=polish)


def _before_shrinking(history: tuple[Case, ...]) -> int | None:
    """Where the case with the fewest nodes is, of those that are located and still larger than the result."""
    result = history[-1]
    located = [at for at, case in enumerate(history) if case.nodes <= max(result.nodes, LOCATED)]
    larger = [at for at in located if _has_more(history[at], result) and _weights(history[at]) <= MOST_WEIGHTS]
    return min(larger, key=lambda at: history[at].nodes, default=None)


def _has_more(case: Case, result: Case) -> bool:
    """Larger tensors, or weights that have since become inputs."""
    return _largest(case) > _largest(result) or _weights(case) > _weights(result) + HEAVY


def _weights(case: Case) -> int:
    return sum(map(values.elements, walk.all_tensors(case.model)))


def _largest(case: Case) -> int:
    """The elements of its largest input or weight."""
    shapes = [case.shapes[port.name].max if port.name in case.shapes else port.dims for port in case.inputs]
    return max([*map(math.prod, shapes), *map(values.elements, walk.all_tensors(case.model))], default=0)
