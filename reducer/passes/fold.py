"""Replace nodes by the values that they were seen to make."""

from dataclasses import replace
from functools import partial

from onnx import helper

from reducer.graph.case import Case
from reducer.graph.draft import Draft
from reducer.passes.context import Context, operations, title_at, used_outputs
from reducer.search import orders
from reducer.search.edits import FEW, NO_EDITS, Edits, all_at_once, in_halves


def _apply(case: Case, context: Context, chosen: list[int]) -> Case:
    draft = Draft(case, context.facts(case, deep=True))
    placed = draft.placed(chosen)
    draft.remove_all(placed)
    for graph, node in placed:
        for name in used_outputs(case, node):
            if graph is not draft.graph and any(value.name == name for value in graph.output):
                graph.node.insert(0, draft.new_node("Constant", [], [name]))
                graph.node[0].attribute.append(helper.make_attribute("value", draft.recorded(name)))
                graph.node[0].attribute[0].t.ClearField("name")
            else:
                draft.add_constant(draft.recorded(draft.detach(graph, name)))
    return draft.finish()


def fold_constants(case: Case, context: Context) -> Edits[int]:
    """Those whose values follow from weights and shapes, and are the same all over the profile."""
    index = case.index

    def steady(name: str) -> bool:
        fact = context.facts(case, deep=True).get(name) if name in index.static else None
        return name in index.constant or bool(fact and fact.values and fact.values.min == fact.values.max)

    targets = [at for at in operations(case) if all(map(steady, used_outputs(case, index.nodes[at])))]
    return all_at_once(targets, partial(_apply, case, context), lambda at: f"once {title_at(case, at)} is folded")


def fold_all_constants(case: Case, context: Context) -> Edits[int]:
    """One try, which leaves far fewer nodes to search once shapes are static."""
    if case.shapes or case.nodes <= FEW:
        return NO_EDITS
    edits = fold_constants(case, context)
    return replace(edits, order=lambda: orders.only_all(len(edits.targets)))


def freeze_nodes(case: Case, context: Context) -> Edits[int]:
    """Any node, though that changes what the model computes."""
    apply = partial(_apply, case, context)
    return in_halves(operations(case), apply, lambda at: f"with a constant in place of {title_at(case, at)}")
