"""A few more builds, to learn what the failure needs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from oracles.logs.signature import Signature
from oracles.targets.verdict import PASSING, Verdict
from reducer.graph.case import Case
from reducer.graph.draft import Unrepairable
from reducer.graph.validate import Validator
from reducer.passes.context import Context
from reducer.passes.sizes import Shrink, shrink_equal_sizes
from reducer.runner.runner import Runner
from reducer.runner.trial import OutOfTime, Trial
from reducer.stages.explain.edited import SIZE_INSIGHT, Edited, in_type, other_types, with_constant_inputs
from reducer.stages.minimize import Minimized

MOST_BUILDS = 5
MOST_SECONDS = 6  # once these are spent, no further build is begun
MOST_CONSTANTS = 2
SIZES = "size-limit"  # the kind of the experiment that looks for the size at which the failure starts


def can_experiment(minimized: Minimized) -> bool:
    """Not where one build proves nothing, nor where the inputs must stay, nor for an operator that is missing."""
    policy = minimized.policy
    fixed_inputs = policy.keep_io or minimized.case.sample is not None
    return minimized.anonymous and policy.repeats == 1 and not fixed_inputs and not minimized.failure.plugin


def screening(case: Case, minimized: Minimized, runner: Runner) -> Trial:
    trial = minimized.policy.trial(case, runner)
    if minimized.target.signature.kind == "hang":
        return replace(trial, limit=runner.limits.taken_for_a_hang(case.nodes))
    return trial


def _numbers(text: str) -> list[int]:
    return list(map(int, re.findall(r"\b\d{1,9}\b", text)))


class Experiments:
    def __init__(self, minimized: Minimized, validator: Validator, runner: Runner) -> None:
        self.minimized, self.validator, self.runner = minimized, validator, runner
        self.case = minimized.case
        self._seconds: dict[tuple[str, bool], float] = {}  # of each build, by its case and whether it ran to the end

    def cures(self, failure: Signature, known: Sequence[Edited]) -> list[Edited]:
        """Variants that were built wholly, and those `known` from the search that still add something."""
        found: list[Edited] = []
        with suppress(OutOfTime):
            for edited in self._screened(failure, known):
                if self._verdict(edited.case, whole=True) is Verdict.BUILDS:
                    found.append(edited)
        has_size = any(cure.kind == SIZES for cure in found)
        return found + [cure for cure in known if not (has_size and cure.shrink)]

    def _screened(self, failure: Signature, known: Sequence[Edited]) -> Iterator[Edited]:
        types = [in_type(self.case, *pair, self.runner.store) for pair in other_types(self.case)]
        constants = islice(with_constant_inputs(self.case, failure), MOST_CONSTANTS)
        yield from filter(self._passes, types[:1])
        yield from self._where_it_starts(failure, known)
        yield from islice(filter(self._passes, constants), 1)
        yield from filter(self._passes, types[1:])

    def _passes(self, edited: Edited) -> bool:
        return self._verdict(edited.case) in PASSING

    def _where_it_starts(self, failure: Signature, known: Sequence[Edited]) -> Iterator[Edited]:
        """The search only halves sizes. A number in the message that lies between is likely to be the limit."""
        edits = shrink_equal_sizes(self.case, Context(self.runner.reference, self.runner.store, failure))
        mildest_last = sorted(edits.targets, key=lambda target: target.new)
        halves = {target.old: target.new for target in mildest_last if target.old - target.new > 1}
        hints = [near for number in _numbers(failure.detail) for near in (number, number + 1)]
        hinted = [size for size, half in halves.items() if any(half <= hint < size for hint in hints[::2])]
        cured = [cure.shrink.old for cure in known if cure.shrink and cure.shrink.old in halves]
        if not hinted and not cured:
            return
        size = max(hinted or cured)
        low, high, best, shrink = halves[size], size, None, edits.apply
        with suppress(Unrepairable):
            while high - low > 1 and len(self._seconds) < MOST_BUILDS - 1:  # the last is for the whole build
                middle = next((hint for hint in hints if low < hint < high), (low + high) // 2)
                verdict = self._verdict(smaller := shrink([Shrink(size, middle)]))
                if verdict in PASSING:
                    low, best = middle, smaller
                elif verdict is Verdict.WANTED:
                    high = middle
                else:
                    break
            label = f"with size {low} in place of {size}" + (f", and fails with {high}" if high < size else "")
            yield Edited(label, best or shrink([Shrink(size, low)]), SIZES, SIZE_INSIGHT)

    def _verdict(self, case: Case, whole: bool = False) -> Verdict | None:
        """None for a case that is unsound, or when enough has been spent."""
        minimized, runner = self.minimized, self.runner
        spent = len(self._seconds) >= MOST_BUILDS or sum(self._seconds.values()) > MOST_SECONDS
        if (spent and (case.digest, True) not in self._seconds) or not self.validator.accepts(case, self.case):
            return None
        trial = minimized.policy.whole_trial(case, runner) if whole else screening(case, minimized, runner)
        seen = runner.observe(trial)
        assert seen is not None
        hasty = seen.stopped_early or trial.shortcuts.alter_the_build
        self._seconds[case.digest, not hasty] = seen.cost
        return minimized.target.judge(seen, case.names).verdict
