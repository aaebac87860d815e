"""The target of a comparison: the same kind of error as the original's, and not so small that it is only noise."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from oracles.comparison import Comparison, Difference, Tolerance
from oracles.logs.signature import Signature
from oracles.observation import Observation
from oracles.shapes import shape_text
from oracles.targets.builds import Builds
from oracles.targets.failures import failures_of
from oracles.targets.verdict import Judgement, Target, Verdict

HIGHEST_FLOOR = 30.0  # times the tolerance; an error may have grown a great deal on its way to the output
NOT_IT = Judgement(Verdict.OTHER)  # neither right nor the wanted error, and of no interest in itself


def describe(difference: Difference) -> str:
    name, elements = difference.output, f"{difference.wrong:,} of {math.prod(difference.shape):,} values"
    if difference.kind == "shape":
        return f"output {name} has shape {shape_text(difference.found_shape)}, not {shape_text(difference.shape)}"
    if not difference.found:
        return f"output {name} is exactly as expected"
    found, expected = (f"{numbers[0]:.{difference.digits}g}" for numbers in (difference.found, difference.expected))
    worst = f"{found} at {list(difference.index)}, where {expected} is expected"
    if difference.kind == "non-finite":
        return f"output {name} is {worst}; {elements} are wrong"
    size = f"{difference.times:,.0f}" if 10 <= difference.times < 1e9 else f"{difference.times:.2g}"
    return f"output {name} is {worst}: {size} times the tolerance" + (
        f"; {elements} are wrong" if difference.kind else ""
    )


def signature_of(difference: Difference) -> Signature:
    """Its id is that of the same error in Polygraphy's log."""
    if difference.kind == "non-finite":
        what = "NaN" if math.isnan(difference.found[0]) else "Inf"
        return Signature("non-finite", describe(difference), expression=what, stage="run")
    what = "shapes" if difference.kind == "shape" else "values"
    return Signature("mismatch", describe(difference), expression=what, stage="run")


def _any_error(comparison: Comparison) -> Judgement:
    worst = comparison.worst
    return Judgement(Verdict.OTHER, signature_of(worst)) if worst and worst.kind else Judgement(Verdict.BUILDS)


@dataclass(frozen=True)
class WrongResult:
    signature: Signature
    kind: str
    floor: float  # times the tolerance
    least_share: float  # of the output's magnitude, since rounding hits the small values of a large tensor hard
    opaque: bool = False
    overflows: bool = False  # the original's error was seen to begin as an overflow, which then is the same error
    is_root = True

    @classmethod
    def of(cls, original: Difference, tolerance: Tolerance, opaque: bool) -> "WrongResult":
        """The floor lies halfway between the tolerance and the original's error, on a log scale."""
        floor = min(math.sqrt(original.times), HIGHEST_FLOOR)
        return cls(signature_of(original), original.kind, floor, min(original.share / 2, tolerance.rtol), opaque)

    def shows_in(self, difference: Difference) -> bool:
        if self.overflows and difference.overflow:
            return True
        return difference.kind == self.kind and (self.kind != "values" or self.is_large(difference))

    def is_large(self, difference: Difference) -> bool:
        return difference.times >= self.floor and difference.share >= self.least_share

    def judge(self, seen: Observation, names: Collection[str]) -> Judgement:
        if seen.comparison is None:
            return self._judge_by_text(seen)
        if seen.comparison.is_right:
            return Judgement(Verdict.BUILDS)
        worst = seen.comparison.worst
        if worst is None or not self.shows_in(worst):
            return NOT_IT
        return Judgement(Verdict.WANTED, signature_of(worst))

    def remaining(self, seen: Observation, names: Collection[str]) -> Judgement:
        return _any_error(seen.comparison) if seen.comparison else self._judge_by_text(seen)

    def pinned(self, signature: Signature, names: Collection[str]) -> "WrongResult":
        return self

    def _judge_by_text(self, seen: Observation) -> Judgement:
        """A model that did not get as far as its outputs, or repro.py."""
        failures = failures_of(seen, self.opaque) if seen.status != 0 else []
        if failures and failures[0].kind in ("mismatch", "non-finite"):
            return Judgement(Verdict.WANTED, failures[0])
        return Builds(self.opaque).judge(seen)


@dataclass(frozen=True)
class FailsOnValues:
    """A failure of the usual kinds, or a program's own verdict, on a model that the reference runs."""

    failure: Target
    is_root = True

    @property
    def signature(self) -> Signature:
        return self.failure.signature

    def judge(self, seen: Observation, names: Collection[str]) -> Judgement:
        if seen.comparison is not None:
            return Judgement(Verdict.BUILDS) if seen.is_right else NOT_IT
        return self.failure.judge(seen, names)

    def remaining(self, seen: Observation, names: Collection[str]) -> Judgement:
        return _any_error(seen.comparison) if seen.comparison else self.failure.remaining(seen, names)

    def pinned(self, signature: Signature, names: Collection[str]) -> "FailsOnValues":
        return FailsOnValues(self.failure.pinned(signature, names))
