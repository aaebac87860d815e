"""From a failing model to a cure that is no larger than it must be, and that computes the same."""

from collections.abc import Callable
from dataclasses import dataclass

from reducer.report.fix import Equivalence
from reducer.stages.fix.judge import Judge
from reducer.stages.fix.search import Search
from reducer.stages.fix.undo import without_needless
from reducer.stages.fix.variant import Variant

MOST_WRONG = 4  # cures that turn out to compute something else


@dataclass(frozen=True)
class Cure:
    variant: Variant
    check: Equivalence | None  # never "differs"; None if every node is as it was

    @property
    def is_checked(self) -> bool:
        return self.check is None or self.check.verdict == "same"


def if_same(variant: Variant, judge: Judge) -> Cure | None:
    """None if it is seen to compute something else."""
    check = judge.equivalence(variant)
    return None if check and check.verdict == "differs" else Cure(variant, check)


def find_cure(search: Search, judge: Judge, on_built: Callable[[Variant], None], by_site: bool = True) -> Cure | None:
    """`on_built` hears of each variant that is cured, in case time runs out before it is checked."""
    for _, found in zip(range(MOST_WRONG), search.cures()):
        on_built(found)
        variant = without_needless(found, judge, on_built, by_site)
        check = judge.equivalence(variant)
        if check is None or check.verdict != "differs":
            return Cure(variant, check)
        culprit = next(after for _, _, after in variant.history if not if_same(after, judge))
        search.rule_out(culprit, check.why)
    return None
