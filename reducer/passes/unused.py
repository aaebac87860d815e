"""Drop what the model does not need: dead nodes, unread inputs and weights, spare outputs and opset imports."""

from reducer.case import Case
from reducer.graph import walk
from reducer.graph.draft import Draft
from reducer.passes.edits import Context, Edits, doubtful, likely


def drop_unread(case: Case, context: Context) -> Edits[str]:
    parameters = {value.name for graph in walk.nested(case.model.graph) for value in graph.input}

    def apply(chosen: list[str]) -> Case:
        makers = case.index.maker
        siblings = {other for name in chosen if name in makers for other in makers[name].output}
        return Draft(case).finish(reshaped=False, spare=case.index.idle - set(chosen) - siblings)

    return likely(sorted(case.index.idle - parameters - {""}), apply, lambda name: f"without the unused `{name}`")


def drop_outputs(case: Case, context: Context) -> Edits[int]:
    outputs = case.model.graph.output

    def apply(chosen: list[int]) -> Case:
        draft = Draft(case)
        walk.retain(draft.graph.output, [at not in chosen for at in range(len(outputs))])
        return draft.finish(reshaped=False)

    return doubtful(
        range(len(outputs) if len(outputs) > 1 else 0),
        apply,
        lambda at: f"without the output `{outputs[at].name}`",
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

    return likely(
        ["unused opset imports", "declared inner types", "weights listed as inputs"],
        apply,
        lambda what: f"without {what}",
    )
