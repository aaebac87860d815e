"""The precisions in which a model itself asks to be computed."""

from onnx import TensorProto

from oracles.precision import Precision
from reducer.graph import values, walk
from reducer.graph.case import Case
from reducer.graph.quantized import is_quantized
from reducer.graph.retype import TYPE_ATTRIBUTES

OF_TYPES = {TensorProto.FLOAT16: Precision.FP16, TensorProto.BFLOAT16: Precision.BF16}
INNER_TYPES = ("stash_type", "softmax_precision")  # attributes that give the type in which an operator computes


def precisions_in(case: Case) -> set[Precision]:
    """A weight that is only stored in fewer bits, and cast up before it is used, lowers none."""
    model = case.model
    types = {value.type.tensor_type.elem_type for value in (*model.graph.input, *model.graph.output)}
    types |= {one.i for one in walk.all_attributes(model) if one.name in (*TYPE_ATTRIBUTES, *INNER_TYPES)}
    computed_with = {name for node in walk.all_nodes(model) if node.op_type != "Cast" for name in node.input}
    types |= {tensor.data_type for name, tensor in values.named_tensors(model) if name in computed_with}
    found = {precision for kind, precision in OF_TYPES.items() if kind in types}
    has_tiny_floats = any(values.numpy_type(kind).startswith(("float8", "float4")) for kind in types)
    return found | {Precision.QUANTIZED} if has_tiny_floats or is_quantized(case) else found
