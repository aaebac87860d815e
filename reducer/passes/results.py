"""Drop the outputs of If, Loop and Scan: branch outputs, carried values and scan outputs."""

from onnx import NodeProto

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft
from reducer.passes.context import Context, operations, title_at
from reducer.search.edits import Edits, in_halves


def _layout(node: NodeProto) -> tuple[int, int, int]:
    """The number of carried values, and where they start among the inputs and the body's outputs."""
    if node.op_type == "Loop":
        return len(node.input) - 2, 2, 1
    scanned = next((attribute.i for attribute in node.attribute if attribute.name == "num_scan_inputs"), None)
    return 0 if scanned is None else len(node.input) - scanned, 0, 0


def drop_results(case: Case, context: Context) -> Edits[tuple[int, int]]:
    def apply(chosen: list[tuple[int, int]]) -> Case:
        draft, sources = Draft(case, context.facts(case, deep=True)), {}
        chosen = sorted(chosen, reverse=True)
        for (_, which), (graph, node) in zip(chosen, draft.placed(at for at, _ in chosen)):
            carried, first_input, first_output = _layout(node)
            name = node.output[which]
            if which < carried:  # it keeps its initial value, inside the loop and after it
                body, initial = walk.bodies(node)[0], node.input[first_input + which]
                sources[body.input[first_input + which].name] = initial
                del node.input[first_input + which], body.input[first_input + which]
                if case.index.uses[name]:
                    sources[name] = initial
                    if graph is draft.graph:
                        draft.detach(graph, name)
            elif case.index.uses[name]:
                draft.add_input(draft.detach(graph, name), draft.fact(name))
            for attribute in node.attribute:
                if attribute.name.startswith("scan_output_") and which >= carried:
                    del attribute.ints[which - carried]
            for body in walk.bodies(node):
                del body.output[first_output + which]
            del node.output[which]
        draft.redirect(sources)
        return draft.finish()

    def droppable(node: NodeProto) -> range:
        first_output = _layout(node)[2]
        parameters = 0 if node.op_type == "If" else len(node.input)
        regular = node.op_type in ("If", "Loop", "Scan") and all(
            len(body.output) == first_output + len(node.output) and len(body.input) == parameters
            for body in walk.bodies(node)
        )
        return range(len(node.output) if regular and len(node.output) > 1 else 0)

    targets = [(at, which) for at in operations(case) for which in droppable(case.index.nodes[at])]
    return in_halves(targets, apply, lambda target: f"without output {target[1]} of {title_at(case, target[0])}")
