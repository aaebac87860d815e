"""The names and remarks in a model: which could identify its owner, and how to change them."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from google.protobuf.message import Message
from onnx import GraphProto, ModelProto, NodeProto, TensorShapeProto

from reducer.graph import walk

NEUTRAL = re.compile(r"[xytwdgfa]\d{1,6}")
NEUTRAL_DOMAIN = "local"
# Fields that no operator reads, by what to call them.
REMARKS = {
    "doc strings": ("doc_string", "denotation"),
    "metadata": (
        "metadata_props",
        "training_info",
        "quantization_annotation",
        "configuration",
        "device_configurations",
    ),
    "producer details": ("producer_name", "producer_version", "model_version"),
}


def has_neutral_name(node: NodeProto) -> bool:
    return bool(re.fullmatch(rf"{re.escape(node.op_type)}_\d{{1,6}}", node.name))


def rename_tensors(scope: walk.Scope, new: Callable[[str], str]) -> None:
    """Rename definitions and uses alike, in a scope and all its bodies."""
    for inner in (scope, *walk.nested(scope)):
        named: list[Any] = list(inner.value_info)
        lists = [names for node in inner.node for names in (node.input, node.output)]
        if isinstance(inner, GraphProto):
            named += [
                *inner.input,
                *inner.output,
                *inner.initializer,
                *(one.values for one in inner.sparse_initializer),
            ]
        else:
            lists += [inner.input, inner.output]
        for item in named:
            item.name = new(item.name)
        for names in lists:
            names[:] = [name and new(name) for name in names]


def tensor_names(model: ModelProto) -> list[str]:
    """In the order in which they first appear."""
    found: list[str] = []
    for scope in walk.scopes(model):
        if isinstance(scope, GraphProto):
            found += [
                *(value.name for value in (*scope.input, *scope.output)),
                *walk.initializer_names(scope),
            ]
        else:
            found += [*scope.input, *scope.output]
        found += [name for node in scope.node for names in (node.input, node.output) for name in names]
        found += [value.name for value in scope.value_info]
    return list(filter(None, dict.fromkeys(found)))


def named_dimensions(model: ModelProto) -> Iterator[TensorShapeProto.Dimension]:
    for scope in walk.scopes(model):
        ports = [*scope.input, *scope.output] if isinstance(scope, GraphProto) else []
        for value in (*ports, *scope.value_info):
            yield from (dim for dim in walk.tensor_type(value.type).shape.dim if dim.dim_param)


def function_attributes(model: ModelProto) -> list[str]:
    return [name for f in model.functions for name in (*f.attribute, *(one.name for one in f.attribute_proto))]


def private_names(model: ModelProto) -> list[tuple[str, str]]:
    """(kind, name) for each name that someone chose."""
    kinds = {
        "tensor": tensor_names(model),
        "dimension": [dim.dim_param for dim in named_dimensions(model)],
        "graph": [graph.name for graph in walk.graphs(model)],
        "function": [name for f in model.functions for name in (f.name, f.overload)],
        "attribute": function_attributes(model),
    }
    found = [(kind, name) for kind, names in kinds.items() for name in names if name and not NEUTRAL.fullmatch(name)]
    found += [("domain", f.domain) for f in model.functions if f.domain not in ("", NEUTRAL_DOMAIN)]
    found += [("node", node.name) for node in walk.all_nodes(model) if not has_neutral_name(node)]
    return list(dict.fromkeys(found))


def _messages(message: Message) -> Iterator[Message]:
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if isinstance(value, Message) else value:
                yield from _messages(inner)


def remarks(model: ModelProto) -> dict[str, list[tuple[Any, str]]]:
    """For each kind of remark that is present, the (message, field) pairs that hold one."""
    found: dict[str, list[tuple[Any, str]]] = {}
    kind_of = {field: kind for kind, fields in REMARKS.items() for field in fields}
    for message in _messages(model):
        for field, _ in message.ListFields():
            if field.name in kind_of:
                found.setdefault(kind_of[field.name], []).append((message, field.name))
    if model.HasField("domain"):
        found.setdefault("producer details", []).append((model, "domain"))
    declared = [
        one
        for graph in walk.graphs(model)
        for one in (*graph.initializer, *(s.values for s in graph.sparse_initializer))
    ]
    referenced = set(map(id, declared))
    if labelled := [
        (tensor, "name") for tensor in walk.all_tensors(model) if tensor.name and id(tensor) not in referenced
    ]:
        found["labels of attribute tensors"] = labelled
    known = walk.copied(model)
    known.DiscardUnknownFields()
    if known.ByteSize() != model.ByteSize():
        found["fields unknown to ONNX"] = []
    return found
