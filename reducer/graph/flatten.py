"""onnxruntime shows nothing inside a body, so the probe runs a copy of each in the main graph."""

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from reducer.graph import walk
from reducer.graph.names import rename_tensors

COPY = "\x1f"  # put before the name of each copied tensor


def with_bodies_exposed(model: ModelProto) -> None:
    """Append both branches of each If, and the first turn of each Loop and Scan, at every depth."""
    graph, at = model.graph, 0
    while at < len(graph.node):
        node = graph.node[at]
        at += 1
        for original in walk.bodies(node) if node.op_type in ("If", "Loop", "Scan") else ():
            body = walk.copied(original)
            local = {name for inner in (body, *walk.nested(body)) for name in walk.defined(inner)}
            rename_tensors(body, lambda name, local=local: COPY + name if name in local else name)  # type: ignore[misc]
            graph.node.extend(_first_turn(node, body))
            graph.node.extend(walk.as_constants(body))
            graph.node.extend(body.node)


def _constant(name: str, data_type: int, value: int) -> NodeProto:
    return helper.make_node("Constant", [], [name], value=helper.make_tensor("", data_type, [], [value]))


def _first_turn(node: NodeProto, body: GraphProto) -> list[NodeProto]:
    names = [value.name for value in body.input]
    if node.op_type == "Loop" and len(names) >= 2:
        carried = [helper.make_node("Identity", [start], [name]) for start, name in zip(node.input[2:], names[2:])]
        return [_constant(names[0], TensorProto.INT64, 0), _constant(names[1], TensorProto.BOOL, 1), *carried]
    settings = {attribute.name: attribute for attribute in node.attribute}
    states = len(names) - (settings["num_scan_inputs"].i if "num_scan_inputs" in settings else 0)
    axes = list(settings["scan_input_axes"].ints) if "scan_input_axes" in settings else [0] * len(names)
    steps = [helper.make_node("Identity", [start], [name]) for start, name in zip(node.input, names[:states])]
    for whole, name, axis in zip(node.input[states:], names[states:], axes):
        steps += [
            _constant(f"{name}@0", TensorProto.INT64, 0),
            helper.make_node("Gather", [whole, f"{name}@0"], [name], axis=axis),
        ]
    return steps
