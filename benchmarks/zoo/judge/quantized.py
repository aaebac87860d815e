"""What a model's quantization means for the judge."""

import numpy as np
import onnx
from onnx import numpy_helper

from benchmarks.zoo.graphs import all_nodes
from benchmarks.zoo.judge.closeness import magnitude

FLOAT_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# Each with the places of its weights and their zero point. The zero point of the activations is third in all.
INTEGER_PRODUCTS = {
    "ConvInteger": (1, 3),
    "MatMulInteger": (1, 3),
    "QGemm": (3, 5),
    "QLinearConv": (3, 5),
    "QLinearMatMul": (3, 5),
}
MOVERS = ("Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


def quantizes(model: onnx.ModelProto) -> bool:
    return any(node.op_type in ("QuantizeLinear", "DynamicQuantizeLinear") for node in all_nodes(model))


def quantized_products(model: onnx.ModelProto) -> int:
    nodes, dequantized = all_nodes(model), set()
    for node in nodes:
        if node.op_type == "DequantizeLinear" or (node.op_type in MOVERS and node.input[0] in dequantized):
            dequantized.add(node.output[0])
    return sum(
        node.op_type in INTEGER_PRODUCTS or (node.op_type in FLOAT_PRODUCTS and dequantized.issuperset(node.input[:2]))
        for node in nodes
    )


def avoid_saturation(model: onnx.ModelProto) -> None:
    """Without VNNI, onnxruntime sums products of uint8 and int8 in 16 bits. So the weights become uint8."""
    signed = {weight.name: weight for weight in model.graph.initializer if weight.data_type == onnx.TensorProto.INT8}
    shifted = {}
    for node in all_nodes(model):
        places = INTEGER_PRODUCTS.get(node.op_type)
        if not places or len(node.input) <= places[1] or node.input[2] in signed:
            continue
        if all(node.input[place] in signed for place in places):
            for place in places:
                values = numpy_helper.to_array(signed[node.input[place]]).astype(int) + 128
                node.input[place] += "@unsigned"
                shifted[node.input[place]] = np.asarray(values, np.uint8)
    model.graph.initializer.extend(numpy_helper.from_array(values, name) for name, values in shifted.items())


def dequantized_steps(model: onnx.ModelProto) -> dict[str, float]:
    weights = {weight.name: weight for weight in model.graph.initializer}
    return {
        node.output[0]: float(numpy_helper.to_array(weights[node.input[1]]).max())
        for node in model.graph.node
        if node.op_type == "DequantizeLinear" and node.input[1] in weights
    }


def likely_step(tensor: np.ndarray) -> float:
    """Of a tensor of a quantized model that has no scale of its own. Indices and sizes have none."""
    if tensor.dtype in (np.int8, np.uint8):
        return 1
    return magnitude(tensor) / 127 if tensor.dtype.kind == "f" or tensor.dtype == np.int32 else 0
