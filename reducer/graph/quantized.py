"""Which products read quantized operands. That is what tells a builder to run them in INT8, or in fewer bits."""

import re

from reducer.graph.case import Case
from reducer.graph.walk import all_nodes, operator_of

PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum")
MOVES = ("Transpose", "Reshape", "Identity", "Cast", "Flatten", "Squeeze", "Unsqueeze")
QUANTIZERS = ("QuantizeLinear", "DynamicQuantizeLinear", "DynamicQuantizeMatMul")
DEQUANTIZERS = ("DequantizeLinear", "com.microsoft.DequantizeLinear")
# Products that are quantized in themselves, with the number of such operands.
OF_INTEGERS = {
    **dict.fromkeys(("ConvInteger", "MatMulInteger", "QLinearConv", "QLinearMatMul", "com.microsoft.QGemm"), 2),
    **dict.fromkeys(("com.microsoft.DynamicQuantizeMatMul", "com.microsoft.MatMulIntegerToFloat"), 2),
    "com.microsoft.MatMulNBits": 1,
}
OF_INTEGERS_BY_NAME = re.compile(r"^Q(?:Linear|Attention|Ordered|MoE|Gemm)|Integer|NBits|Bnb4|DynamicQuantize|FP\d")


def quantizes_activations(case: Case) -> bool:
    """In such a model, a right rounding may move a value by a whole step."""
    return any(node.op_type in QUANTIZERS for node in all_nodes(case.model))


def is_quantized(case: Case) -> bool:
    """Weights alone count too: a runtime may quantize what they are multiplied with."""
    fused = (node for node in all_nodes(case.model) if OF_INTEGERS_BY_NAME.search(node.op_type))
    return quantizes_activations(case) or any(fused) or bool(quantized_operands(case))


def quantized_operands(case: Case) -> dict[str, list[str]]:
    """For each product that has any, by its key: the key of the node that dequantizes each such operand."""
    found = {}
    for key, node in case.index.by_key.items():
        operator = operator_of(node)
        if operator in OF_INTEGERS:
            found[key] = [key] * OF_INTEGERS[operator]
        elif operator in PRODUCTS and (sources := list(filter(None, (_dequantizer(case, x) for x in node.input[:2])))):
            found[key] = sources
    return found


def _dequantizer(case: Case, name: str) -> str:
    maker = case.index.maker.get(name)
    while maker is not None and operator_of(maker) in MOVES:
        maker = case.index.maker.get(maker.input[0])
    return maker.output[0] if maker is not None and operator_of(maker) in DEQUANTIZERS else ""
