"""The rules within a split. They are used where they are cheap, and spare a part or keep a product in TensorRT."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from itertools import islice

from oracles.logs.signature import Signature
from reducer.graph.index import Index, fingerprint
from reducer.graph.walk import bodies, key_of
from reducer.rewrites.contract import ANY_OPERATOR, CaseRewrite, Rule
from reducer.rewrites.rules.barriers import CAPS
from reducer.runner.trial import OutOfTime, Stop
from reducer.stages.fix import moves
from reducer.stages.fix.building import Building
from reducer.stages.fix.cure import Cure
from reducer.stages.fix.search import Attempt, State, same_place
from reducer.stages.fix.split.arrangement import Arrangement
from reducer.stages.fix.split.building import Trouble
from reducer.stages.fix.split.obstacles import Obstacle
from reducer.stages.fix.variant import Step, Variant

MOST_REWRITES = 6  # that are tried for one failure
MOST_ADDED = 2000  # nodes beyond twice the model's, above which one build costs more than the cut
MOST_OF_IT = 0.5  # of the arithmetic

Build = Callable[[Arrangement], Trouble | None]
Locate = Callable[[Arrangement, Trouble], Obstacle | None]


class Rewriter:
    def __init__(
        self, judge: Building, rules: Sequence[Rule], allowed: Collection[str], earlier: Sequence[Attempt]
    ) -> None:
        """`earlier` are the tries of the search for a fix. What changed nothing there is not tried again."""
        usable = (rule for rule in rules if not rule.last_resort and not isinstance(rule.rewrite, CaseRewrite))
        self.rules = [rule for rule in usable if not rule.guarantee.is_concession or rule.guarantee.value in allowed]
        self.judge, self.allowed = judge, allowed
        in_vain = (attempt for attempt in earlier if not attempt.changed)
        self._in_vain = {(one.outcome.failure.id, one.variant.steps[-1]) for one in in_vain if one.outcome.failure}
        self._tried: set[tuple[str, Step]] = set()  # likewise by the failure's id

    def is_cheap(self, variant: Variant, may_be_slow: bool = False) -> bool:
        """Whether its rewrites are better than a cut, which changes no value and gives nothing up."""
        if Stop(self.judge.policy.deadline).is_set():  # a check can take longer than any build
            raise OutOfTime
        check = self.judge.equivalence(variant)
        if check and check.verdict != "same" and not check.only_inside:
            return False
        cure = Cure(variant, check, self.judge.cost(variant))
        is_fast = may_be_slow or not cure.cost.is_slow
        return set(cure.concessions) <= set(self.allowed) and is_fast and not cure.cost.needs_much_memory

    def past(
        self, now: Arrangement, obstacle: Obstacle, cut: Arrangement, build: Build, locate: Locate
    ) -> Arrangement | None:
        """With the first rule that gets past the obstacle, and is better than the `cut` that does."""
        most_nodes = 2 * now.variant.root.case.nodes + MOST_ADDED
        for step in islice(self._steps(now, obstacle.failure, obstacle.keys, now.plan.outside), MOST_REWRITES):
            self._tried.add((obstacle.failure.id, step))
            if (after := now.after(step)) is None or after.variant.case.nodes > most_nodes:
                continue
            self.judge.watcher.working(f"splitting: {step.rule.name}", after.variant.case)
            trouble = build(after)
            if (not trouble or _is_progress(now, obstacle, after, trouble, locate)) and self._is_better(after, cut):
                return after
        return None

    def rescued(self, cut: Arrangement, failure: Signature) -> Arrangement:
        """A product that leaves only for the type or the size of a tensor may stay after a rewrite."""
        leaving = (key_of(cut.layout.index.top[at]) for at in sorted(cut.layout.heavy & cut.plan.forced))
        if not (tied := [key for key in leaving if key not in cut.demands.outside]):
            return cut
        nodes, is_odd = cut.layout.index.by_key, cut.layout.tensors.is_of_other_type
        steps = self._steps(cut, failure, [key for key in tied if any(map(is_odd, nodes[key].input))], ())
        of_products = (step for step in steps if ANY_OPERATOR not in step.rule.operators)
        for step in [*islice(of_products, MOST_REWRITES), *caps(cut.variant, self.rules)]:
            after = cut.after(step) if cut.variant.sites(step.rule, step.keys) == step.keys else None
            if after and len(after.lost) < len(cut.lost) and self._is_better(after, cut):
                cut = after
        return cut

    def _is_better(self, rewritten: Arrangement, cut: Arrangement) -> bool:
        """What is slow on the processor still gains, if most of the arithmetic would otherwise run there."""
        was_slow = bool(cut.variant.steps) and self.judge.cost(cut.variant).is_slow
        return self.is_cheap(rewritten.variant, may_be_slow=was_slow or cut.lost_share > MOST_OF_IT)

    def _steps(
        self, now: Arrangement, failure: Signature, keys: Collection[str], but: Collection[int]
    ) -> Iterator[Step]:
        """At all nodes of these operators, at those with these attributes, and at these alone, `but` for some."""
        index = now.layout.index
        left_alone = {key_of(index.top[at]) for at in but}
        for move in moves.moves_at(now.variant, self.rules, failure, moves.with_holders(index, keys), moves.AT_FAULT):
            if move.penalty > moves.AT_FAULT or (failure.id, move.step) in self._in_vain:
                continue
            for sites in (move.step.keys, _set_alike(index, move.step), move.step.near):
                step = Step(move.step.rule, tuple(key for key in sites if key not in left_alone))
                if step.keys and (failure.id, step) not in self._tried:
                    yield step


def _is_progress(now: Arrangement, obstacle: Obstacle, after: Arrangement, trouble: Trouble, locate: Locate) -> bool:
    """Whether the trouble that follows a rewrite is another node's."""
    step, before = after.variant.steps[-1], State(now.variant, obstacle.failure, obstacle.comparison)
    is_same = same_place(State(after.variant, trouble.failure, trouble.seen.comparison), before)
    spares_culprits = obstacle.culprits.isdisjoint(moves.with_holders(now.layout.index, step.keys))
    if is_same and (spares_culprits or step.keys == now.variant.sites(step.rule, _like(now, step.keys))):
        return False
    # The rule has left some nodes of this kind alone, so even the same failure may now be theirs.
    if (further := locate(after, trouble)) is None:
        return not is_same
    if is_same and further.places[0][further.culprit] in obstacle.culprits:
        return False
    # A product is worth a failure in the nodes around its replacement, since those can leave instead. A Loop is not,
    # as they would leave once for each turn.
    self_made = after.variant.follow(step.keys) & further.culprits
    has_body = any(bodies(now.layout.index.by_key[key]) for key in obstacle.culprits)
    is_product = now.layout.has_heavy(obstacle.culprits) and not has_body
    return not self_made or (is_product and not after.layout.has_heavy(self_made))


def _set_alike(index: Index, step: Step) -> list[str]:
    """The sites that have the attributes of one at fault. A rule may be exact in one mode, and round in another."""

    def settings(key: str) -> Hashable:
        return fingerprint(index.by_key[key], bool)

    at_fault = set(map(settings, step.near))
    return [key for key in step.keys if settings(key) in at_fault]


def _like(now: Arrangement, keys: Collection[str]) -> list[str]:
    """All the nodes of these nodes' operators that are still in TensorRT."""
    index = now.layout.index
    operators, outside = {index.by_key[key].op_type for key in keys}, {key_of(index.top[at]) for at in now.plan.outside}
    return [key for key, node in index.by_key.items() if node.op_type in operators and key not in outside]


def caps(variant: Variant, rules: Collection[Rule]) -> list[Step]:
    """Each bounds every size that depends on data. The highest comes first."""
    return [Step(rule, keys) for rule in CAPS if rule in rules and (keys := variant.sites(rule))]
