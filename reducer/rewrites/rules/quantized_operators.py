"""onnxruntime's operators on quantized tensors, other than products: dequantize, compute, and quantize again."""

from collections.abc import Callable

from onnx import TensorProto

from reducer.rewrites import ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.levels import levels_of
from reducer.rewrites.rules.pooling import OF_POOL, require_agreed_divisor
from reducer.rewrites.speculation import scalar

OF_RESIZE = ("axes", "coordinate_transformation_mode", "cubic_coeff_a", "keep_aspect_ratio_policy", "nearest_mode")


def _real(op: Writer, site: Site, at: int) -> Value:
    """The input at this position, which its scale and zero point follow."""
    zero = op.folded(scalar(op, levels_of(op, site.optional(at + 2))))
    return (levels_of(op, site.input(at)) - zero) * _scale(op, site, at + 1)


def _scale(op: Writer, site: Site, at: int) -> Value:
    require(site.input(at).type == TensorProto.FLOAT, "its scales are not float32")
    return op.folded(scalar(op, site.input(at)))


def _quantized(op: Writer, site: Site, real: Value, at: int, scale: Value | None = None) -> Value:
    """With the scale at this position, and the zero point after it."""
    zero = site.optional(at + 1) or op.constant(0, site.output().type)
    return op.QuantizeLinear(real, scale or _scale(op, site, at), op.folded(scalar(op, zero)))


def _softmax(op: Writer, site: Site) -> Value:
    """onnxruntime multiplies by a whole number, in place of dividing by the scale."""
    x, axis = _real(op, site, 0), site.attribute("axis", -1)
    if site.attribute("opset", 13) < 13:
        shares = op.reshape(op.Softmax(op.Flatten(x, axis=axis), axis=-1), op.Shape(x))
    else:
        shares = op.Softmax(x, axis=-1 if axis % x.rank == x.rank - 1 else axis)
    return _quantized(op, site, shares * op.folded(op.Floor(1 / _scale(op, site, 3))), 3, op.constant(1.0))


def _pool(op: Writer, site: Site) -> Value:
    x, is_last = _real(op, site, 0), site.attribute("channels_last")
    x = op.Transpose(x, perm=[0, x.rank - 1, *range(1, x.rank - 1)]) if is_last else x
    if "Global" in site.operator:
        pooled = op.GlobalAveragePool(x)
    else:
        require_agreed_divisor(site)
        pooled = op.AveragePool(x, **{name: site.attribute(name) for name in OF_POOL})
    return _quantized(op, site, op.Transpose(pooled, perm=[0, *range(2, x.rank), 1]) if is_last else pooled, 3)


def _concat(op: Writer, site: Site) -> Value:
    parts = (_real(op, site, at) for at in range(2, len(site.node.input), 3))
    return _quantized(op, site, op.Concat(*parts, axis=site.attribute("axis")), 0)


def _where(op: Writer, site: Site) -> Value:
    return _quantized(op, site, op.Where(site.input(0), _real(op, site, 1), _real(op, site, 4)), 7)


def _binary(op: Writer, site: Site) -> Value:
    operator = site.node.op_type.removeprefix("QLinear")
    return _quantized(op, site, op.call(operator, _real(op, site, 0), _real(op, site, 3)), 6)


def _leaky_relu(op: Writer, site: Site) -> Value:
    return _quantized(op, site, op.LeakyRelu(_real(op, site, 0), alpha=site.attribute("alpha")), 3)


def _sigmoid(op: Writer, site: Site) -> Value:
    return _quantized(op, site, op.Sigmoid(_real(op, site, 0)), 3)


WRITERS: dict[str, Callable[[Writer, Site], Value]] = {
    "com.microsoft.QLinearAdd": _binary,
    "com.microsoft.QLinearAveragePool": _pool,
    "com.microsoft.QLinearConcat": _concat,
    "com.microsoft.QLinearGlobalAveragePool": _pool,
    "com.microsoft.QLinearLeakyRelu": _leaky_relu,
    "com.microsoft.QLinearMul": _binary,
    "com.microsoft.QLinearSigmoid": _sigmoid,
    "com.microsoft.QLinearSoftmax": _softmax,
    "com.microsoft.QLinearWhere": _where,
}


@rule(
    "quantized-operators",
    "writes onnxruntime's operator on quantized tensors as the plain one, and quantizes its result",
    ROUNDING,
    tuple(WRITERS),
    hints=("qlinear", "quantiz", "uint8"),
    requantizes=True,
)
def on_reals(op: Writer, site: Site) -> Value:
    return WRITERS[site.operator](op, site)


@rule(
    "quantized-resize",
    "interpolates a quantized tensor as floats, and cuts off the fractions as onnxruntime does",
    ROUNDING,
    "Resize",
    passes_on=OF_RESIZE,
)
def interpolated(op: Writer, site: Site) -> Value:
    x = site.input(0)
    require(x.type in (TensorProto.INT8, TensorProto.UINT8), "it is not of 8 bits")
    require(site.attribute("mode") == "linear", "it is not linear")
    (levels,) = op.copy(site, [levels_of(op, x), *site.inputs[1:]])
    whole = op.Where(op.Less(levels, 0), op.Ceil(levels), op.Floor(levels))
    return op.QuantizeLinear(whole, op.constant(1.0), op.constant(0, x.type))
