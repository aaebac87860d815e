"""The names in a model: which could identify its owner, and how to change them."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from onnx import GraphProto, ModelProto, NodeProto, TensorShapeProto, TypeProto

from reducer.graph import walk

NEUTRAL = re.compile(r"[xytwdgfa]\d{1,6}")
NEUTRAL_DOMAIN = "local"


def is_neutral(name: str | bytes) -> bool:
    """protobuf gives bytes for a name that is not UTF-8."""
    return isinstance(name, str) and bool(NEUTRAL.fullmatch(name))


def has_neutral_name(node: NodeProto) -> bool:
    return bool(re.fullmatch(rf"{re.escape(node.op_type)}_\d{{1,6}}", node.name))


def rename_tensors(scope: walk.Scope, new: Callable[[str], str]) -> None:
    """Rename definitions and uses alike, in a scope and all its bodies."""
    for inner in (scope, *walk.nested(scope)):
        named: list[Any] = list(inner.value_info)
        lists = [names for node in inner.node for names in (node.input, node.output)]
        if isinstance(inner, GraphProto):
            named += [*inner.input, *inner.output, *inner.initializer]
            named += [sparse.values for sparse in inner.sparse_initializer]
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
            found += [*(value.name for value in (*scope.input, *scope.output)), *walk.initializer_names(scope)]
        else:
            found += [*scope.input, *scope.output]
        found += [name for node in scope.node for names in (node.input, node.output) for name in names]
        found += [value.name for value in scope.value_info]
    return list(filter(None, dict.fromkeys(found)))


def named_dimensions(model: ModelProto) -> Iterator[TensorShapeProto.Dimension]:
    for scope in walk.scopes(model):
        ports = [*scope.input, *scope.output] if isinstance(scope, GraphProto) else []
        kinds = [value.type for value in (*ports, *scope.value_info)]
        typed = (node for node in scope.node if node.domain or node.op_type == "Optional")
        settings = [attribute for node in typed for attribute in node.attribute]
        kinds += [kind for attribute in settings for kind in (attribute.tp, *attribute.type_protos)]
        yield from (dim for kind in kinds for dim in _dimensions(kind) if dim.dim_param)


def _dimensions(kind: TypeProto) -> Iterable[TensorShapeProto.Dimension]:
    which = kind.WhichOneof("value")
    if which in ("tensor_type", "sparse_tensor_type"):
        return getattr(kind, which).shape.dim
    if which in ("sequence_type", "optional_type"):
        return _dimensions(getattr(kind, which).elem_type)
    return _dimensions(kind.map_type.value_type) if which == "map_type" else ()


def function_attributes(model: ModelProto) -> list[str]:
    return [name for f in model.functions for name in (*f.attribute, *(default.name for default in f.attribute_proto))]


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
