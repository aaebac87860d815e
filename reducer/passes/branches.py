"""Replace an If by one of its branches."""

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft
from reducer.passes.context import Context, operations, title_at
from reducer.search.edits import Edits, grouped


def take_branch(case: Case, context: Context) -> Edits[tuple[int, str]]:
    def apply(chosen: list[tuple[int, str]]) -> Case:
        draft, sources = Draft(case), dict[str, str]()
        # Targets come last first, so an inner If is replaced before its branch is moved.
        for (_, side), (graph, node) in zip(chosen, draft.placed(at for at, _ in chosen)):
            branch = next(attribute.g for attribute in node.attribute if attribute.name == side)
            place = next(at for at, other in enumerate(graph.node) if other is node)
            for inner in reversed(branch.node):
                graph.node.insert(place, inner)
            for tensor in branch.initializer:
                draft.add_constant(tensor)
            sources |= {name: value.name for name, value in zip(node.output, branch.output) if name}
            draft.remove(graph, node)
        draft.redirect(sources)
        return draft.finish()

    def smaller_first(at: int) -> list[tuple[int, str]]:
        sides = sorted(case.index.nodes[at].attribute, key=lambda side: len(walk.nodes_in(side.g)))
        return [(at, side.name) for side in sides]

    def describe(target: tuple[int, str]) -> str:
        at, side = target
        return f"with {title_at(case, at)} replaced by its {side.replace('_', ' ')}"

    ifs = [at for at in operations(case) if case.index.nodes[at].op_type == "If"]
    return grouped(map(smaller_first, ifs), apply, describe)
