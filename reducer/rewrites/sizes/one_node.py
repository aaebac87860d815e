"""What follows for the outputs of one node that has no body."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import onnx
from onnx import TypeProto, helper, numpy_helper

from reducer.graph import infer, walk
from reducer.rewrites.sizes.algebra import ZERO
from reducer.rewrites.sizes.computing import COMPUTING
from reducer.rewrites.sizes.elements import elements
from reducer.rewrites.sizes.fused import FUSED
from reducer.rewrites.sizes.known import Known, Need, NotKnown, Operands, of_data
from reducer.rewrites.sizes.moving import MOVING
from reducer.rewrites.sizes.terms import Term, term, unknown

DERIVATIONS = {**MOVING, **COMPUTING}
# They take a tensor of any shape and any values.
TOTAL = frozenset({
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Bernoulli", "BitwiseNot", "Cast", "CastLike", "Ceil",
    "Celu", "Clip", "Cos", "Cosh", "Dropout", "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish",
    "Identity", "IsInf", "IsNaN", "LeakyRelu", "Log", "Mish", "Neg", "NonZero", "Not", "RandomNormalLike",
    "RandomUniformLike", "Reciprocal", "Relu", "Round", "Selu", "Shape", "Shrink", "Sigmoid", "Sign", "Sin", "Sinh",
    "Size", "Softplus", "Softsign", "Sqrt", "Swish", "Tan", "Tanh", "ThresholdedRelu",
    "com.microsoft.Gelu", "com.microsoft.QuickGelu",
})  # fmt: skip
# They take any sizes and values, given the right rank and constant settings.
TOTAL_BY_RANK = ("CumSum", "EyeLike", "LogSoftmax", "LpNormalization", "Softmax", "Transpose", "Trilu", "Unsqueeze")


class Derived(NamedTuple):
    outputs: list[Known]
    needs: list[Need]
    rejection: str = ""  # what ONNX's own inference finds wrong with the node


def derive(node: Operands, imports: Sequence[onnx.OperatorSetIdProto]) -> Derived:
    operator, outputs, rejection = walk.operator_of(node.node), list[Known](), ""
    try:
        outputs = _by_onnx(node, imports) if node.schema else []
    except infer.REJECTIONS as error:
        rejection = str(error)
        node.need(ZERO, "its operands are wrong")
    outputs += [Known()] * (len(node.node.output) - len(outputs))
    outputs = [known if known.kind else _typed_like_an_input(node, at) for at, known in enumerate(outputs)]
    is_derived = False
    with suppress(NotKnown):
        if node.schema and operator in DERIVATIONS:
            shapes = DERIVATIONS[operator](node)
            outputs[: len(shapes)] = [Known(known.element, shape) for known, shape in zip(outputs, shapes)]
            is_derived = True
        elif operator in FUSED:
            fused = FUSED[operator](node)[: len(outputs)]
            outputs[: len(fused)] = fused
    if not is_derived and not _cannot_fail(node):
        node.need(ZERO, "it is not known which operands it takes")
    outputs = [known if known.container else of_data(known.element, known.shape) for known in outputs]
    with suppress(NotKnown):
        if node.schema and len(outputs) == 1:
            outputs = [Known(outputs[0].element, outputs[0].shape, elements(node, outputs[0]))]
    return Derived(outputs, node.needs, rejection)


def _typed_like_an_input(node: Operands, at: int) -> Known:
    """For where ONNX's inference gives up."""
    if node.schema and node.schema.outputs and node.schema.inputs:
        wanted = walk.formal(node.schema.outputs, at).type_str
        for position, known in enumerate(node.inputs):
            if known and known.element and walk.formal(node.schema.inputs, position).type_str == wanted:
                return Known(known.element)
    return Known()


def _cannot_fail(node: Operands) -> bool:
    """A node with fixed shapes and no integers from the data fails in every run or in none, so any check tells."""
    operator, given = walk.operator_of(node.node), [known for known in node.inputs if known]
    if any(known.container or known.element in (0, onnx.TensorProto.STRING) for known in given):
        return False
    if operator in TOTAL:
        return True
    if operator in TOTAL_BY_RANK:
        return all(known.shape is not None for known in given) and all(one.constant is not None for one in given[1:])
    is_fixed = all(known.dims is not None and None not in known.dims for known in given)
    is_plain = all("float" in known.dtype.name or known.constant is not None for known in given)
    return is_fixed and is_plain and operator not in DERIVATIONS and (node.schema is not None or operator in FUSED)


def _by_onnx(node: Operands, imports: Sequence[onnx.OperatorSetIdProto]) -> list[Known]:
    """ONNX passes on the name of a size that an operator leaves alone, so each term gets one."""
    assert node.schema
    names: dict[Term, str] = {}
    types, data = {"": TypeProto()}, {}
    for name, known in zip(node.node.input, node.inputs):
        if known is None:
            continue
        if known.kind is None:
            return []
        types[name] = known.kind
        if known.shape and known.dims and None in known.dims:
            dims = [names.setdefault(x, f"s{len(names)}") if n is None else n for x, n in zip(known.shape, known.dims)]
            types[name] = helper.make_tensor_type_proto(known.element, dims)
        if known.constant is not None:
            data[name] = numpy_helper.from_array(known.constant)
    found = onnx.shape_inference.infer_node_outputs(node.schema, node.node, types, data, opset_imports=list(imports))
    if node.node.op_type == "SplitToSequence" and node.has(1) and not node.attribute("keepdims"):
        for kind in found.values():  # on whose rank ONNX and onnxruntime disagree
            walk.tensor_type(kind).ClearField("shape")
    terms = {name: size for size, name in names.items()}
    return [of_type(found.get(name), terms) if name else Known() for name in node.node.output]


def of_type(kind: TypeProto | None, terms: dict[str, Term]) -> Known:
    """A size that is neither fixed nor among `terms` may be anything."""
    if kind is None or not kind.WhichOneof("value"):
        return Known()
    if not kind.HasField("tensor_type"):
        container = walk.copied(kind)
        infer.blank(container, keep=lambda _: False)
        return Known(container=container)
    tensor = kind.tensor_type
    if not tensor.HasField("shape"):
        return Known(tensor.elem_type)
    sizes = (
        term(dim.dim_value) if dim.HasField("dim_value") and dim.dim_value >= 0 else terms.get(dim.dim_param)
        for dim in tensor.shape.dim
    )
    return Known(tensor.elem_type, tuple(size or unknown() for size in sizes))
