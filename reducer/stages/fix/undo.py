"""Once the model is cured, take back every rewrite that is not needed."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain

from reducer.graph.index import Index, fingerprint
from reducer.search.fewest import fewest
from reducer.stages.fix.judge import Judge
from reducer.stages.fix.variant import Step, Variant

Place = tuple[int, str]  # a step's position in the chain, and one of its sites
Group = list[Place]
SAMPLED_FROM = 9  # sites that look alike
SAMPLES = 3
MOST_GROUPS = 8  # with more, halving costs fewer builds than a try for each
PATIENCE = 16  # failures in a row while halving, after which most of the sites are needed
# For the sites of one step that gives nothing up. A passing build can take minutes, and a needless site costs little.
# The steps whose rule has no cost share one such allowance of passing builds.
MOST_TRIES, MOST_PASSING = 40, 10


def without_needless(cure: Variant, judge: Judge, on_best: Callable[[Variant], None], by_site: bool) -> Variant:
    """Whole steps go first, and then, `by_site`, single ones. `on_best` hears of each smaller cure."""
    undoing = _Undoing(cure, judge, on_best)
    # A model may build without a respelling, and then compute something else.
    optional = [(at, step) for at, step in enumerate(cure.steps) if not step.rule.respells]
    steps = [[(at, key) for key in step.keys] for at, step in optional]
    needed = undoing.keep_fewest(steps[::-1], singly=True)
    if by_site:
        for places in needed:
            undoing.thin_out(places)
    return undoing.best


def replayed(last: Variant, places: set[Place]) -> Variant | None:
    """Its chain again, at these sites only. None if a rule no longer fits."""
    variant = last.root
    for at, (before, step, after) in enumerate(last.history):
        keys = tuple(key for key in step.keys if (at, key) in places)
        if variant is before and keys == step.keys:
            variant = after
        elif keys := variant.sites(step.rule, keys):
            if (following := variant.after(Step(step.rule, keys))) is None:
                return None
            variant = following
    return variant


class _Undoing:
    def __init__(self, cure: Variant, judge: Judge, on_best: Callable[[Variant], None]) -> None:
        self.cure, self.judge, self.on_best = cure, judge, on_best
        self.best, self.kept = cure, {(at, key) for at, step in enumerate(cure.steps) for key in step.keys}
        self._tries_left = self._passing_left = math.inf
        self._shared_passing: float = MOST_PASSING

    def thin_out(self, places: Group) -> None:
        """Of one step, within its allowance."""
        rule = self.cure.steps[places[0][0]].rule
        if rule.guarantee.is_concession:
            self._tries_left = self._passing_left = math.inf
            self._thin_out(places)
        elif rule.cost:
            self._tries_left, self._passing_left = MOST_TRIES, MOST_PASSING
            self._thin_out(places)
        else:
            self._tries_left, self._passing_left = MOST_TRIES, self._shared_passing
            self._thin_out(places)
            self._shared_passing = self._passing_left

    def _thin_out(self, places: Group) -> None:
        """A rule that fits nearly any node is seldom needed away from the failure."""
        before, step, _ = self.cure.history[places[0][0]]
        is_concession = step.rule.guarantee.is_concession
        far = [place for place in places if place[1] not in step.near]
        if step.rule.last_resort and step.near and len(far) > 1 and self._keep_if_cured(self.kept.difference(far)):
            places = [place for place in places if place in self.kept]
        groups = _by_looks(before.case.index, places)
        if len(groups) > MOST_GROUPS:
            singles = [[place] for group in groups for place in group]
            self.keep_fewest(singles, patience=math.inf if is_concession else PATIENCE)
            return
        for group in self.keep_fewest(sorted(groups, key=len, reverse=True), singly=True):
            if not self._seems_all_needed(group):
                self.keep_fewest([[place] for place in group if place in self.kept])

    def keep_fewest(self, groups: Sequence[Group], singly: bool = False, patience: float = math.inf) -> list[Group]:
        """The groups that are needed, or that are left after so many failures in a row."""
        others, failures = self.kept.difference(*groups), 0

        def suffices(some: list[Group], upcoming: Iterator[list[Group]]) -> bool:
            nonlocal failures
            ahead = (others.union(*later) for later in upcoming)
            is_cured = failures < patience and self._keep_if_cured(others.union(*some), ahead)
            failures = 0 if is_cured else failures + 1
            return is_cured

        return fewest(groups, suffices, singly)

    def _seems_all_needed(self, group: Group) -> bool:
        """Of many sites that look alike, a few are tried for all: else each block of a model would cost two builds."""
        if len(group) < SAMPLED_FROM:
            return False
        tries = [self.kept - {group[(len(group) - 1) * at // (SAMPLES - 1)]} for at in range(SAMPLES)]
        return not any(self._keep_if_cured(places, tries[at + 1 :]) for at, places in enumerate(tries))

    def _keep_if_cured(self, places: set[Place], upcoming: Iterable[set[Place]] = ()) -> bool:
        if not self._tries_left or not self._passing_left:
            return False
        self._tries_left -= 1
        variant = replayed(self.cure, places)
        ahead = (other for later in upcoming if (other := replayed(self.cure, later)) and other.steps)
        is_known_to_fail = variant is self.cure.parent or variant is self.cure.root
        if variant is None or is_known_to_fail or not self.judge.outcome(variant, ahead).cured:
            return False
        self._passing_left -= 1
        self.best, self.kept = variant, places
        self.on_best(variant)
        return True


def _by_looks(index: Index, places: Group) -> list[Group]:
    def source(name: str) -> Hashable:
        if name in index.initializers:
            return len(index.initializers[name].dims)
        return index.maker[name].op_type if name in index.maker else ""

    groups: dict[Hashable, Group] = {}
    for place in places:
        node = index.by_key[place[1]]
        readers = frozenset(reader.op_type for reader in chain(*(index.readers.get(name, ()) for name in node.output)))
        groups.setdefault((fingerprint(node, source), readers), []).append(place)
    return list(groups.values())
