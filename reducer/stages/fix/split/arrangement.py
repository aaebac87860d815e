"""Where the search for a split stands: a model, what is demanded of its parts, and the parts that follow from that."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_

from reducer.stages.fix.split.layout import Demands, Layout, Plan
from reducer.stages.fix.split.obstacles import Obstacle
from reducer.stages.fix.split.parts import Part, parts_of
from reducer.stages.fix.variant import Step, Variant


@dataclass(frozen=True)
class Remedy:
    obstacle: Obstacle
    demands: Demands


@dataclass(frozen=True, eq=False)
class Arrangement:
    variant: Variant
    layout: Layout
    remedies: tuple[Remedy, ...] = ()
    barred: frozenset[str] = frozenset()

    @cached_property
    def demands(self) -> Demands:
        return reduce(or_, (remedy.demands for remedy in self.remedies), Demands(barred=self.barred))

    @property
    def plan(self) -> Plan:
        return self.layout.plan(self.demands)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return parts_of(self.layout, self.plan)

    @property
    def lost_share(self) -> float:
        """Of the arithmetic, in products that run outside."""
        return self.layout.share(self.layout.heavy.intersection(self.plan.outside))

    def after(self, step: Step) -> "Arrangement | None":
        variant = self.variant.after(step)
        return replace(self, variant=variant, layout=Layout(variant.analysis)) if variant else None

    def with_remedy(self, new: Remedy) -> "Arrangement":
        """What was done to keep a node in TensorRT is no longer needed once that node leaves."""
        needed = (old for old in self.remedies if not old.obstacle.culprits <= new.demands.outside)
        return replace(self, remedies=(*needed, new))

    def barring(self, tensors: Collection[str]) -> "Arrangement":
        return replace(self, barred=self.barred.union(tensors))
