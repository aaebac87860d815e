"""Once the model builds, take back every rewrite that is not needed."""

from collections.abc import Callable, Collection, Sequence

from reducer.graph import walk
from reducer.rewrites.analysis import Analysis
from reducer.stages.fix.judge import Judge
from reducer.stages.fix.variant import Step, Variant

Place = tuple[int, str]  # a step's position in the chain, and one of its sites
SAMPLED_FROM = 9  # sites that look alike
SAMPLES = 3
MOST_GROUPS = 8  # with more, halving costs fewer builds than a try for each


def without_needless(cure: Variant, judge: Judge, on_best: Callable[[Variant], None], by_site: bool) -> Variant:
    """Whole steps go first, and then, `by_site`, single ones. `on_best` hears of each smaller cure."""
    kept = {(at, key) for at, step in enumerate(cure.steps) for key in step.keys}
    best = cure

    def drop(places: Collection[Place], upcoming: Sequence[Collection[Place]] = ()) -> bool:
        nonlocal best
        variant = _replayed(cure, kept.difference(places))
        ahead = (_replayed(cure, kept.difference(other)) for other in upcoming)
        if variant is None or not judge.outcome(variant, filter(None, ahead)).cured:
            return False
        kept.difference_update(places)
        best = variant
        on_best(best)
        return True

    for at in reversed(range(len(cure.steps) - 1)):  # without the last, it is known to fail
        drop([place for place in kept if place[0] == at])
    for at, after in reversed(list(enumerate(cure.lineage if by_site else ()))):
        assert after.parent and after.step
        places = [(at, key) for key in after.step.keys if (at, key) in kept]
        groups = _by_looks(after.parent.analysis, places) if len(places) > 1 else []
        alike = len(groups) <= MOST_GROUPS
        if not alike:
            groups = [[place for group in groups for place in group]]
        for group in sorted(groups, key=len, reverse=True):
            is_the_rest = not any(place[0] == at for place in kept.difference(group))
            if not is_the_rest and drop(group):
                continue
            if len(group) > 1 and not (alike and _all_needed(group, drop)):
                _drop_in_halves(group, kept, drop)
    return best


def _replayed(cure: Variant, kept: Collection[Place]) -> Variant | None:
    """The chain again, at these sites only. None if nothing is left of it."""
    variant: Variant | None = cure.root
    for at, (step, before) in enumerate(zip(cure.steps, cure.lineage)):
        assert variant is not None
        keys = tuple(key for key in step.keys if (at, key) in kept)
        if variant is before.parent and keys == step.keys:
            variant = before
        elif keys := tuple(variant.sites(step.rule, keys)):
            variant = variant.after(Step(step.rule, keys))
            if variant is None:
                return None
    return None if variant is cure.root else variant


def _by_looks(analysis: Analysis, places: Sequence[Place]) -> list[list[Place]]:
    groups: dict[tuple[object, ...], list[Place]] = {}
    for place in places:
        node = analysis.nodes[place[1]]
        makers = [analysis.makers[name].op_type if name in analysis.makers else "" for name in node.input]
        settings = [attribute.SerializeToString() for attribute in node.attribute if not attribute.HasField("g")]
        inner = [one.op_type for one in walk.inner_nodes(node)]
        readers = sorted({reader.op_type for name in node.output for reader in analysis.readers.get(name, ())})
        ranks = [len(analysis.initializers[name].dims) for name in node.input if name in analysis.initializers]
        groups.setdefault((node.op_type, *makers, *settings, *inner, *readers, *ranks), []).append(place)
    return list(groups.values())


def _all_needed(group: list[Place], drop: Callable[..., bool]) -> bool:
    """Of many sites that look alike, a few are tried for all: else each block of a model would cost two builds."""
    if len(group) < SAMPLED_FROM:
        return False
    samples = [[group[(len(group) - 1) * at // (SAMPLES - 1)]] for at in range(SAMPLES)]
    return not any(drop(sample, samples[at + 1 :]) for at, sample in enumerate(samples))


def _drop_in_halves(places: list[Place], kept: set[Place], drop: Callable[..., bool]) -> None:
    """The whole is known to be needed, or is too likely to be worth a build."""
    chunks = _halves([place for place in places if place in kept])
    while chunks:
        chunk = chunks.pop(0)
        alone = not any(place[0] == chunk[0][0] for place in kept.difference(chunk))
        if (alone or not drop(chunk, chunks)) and len(chunk) > 1:
            chunks[:0] = _halves(chunk)


def _halves(places: list[Place]) -> list[list[Place]]:
    middle = len(places) // 2
    return [half for half in (places[middle:], places[:middle]) if half]
