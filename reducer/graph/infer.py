"""ONNX's own shape inference, and the output types that follow from it."""

from collections.abc import Callable

import onnx
from onnx import GraphProto, ModelProto, TypeProto

from reducer.graph import walk

REJECTIONS = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError, RuntimeError, IndexError)


def inferred(model: ModelProto) -> ModelProto:
    try:
        return onnx.shape_inference.infer_shapes(model, data_prop=True)
    except REJECTIONS:
        return model


def types_of(model: ModelProto) -> dict[str, TypeProto]:
    """The declared type of each tensor, at every depth."""
    found: dict[str, TypeProto] = {}
    for graph in (model.graph, *walk.nested(model.graph)):
        for value in (*graph.output, *graph.value_info, *graph.input):
            if value.type.WhichOneof("value") and (value.name not in found or value.type.tensor_type.HasField("shape")):
                found[value.name] = value.type
        for tensor in graph.initializer:
            found[tensor.name] = onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
    return found


def blank(kind: TypeProto, keep: Callable[[str], bool] | None = None) -> None:
    """Forget sizes but not the rank. With `keep`, forget only the symbols that it rejects."""
    for dim in walk.tensor_type(kind).shape.dim:
        if keep is None or (dim.dim_param and not keep(dim.dim_param)):
            dim.Clear()


def retype(model: ModelProto, fallback: Callable[[str], TypeProto | None]) -> None:
    """After an edit that may change shapes: drop what was declared, and infer each output again."""
    graphs = [model.graph, *walk.nested(model.graph)]
    opaque = {name for node in walk.plugin_nodes(model) for name in node.output}
    before = [[TypeProto.FromString(value.type.SerializeToString()) for value in graph.output] for graph in graphs]
    for graph in graphs:
        walk.retain(graph.value_info, [value.name in opaque for value in graph.value_info])
        for value in graph.output:
            if value.name not in opaque:
                value.ClearField("type")
    for node in walk.nodes_in(model.graph):
        if node.op_type in ("Loop", "Scan"):
            for body in walk.bodies(node):
                for value in body.input[2 if node.op_type == "Loop" else 0 :]:
                    blank(value.type)
    found = types_of(inferred(model))
    symbols = {dim.dim_param for value in model.graph.input for dim in walk.tensor_type(value.type).shape.dim}
    for graph, old in zip(graphs, before):
        _set_outputs(graph, [fallback(value.name) or kind for value, kind in zip(graph.output, old)], found, symbols)


def _set_outputs(graph: GraphProto, guesses: list[TypeProto], found: dict[str, TypeProto], symbols: set[str]) -> None:
    for value, guess in zip(graph.output, guesses):
        kind = found.get(value.name)
        if kind is not None and walk.tensor_type(kind).HasField("shape"):
            value.type.CopyFrom(kind)
            blank(value.type, keep=symbols.__contains__)
        elif guess.WhichOneof("value"):
            value.type.CopyFrom(guess)
            blank(value.type)
            if kind is not None and walk.tensor_type(kind).elem_type:
                walk.tensor_type(value.type).elem_type = walk.tensor_type(kind).elem_type
