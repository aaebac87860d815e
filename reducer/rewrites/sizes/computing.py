"""The shapes of operators that compute, and what each needs in order to run."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np
from onnx import NodeProto

from reducer.graph.walk import operator_of
from reducer.rewrites.node_attributes import attribute_of
from reducer.rewrites.sizes import algebra
from reducer.rewrites.sizes.algebra import ONE, ZERO, at_least, ceil_divided, equal, floor_divided, maximum, rounded_to
from reducer.rewrites.sizes.known import Known, NotKnown, Operands, Shape, from_front, replaced
from reducer.rewrites.sizes.moving import Derivation, as_size, broadcast
from reducer.rewrites.sizes.terms import Term, term, unknown

FLOAT32 = np.dtype(np.float32)
BROADCASTING = (
    "Add", "And", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal", "Greater", "GreaterOrEqual", "Less",
    "LessOrEqual", "Max", "Mean", "Min", "Mul", "Or", "Pow", "PRelu", "Sub", "Sum", "Where", "Xor",
)  # fmt: skip
POOLS = ("AveragePool", "LpPool", "MaxPool")
SUMS = ("ReduceSum", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare")  # they have a result for no elements
REDUCTIONS = (*SUMS, "ReduceMax", "ReduceMin", "ReduceMean", "ReduceLogSum", "ReduceLogSumExp")


def _elementwise(node: Operands) -> list[Shape]:
    if node.version < 7:  # before it, operators broadcast otherwise
        raise NotKnown
    return [broadcast(node, *(node.shape(at) for at in range(len(node.inputs))))]


def _division(node: Operands) -> list[Shape]:
    divisors = node.input(1).items
    if "float" not in node.input(1).dtype.name:
        claim = ZERO if divisors is None else algebra.all_of(1 - equal(item, 0) for item in divisors.flat)
        node.need(claim, "an integer may be divided by zero", of_values=True)
    return _elementwise(node)


def product_shape(node: Operands, a: Shape, b: Shape) -> Shape:
    if not a or not b:
        raise NotKnown
    node.need(equal(a[-1], b[max(-2, -len(b))]), "the sizes of its operands may not fit", is_certain=True)
    return (*broadcast(node, a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def gemm(node: Operands) -> list[Shape]:
    operands = []
    for at, side in enumerate("AB"):
        *batch, rows, columns = node.shape(at, 2)
        operands.append((*batch, columns, rows) if node.attribute(f"trans{side}") else (*batch, rows, columns))
    shape = product_shape(node, *operands)
    if node.has(2):
        node.need_equal(shape, broadcast(node, shape, node.shape(2)))
    return [shape]


def _einsum(node: Operands) -> list[Shape]:
    given, arrow, result = node.attribute("equation").replace(" ", "").replace("...", ".").partition("->")
    sizes: dict[str, Shape] = {}
    for at, letters in enumerate(given.split(",")):
        rest = node.shape(at, len(letters.replace(".", "")))
        for position, letter in enumerate(letters):
            count = len(rest) - len(letters[position + 1 :]) if letter == "." else 1
            sizes[letter], rest = broadcast(node, sizes.get(letter, ()), rest[:count]), rest[count:]
    if not arrow:
        result = "".join(sorted(letter for letter in sizes if letter == "." or given.count(letter) == 1))
    return [tuple(size for letter in result for size in sizes.get(letter, ()))]


def _reduction(node: Operands) -> list[Shape]:
    shape, picks = node.shape(), node.node.op_type.startswith("Arg")
    axes = [node.axis()] if picks else from_front(node.numbers(1, "axes"), len(shape))
    if not axes and not node.attribute("noop_with_empty_axes"):
        axes = list(range(len(shape)))
    if node.node.op_type not in SUMS:
        node.need_some(shape)
    kept = node.attribute("keepdims")
    return [tuple(ONE if axis in axes else size for axis, size in enumerate(shape) if kept or axis not in axes)]


def _window(node: Operands, kernel: Sequence[Term], at: int) -> tuple[Term, int, int, int]:
    """Along one spatial axis: the window's span, the stride, and the padding before and after."""
    count = len(kernel)
    strides, dilations = (node.attribute(name) or [1] * count for name in ("strides", "dilations"))
    pads = node.attribute("pads") or [0] * 2 * count
    if {len(strides), len(dilations), len(pads) / 2, len(node.shape()) - 2} != {count} or min(strides) < 1:
        raise NotKnown
    return (kernel[at] - 1) * dilations[at] + 1, strides[at], pads[at], pads[count + at]


