"""Find the part of the main graph that fails. Shape computations stay whole, so cuts change little."""

from collections import deque
from collections.abc import Callable

from reducer import search
from reducer.case import Case
from reducer.graph.cut import extract, with_computations
from reducer.passes.edits import FEW, Context, Edits


def _keeping(case: Case, context: Context, order: Callable[[], search.Search]) -> Edits[int]:
    def apply(chosen: list[int]) -> Case:
        return extract(case, with_computations(case, chosen), context.facts(case))

    operations = case.index.operations
    return Edits(operations if len(operations) > FEW // 2 else [], apply, order, odds=0.5)


def halves(case: Case, context: Context) -> Edits[int]:
    return _keeping(case, context, lambda: search.windows(len(case.index.operations)))


def needed_nodes(case: Case, context: Context) -> Edits[int]:
    index = case.index

    def nearest_first(needed: list[int], pool: list[int]) -> list[int]:
        """Ancestors by their distance, then the rest, latest first."""
        distance = {index.operations[at]: 0 for at in needed}
        pending = deque(reversed(distance))
        while pending:
            node = pending.popleft()
            for parent in index.parents[node]:
                if parent not in distance:
                    distance[parent] = distance[node] + 1
                    pending.append(parent)
        return sorted(pool, key=lambda at: (distance.get(index.operations[at], len(index.top)), -at))

    return _keeping(case, context, lambda: search.essentials(len(index.operations), nearest_first))
