"""From a failing model to a cure that is no larger than it must be, computes the same, and costs little."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from reducer.report.cost import Cost
from reducer.report.fix import Equivalence
from reducer.rewrites.contract import Guarantee
from reducer.stages.fix.judge import Judge
from reducer.stages.fix.search import Search
from reducer.stages.fix.undo import without_needless
from reducer.stages.fix.variant import Variant

MOST_WRONG = 4  # cures that turn out to compute something else
MOST_COSTLY = 3  # and cures that have a drawback
COST = "cost"  # the concession


@dataclass(frozen=True)
class Cure:
    variant: Variant
    check: Equivalence | None  # never "differs"; None if every node is as it was
    cost: Cost

    @property
    def is_checked(self) -> bool:
        return self.check is None or self.check.verdict == "same"

    @property
    def concessions(self) -> tuple[str, ...]:
        """Those of its rules, and those that only its cost shows."""
        kinds = [step.rule.guarantee.value for step in self.variant.steps if step.rule.guarantee.is_concession]
        kinds += [Guarantee.PRECISION.value] if self.cost.unquantized else []
        kinds += [COST] if self.cost.needs_much_memory else []
        return tuple(dict.fromkeys(kinds))


def if_same(variant: Variant, judge: Judge) -> Cure | None:
    """None if it is seen to compute something else."""
    check = judge.equivalence(variant)
    return None if _differs(check) else Cure(variant, check, judge.cost(variant))


def _differs(check: Equivalence | None) -> bool:
    return check is not None and check.verdict == "differs"


class Finder:
    """`best` and `built` are at every moment what can be handed over, in case time runs out."""

    def __init__(self, search: Search, judge: Judge, allowed: Collection[str], by_site: bool = True) -> None:
        self.search, self.judge, self.allowed, self.by_site = search, judge, allowed, by_site
        self.built: Variant | None = None  # the latest that was cured, which may not be checked yet
        self._cures: list[Cure] = []

    @property
    def best(self) -> Cure | None:
        """It may need a concession that is not allowed."""

        def rank(cure: Cure) -> tuple[bool, bool, bool, float]:
            is_withheld = not set(cure.concessions) <= set(self.allowed)
            return not cure.is_checked, is_withheld, cure.cost.needs_much_memory, cure.cost.slowdown

        return min(self._cures, key=rank, default=None)

    def find(self) -> Cure | None:
        wrong = 0
        for found in self.search.cures():
            self._note(found)
            variant = without_needless(found, self.judge, self._note, self.by_site)
            check = self.judge.equivalence(variant)
            if check and _differs(check):
                culprit = next(after for _, _, after in variant.history if _differs(self.judge.equivalence(after)))
                self.search.rule_out(culprit, check.why)
                wrong += 1
            elif self._keep(Cure(variant, check, self.judge.cost(variant))):
                break
            if wrong == MOST_WRONG or len(self._cures) == MOST_COSTLY:
                break
        return self.best

    def _note(self, variant: Variant) -> None:
        self.built = variant

    def _keep(self, cure: Cure) -> bool:
        """Returns whether there is no reason to look further."""
        self._cures.append(cure)
        if not (drawbacks := self._drawbacks(cure.cost)):
            return True
        steps = (after for _, _, after in cure.variant.history)
        culprit = next(after for after in steps if after is cure.variant or self._drawbacks(self.judge.cost(after)))
        self.search.set_aside(culprit, " and ".join(drawbacks))
        return False

    def _drawbacks(self, cost: Cost) -> list[str]:
        """Precision that may be given up is none."""
        return (replace(cost, unquantized=()) if Guarantee.PRECISION.value in self.allowed else cost).drawbacks