def _positions(node: Operands, kernel: Sequence[Term]) -> Shape:
    node.need_some(node.shape())
    found = []
    for at, size in enumerate(node.shape()[2:]):
        span, stride, before, after = _window(node, kernel, at)
        if node.attribute("auto_pad", "").startswith("SAME"):
            is_dilated_pool = "Pool" in node.node.op_type and span != kernel[at]  # on which runtimes disagree
            found.append(unknown() if is_dilated_pool else ceil_divided(size, stride))
            continue
        room = size + (before + after) - span
        node.need(at_least(room, 0), "its operand may be smaller than its window")
        last = floor_divided(room, stride)
        if node.attribute("ceil_mode"):
            last = algebra.minimum(ceil_divided(room, stride), floor_divided(size + (before - 1), stride))
        if "Pool" in node.node.op_type:  # onnxruntime may pool a window that is larger than the operand
            last = algebra.where(at_least(room, 0), last, unknown(-1, 0))
        found.append(maximum(last + 1, 0))
    return tuple(found)


def convolution(node: Operands, weights: int = 1) -> list[Shape]:
    shape, kernel = node.shape(0, 3), node.shape(weights, 3)
    node.need_equal([shape[1]], [kernel[1] * node.attribute("group", 1)])
    return [(shape[0], kernel[0], *_positions(node, kernel[2:]))]


def _transposed_convolution(node: Operands) -> list[Shape]:
    shape, kernel = node.shape(0, 3), node.shape(1, 3)
    if node.attribute("output_shape") or node.attribute("auto_pad").startswith("SAME"):
        raise NotKnown
    node.need_some(shape)
    node.need_equal([shape[1]], [kernel[0]])
    sizes = []
    for at, extra in zip(range(len(shape) - 2), node.attribute("output_padding") or repeat(0)):
        span, stride, before, after = _window(node, kernel[2:], at)
        sizes.append((shape[2 + at] - 1) * stride + span + (extra - before - after))
    node.need_some(sizes)
    return [(shape[0], kernel[1] * node.attribute("group"), *(maximum(size, 0) for size in sizes))]


def lacks_batch_axis(node: NodeProto, rank: int) -> bool:
    """Whether it is a pool that PyTorch would take, and ONNX does not."""
    return operator_of(node) in POOLS and rank == 1 + len(attribute_of(node, None, "kernel_shape", []))


def _pool(node: Operands) -> list[Shape]:
    if lacks_batch_axis(node.node, len(node.shape())):
        batched = Known(node.input(0).element, (ONE, *node.shape()))
        return [shape[1:] for shape in _pool(replace(node, inputs=[batched]))]
    kernel = [term(size) for size in node.attribute("kernel_shape", [])]
    return [(*node.shape(0, 3)[:2], *_positions(node, kernel))] * 2


def _global_pool(node: Operands) -> list[Shape]:
    node.need_some(node.shape())
    return [(*node.shape(0, 3)[:2], *[ONE] * (len(node.shape()) - 2))]


def _resize(node: Operands) -> list[Shape]:
    sizes = list(node.shape())
    axes = from_front(node.attribute("axes") or range(len(sizes)), len(sizes))
    is_special = node.attribute("keep_aspect_ratio_policy", "stretch") != "stretch"
    if is_special or (not node.has(3) and node.attribute("coordinate_transformation_mode") == "tf_crop_and_resize"):
        raise NotKnown
    scales = [] if node.items(3) else node.items(2 if node.version > 10 else 1, "scales")
    scaled = (rounded_to(FLOAT32, rounded_to(FLOAT32, sizes[axis]) * scale) for axis, scale in zip(axes, scales))
    wanted = node.items(3) or [
        sizes[axis] if scale == ONE else algebra.floor(size) for axis, scale, size in zip(axes, scales, scaled)
    ]
    if len(wanted) != len(axes):
        raise NotKnown
    node.need_some([*sizes, *wanted])
    for axis, size in zip(axes, wanted):
        sizes[axis] = as_size(node, size)
    return [tuple(sizes)]


def _by_channel(node: Operands) -> list[Shape]:
    """Normalizations whose other operands have a value for each channel."""
    shape = node.shape(0, 2)
    node.need_some(shape)
    for at in range(1, len(node.inputs)):
        node.need_equal(shape[1:2], node.shape(at))
    return [shape, shape[1:2], shape[1:2]]


def layer_normalization(node: Operands) -> list[Shape]:
    shape, axis = node.shape(), node.axis(-1)
    node.need_some(shape)
    for at in filter(node.has, (1, 2)):
        node.need_equal(shape, broadcast(node, shape, node.shape(at)))
    means = (*shape[:axis], *[ONE] * (len(shape) - axis))
    return [shape, means, means]


