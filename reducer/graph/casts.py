"""Let chosen nodes compute in another floating-point type, with casts where the two types meet."""

from collections.abc import Collection, Mapping

from onnx import ModelProto, NodeProto, TensorProto, helper

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft
from reducer.graph.provenance import NodeId

SUFFIXES = {TensorProto.FLOAT: "fp32", TensorProto.FLOAT16: "fp16"}
TAKE_ANY_TYPE = ("Cast", "Shape", "Size")


def with_casts(
    case: Case,
    types: Mapping[str, int],
    positions: Collection[int],
    old: TensorProto.DataType,
    new: TensorProto.DataType,
) -> Case:
    """`types` are the element types of the tensors, and `positions` are in the main graph.

    Inputs, outputs and weights keep their types. A node that cannot take the new type is left alone.
    """
    draft, origins = Draft(case), list[tuple[NodeProto, NodeId | None]]()
    nodes: list[NodeProto] = []
    twins: dict[str, str] = {}  # the same tensor in the new type
    only_twin: set[str] = set()  # not yet made in the old type

    def twin_name(name: str) -> str:
        twins[name] = f"{name}/{SUFFIXES[new]}"
        while twins[name] in case.names:
            twins[name] += "_"
        return twins[name]

    def in_new_type(name: str) -> str:
        if name not in twins:
            nodes.append(helper.make_node("Cast", [name], [twin_name(name)], draft.fresh("Cast_"), to=new))
        return twins[name]

    def in_old_type(name: str) -> None:
        if name in only_twin:
            only_twin.remove(name)
            nodes.append(helper.make_node("Cast", [twins[name]], [name], draft.fresh("Cast_"), to=old))

    for at, original in enumerate(case.index.top):
        node = walk.copied(original)
        inputs, outputs = _following(node, case.model, types, old, new) if at in positions else ([], [])
        if node.op_type in TAKE_ANY_TYPE and node.input[0] in only_twin:
            node.input[0] = twins[node.input[0]]
        elif inputs:
            for index in inputs:
                node.input[index] = in_new_type(node.input[index])
            for index in outputs:
                only_twin.add(node.output[index])
                node.output[index] = twin_name(node.output[index])
        for name in walk.reads(node):
            in_old_type(name)
        nodes.append(node)
        origins += zip(walk.with_inner_nodes(node), map(case.provenance.origin, walk.with_inner_nodes(original)))
    for port in case.outputs:
        in_old_type(port.name)
    del draft.graph.node[:]
    draft.graph.node.extend(nodes)
    draft.provenance = case.provenance.with_origins(origins)
    return draft.finish(reshaped=False)


def _following(
    node: NodeProto, model: ModelProto, types: Mapping[str, int], old: int, new: int
) -> tuple[list[int], list[int]]:
    """The operands that can have the new type, and the results that then have it too."""
    schema = walk.schema(node, model)
    if schema is None or not schema.inputs or walk.bodies(node) or node.op_type in TAKE_ANY_TYPE:
        return [], []
    spelled = f"tensor({TensorProto.DataType.Name(new).lower()})"
    free = {group.type_param_str for group in schema.type_constraints if spelled in group.allowed_type_strs}
    takes = [walk.formal(schema.inputs, at).type_str for at in range(len(node.input))]
    gives = [walk.formal(schema.outputs, at).type_str for at in range(len(node.output))]
    changed = {kind for name, kind in zip(node.input, takes) if kind in free and types.get(name) == old}
    inputs = [at for at, name in enumerate(node.input) if name and takes[at] in changed]
    outputs = [at for at, name in enumerate(node.output) if name and gives[at] in changed]
    is_clear = all(at in outputs for at, name in enumerate(node.output) if types.get(name) == old)
    is_plain = all(types.get(node.input[at]) == old for at in inputs) and "Sequence" not in node.op_type
    return (inputs, outputs) if is_clear and is_plain else ([], [])
