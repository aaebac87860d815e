"""End a loop's body early: one inner tensor becomes the only result of the loop, and of the model."""

from onnx import TypeProto

from reducer.graph import infer, walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft, Unrepairable
from reducer.passes.context import Context, title
from reducer.search.edits import Edits, grouped


def expose_in_loop(case: Case, context: Context) -> Edits[tuple[int, str]]:
    index = case.index

    def apply(chosen: list[tuple[int, str]]) -> Case:
        (at, name), draft = chosen[0], Draft(case, context.facts(case, deep=True))
        loop = draft.graph.node[at]
        body, fact, result = walk.bodies(loop)[0], draft.fact(name), draft.fresh("y")
        if not fact.type.HasField("tensor_type") or len(body.input) != len(loop.input) or not body.output:
            raise Unrepairable(name)
        sources = {value.name: initial for value, initial in zip(body.input[2:], loop.input[2:])}
        del body.input[2:], loop.input[2:], body.output[1:], loop.output[:], draft.graph.output[:]
        body.output.add(name=name, type=fact.declared())
        loop.output.append(result)
        stacked: TypeProto = fact.declared()
        stacked.tensor_type.shape.dim.add()
        infer.blank(stacked)
        draft.graph.output.add(name=result, type=stacked)
        others = [(node, case.provenance.origin(node)) for node in walk.all_nodes(case.model)]
        draft.provenance = case.provenance.with_origins([*others, (loop, case.provenance.origin(index.top[at]))])
        draft.redirect(sources)
        return draft.finish()

    loops = [at for at in index.operations if index.top[at].op_type == "Loop"]
    inner = [(at, node) for at in loops for body in walk.bodies(index.top[at]) for node in body.node]
    targets = [(at, node.output[0]) for at, node in inner if node.output and node.output[0] not in index.constant]
    return grouped([targets], apply, lambda end: f"when {title(index.top[end[0]])} only collects `{end[1]}`")
