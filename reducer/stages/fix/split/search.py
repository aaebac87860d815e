"""Look for parts that all build. Each round finds the nodes of one failure, and rewrites them or plans round them."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from oracles.sample import Sample
from reducer.graph.walk import key_of
from reducer.report.fix import Equivalence
from reducer.runner.trial import OutOfTime
from reducer.stages.culprits import find_culprits, is_made_by_a_cut
from reducer.stages.failing import Failing
from reducer.stages.fix.moves import named_nodes, with_holders
from reducer.stages.fix.split.arrangement import Arrangement, Remedy
from reducer.stages.fix.split.building import PartBuilder, Trouble
from reducer.stages.fix.split.check import compare_in_a_row
from reducer.stages.fix.split.layout import Layout
from reducer.stages.fix.split.no_split import NoSplit
from reducer.stages.fix.split.obstacles import Obstacle, obstacle_of, ways_round
from reducer.stages.fix.split.rewriting import Rewriter
from reducer.stages.fix.variant import Variant
from reducer.stages.misreadings import failure_of
from reducer.stages.shrink import locate

MOST_ROUNDS = 100
FOR_RULES = 0.5  # of the budget that is left, after which it only cuts
ONE_BY_ONE = 3  # times that nodes of one operator are found to have one failure, after which all of them are taken to


class SplitSearch:
    """`now` is at every moment the furthest that it has got."""

    def __init__(self, start: Variant, builder: PartBuilder, rewriter: Rewriter, sample: Sample | None) -> None:
        self.builder, self.rewriter, self.runner, self.watcher = builder, rewriter, builder.runner, builder.watcher
        self._hasty = builder.within(FOR_RULES)
        self.now = Arrangement(start, Layout(start.analysis))
        self.most_rewritten: Arrangement | None = None  # as it was, if rewrites have been taken back since
        self.sample = sample or start.case.sample  # on which each part must also be right
        self.obstacles: list[Obstacle] = []  # that no rule got past
        self._met = Counter[tuple[str, str]]()  # by failure and operator
        self._located: dict[Trouble, Obstacle | None] = {}

    def begin_with(self, failing: Failing, keys: Collection[str]) -> None:
        """The nodes of the whole model's first failure are known already."""
        if obstacle := self._obstacle(self.now, failing, keys):
            self._get_past(obstacle)

    def find(self) -> Equivalence:
        """Returns once the parts of `now` build, and are not seen to differ from its model. Raises NoSplit."""
        for _ in range(MOST_ROUNDS):
            self._require_sense()
            if misread := self._misread():
                self.obstacles.append(misread)
                self.now = self._cheapest_way_round(misread)
            elif trouble := self._build(self.now):
                self._get_round(trouble)
            elif unranged := self.builder.unranged_shape_tensors(self.now.parts):
                self._bar(unranged, "the builder takes a tensor for a shape tensor whose values have no bounds")
            elif not self._takes_back_rewrites():
                self.watcher.working("comparing the parts with your model", self.now.variant.case)
                check, escaped = compare_in_a_row(self.now.variant.analysis, self.now.parts, self.builder.building)
                if check.verdict != "differs":
                    return check
                self._bar(escaped, f"the parts do not compute the same: {check.why}")
        raise NoSplit(f"parts still fail after {MOST_ROUNDS} rounds")

    def _build(self, arrangement: Arrangement) -> Trouble | None:
        return self.builder.first_trouble(arrangement.parts, self.sample)

    def _misread(self) -> Obstacle | None:
        """Nodes of an engine that no build would object to. The search for a fix has tried the rules on them."""
        index, misreadings = self.now.layout.index, self.builder.building.misreadings
        misread = [pair for part in self.now.parts if part.in_tensorrt for pair in misreadings.nodes_in(part.case)]
        if (failure := failure_of(misread)) is None:
            return None
        keys = named_nodes(index, failure)
        holders = sorted(with_holders(index, keys).intersection(index.position))
        return Obstacle(failure, tuple((key,) for key in holders), 0, keys)

    def _takes_back_rewrites(self) -> bool:
        """Those that only onnxruntime would run, once, if the parts are no worse for it."""
        fewer = None if self.most_rewritten else self.now.less_rewrites_outside()
        if fewer is None or fewer.is_worse_than(self.now) or not fewer.has_an_engine:
            return False
        if self._build(fewer) or (fewer.variant.steps and not self.rewriter.is_cheap(fewer.variant, may_be_slow=True)):
            return False
        self.most_rewritten, self.now = self.now, fewer
        return True

    def _require_sense(self) -> None:
        layout, plan = self.now.layout, self.now.plan
        if stranded := layout.plugins.intersection(plan.outside):
            node = layout.index.top[min(stranded)]
            name = self.now.variant.users_name(key_of(node))
            raise NoSplit(f"`{name}` would have to run in onnxruntime, which does not know one of its operators")
        if not self.now.has_an_engine:
            raise NoSplit("nothing would be left for TensorRT")

    def _bar(self, tensors: Collection[str], otherwise: str) -> None:
        if self.now.barred.issuperset(tensors):
            raise NoSplit(otherwise)
        self.now = self.now.barring(tensors)

    def _get_round(self, trouble: Trouble) -> None:
        obstacle = self._locate(self.builder, self.now, trouble)
        if obstacle is None:  # it needs no node of the model, so it is the part's inputs
            self._bar(trouble.part.received.values(), f"a part fails in no node of yours: {trouble.failure.message}")
            return
        self._get_past(obstacle)

    def _get_past(self, obstacle: Obstacle) -> None:
        """By a rewrite, unless a cut costs nothing more or there is none."""
        cut = self._cheapest_way_round(self._widened(obstacle))
        is_free = not cut.is_worse_than(self.now) and cut.has_an_engine
        rewritten = None if is_free else self._rewritten(obstacle, cut)
        self.obstacles += [] if rewritten else [obstacle]
        self.now = rewritten or self.rewriter.rescued(cut, obstacle.failure)

    def _rewritten(self, obstacle: Obstacle, cut: Arrangement) -> Arrangement | None:
        """Rules only make a split better, so they must not take the time that it needs."""

        def build(arrangement: Arrangement) -> Trouble | None:
            return self._hasty.first_trouble(arrangement.parts, self.sample)

        try:
            return self.rewriter.past(self.now, obstacle, cut, build, partial(self._locate, self._hasty))
        except OutOfTime:  # if the whole budget has run out, the next build says so
            self.runner.abandon()
            return None

    def _locate(self, builder: PartBuilder, arrangement: Arrangement, trouble: Trouble) -> Obstacle | None:
        if trouble not in self._located:
            failing = builder.failing(trouble)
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
        return obstacle_of(whole.index, failing, culprits)

    def _widened(self, obstacle: Obstacle) -> Obstacle:
        """Where no small region shows a failure, each node that has it would cost a round."""
        layout = self.now.layout
        operator = layout.index.by_key[min(obstacle.culprits)].op_type
        self._met[obstacle.failure.id, operator] += 1
        kin = [at for at in layout.live if layout.index.top[at].op_type == operator]
        if self._met[obstacle.failure.id, operator] < ONE_BY_ONE or not layout.heavy.isdisjoint(kin):
            return obstacle
        keys = obstacle.culprits.union(key_of(layout.index.top[at]) for at in kin)
        return replace(obstacle, places=tuple((key,) for key in sorted(keys)), culprit=0)

    def _cheapest_way_round(self, obstacle: Obstacle) -> Arrangement:
        now = self.now
        ways = (way for way in ways_round(now.layout.index, obstacle) if now.demands | way != now.demands)
        found = min((now.with_remedy(Remedy(obstacle, way)) for way in ways), key=lambda x: x.plan.rank, default=None)
        if found is None:
            raise NoSplit(f"a part still fails without the nodes at fault: {obstacle.failure.message}")
        return found
