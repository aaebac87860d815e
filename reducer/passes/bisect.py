"""Find the part of the main graph that fails. Shape computations stay whole, so cuts change little."""

from collections.abc import Callable

from reducer.graph.case import Case
from reducer.graph.cut import extract, with_computations
from reducer.graph.index import layers
from reducer.passes.context import Context
from reducer.search import orders
from reducer.search.edits import FEW, NO_EDITS, Edits


def _keeping(case: Case, context: Context, order: Callable[[], orders.Order]) -> Edits[int]:
    def apply(chosen: list[int]) -> Case:
        return extract(case, with_computations(case, chosen), context.facts(case))

    operations = case.index.operations
    return Edits(operations if len(operations) > FEW // 2 else [], apply, order, odds=0.5)


def halves(case: Case, context: Context) -> Edits[int]:
    return _keeping(case, context, lambda: orders.windows(len(case.index.operations)))


def needed_nodes(case: Case, context: Context) -> Edits[int]:
    index = case.index

    def nearest_first(needed: list[int], pool: list[int]) -> list[int]:
        """Ancestors by their distance, then the rest, latest first."""
        around = layers(index.upstream, [index.operations[at] for at in needed])
        distance = {node: far for far, layer in enumerate(around) for node in layer}
        return sorted(pool, key=lambda at: (distance.get(index.operations[at], len(index.top)), -at))

    if len(index.operations) <= FEW:
        return NO_EDITS
    return _keeping(case, context, lambda: orders.essentials(len(index.operations), nearest_first))
