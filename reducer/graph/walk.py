"""Ways through a model, at every depth."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

import onnx
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    TypeProto,
    ValueInfoProto,
)

Scope = GraphProto | FunctionProto
Placed = tuple[GraphProto, NodeProto]  # a node, and the graph that holds it
_Message = TypeVar("_Message", ModelProto, GraphProto, NodeProto, TypeProto)
FunctionKey = tuple[str, str, str]
RANDOM = ("RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike", "Bernoulli", "Multinomial")
DRAWING = (*RANDOM, "Dropout")  # which draws in training mode
# The commonest attributes, which are quicker to tell by their type than to look into.
WITHOUT_GRAPHS = frozenset({AttributeProto.INT, AttributeProto.INTS, AttributeProto.FLOAT, AttributeProto.TENSOR})


def key_of(node: NodeProto) -> str:
    """The name of its first output. In a tidy model, no two nodes have the same."""
    return next(filter(None, node.output), "")


def name_or_key(node: NodeProto) -> str:
    """What a failure calls it."""
    return node.name or key_of(node)


def operator_of(node: NodeProto) -> str:
    """With its domain, unless that is ONNX's own."""
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def bodies(node: NodeProto) -> list[GraphProto]:
    found: list[GraphProto] = []
    for attribute in node.attribute:
        if attribute.type in WITHOUT_GRAPHS:
            continue
        if attribute.HasField("g"):
            found.append(attribute.g)
        found += attribute.graphs
    return found


def placed(graph: GraphProto) -> Iterator[Placed]:
    """Each node with the graph that holds it. A node comes before the nodes of its bodies."""
    for node in graph.node:
        yield graph, node
        if node.attribute:
            for body in bodies(node):
                yield from placed(body)


def nodes_in(graph: GraphProto) -> list[NodeProto]:
    """At every depth, in the order of `placed`."""
    return [node for _, node in placed(graph)]


def inner_nodes(node: NodeProto) -> list[NodeProto]:
    """Those in its bodies, at every depth."""
    return [inner for body in bodies(node) for inner in nodes_in(body)]


def with_inner_nodes(node: NodeProto) -> list[NodeProto]:
    return [node, *inner_nodes(node)]


def nested(scope: Scope) -> Iterator[GraphProto]:
    for node in scope.node:
        if node.attribute:
            for body in bodies(node):
                yield body
                yield from nested(body)


def roots(model: ModelProto) -> list[Scope]:
    return [model.graph, *model.functions]


def graphs(model: ModelProto) -> list[GraphProto]:
    """The main graph, and every body in it or in a function."""
    return [model.graph, *(body for root in roots(model) for body in nested(root))]


def scopes(model: ModelProto) -> list[Scope]:
    return [*graphs(model), *model.functions]


def all_nodes(model: ModelProto) -> Iterator[NodeProto]:
    return (node for scope in scopes(model) for node in scope.node)


def all_attributes(model: ModelProto) -> Iterator[AttributeProto]:
    return (attribute for node in all_nodes(model) for attribute in node.attribute)


def all_tensors(model: ModelProto) -> Iterator[TensorProto]:
    """Every stored tensor: initializers, attributes, and the parts of sparse ones."""
    for scope in scopes(model):
        attributes = [attribute for node in scope.node for attribute in node.attribute]
        if isinstance(scope, FunctionProto):
            attributes += scope.attribute_proto
        sparse = [attribute.sparse_tensor for attribute in attributes if attribute.HasField("sparse_tensor")]
        if isinstance(scope, GraphProto):
            yield from scope.initializer
            sparse += scope.sparse_initializer
        for attribute in attributes:
            if attribute.HasField("t"):
                yield attribute.t
            yield from attribute.tensors
            sparse += attribute.sparse_tensors
        for stored in sparse:
            yield from (stored.values, stored.indices)


