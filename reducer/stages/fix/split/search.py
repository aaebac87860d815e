"""Look for parts that all build. Each round finds the nodes of one failure, and rewrites them or plans round them."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from oracles.comparison import Comparison
from oracles.logs.signature import Signature
from oracles.sample import Sample
from reducer.graph.walk import key_of
from reducer.report.fix import Equivalence
from reducer.rewrites.contract import ANY_OPERATOR, CaseRewrite, Rule
from reducer.rewrites.rules.barriers import CAPS
from reducer.stages.culprits import find_culprits, is_made_by_a_cut
from reducer.stages.failing import Failing
from reducer.stages.fix import moves
from reducer.stages.fix.cure import Cure
from reducer.stages.fix.judge import Judge
from reducer.stages.fix.search import State, same_place
from reducer.stages.fix.split.arrangement import Arrangement, Remedy
from reducer.stages.fix.split.building import PartBuilder, Trouble
from reducer.stages.fix.split.check import compare_in_a_row
from reducer.stages.fix.split.layout import Layout
from reducer.stages.fix.split.no_split import NoSplit
from reducer.stages.fix.split.obstacles import Obstacle, obstacle_of, of_each, ways_round
from reducer.stages.fix.variant import Step, Variant
from reducer.stages.shrink import locate

MOST_ROUNDS = 100
MOST_REWRITES = 4  # that are tried for one failure
WORTH_A_REWRITE = 1e-9  # of the arithmetic
MOST_OF_IT = 0.5  # likewise
ONE_BY_ONE = 3  # times that nodes of one operator are found to have one failure, after which all of them are taken to


class SplitSearch:
    """`now` is at every moment the furthest that it has got."""

    def __init__(
        self,
        start: Variant,
        builder: PartBuilder,
        rules: Sequence[Rule],
        spent: Collection[tuple[str, Step]],
        allowed: Collection[str],
    ) -> None:
        """`spent` are the steps that are known not to help, each after the id of that failure."""
        self.builder, self.rules, self.spent, self.allowed = builder, rules, set(spent), allowed
        self.judge, self.runner = builder.building, builder.runner
        self.watcher = builder.watcher
        self.now = Arrangement(start, Layout(start.analysis))
        self.sample: Sample | None = start.case.sample  # on which each part must also be right
        self.obstacles: list[Obstacle] = []  # that no rule got past
        self._met = Counter[tuple[str, str]]()  # by failure and operator
        self._located: dict[Trouble, Obstacle | None] = {}

    def begin_with(self, failing: Failing, keys: Collection[str]) -> None:
        """The nodes of the whole model's first failure are known already."""
        if obstacle := self._obstacle(self.now, failing, keys):
            self._get_past(obstacle, failing.seen.comparison)

    def find(self) -> Equivalence:
        """Returns once the parts of `now` build, and are not seen to differ from its model. Raises NoSplit."""
        for _ in range(MOST_ROUNDS):
            self._require_sense()
            if trouble := self.builder.first_trouble(self.now.parts, self.sample):
                self._get_round(trouble)
            elif unranged := self.builder.unranged_shape_tensors(self.now.parts):
                self._bar(unranged, "the builder takes a tensor for a shape tensor whose values have no bounds")
            else:
                self.watcher.working("comparing the parts with your model", self.now.variant.case)
                check, escaped = compare_in_a_row(self.now.variant.analysis, self.now.parts, self.judge)
                if check.verdict != "differs":
                    return check
                self._bar(escaped, f"the parts do not compute the same: {check.why}")
        raise NoSplit(f"parts still fail after {MOST_ROUNDS} rounds")

    def _require_sense(self) -> None:
        layout, plan = self.now.layout, self.now.plan
        if stranded := layout.plugins.intersection(plan.outside):
            node = layout.index.top[min(stranded)]
            name = self.now.variant.users_name(key_of(node))
            raise NoSplit(f"`{name}` would have to run in onnxruntime, which does not know one of its operators")
        if not any(part.in_tensorrt for part in self.now.parts):
            raise NoSplit("nothing would be left for TensorRT")

    def _bar(self, tensors: Collection[str], otherwise: str) -> None:
        if self.now.barred.issuperset(tensors):
            raise NoSplit(otherwise)
        self.now = self.now.barring(tensors)

    def _get_round(self, trouble: Trouble) -> None:
        obstacle = self._locate(self.now, trouble)
        if obstacle is None:  # it needs no node of the model, so it is the part's inputs
            self._bar(trouble.part.received.values(), f"a part fails in no node of yours: {trouble.failure.message}")
            return
        self._get_past(obstacle, trouble.seen.comparison)

    def _get_past(self, obstacle: Obstacle, comparison: Comparison | None) -> None:
        """By a rewrite, unless a cut costs nothing more or there is none."""
        cut = self._cheapest_way_round(self._widened(obstacle))
        is_free = cut.plan.rank.lost <= self.now.plan.rank.lost and len(cut.parts) <= len(self.now.parts)
        rewritten = None if is_free else next(self._rewritten(obstacle, comparison, cut), None)
        self.obstacles += [] if rewritten else [obstacle]
        self.now = rewritten or self._rescued(cut, obstacle.failure)

    def _locate(self, arrangement: Arrangement, trouble: Trouble) -> Obstacle | None:
        if trouble not in self._located:
            failing = self.builder.failing(trouble)
            repro = locate(failing, self.runner, self.watcher.during("splitting"))
            keys = [origin.output for origin in repro.provenance.origins(repro.model)]
            obstacle = self._obstacle(arrangement, failing, keys)
            if obstacle and trouble.part.received:
                whole = self.builder.whole(arrangement.variant, None)
                obstacle = replace(obstacle, is_of_a_cut=is_made_by_a_cut(repro, failing, whole, self.runner))
            self._located[trouble] = obstacle
        return self._located[trouble]

    def _obstacle(self, arrangement: Arrangement, failing: Failing, keys: Collection[str]) -> Obstacle | None:
        whole = self.builder.whole(arrangement.variant, failing.case.sample and self.sample)
        nodes = (whole.index.by_key[key] for key in sorted(keys) if key in whole.index.by_key)
        if not (guilty := list(filter(None, map(whole.provenance.origin, nodes)))):
            return None
        self.watcher.working("splitting: finding the nodes that fail alike", whole)
        culprits = find_culprits(whole, guilty, failing.target, failing.policy, self.runner)
        return obstacle_of(whole.index, failing.target.signature, culprits)

    def _widened(self, obstacle: Obstacle) -> Obstacle:
        """Where no small region shows a failure, each node that has it would cost a round."""
        layout = self.now.layout
        operator = layout.index.by_key[min(obstacle.culprits)].op_type
        self._met[obstacle.failure.id, operator] += 1
        kin = [at for at in layout.live if layout.index.top[at].op_type == operator]
        if self._met[obstacle.failure.id, operator] < ONE_BY_ONE or not layout.heavy.isdisjoint(kin):
            return obstacle
        keys = obstacle.culprits.union(key_of(layout.index.top[at]) for at in kin)
        return replace(of_each(obstacle.failure, sorted(keys)), keys=obstacle.keys, is_of_a_cut=obstacle.is_of_a_cut)

    def _cheapest_way_round(self, obstacle: Obstacle) -> Arrangement:
        now = self.now
        ways = (way for way in ways_round(now.layout.index, obstacle) if now.demands | way != now.demands)
        found = min((now.with_remedy(Remedy(obstacle, way)) for way in ways), key=lambda x: x.plan.rank, default=None)
        if found is None:
            raise NoSplit(f"a part still fails without the nodes at fault: {obstacle.failure.message}")
        return found

    def _rewritten(self, obstacle: Obstacle, comparison: Comparison | None, cut: Arrangement) -> Iterator[Arrangement]:
        """With each rule that gets past the failure, and costs nothing that matters."""
        now, before = self.now, State(self.now.variant, obstacle.failure, comparison)
        is_heavy = any(now.layout.index.position[key] in now.layout.heavy for key in obstacle.culprits)
        for step in islice(self._steps(now, obstacle.failure, obstacle.keys, now.plan.outside), MOST_REWRITES):
            self.spent.add((obstacle.failure.id, step))
            if (after := now.after(step)) is None or self.judge.why_too_large(after.variant.case):
                continue
            variant, made = after.variant, after.variant.follow(step.keys)
            self.watcher.working(f"splitting: {step.rule.name}", variant.case)
            if further := self.builder.first_trouble(after.parts, self.sample):
                if same_place(State(variant, further.failure, further.seen.comparison), before):
                    continue
                # A product is worth a failure in the nodes around its replacement, since those can leave instead.
                left = self._locate(after, further)
                in_new_nodes = [key for key in (left.culprits if left else ()) if key in made]
                is_lighter = is_heavy and after.layout.heavy.isdisjoint(
                    map(variant.case.index.position.get, in_new_nodes)
                )
                if in_new_nodes and not is_lighter:
                    continue
            if self._is_better(variant, cut):
                yield after

    def _rescued(self, cut: Arrangement, failure: Signature) -> Arrangement:
        """A product that leaves only for the type or the size of a tensor may stay after a rewrite."""
        index = cut.layout.index
        dragged = [key_of(index.top[at]) for at in sorted(cut.layout.heavy & cut.plan.forced)]
        if not (dragged := [key for key in dragged if key not in cut.demands.outside]):
            return cut
        of_products = (x for x in self._steps(cut, failure, dragged, ()) if ANY_OPERATOR not in x.rule.operators)
        for step in [*islice(of_products, MOST_REWRITES), *caps(cut.variant, self.rules)]:
            after = cut.after(step) if cut.variant.sites(step.rule, step.keys) == step.keys else None
            if after and after.lost_share < cut.lost_share - WORTH_A_REWRITE:
                cut = after if self._is_better(after.variant, cut) else cut
        return cut

    def _is_better(self, variant: Variant, cut: Arrangement) -> bool:
        """What is slow on the processor still gains, if most of the arithmetic would otherwise run there."""
        may_be_slow = cut.lost_share > MOST_OF_IT or self.judge.cost(cut.variant).is_slow
        return is_cheap(variant, self.judge, self.allowed, may_be_slow)

    def _steps(
        self, now: Arrangement, failure: Signature, keys: Collection[str], but: Collection[int]
    ) -> Iterator[Step]:
        """At these nodes and their like, `but` for some positions."""
        variant, index = now.variant, now.layout.index
        outside = {key_of(index.top[at]) for at in but}
        rules = [rule for rule in self.rules if not rule.last_resort and not isinstance(rule.rewrite, CaseRewrite)]
        for move in moves.moves_at(variant, rules, failure, moves.with_holders(index, keys), moves.AT_FAULT):
            step = replace(move.step, keys=tuple(key for key in move.step.keys if key not in outside))
            if (
                move.penalty == moves.AT_FAULT
                and step.keys
                and self.spent.isdisjoint((failure.id, one) for one in (step, move.step))
            ):
                yield step


def caps(variant: Variant, rules: Collection[Rule]) -> list[Step]:
    """Each bounds every size that depends on data. The highest comes first."""
    return [Step(rule, keys) for rule in CAPS if rule in rules and (keys := variant.sites(rule))]


def is_cheap(variant: Variant, judge: Judge, allowed: Collection[str], may_be_slow: bool = False) -> bool:
    """Whether its rewrites are better than a cut, which changes no value and gives nothing up."""
    check = judge.equivalence(variant)
    if check and check.verdict != "same" and not check.only_inside:
        return False
    cure = Cure(variant, check, judge.cost(variant))
    is_fast = may_be_slow or not cure.cost.is_slow
    return set(cure.concessions) <= set(allowed) and is_fast and not cure.cost.needs_much_memory
