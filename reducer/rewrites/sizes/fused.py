"""The types and shapes of onnxruntime's own operators, which ONNX does not know."""

from collections.abc import Callable
from dataclasses import replace

from onnx import TensorProto

from reducer.rewrites.sizes.algebra import floor_divided, maximum
from reducer.rewrites.sizes.computing import (
    COMPUTING,
    convolution,
    gemm,
    layer_normalization,
    product_shape,
    with_heads,
)
from reducer.rewrites.sizes.known import Known, NotKnown, Operands, Shape
from reducer.rewrites.sizes.moving import MOVING, broadcast
from reducer.rewrites.sizes.terms import term

Fused = Callable[[Operands], list[Known]]


def _like(at: int, derive: Callable[[Operands], list[Shape]]) -> Fused:
    """With the element type of this input, also where the shapes are not known."""

    def outputs(node: Operands) -> list[Known]:
        element = node.input(at).element
        try:
            return [Known(element, shape) for shape in derive(node)]
        except NotKnown:
            return [Known(element)]

    return outputs


def _skip_normalization(node: Operands) -> list[Known]:
    first = Known(node.input(0).element, node.input(0).shape)
    return [first, Known(TensorProto.FLOAT), Known(TensorProto.FLOAT), first]


def _normalization(node: Operands) -> list[Known]:
    first, *statistics = _like(1, layer_normalization)(node)
    return [first, *(Known(TensorProto.FLOAT, known.shape) for known in statistics)]


def _embedding(node: Operands) -> list[Known]:
    ids, table = node.shape(0, 2), node.shape(2, 2)
    hidden = Known(node.input(2).element, (*ids, table[1]))
    return [hidden, Known(TensorProto.INT32, ids[:1]), hidden]


def _matmul(node: Operands) -> list[Shape]:
    operands = []
    for at, side in enumerate("AB"):
        shape = node.shape(at)
        if node.attribute(f"transBatch{side}") and len(shape) > 2:
            shape = (*shape[1:-1], shape[0], shape[-1])
        operands.append((*shape[:-2], *shape[-2:][::-1]) if node.attribute(f"trans{side}") else shape)
    return [product_shape(node, *operands)]


def _attention(node: Operands) -> list[Shape]:
    (batch, tokens, *_), heads = node.shape(0, 3), node.attribute("num_heads", 1)
    widths = node.attribute("qkv_hidden_sizes")
    width = term(widths[-1]) if widths else floor_divided(node.shape(1, 2)[1], 3)
    total = tokens + (node.shape(4, 5)[3] if node.has(4) else 0)
    cache = [] if node.has(6) else [(term(2), batch, term(heads), total, floor_divided(width, heads))]
    return [(batch, tokens, width), *cache]


def _multi_head_attention(node: Operands) -> list[Shape]:
    query, heads = node.shape(0, 3), node.attribute("num_heads", 1)
    key, value = (with_heads(node.shape(at, 3), heads) for at in (1, 2))
    total = key[2] + (node.shape(6, 4)[2] if node.has(6) else 0)
    caches = [] if node.has(8) else [(*x[:2], total, x[3]) for x in (key, value)]
    return [(*query[:2], value[3] * heads), *caches]


def _group_query_attention(node: Operands) -> list[Shape]:
    batch, tokens, hidden, *_ = node.shape(0, 3)
    heads, shared = node.attribute("num_heads", 1), node.attribute("kv_num_heads", 1)
    width = floor_divided(hidden, heads if node.has(1) else heads + 2 * shared)
    result = (batch, tokens, width * heads)
    if node.input(6).items is None:
        return [result]
    total = maximum(node.item(6), node.shape(3, 4)[2] if node.has(3) else 0)
    return [result, *[(batch, term(shared), total, width)] * 2]


def _quantized_gemm(node: Operands) -> list[Known]:
    """Its result is a float unless it has a zero point."""
    a, b = (node.shape(at, 2)[:: -1 if node.attribute(f"trans{side}") else 1] for at, side in ((0, "A"), (3, "B")))
    return [Known(node.input(8).element if node.has(8) else TensorProto.FLOAT, product_shape(node, a, b))]


def _quantized_global_pool(node: Operands) -> list[Shape]:
    batch, *rest = node.shape(0, 3)
    ones = [term(1)] * (len(rest) - 1)
    return [(batch, *ones, rest[-1]) if node.attribute("channels_last") else (batch, rest[0], *ones)]


def _as_plain(operator: str, first: int, step: int = 3) -> Callable[[Operands], list[Shape]]:
    """The shapes that the plain operator gives the quantized tensors among the inputs."""
    derive = {**MOVING, **COMPUTING}[operator]
    return lambda node: list(derive(replace(node, inputs=node.inputs[first::step])))


def _quantized_pool(node: Operands) -> list[Shape]:
    if node.attribute("channels_last"):
        raise NotKnown
    return _as_plain("AveragePool", 0, 5)(node)


def _quantized_lstm(node: Operands) -> list[Shape]:
    """Its weights are transposed, so the sizes come from its attributes."""
    steps, batch, _ = node.shape(0, 3)[:3]
    state = (
        term(2 if node.attribute("direction") == "bidirectional" else 1),
        batch,
        term(node.attribute("hidden_size", 0)),
    )
    return [(steps, *state), state, state]


_same = _like(0, lambda node: [node.shape()])
_MICROSOFT: dict[str, Fused] = {
    **dict.fromkeys(("BiasGelu", "FastGelu", "Gelu", "QuickGelu", "RotaryEmbedding", "GroupNorm"), _same),
    **dict.fromkeys(("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"), _skip_normalization),
    **dict.fromkeys(("FusedMatMul", "TransposeMatMul", "DynamicQuantizeMatMul"), _like(0, _matmul)),
    "Attention": _like(0, _attention),
    "DynamicQuantizeLSTM": _like(0, _quantized_lstm),
    "EmbedLayerNormalization": _embedding,
    "FusedConv": _like(0, convolution),
    "FusedGemm": _like(0, gemm),
    "GroupQueryAttention": _like(0, _group_query_attention),
    "MatMulIntegerToFloat": _like(2, _matmul),
    "MatMulNBits": _like(0, lambda node: [(*node.shape()[:-1], term(node.attribute("N", 0)))]),
    "MultiHeadAttention": _like(0, _multi_head_attention),
    **dict.fromkeys(
        ("QLinearAdd", "QLinearMul"), _like(0, lambda node: [broadcast(node, node.shape(0), node.shape(3))])
    ),
    **dict.fromkeys(("QLinearLeakyRelu", "QLinearSigmoid", "QLinearSoftmax"), _same),
    "QLinearAveragePool": _like(0, _quantized_pool),
    "QLinearConcat": _like(2, _as_plain("Concat", 2)),
    "QLinearWhere": _like(1, lambda node: [broadcast(node, node.shape(0), node.shape(1), node.shape(4))]),
    "QGemm": _quantized_gemm,
    "QLinearGlobalAveragePool": _like(0, _quantized_global_pool),
}
FUSED: dict[str, Fused] = {
    **{f"com.microsoft.{name}": derive for name, derive in _MICROSOFT.items()},
    **dict.fromkeys(("LayerNormalization", "SimplifiedLayerNormalization"), _normalization),  # at any opset
}
