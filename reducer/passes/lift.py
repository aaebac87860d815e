"""Make a body the whole model."""

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft
from reducer.passes.context import Context, operations, title_at
from reducer.search.edits import Edits, grouped


def lift_body(case: Case, context: Context) -> Edits[tuple[int, int]]:
    index = case.index

    def apply(chosen: list[tuple[int, int]]) -> Case:
        (at, which), draft = chosen[0], Draft(case, context.facts(case, deep=True))
        body = walk.bodies(index.nodes[at])[which]
        made = {name for node in body.node for name in node.output}
        stored = {tensor.name: tensor for graph in index.graphs[1:] for tensor in graph.initializer}
        present = {*(value.name for value in draft.graph.input), *walk.initializer_names(draft.graph)}
        del draft.graph.node[:], draft.graph.output[:]
        for name in dict.fromkeys(name for node in body.node for name in walk.reads(node)):
            if name in stored:
                draft.add_constant(stored[name])
            elif name in made or name in present:
                continue
            elif name in index.maker and index.maker[name].op_type == "Constant":
                draft.graph.node.append(index.maker[name])
            else:
                draft.supply(name)
        draft.graph.node.extend(body.node)
        draft.graph.output.extend({value.name: value for value in body.output if value.name in made}.values())
        return draft.finish()

    targets = [(at, which) for at in operations(case) for which in range(len(walk.bodies(index.nodes[at])))]
    return grouped([targets], apply, lambda body: f"with a body of {title_at(case, body[0])} as the whole model")
