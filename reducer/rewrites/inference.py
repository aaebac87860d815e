"""Types of tensors, also past the onnxruntime operators at which ONNX's own inference stops."""

from collections.abc import Callable

import onnx
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from oracles.sample import Array
from reducer.graph import infer, walk
from reducer.rewrites.constants import Dims

SETTING_ELEMENTS = 64  # a constant vector up to this long may decide a shape
# Operators of onnxruntime, by how their first output's shape follows from their first input's.
SAME_SHAPE = (
    "BiasGelu", "FastGelu", "Gelu", "LayerNormalization", "QuickGelu", "RotaryEmbedding",
    "SimplifiedLayerNormalization", "SkipLayerNormalization", "SkipSimplifiedLayerNormalization",
)  # fmt: skip
ATTENTIONS = ("Attention", "GroupQueryAttention", "MultiHeadAttention")
PRODUCTS = ("DynamicQuantizeMatMul", "FusedMatMul", "MatMulIntegerToFloat")


def dims_of(kind: TypeProto | None) -> Dims | None:
    if kind is None or not kind.tensor_type.HasField("shape"):
        return None
    dims = kind.tensor_type.shape.dim
    return tuple(dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None for dim in dims)


def is_fixed(dims: Dims | None) -> bool:
    return dims is not None and None not in dims


def node_types(
    node: NodeProto,
    schema: onnx.defs.OpSchema,
    opset: int,
    type_of: Callable[[str], TypeProto | None],
    value_of: Callable[[str], Array | None],
) -> dict[str, TypeProto]:
    """The types of one standard node's outputs. Raises one of `infer.REJECTIONS` if the node is wrong."""
    known = {name: kind for name in walk.reads(node) if (kind := type_of(name)) is not None}
    inputs = list(filter(None, node.input))
    if not all(name in known for name in inputs):
        return {}
    settings = [name for name in inputs if _may_be_setting(dims_of(known[name]))]
    data = {name: numpy_helper.from_array(array) for name in settings if (array := value_of(name)) is not None}
    imports = [helper.make_opsetid("", opset)]
    found = onnx.shape_inference.infer_node_outputs(
        schema, node, {**known, "": TypeProto()}, data, opset_imports=imports
    )
    return {name: kind for name, kind in found.items() if name and kind.WhichOneof("value")}


def _may_be_setting(dims: Dims | None) -> bool:
    return dims == () or (dims is not None and len(dims) == 1 and (dims[0] or 0) <= SETTING_ELEMENTS)


def without_declared_sizes(model: ModelProto, outputs: bool) -> ModelProto:
    bare = walk.copied(model)
    for depth, graph in enumerate(walk.graphs(bare)):
        for value in (*graph.value_info, *(graph.output if outputs or depth else ())):
            infer.blank(value.type)
    return bare


def has_stale_sizes(model: ModelProto) -> bool:
    """Whether a size that follows a dynamic input is declared as fixed, as it is after editing the inputs."""
    symbols = {dim.dim_param for value in model.graph.input for dim in value.type.tensor_type.shape.dim} - {""}
    if not symbols:
        return False
    declared = infer.types_of(model)
    derived = infer.types_of(infer.inferred(without_declared_sizes(model, outputs=True)))
    return any(
        dim.dim_param in symbols and size is not None
        for name, kind in derived.items()
        for dim, size in zip(kind.tensor_type.shape.dim, dims_of(declared.get(name)) or ())
    )


def complete(types: dict[str, TypeProto], model: ModelProto, value_of: Callable[[str], Array | None]) -> None:
    """Add what follows from the outputs of onnxruntime's operators and of an old Reshape, in one pass."""
    for node in walk.nodes_in(model.graph):
        if all(dims_of(types.get(name)) is not None for name in node.output if name):
            continue
        schema = walk.schema(node, model)
        try:
            found = node_types(node, schema, walk.opset(model), types.get, value_of) if schema else _fused(node, types)
        except infer.REJECTIONS:
            continue
        if node.op_type == "Reshape" and dims_of(found.get(node.output[0])) is None:
            found = _reshaped(node, types)
        types.update((name, kind) for name, kind in found.items() if name and dims_of(types.get(name)) is None)


def _reshaped(node: NodeProto, types: dict[str, TypeProto]) -> dict[str, TypeProto]:
    """Before opset 14, ONNX's inference does not take the rank from the length of a computed shape."""
    element = types.get(node.input[0], TypeProto()).tensor_type.elem_type
    length = dims_of(types.get(node.input[-1])) if len(node.input) == 2 else None
    if not element or not length or length[0] is None:
        return {}
    return {node.output[0]: helper.make_tensor_type_proto(element, [None] * length[0])}


def _fused(node: NodeProto, types: dict[str, TypeProto]) -> dict[str, TypeProto]:
    kinds = [types.get(name, TypeProto()) for name in node.input]
    if node.domain not in ("", "com.microsoft") or not kinds:
        return {}
    make = helper.make_tensor_type_proto
    element, dims = kinds[0].tensor_type.elem_type, dims_of(kinds[0])
    if node.op_type == "EmbedLayerNormalization" and len(kinds) > 2:
        hidden = make(kinds[2].tensor_type.elem_type, [None, None, (dims_of(kinds[2]) or [None])[-1]])
        return dict(zip(node.output, [hidden, make(TensorProto.INT32, [None]), hidden]))
    if node.op_type == "MatMulIntegerToFloat" and len(kinds) > 2:
        element = kinds[2].tensor_type.elem_type
    if not element:
        return {}
    if node.op_type in SAME_SHAPE:
        return dict.fromkeys([*node.output[:1], *node.output[3:]], kinds[0])
    if node.op_type in ("FusedConv", "FusedGemm"):
        return {node.output[0]: make(element, dims and [None] * len(dims))}
    if node.op_type in ATTENTIONS:
        return {node.output[0]: make(element, [None] * 3)}
    if node.op_type == "MatMulNBits":
        width = next((attribute.i for attribute in node.attribute if attribute.name == "N"), None)
        return {node.output[0]: make(element, dims and [*dims[:-1], width])}
    if node.op_type in PRODUCTS:
        ranks = [len(dims_of(kind) or ()) for kind in kinds[:2]]
        return {node.output[0]: make(element, [None] * max(ranks) if min(ranks) > 1 else None)}
    return {}
