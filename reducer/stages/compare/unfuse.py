"""The smallest change that keeps the builder from fusing the nodes at fault: a barrier between two of them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from reducer.graph.case import Case
from reducer.rewrites.analysis import key_of
from reducer.rewrites.rules.barriers import BEFORE_NODE, barrier
from reducer.rewrites.site import Site, Value
from reducer.rewrites.writer import Writer
from reducer.stages.compare.cause import fewest
from reducer.stages.compare.whole import Remedy, Whole
from reducer.stages.fix.surroundings import analysis_of
from reducer.stages.fix.variant import Step, Variant

MOST_EDGES = 12


def with_barrier(whole: Whole) -> Remedy | None:
    """At the one place first. Models repeat their blocks, so then at every place that looks like it."""
    index, runner = whole.case.index, whole.run.runner
    start = Variant(whole.case.model, partial(analysis_of, whole.case, runner.store, runner.prober))

    def make(operand: int, positions: list[int]) -> Case | None:
        rule = replace(BEFORE_NODE, rewrite=partial(_behind_barrier, operand))
        variant = start.after(Step(rule, tuple(key_of(index.top[at]) for at in positions)))
        return replace(whole.case, model=variant.model) if variant else None

    def suffices(operand: int, positions: list[int]) -> bool:
        case = make(operand, positions)
        return case is not None and whole.is_right(case, BEFORE_NODE.name, len(positions))

    edges = list(_edges(whole))[:MOST_EDGES]
    choices = [(operand, [at]) for at, operand in edges]
    choices += [(operand, alike) for at, operand in edges if len(alike := _alike(whole, at, operand)) > 1]
    for operand, positions in choices:
        if suffices(operand, positions):
            positions = fewest(positions, partial(suffices, operand))
            case = make(operand, positions)
            assert case
            rule = BEFORE_NODE
            return Remedy(case, whole.change(rule.name, rule.does, rule.guarantee.value, positions, case, rule.cost))
    return None


def _behind_barrier(operand: int, op: Writer, site: Site) -> list[Value]:
    inputs = site.inputs
    inputs[operand] = barrier(op, site.input(operand))
    return op.copy(site, inputs)


def _edges(whole: Whole) -> Iterator[tuple[int, int]]:
    """(node, operand) where one suspect reads another, and then where one reads the rest of the model."""
    index = whole.case.index
    edges = [(at, *pair) for at in whole.suspects for pair in enumerate(index.top[at].input)]
    for inner in (True, False):
        for at, operand, name in edges:
            if name and name not in index.constant and (index.position.get(name) in whole.suspects) == inner:
                yield at, operand


def _alike(whole: Whole, position: int, operand: int) -> list[int]:
    index = whole.case.index

    def looks(at: int) -> tuple[str, list[str]]:
        sources = index.top[at].input[operand : operand + 1]
        return index.top[at].op_type, [index.maker[name].op_type for name in sources if name in index.maker]

    return [at for at in index.operations if looks(at) == looks(position)]