def _quantization(node: Operands) -> list[Shape]:
    shape, scale = node.shape(), node.shape(1)
    if node.attribute("block_size"):
        axis = node.axis(1)
        node.need_equal(replaced(shape, axis, ceil_divided(shape[axis], node.attribute("block_size"))), scale)
    elif algebra.product(scale) != ONE:
        node.need_equal([shape[node.axis(1)]], scale)
    return [shape]


def _recurrent(node: Operands) -> list[Shape]:
    if node.attribute("layout"):
        raise NotKnown
    (steps, batch, *features), (directions, _, hidden, *_) = node.shape(0, 3), node.shape(2, 3)
    node.need_some(node.shape())
    node.need_equal(features, node.shape(1)[2:])
    if node.has(4):
        node.need(ZERO, "a length may pass that of the sequence")
    for at in filter(node.has, (5, 6)):
        node.need_equal(node.shape(at), (directions, batch, hidden))
    return [(steps, directions, batch, hidden), *[(directions, batch, hidden)] * 2]


def _fourier_transform(node: Operands) -> list[Shape]:
    """ONNX's own inference keeps the number of samples where the length is not a constant."""
    shape, is_inverse, is_onesided = node.shape(0, 2), node.attribute("inverse"), node.attribute("onesided")
    (axis,) = from_front(node.numbers(2) or [node.attribute("axis", -2)], len(shape))
    natural = (shape[axis] - 1) * 2 if is_inverse and is_onesided else shape[axis]
    length = as_size(node, node.item(1) if node.has(1) else natural)
    node.need_some([*shape, length])
    results = floor_divided(length, 2) + 1 if is_onesided and not is_inverse else length
    return [(*replaced(shape, axis, results)[:-1], term(1 if is_inverse and is_onesided else 2))]


def _short_time_transform(node: Operands) -> list[Shape]:
    batch, samples, *_ = node.shape(0, 2)
    length = node.item(3) if node.has(3) else node.shape(2, 1)[0]
    node.need(at_least(samples, length), "its operand may be smaller than its window")
    frames = maximum(floor_divided(samples - length, node.item(1)) + 1, 0)
    return [(batch, frames, floor_divided(length, 2) + 1 if node.attribute("onesided") else length, term(2))]


def with_heads(shape: Shape, heads: int) -> Shape:
    """As [batch, heads, tokens, width], which it may be already."""
    return shape if len(shape) == 4 else (shape[0], term(heads), shape[1], floor_divided(shape[2], heads))


def _attention(node: Operands) -> list[Shape]:
    """ONNX's own inference adds no dynamic sizes, and so loses the cache's length."""
    counts = (node.attribute(name, 1) for name in ("q_num_heads", "kv_num_heads", "kv_num_heads"))
    query, key, value = (with_heads(node.shape(at, 3), heads) for at, heads in enumerate(counts))
    total = key[2] + (node.shape(4, 4)[2] if node.has(4) else 0)
    node.need_some([*query, *key, *value])
    node.need_equal([query[0], query[3], *key[:3]], [key[0], key[3], *value[:3]])
    if node.has(6) or any(size.constant is None for size in (query[1], query[3], key[1], value[3])):
        node.need(ZERO, "its heads or its lengths may not fit")
    if node.has(3):
        scores = (*query[:3], total)
        node.need_equal([*scores, *scores[2:]], [*broadcast(node, scores, node.shape(3)), *node.shape(3, 2)[-2:]])
    for at, new in ((4, key), (5, value)) if node.has(4) else ():
        node.need_equal(node.shape(at), replaced(new, 2, total - key[2]))
    result = (*query[:3], value[3]) if len(node.shape()) == 4 else (query[0], query[2], query[1] * value[3])
    return [result, replaced(key, 2, total), replaced(value, 2, total), (*query[:3], total)]


COMPUTING: dict[str, Derivation] = {
    **dict.fromkeys(BROADCASTING, _elementwise),
    **dict.fromkeys(("Div", "Mod"), _division),
    **dict.fromkeys((*REDUCTIONS, "ArgMax", "ArgMin"), _reduction),
    **dict.fromkeys(("MatMul", "MatMulInteger"), lambda node: [product_shape(node, node.shape(0), node.shape(1))]),
    **dict.fromkeys(("Conv", "ConvInteger"), convolution),
    **dict.fromkeys(POOLS, _pool),
    **dict.fromkeys(("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool"), _global_pool),
    **dict.fromkeys(("BatchNormalization", "InstanceNormalization"), _by_channel),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), layer_normalization),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), _quantization),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    "Attention": _attention,
    "ConvTranspose": _transposed_convolution,
    "DFT": _fourier_transform,
    "Einsum": _einsum,
    "Gemm": gemm,
    "QLinearConv": lambda node: convolution(node, weights=3),
    "QLinearMatMul": lambda node: [product_shape(node, node.shape(0), node.shape(3))],
    "STFT": _short_time_transform,
}
