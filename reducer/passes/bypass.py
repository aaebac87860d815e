"""Let a node's readers read an earlier tensor instead."""

from dataclasses import replace
from functools import partial

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft
from reducer.graph.facts import Facts
from reducer.passes.context import Context, operations, title_at, used_outputs
from reducer.search import orders
from reducer.search.edits import NO_EDITS, Edits, grouped, in_halves

MANY = 32  # nodes
Detour = tuple[int, tuple[tuple[str, str], ...]]  # a node, and the source for each of its outputs


def _apply(case: Case, facts: Facts, chosen: list[Detour]) -> Case:
    draft = Draft(case, facts)
    draft.remove_all(draft.placed(at for at, _ in chosen))
    draft.redirect({name: source for _, sources in chosen for name, source in sources})
    return draft.finish()


def _twin(case: Case, facts: Facts, name: str) -> str | None:
    """The nearest ancestor of the same type and shape, which can stand in without changing anything after it."""
    wanted = facts.get(name)
    for source in case.index.earlier(name) if wanted else ():
        fact = facts.get(source)
        if wanted and fact and (fact.data_type, fact.shape) == (wanted.data_type, wanted.shape):
            return source
    return None


def skip_nodes(case: Case, context: Context) -> Edits[Detour]:
    facts, detours = context.facts(case, deep=True), []
    for at in operations(case):
        sources = [(name, _twin(case, facts, name)) for name in used_outputs(case, case.index.nodes[at])]
        if sources and all(source for _, source in sources):
            detours.append((at, tuple((name, source or "") for name, source in sources)))
    return in_halves(detours, partial(_apply, case, facts), lambda detour: f"without {title_at(case, detour[0])}")


def skip_stretches(case: Case, context: Context) -> Edits[Detour]:
    """Halves and quarters only. Most of a real model merely carries a tensor from one needed node to the next."""
    if case.nodes <= MANY:
        return NO_EDITS
    edits = skip_nodes(case, context)
    count = len(edits.targets)
    return replace(edits, order=lambda: orders.halving(count, (count + 1) // 2, last=(count + 3) // 4))


def rewire_nodes(case: Case, context: Context) -> Edits[Detour]:
    """Any operand, or for a body's output any input of that body. Validation weeds out what does not fit."""
    facts, index = context.facts(case, deep=True), case.index

    def options(at: int) -> list[Detour]:
        graph, node = index.placed[at]
        names = used_outputs(case, node)
        if len(names) != 1:
            return []
        sources = [source for source in walk.reads(node) if source not in index.constant]
        above = [walk.reads(index.maker[source]) for source in sources if source in index.maker]
        sources += [source for reads in above for source in reads if source not in index.constant]
        if graph is not case.model.graph and any(value.name == names[0] for value in graph.output):
            sources += [value.name for value in graph.input]
        return [(at, ((names[0], source),)) for source in list(dict.fromkeys(sources))[:6]]

    def describe(detour: Detour) -> str:
        return f"with `{detour[1][0][1]}` in place of {title_at(case, detour[0])}"

    return grouped(map(options, operations(case)), partial(_apply, case, facts), describe)
