"""The fused normalizations, activations and products that onnxruntime's optimizer writes."""

import math

from onnx import TensorProto

from reducer.rewrites import ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.convolution import OF_CONV
from reducer.rewrites.writer import HALVES

FLOAT, INT32 = TensorProto.FLOAT, TensorProto.INT32
UNFUSED = "Give TensorRT the model from before onnxruntime's optimizer. TensorRT does its own fusing."
ACTIVATIONS = {"Relu": (), "Tanh": (), "Sigmoid": (), "LeakyRelu": ("alpha",), "HardSigmoid": ("alpha", "beta")}
HINTS = ("plugin", "com.microsoft")


def microsoft(*names: str) -> tuple[str, ...]:
    return tuple(f"com.microsoft.{name}" for name in names)


def _plus(x: Value, other: Value | None) -> Value:
    return x + other if other else x


def normalized(
    op: Writer, x: Value, gain: Value, shift: Value | None, epsilon: float, *, centre: bool, axis: int = -1
) -> list[Value | None]:
    """The result, the mean and the inverse deviation. Half precision would overflow in the squares."""
    axes = [-1] if axis == -1 else list(range(axis % x.rank, x.rank))
    wide = op.wide(x)
    mean = op.ReduceMean(wide, axes) if centre else None
    wide = wide - mean if mean else wide
    deviation = op.Sqrt(op.ReduceMean(wide * wide, axes) + epsilon)
    return [_plus(op.cast(wide / deviation, gain.type) * gain, shift), mean, op.Reciprocal(deviation)]


def _normalization(op: Writer, site: Site) -> list[Value | None]:
    require(site.attribute("stash_type", FLOAT) == FLOAT, "it does not compute in float32")
    x, centre = site.input(0), "Simplified" not in site.operator
    if "Skip" not in site.operator:
        shift, epsilon, axis = (
            site.optional(2) if centre else None,
            site.attribute("epsilon", 1e-5),
            site.attribute("axis", -1),
        )
        result, mean, inverse = normalized(op, x, site.input(1), shift, epsilon, centre=centre, axis=axis)
        return [result, mean, inverse] if centre else [result, inverse]
    shift, bias = (site.optional(3), site.optional(4)) if centre else (None, site.optional(3))
    total = _plus(x + site.input(1), bias)
    result = normalized(op, total, site.input(2), shift, site.attribute("epsilon", 1e-12), centre=centre)[0]
    return [result, None, None, total]


@rule(
    "fused-normalization",
    "writes onnxruntime's fused normalization as means and arithmetic",
    ROUNDING,
    ("SimplifiedLayerNormalization", *microsoft("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")),
    advice=UNFUSED,
    hints=HINTS,
    in_float32=True,
)
def normalization(op: Writer, site: Site) -> list[Value | None]:
    return _normalization(op, site)


@rule(
    "layer-normalization",
    "writes LayerNormalization as means and arithmetic",
    ROUNDING,
    "LayerNormalization",
    in_float32=True,
)
def layer_normalization(op: Writer, site: Site) -> list[Value | None]:
    """onnxruntime wrote it into the standard domain before ONNX had it, at any opset."""
    return _normalization(op, site)


@rule(
    "fused-embedding",
    "writes onnxruntime's EmbedLayerNormalization in standard operators",
    ROUNDING,
    microsoft("EmbedLayerNormalization"),
    advice=UNFUSED,
    hints=HINTS,
    passes_on=("mask_index_type",),
)
def embedding(op: Writer, site: Site) -> list[Value | None]:
    ids, segments, mask = site.input(0), site.optional(1), site.optional(7)
    places = site.optional(8) or op.positions(ids, 1)
    total = op.wide(op.Gather(site.input(2), ids)) + op.wide(op.Gather(site.input(3), places))
    if segments:
        total = total + op.wide(op.Gather(site.input(4), segments))
    result = normalized(op, total, site.input(5), site.input(6), site.attribute("epsilon", 1e-12), centre=True)[0]
    total = op.cast(total, site.input(2).type)
    if mask is None:
        return [result, op.Expand(op.constant(0, INT32), op.size(ids, 0)), total]
    return [result, op.ReduceSum(op.cast(op.Equal(mask, 1), INT32), [1], keepdims=0), total]


@rule(
    "fused-gelu",
    "writes onnxruntime's Gelu in standard operators",
    ROUNDING,
    microsoft("Gelu", "BiasGelu", "FastGelu", "QuickGelu"),
    advice=UNFUSED,
    hints=HINTS,
    in_float32=True,
)
def gelu(op: Writer, site: Site) -> Value:
    x = _plus(site.input(0), site.optional(1) if site.node.op_type in ("BiasGelu", "FastGelu") else None)
    if site.node.op_type == "QuickGelu":
        return x * op.Sigmoid(x * site.attribute("alpha", 1.702))
    if site.node.op_type == "FastGelu":
        return x * 0.5 * (op.Tanh(x * (x * x * 0.044715 + 1) * math.sqrt(2 / math.pi)) + 1)
    return x * 0.5 * (op.Erf(x / math.sqrt(2)) + 1)


@rule(
    "fused-matmul",
    "writes onnxruntime's FusedMatMul as Transpose, MatMul and Mul",
    ROUNDING,
    microsoft("FusedMatMul", "TransposeMatMul"),
    advice=UNFUSED,
    hints=HINTS,
)
def fused_matmul(op: Writer, site: Site) -> Value:
    operands = []
    for value, side in ((site.input(0), "A"), (site.input(1), "B")):
        order = list(range(value.rank))
        if site.attribute(f"transBatch{side}") and value.rank > 2:
            order = [*order[1:-1], 0, order[-1]]
        if site.attribute(f"trans{side}"):
            order[-2:] = reversed(order[-2:])
        operands.append(value if order == sorted(order) else op.Transpose(value, perm=order))
    alpha = site.attribute("alpha", 1.0)
    if abs(alpha) < 1 and operands[0].type in HALVES:  # the product alone might overflow
        return op.MatMul(operands[0] * alpha, operands[1])
    product = op.MatMul(*operands)
    return product if alpha == 1 else product * alpha


@rule(
    "fused-activation",
    "writes onnxruntime's FusedConv or FusedGemm as the product and then its activation",
    ROUNDING,
    microsoft("FusedConv", "FusedGemm"),
    advice=UNFUSED,
    hints=HINTS,
    passes_on=(*OF_CONV, "alpha", "beta", "transA", "transB"),
)
def fused_activation(op: Writer, site: Site) -> Value:
    activation, parameters = site.attribute("activation"), site.attribute("activation_params", [])
    settings = {name: value for name, value in site.attributes.items() if not name.startswith("activation")}
    product = op.call(site.node.op_type.removeprefix("Fused"), *map(site.optional, range(3)), **settings)
    x = _plus(product, site.optional(3))
    if activation == "Clip":
        return op.Clip(x, *parameters)
    require(activation in ACTIVATIONS, f"{activation} is not supported")
    given = [site.attribute(f"activation_{name}") for name in ACTIVATIONS[activation]]
    require(parameters or None not in given, "the activation's parameters are missing")
    return op.call(activation, x, **dict(zip(ACTIVATIONS[activation], parameters or given)))
