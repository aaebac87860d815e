"""The user's case with some rewrites made, and the steps that made it."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property

from reducer.graph.case import Case
from reducer.graph.provenance import Provenance
from reducer.graph.walk import operator_of
from reducer.rewrites.analysis import Analysis, Surroundings
from reducer.rewrites.apply import apply, check_site
from reducer.rewrites.contract import CaseRewrite, Rule
from reducer.stages.fix.parser import Parser
from reducer.stages.fix.rule_log import RuleLog

RESPELLING_ROUNDS = 2


@dataclass(frozen=True)
class Step:
    rule: Rule
    keys: tuple[str, ...]  # its sites, in the model that the steps before it made
    near: tuple[str, ...] = field(default=(), compare=False)  # those of them that are at or near the failure


@dataclass(frozen=True, eq=False)
class Variant:
    case: Case  # after the steps that rewrite nodes. This is what rules see, and what must compute the same.
    surroundings: Surroundings
    log: RuleLog
    parent: "Variant | None" = None
    step: Step | None = None
    made: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by the step, for each of its sites
    parser: Parser = field(default_factory=Parser)
    _fits: dict[tuple[str, str], bool] = field(default_factory=dict)  # by rule and key

    @cached_property
    def analysis(self) -> Analysis:
        if self.parent and self.parent.case is self.case:
            return self.parent.analysis
        return Analysis(self.case, self.surroundings)

    @cached_property
    def to_build(self) -> Case:
        """After every step."""
        return self._finished(self.case)

    def traced(self) -> Case:
        """As `to_build`, with a provenance that leads to this variant's own keys."""
        return self._finished(replace(self.case, provenance=Provenance.of_users(self.case.model)))

    @property
    def history(self) -> tuple[tuple["Variant", Step, "Variant"], ...]:
        """Each step, between the variants before and after it."""
        return (*self.parent.history, (self.parent, self.step, self)) if self.parent and self.step else ()

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(step for _, step, _ in self.history)

    @property
    def root(self) -> "Variant":
        return self.parent.root if self.parent else self

    def sites(self, rule: Rule, among: Collection[str] | None = None) -> tuple[str, ...]:
        """The keys of the nodes that the rule can rewrite, in the model's order."""
        nodes = self.case.index.by_key
        wanted = nodes if among is None else set(among)
        keys = (key for key, node in nodes.items() if key in wanted and rule.is_for(operator_of(node)))
        return tuple(key for key in keys if self._is_site(rule, key))

    def after(self, step: Step) -> "Variant | None":
        with self.calling(step.rule, step.keys[0]):
            if isinstance(step.rule.rewrite, CaseRewrite):
                variant = self._child(self.case, step, {})
            else:
                case, made = apply(step.rule, self.analysis, step.keys)
                variant = self._readable(self._child(case, step, made), step)
            _ = variant.to_build  # now, since it calls rules too
            return variant
        return None

    def respelled(self) -> "Variant":
        """With nothing left that the builder is known to misread."""
        variant = self
        for rule in self.parser.rules:
            if rule.respells and (keys := variant._unreadable(rule, variant.case.index.by_key)):
                variant = variant.after(Step(rule, keys)) or variant
        return variant

    def after_all(self, rules: Iterable[Rule]) -> "Variant":
        """Each in turn, wherever it then fits."""
        variant = self
        for rule in rules:
            keys = variant.sites(rule)
            variant = (variant.after(Step(rule, keys)) if keys else None) or variant
        return variant

    def calling(self, rule: Rule, key: str) -> AbstractContextManager[None]:
        return self.log.calling(rule, self.users_name(key), self.is_new(key))

    def follow(self, keys: Collection[str]) -> frozenset[str]:
        """Nodes of the parent, as they are here: themselves, or what replaced them."""
        return frozenset(new for key in keys for new in self.made.get(key, (key,)))

    def owner(self, key: str) -> str:
        """The key, in the first variant's model, of the node that this one is or came from."""
        return self.parent.owner(self._sources.get(key, key)) if self.parent else key

    def users_name(self, key: str) -> str:
        first, key = self.root.case, self.owner(key)
        node = first.index.by_key.get(key)
        return str((node and first.provenance.origin(node)) or key)

    def users_operator(self, key: str) -> str:
        return operator_of(self.root.case.index.by_key.get(self.owner(key)) or self.case.index.by_key[key])

    def is_new(self, key: str) -> bool:
        """Whether a rewrite made this node."""
        return key in self._sources or (self.parent is not None and self.parent.is_new(key))

    def _child(self, case: Case, step: Step, made: Mapping[str, tuple[str, ...]]) -> "Variant":
        return Variant(case, self.surroundings, self.log, self, step, made, self.parser)

    def _unreadable(self, rule: Rule, among: Collection[str]) -> tuple[str, ...]:
        nodes = self.case.index.by_key
        return self.sites(rule, [key for key in among if self.parser.needs(rule, nodes[key])])

    def _readable(self, child: "Variant", step: Step) -> "Variant":
        """The same step, with what it wrote spelled for this parser. One respelling may call for another."""
        for rule in self.parser.rules * RESPELLING_ROUNDS:
            if keys := child._unreadable(rule, child._sources):
                case, again = apply(rule, child.analysis, keys)
                now = {old: [y for x in new for y in again.get(x, (x,))] for old, new in child.made.items()}
                made = {old: tuple(filter(case.index.by_key.__contains__, new)) for old, new in now.items()}
                child = self._child(case, step, made)
        return child

    def _is_site(self, rule: Rule, key: str) -> bool:
        if (rule.name, key) not in self._fits:
            self._fits[rule.name, key] = False
            with self.calling(rule, key):
                check_site(rule, self.analysis, key)
                self._fits[rule.name, key] = True
        return self._fits[rule.name, key]

    def _finished(self, case: Case) -> Case:
        for rule, keys in self._case_rewrites.items():
            case = apply(rule, Analysis(case, self.surroundings), self.sites(rule, keys)).case
        return case

    @cached_property
    def _case_rewrites(self) -> dict[Rule, frozenset[str]]:
        """Those among the steps, each with its nodes as they are now."""
        if self.parent is None or self.step is None:
            return {}
        found = {rule: self.follow(keys) for rule, keys in self.parent._case_rewrites.items()}
        if isinstance(self.step.rule.rewrite, CaseRewrite):
            found[self.step.rule] = found.get(self.step.rule, frozenset()).union(self.step.keys)
        return found

    @cached_property
    def _sources(self) -> dict[str, str]:
        return {new: old for old, made in self.made.items() for new in made}
