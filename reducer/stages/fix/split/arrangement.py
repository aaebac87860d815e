"""Where the search for a split stands: a model, what is demanded of its parts, and the parts that follow from that."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_

from reducer.graph.walk import key_of, with_inner_nodes
from reducer.stages.fix.split.layout import Demands, Layout, Plan
from reducer.stages.fix.split.obstacles import Obstacle
from reducer.stages.fix.split.parts import Part, parts_of
from reducer.stages.fix.undo import replayed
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
        if self.demands == Demands():  # as the search for a fix builds it, so that those builds answer
            return (Part(replace(self.variant.traced(), sample=None), True, tuple(self.layout.live), {}),)
        return parts_of(self.layout, self.plan)

    @property
    def has_an_engine(self) -> bool:
        return any(part.in_tensorrt for part in self.parts)

    @property
    def lost(self) -> frozenset[int]:
        """The positions of the products that run outside."""
        return self.layout.heavy.intersection(self.plan.outside)

    @property
    def lost_share(self) -> float:
        return self.layout.share(self.lost)

    def is_worse_than(self, other: "Arrangement") -> bool:
        """Whether it has more parts, or more products outside."""
        return len(self.lost) > len(other.lost) or len(self.parts) > len(other.parts)

    def after(self, step: Step) -> "Arrangement | None":
        variant = self.variant.after(step)
        return replace(self, variant=variant, layout=Layout(variant.analysis)) if variant else None

    def less_rewrites_outside(self) -> "Arrangement | None":
        """With the user's own nodes wherever all that replaced one runs in onnxruntime. None if that is nowhere."""
        variant, top = self.variant, self.layout.index.top
        in_engines = (top[at] for part in self.parts if part.in_tensorrt for at in part.positions)
        needed = {variant.owner(key_of(inner)) for node in in_engines for inner in with_inner_nodes(node)}
        sites = [(at, key, before, step) for at, (before, step, _) in enumerate(variant.history) for key in step.keys]
        kept = {(at, key) for at, key, before, step in sites if before.owner(key) in needed or step.rule.respells}
        fewer = replayed(variant, kept) if len(kept) < len(sites) else None
        return replace(self, variant=fewer, layout=Layout(fewer.analysis)) if fewer else None

    def with_remedy(self, new: Remedy) -> "Arrangement":
        """What was done to keep a node in TensorRT is no longer needed once that node leaves."""
        needed = (old for old in self.remedies if not old.obstacle.culprits <= new.demands.outside)
        return replace(self, remedies=(*needed, new))

    def barring(self, tensors: Collection[str]) -> "Arrangement":
        return replace(self, barred=self.barred.union(tensors))