def as_constants(graph: GraphProto) -> list[NodeProto]:
    """Its initializers, as nodes."""
    return [onnx.helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in graph.initializer]


def initializer_names(graph: GraphProto) -> list[str]:
    return [tensor.name for tensor in graph.initializer] + [sparse.values.name for sparse in graph.sparse_initializer]


def defined(graph: GraphProto) -> list[str]:
    """The names that a graph itself defines."""
    given = dict.fromkeys([*(value.name for value in graph.input), *initializer_names(graph)])
    return [*given, *(name for node in graph.node for name in node.output if name)]


def reads(node: NodeProto) -> list[str]:
    """A node's inputs, and whatever its bodies take from outside."""
    names = [name for name in node.input if name]
    for body in bodies(node) if node.attribute else ():
        local = set(defined(body))
        inner = [*(name for child in body.node for name in reads(child)), *(value.name for value in body.output)]
        names += [name for name in inner if name not in local]
    return names


def real_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    stored = set(initializer_names(graph))
    return [value for value in graph.input if value.name not in stored]


def inputs_with_defaults(model: ModelProto) -> list[ValueInfoProto]:
    """The caller may give these other values. Before IR version 4, every weight had to be listed as an input."""
    stored = set(initializer_names(model.graph))
    return [value for value in model.graph.input if value.name in stored] if model.ir_version >= 4 else []


def tensor_type(kind: TypeProto) -> TypeProto.Tensor:
    """The tensor type itself, or the one inside a sequence or an optional."""
    if kind.HasField("sequence_type"):
        return tensor_type(kind.sequence_type.elem_type)
    if kind.HasField("optional_type"):
        return tensor_type(kind.optional_type.elem_type)
    return kind.tensor_type


def dimensions(value: ValueInfoProto) -> tuple[int, ...]:
    """-1 where dynamic."""
    dims = tensor_type(value.type).shape.dim
    return tuple(dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else -1 for dim in dims)


def count_nodes(model: ModelProto) -> int:
    """Constant nodes are weights in another form, and do not count."""
    return sum(node.op_type != "Constant" for node in all_nodes(model))


def function_key(function: FunctionProto) -> FunctionKey:
    return function.domain, function.name, function.overload


def callee(node: NodeProto) -> FunctionKey:
    return node.domain, node.op_type, node.overload


def opset(model: ModelProto, domain: str = "") -> int:
    domains = ("", "ai.onnx") if domain in ("", "ai.onnx") else (domain,)
    return next((entry.version for entry in model.opset_import if entry.domain in domains), 1)


@cache
def schema_at(op_type: str, version: int, domain: str = "") -> onnx.defs.OpSchema | None:
    try:
        found = onnx.defs.get_schema(op_type, version, "" if domain == "ai.onnx" else domain)
    except (onnx.defs.SchemaError, TypeError):
        return None
    return None if found.deprecated else found


def schema(node: NodeProto, model: ModelProto) -> onnx.defs.OpSchema | None:
    return schema_at(node.op_type, opset(model, node.domain), node.domain)


def formal(parameters: Sequence[Any], at: int) -> Any:
    """The parameter of a schema for an operand or a result. The last may be variadic."""
    return parameters[min(at, len(parameters) - 1)]


def plugin_nodes(model: ModelProto) -> list[NodeProto]:
    """Nodes that neither ONNX nor the model itself defines."""
    local = set(map(function_key, model.functions))
    known: dict[FunctionKey, bool] = {}
    found = []
    for node in all_nodes(model):
        key = callee(node)
        if key not in known:
            known[key] = key in local or schema(node, model) is not None
        if not known[key]:
            found.append(node)
    return found


def copied(message: _Message) -> _Message:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


def retain(field: Any, wanted: Iterable[bool]) -> None:
    """Delete in place, so that references to the remaining elements stay good."""
    flags = list(wanted)
    for index in reversed(range(len(flags))):
        if not flags[index]:
            del field[index]
