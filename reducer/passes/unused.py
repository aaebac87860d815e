"""Drop what the model does not need: dead nodes, unread inputs and weights, spare outputs and opset imports."""

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft
from reducer.passes.context import Context
from reducer.search.edits import Edits, all_at_once, in_halves


def drop_unread(case: Case, context: Context) -> Edits[str]:
    parameters = {value.name for graph in walk.nested(case.model.graph) for value in graph.input}

    def apply(chosen: list[str]) -> Case:
        makers = case.index.maker
        siblings = {other for name in chosen if name in makers for other in makers[name].output}
        return Draft(case).finish(reshaped=False, spare=case.index.idle - set(chosen) - siblings)

    unread = case.index.idle - parameters - context.fixed_names(case) - {""}
    return all_at_once(sorted(unread), apply, lambda name: f"without the unused `{name}`")


def drop_outputs(case: Case, context: Context) -> Edits[int]:
    outputs = case.model.graph.output

    def apply(chosen: list[int]) -> Case:
        draft = Draft(case)
        walk.retain(draft.graph.output, [at not in chosen for at in range(len(outputs))])
        return draft.finish(reshaped=False)

    def is_computed(name: str) -> bool:
        return name in case.index.maker and case.index.maker[name].op_type != "Constant"

    # An output that must stay comes back as a constant, which is no gain if it was one.
    droppable = [at for at, value in enumerate(outputs) if not context.keep_io or is_computed(value.name)]
    return in_halves(
        droppable if len(outputs) > 1 else [], apply, lambda at: f"without the output `{outputs[at].name}`"
    )


def drop_declarations(case: Case, context: Context) -> Edits[str]:
    """Opset imports that no node uses, the declared types of inner tensors, and weights listed as inputs."""
    model = case.model
    used = {"", "ai.onnx", *(node.domain for node in walk.all_nodes(model))}
    opaque = {name for node in walk.plugin_nodes(model) for name in node.output}

    def apply(chosen: list[str]) -> Case:
        draft = Draft(case)
        if "unused opset imports" in chosen:
            walk.retain(draft.model.opset_import, [entry.domain in used for entry in model.opset_import])
        if "declared inner types" in chosen:
            for scope in walk.scopes(draft.model):
                walk.retain(scope.value_info, [value.name in opaque for value in scope.value_info])
        if "weights listed as inputs" in chosen and model.ir_version >= 4:
            real = {port.name for port in case.inputs}
            walk.retain(draft.graph.input, [value.name in real for value in model.graph.input])
        return draft.finish(reshaped=False)

    return all_at_once(
        ["unused opset imports", "declared inner types", "weights listed as inputs"],
        apply,
        lambda what: f"without {what}",
    )
