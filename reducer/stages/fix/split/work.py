"""A node's arithmetic at the profile's opt: the multiplications of a product, and else the elements that it touches."""

import math
from collections.abc import Callable

from onnx import NodeProto

from reducer.graph import walk
from reducer.rewrites.node_attributes import attribute_of
from reducer.rewrites.sizes.bodies import only_item
from reducer.stages.fix.split.tensors import LARGEST, Tensors

Shape = tuple[int, ...]
RELABELLING = ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity", "Constant", "Shape", "Size")
PICKING = ("Gather", "GatherElements", "GatherND", "Slice")  # they read only what they give


def _last(shape: Shape, back: int = 1) -> int:
    return shape[-back] if len(shape) >= back else 1


def _convolution(node: NodeProto, operands: list[Shape], result: Shape) -> int:
    kernel = operands[3 if node.op_type.startswith("QLinear") else 1]
    return math.prod(operands[0] if "Transpose" in node.op_type else result) * math.prod(kernel[1:])


def _matrices(node: NodeProto, operands: list[Shape], result: Shape) -> int:
    return math.prod(result) * _last(operands[0], 2 if attribute_of(node, None, "transA") else 1)


def _einsum(node: NodeProto, operands: list[Shape], result: Shape) -> int:
    equation = str(attribute_of(node, None, "equation", "")).replace(" ", "")
    sizes: dict[str, int] = {}
    for letters, shape in zip(equation.partition("->")[0].split(","), operands):
        before, _, after = letters.partition("...")
        end = len(shape) - len(after)
        for letter, size in [
            *zip(before, shape),
            *zip(after, shape[end:]),
            ("...", math.prod(shape[len(before) : end])),
        ]:
            sizes[letter] = max(size, sizes.get(letter, 0))
    return math.prod(sizes.values())


def _attention(node: NodeProto, operands: list[Shape], result: Shape) -> int:
    """onnxruntime's also projects its input, by the matrix that is its second operand."""
    if len(operands[1]) == 2:
        return math.prod(result[:-1]) * math.prod(operands[1]) + 2 * math.prod(result) * _last(result, 2)
    return 2 * math.prod(result) * _last(operands[1] or result, 2)


def _recurrence(node: NodeProto, operands: list[Shape], result: Shape) -> int:
    return math.prod(operands[0][:2]) * (math.prod(operands[1]) + math.prod(operands[2]))


# By a word in the operator's name, so that quantized and fused forms count too.
PRODUCTS: dict[str, Callable[[NodeProto, list[Shape], Shape], int]] = {
    "Conv": _convolution,
    **dict.fromkeys(("MatMul", "Gemm"), _matrices),
    "Einsum": _einsum,
    "Attention": _attention,
    **dict.fromkeys(("LSTM", "GRU", "RNN"), _recurrence),
}
MOST_OPERANDS = 4  # that those look at


def holds_a_product(node: NodeProto) -> bool:
    return any(word in inner.op_type for inner in walk.with_inner_nodes(node) for word in PRODUCTS)


def work_of(node: NodeProto, tensors: Tensors) -> int:
    if bodies := walk.bodies(node):
        return (_turns(node, tensors) or 1) * max(
            sum(work_of(inner, tensors) for inner in body.node) for body in bodies
        )
    if node.op_type in RELABELLING:
        return 0
    result = tensors.usual_shape(walk.key_of(node))
    count = next((count for word, count in PRODUCTS.items() if word in node.op_type), None)
    operands = [tensors.usual_shape(name) if name else () for name in [*node.input, *[""] * MOST_OPERANDS]]
    if count:
        return count(node, operands, result)
    return math.prod(result) if node.op_type in PICKING else max(math.prod(result), math.prod(operands[0]))


def is_guessed(node: NodeProto, tensors: Tensors) -> bool:
    """Whether `work_of` had to count a size of one of its products, or the turns of a loop, as 1."""
    products = [inner for inner in walk.with_inner_nodes(node) if holds_a_product(inner)]
    return any(
        _turns(one, tensors) is None if walk.bodies(one) else walk.key_of(one) in tensors.guessed for one in products
    )


def _turns(node: NodeProto, tensors: Tensors) -> int | None:
    """The most that its body runs. None where nothing bounds that."""
    if node.op_type == "Scan":
        axis = (attribute_of(node, None, "scan_input_axes") or [0])[-1]
        shape = tensors.usual_shape(node.input[-1])
        return shape[axis] if -len(shape) <= axis < len(shape) else None
    if node.op_type == "Loop":
        most = only_item(tensors.at_opt.of(node.input[0]), 0, math.inf).rough.high
        return int(most) if most < LARGEST else None
    return 1
