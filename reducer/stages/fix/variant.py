"""The user's model with some rewrites made, and the steps that made it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from onnx import ModelProto

from reducer.rewrites.analysis import Analysis
from reducer.rewrites.apply import apply, sites
from reducer.rewrites.rule import Declined, Rule

# A rule that trips over a strange model costs that rewrite, and not the run.
MISHAPS = (Declined, ArithmeticError, LookupError, ValueError, TypeError, AttributeError)


@dataclass(frozen=True)
class Step:
    rule: Rule
    keys: tuple[str, ...]  # its sites, in the model that the steps before it made


@dataclass(frozen=True, eq=False)
class Variant:
    model: ModelProto
    analysis_of: Callable[[ModelProto], Analysis]
    parent: "Variant | None" = None
    step: Step | None = None
    made: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by the step, for each of its sites

    @cached_property
    def analysis(self) -> Analysis:
        return self.analysis_of(self.model)

    @property
    def lineage(self) -> tuple["Variant", ...]:
        """The variant after each step, first step first."""
        return (*self.parent.lineage, self) if self.parent else ()

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(one.step for one in self.lineage if one.step)

    @property
    def root(self) -> "Variant":
        return self.parent.root if self.parent else self

    def sites(self, rule: Rule, among: Iterable[str] | None = None) -> list[str]:
        keys = self.analysis.nodes if among is None else [key for key in among if key in self.analysis.nodes]
        try:
            return sites(rule, self.analysis, keys)
        except MISHAPS:
            return [key for key in keys if self.sites(rule, [key])] if len(keys) > 1 else []

    def after(self, step: Step) -> "Variant | None":
        try:
            rewritten = apply(step.rule, self.analysis, step.keys)
        except MISHAPS:
            return None
        return Variant(rewritten.model, self.analysis_of, self, step, rewritten.made)

    def follow(self, keys: Collection[str]) -> frozenset[str]:
        """Nodes of the parent, as they are here: themselves, or what replaced them."""
        return frozenset(new for key in keys for new in self.made.get(key, (key,)))

    def owner(self, key: str) -> str:
        """The key, in the first variant's model, of the node that this one is or came from."""
        if self.parent is None:
            return self.analysis.caller(key)
        return self.parent.owner(self._sources.get(key, key))

    def is_new(self, key: str) -> bool:
        """Whether a rewrite made this node."""
        return any(key in one._sources for one in self.lineage)

    @cached_property
    def _sources(self) -> dict[str, str]:
        return {new: old for old, made in self.made.items() for new in made}
