"""Remove nodes, and supply what they made as new inputs."""

from reducer.graph.case import Case
from reducer.graph.cut import extract
from reducer.graph.draft import Draft
from reducer.passes.context import Context, operations, title, title_at, used_outputs
from reducer.search.edits import Edits, in_halves


def remove_nodes(case: Case, context: Context) -> Edits[int]:
    """In the main graph. What fed a removed node stays, as an output."""
    everything = case.index.operations

    def apply(chosen: list[int]) -> Case:
        return extract(case, set(everything).difference(chosen), context.facts(case))

    return in_halves(everything[::-1], apply, lambda at: f"without {title(case.index.top[at])}")


def cut_to_inputs(case: Case, context: Context) -> Edits[int]:
    """At any depth, since a body may read the main graph's inputs. What only fed a removed node goes too."""

    def apply(chosen: list[int]) -> Case:
        draft = Draft(case, context.facts(case, deep=True))
        placed = draft.placed(chosen)
        draft.remove_all(placed)
        for graph, node in placed:
            for name in used_outputs(case, node):
                outer = draft.detach(graph, name)
                if outer == name:
                    draft.supply(name)
                else:
                    draft.add_input(outer, draft.fact(name))
        return draft.finish()

    return in_halves(operations(case), apply, lambda at: f"with an input in place of {title_at(case, at)}")
