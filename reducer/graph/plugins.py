"""Stand-ins for plugin nodes, so that onnxruntime can run the rest of a model."""

from collections.abc import Callable, Sequence
from typing import Any

from onnx import ModelProto, TensorProto, helper

from reducer.graph import walk

RUNTIME_DOMAINS = ("com.microsoft",)
# onnxruntime defines these in ONNX's own domain.
RUNTIME_OPERATORS = ("SimplifiedLayerNormalization",)


def unrunnable_nodes(model: ModelProto) -> list[walk.NodeProto]:
    """Nodes that neither ONNX, nor onnxruntime, nor the model itself defines."""
    plugins = walk.plugin_nodes(model)
    return [node for node in plugins if node.domain not in RUNTIME_DOMAINS and node.op_type not in RUNTIME_OPERATORS]


def without_plugins(model: ModelProto) -> ModelProto:
    """A model that onnxruntime can load: each plugin node gives way to ones of its declared or likeliest type."""
    plugins = set(map(walk.callee, unrunnable_nodes(model)))
    return with_stand_ins(model, lambda node: walk.callee(node) in plugins) if plugins else model


def with_stand_ins(model: ModelProto, gives_way: Callable[[walk.NodeProto], bool]) -> ModelProto:
    model = walk.copied(model)
    for graph in reversed(walk.graphs(model)):
        declared = {value.name: value for value in (*graph.value_info, *graph.output)}
        for at in reversed([at for at, node in enumerate(graph.node) if gives_way(node)]):
            node = graph.node[at]
            source = next(filter(None, node.input), "")
            del graph.node[at]
            for name in filter(None, node.output):
                kind = declared[name].type.tensor_type if name in declared else None
                dims = walk.dimensions(declared[name]) if kind and kind.HasField("shape") else None
                for step in reversed(_stand_in(name, source, kind.elem_type if kind else 0, dims, walk.opset(model))):
                    graph.node.insert(at, step)
    return model


def _stand_in(name: str, source: str, data_type: int, dims: tuple[int, ...] | None, opset: int) -> list[Any]:
    cast = helper.make_node("Cast", [f"{name}@made"], [name], to=data_type or TensorProto.FLOAT)
    if source and (dims is None or opset < 9):
        return [
            helper.make_node("Cast", [source], [name], to=data_type)
            if data_type
            else helper.make_node("Identity", [source], [name])
        ]

    def integers(label: str, items: Sequence[int]) -> Any:
        return helper.make_node(
            "Constant", [], [label], value=helper.make_tensor("", TensorProto.INT64, [len(items)], items)
        )

    # A dynamic dimension is taken to follow the same axis of the first input.
    steps, parts = [], [f"{name}@{axis}" for axis in range(len(dims or ()))]
    for axis, (part, dim) in enumerate(zip(parts, dims or ())):
        if dim >= 0 or not source:
            steps.append(integers(part, [abs(dim)]))
        else:
            steps += [integers(f"{part}at", [axis]), helper.make_node("Shape", [source], [f"{part}of"])]
            steps.append(helper.make_node("Gather", [f"{part}of", f"{part}at"], [part]))
    steps.append(
        helper.make_node("Concat", parts, [f"{name}@shape"], axis=0) if parts else integers(f"{name}@shape", [])
    )
    return [*steps, helper.make_node("ConstantOfShape", [f"{name}@shape"], [f"{name}@made"]), cast]
