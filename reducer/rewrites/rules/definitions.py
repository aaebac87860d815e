"""An operator as the function body in its own ONNX schema."""

from collections.abc import Iterable
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TensorProto, TypeProto, helper

from reducer.graph import infer, walk
from reducer.rewrites import ANY_OPERATOR, EVERYTHING, ROUNDING, Declined, Site, Value, Writer, require, rule
from reducer.rewrites.rules.arithmetic import log_softmax

Scope = dict[str, Value | None]
# Their bodies overflow, or cancel, where a kernel does not.
UNSTABLE = ("LayerNormalization", "ReduceLogSumExp", "Softplus")
NESTED = ("NegativeLogLikelihoodLoss",)  # other definitions call these, and no builder has them


@rule(
    "definition",
    "replaces the operator with its definition in simpler ONNX operators",
    ROUNDING,
    ANY_OPERATOR,
    advice="Export at an opset from before this operator, so that the exporter writes it out.",
    passes_on=EVERYTHING,
    in_float32=True,
    spreads_nan=True,
)
def definition(op: Writer, site: Site) -> list[Value | None]:
    return _defined(op, site)


def _defined(op: Writer, site: Site) -> list[Value | None]:
    """What follows from constants and fixed sizes is worked out here: the bodies are too general to build as is."""
    schema: Any = walk.schema(site.node, op.analysis.model)
    require(schema and (schema.has_function or schema.has_context_dependent_function), "ONNX has no definition of it")
    require(site.operator not in UNSTABLE, "its definition is less accurate than a kernel")
    for name in site.attributes:
        require(name in schema.attributes, f"the attribute {name} is not in its definition")
    require(len(site.node.input) <= len(schema.inputs), "it has more inputs than its definition")
    function, is_newer = _body(schema, site)
    attributes = {name: formal.default_value for name, formal in schema.attributes.items() if formal.default_value.type}
    attributes |= {attribute.name: attribute for attribute in site.node.attribute}
    body = GraphProto(node=function.node)
    for node in walk.nodes_in(body):
        require(not node.op_type.startswith(("Sequence", "Random")), f"the definition uses {node.op_type}")
        require(node.domain in ("", site.node.domain), f"the definition uses the domain {node.domain}")
        _resolve(node, attributes)
    scope: Scope = {name: site.optional(at) for at, name in enumerate(function.input)}
    _write(op, body.node, scope, is_newer)
    return [scope.get(name) for name in function.output]


def _body(schema: Any, site: Site) -> tuple[FunctionProto, bool]:
    """The body that best fits the model's opset, and whether it is written in a later one."""
    opset = walk.opset(site.op.analysis.model, site.node.domain)
    versions = [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]
    version = max((offered for offered in versions if offered <= opset), default=min(versions))
    if version in schema.function_opset_versions:
        return FunctionProto.FromString(schema.get_function_with_opset_version(version)), version > opset
    require(all(value is None or value.type for value in site.inputs), "an input's type is not known")
    types = [(value.kind if value and value.kind else TypeProto()).SerializeToString() for value in site.inputs]
    try:
        text = schema.get_context_dependent_function_with_opset_version(version, site.node.SerializeToString(), types)
    except infer.REJECTIONS as error:
        raise Declined(str(error)) from error
    require(text, "ONNX has no definition for these inputs")
    return FunctionProto.FromString(text), version > opset


def _resolve(node: NodeProto, attributes: dict[str, AttributeProto]) -> None:
    walk.retain(node.attribute, [attribute.ref_attr_name in ("", *attributes) for attribute in node.attribute])
    for attribute in node.attribute:
        if attribute.ref_attr_name:
            name = attribute.name
            attribute.CopyFrom(attributes[attribute.ref_attr_name])
            attribute.name = name


def _write(op: Writer, nodes: Iterable[NodeProto], scope: Scope, is_newer: bool) -> None:
    for node in nodes:
        inputs = [scope.get(name) for name in node.input]
        first = inputs[0] if inputs else None
        if node.op_type == "Identity":
            scope[node.output[0]] = first
        elif node.op_type == "CastLike" and first and inputs[1]:
            scope[node.output[0]] = op.folded(op.cast(first, inputs[1].type))
        elif node.op_type == "If" and first and first.constant is not None:
            branch = helper.get_node_attr_value(node, "then_branch" if first.constant.item() else "else_branch")
            inner = scope | {tensor.name: op.constant(op.analysis.array(tensor)) for tensor in branch.initializer}
            _write(op, branch.node, inner, is_newer)
            scope.update(zip(node.output, [inner[port.name] for port in branch.output]))
        elif node.op_type == "LogSoftmax" and first and first.dims and first.type != TensorProto.DOUBLE:
            scope[node.output[0]] = log_softmax(op, first, Site(node, op).attribute("axis"))
        elif node.op_type == "Range":  # some bodies give it vectors, which only lenient runtimes take
            scalars = [op.folded(op.Reshape(bound, [])) if bound and bound.dims else bound for bound in inputs]
            scope[node.output[0]] = op.Range(*scalars)
        elif node.op_type == "Constant" and (array := op.analysis.literal(node)) is not None:
            scope[node.output[0]] = op.constant(array)
        elif is_newer:
            require(not walk.bodies(node), "the definition has bodies, and needs a later opset")
            settings = Site(node, op).attributes
            scope.update(zip(node.output, op.call(node.op_type, *inputs, outputs=len(node.output), **settings)))
        else:
            made = op.paste([node], {name: scope[name] for name in walk.reads(node) if name in scope})
            if node.op_type in NESTED:
                scope.update(zip(node.output, _defined(op, Site(op.nodes[-1], op))))
                continue
            scope.update({name: op.folded(made[name]) for name in node.output if name})
