"""QuantizeLinear and DequantizeLinear, folded or as arithmetic on floats."""

import numpy as np
from onnx import TensorProto

from oracles.sample import Array
from reducer.graph.quantized import quantized_operands
from reducer.rewrites import EXACT, Declined, Guarantee, Site, Value, Writer, require, rule

FLOAT = TensorProto.FLOAT
LIMITS: dict[int, tuple[int, int]] = {
    TensorProto.INT4: (-8, 7),
    TensorProto.UINT4: (0, 15),
    TensorProto.INT8: (-128, 127),
    TensorProto.UINT8: (0, 255),
    TensorProto.INT16: (-32768, 32767),
    TensorProto.UINT16: (0, 65535),
}
WOULD_LOSE_KERNEL, HAS_NO_KERNEL = "a product would lose its quantized operand", "no product reads it"
FLOAT_KERNELS = "the products that read it run in floating point"
SYMMETRIC = (
    'Give the quantizer `activation_type=QuantType.QInt8`, `op_types_to_quantize=["Conv", "MatMul", "Gemm"]` '
    'and `extra_options={"ActivationSymmetric": True, "QuantizeBias": False}`, and then measure the accuracy again.'
)
GRAIN = ("axis", "block_size")  # of no bearing where there is one scale


def _feeds_a_product(site: Site) -> bool:
    return any(site.key in sources for sources in site.op.analysis.case.remember(quantized_operands).values())


def _spread(site: Site, parameter: Array, shape: tuple[int, ...]) -> Array:
    """A scale or zero point, to broadcast against the data."""
    parameter = parameter.astype(np.float32)
    if parameter.size == 1:
        return parameter.reshape(())
    axis = site.attribute("axis", 1) % len(shape)
    if block := site.attribute("block_size"):
        return parameter.take(np.arange(shape[axis]) // block, axis)
    return parameter.reshape([-1] + [1] * (len(shape) - axis - 1))


def _folded(op: Writer, site: Site) -> Value:
    stored, scale, zero = site.input(0).array, site.input(1), site.optional(2)
    centred = stored.astype(np.float32) - (_spread(site, zero.array, stored.shape) if zero else 0)
    return op.constant(centred * _spread(site, scale.array, stored.shape), site.attribute("output_dtype") or scale.type)


def _parameter(op: Writer, site: Site, at: int, data: Value) -> Value:
    value = site.optional(at)
    if value is None:
        return op.constant(0.0)
    if value.constant is not None and value.array.size == 1:
        return op.constant(value.array.reshape(()), FLOAT)
    value = op.cast(value, FLOAT) if value.constant is None else op.constant(value.array, FLOAT)
    if value.rank == 0:
        return value
    axis = site.attribute("axis", 1) % data.rank
    if block := site.attribute("block_size"):
        return op.Gather(value, np.arange(data.size(axis)) // block, axis=axis)
    return op.Reshape(value, [-1] + [1] * (data.rank - axis - 1))


def quantized(op: Writer, site: Site) -> Value:
    """The result of a QuantizeLinear node, in float32."""
    x = site.input(0)
    require(site.output().type in LIMITS, "the quantized type is not an integer")
    require(site.attribute("precision", 0) in (0, FLOAT), "the division has a precision of its own")
    steps = op.Round(op.cast(x, FLOAT) / _parameter(op, site, 1, x))
    levels = op.Clip(steps + _parameter(op, site, 2, x), *LIMITS[site.output().type])
    site.require_understood((*GRAIN, "output_dtype", "saturate"))  # the last is only for floats of 8 bits
    return levels


def _as_arithmetic(op: Writer, site: Site) -> Value:
    maker = site.input(0).maker
    if maker is None or maker.operator != "QuantizeLinear":
        raise Declined("no QuantizeLinear comes before it")
    levels = quantized(op, maker)
    result = (levels - _parameter(op, site, 2, levels)) * _parameter(op, site, 1, levels)
    return op.cast(result, site.attribute("output_dtype") or site.input(1).type)


@rule(
    "fold-dequantize",
    "replaces DequantizeLinear of a constant with its value",
    EXACT,
    "DequantizeLinear",
    advice=SYMMETRIC,
    hints=("dq", "quantiz"),
    passes_on=GRAIN,
)
def fold_constant(op: Writer, site: Site) -> Value:
    require(not _feeds_a_product(site), WOULD_LOSE_KERNEL)
    return _folded(op, site)


@rule(
    "fold-quantized-weights",
    "replaces quantized weights with their values in floating point",
    Guarantee.PRECISION,
    "DequantizeLinear",
    advice=f"{SYMMETRIC} If you did, leave these layers out with `nodes_to_exclude`.",
    cost=f"the weights take more room, and {FLOAT_KERNELS}",
    hints=("dq", "quantiz", "int8", "dtype"),
    passes_on=GRAIN,
)
def fold_weights(op: Writer, site: Site) -> Value:
    require(_feeds_a_product(site), HAS_NO_KERNEL)
    return _folded(op, site)


@rule(
    "quantize-as-arithmetic",
    "writes a QuantizeLinear and DequantizeLinear pair as rounding and clipping",
    EXACT,
    "DequantizeLinear",
    advice=SYMMETRIC,
    hints=("dq", "quantiz", "zero point", "uint8"),
    passes_on=GRAIN,
)
def pair_as_arithmetic(op: Writer, site: Site) -> Value:
    require(not _feeds_a_product(site), WOULD_LOSE_KERNEL)
    return _as_arithmetic(op, site)


@rule(
    "quantized-operand-as-arithmetic",
    "writes the QuantizeLinear and DequantizeLinear before a product as rounding and clipping",
    Guarantee.PRECISION,
    "DequantizeLinear",
    advice=f"{SYMMETRIC} If you did, leave these layers out with `nodes_to_exclude`.",
    cost=FLOAT_KERNELS,
    hints=("dq", "quantiz", "int8"),
    passes_on=GRAIN,
)
def operand_as_arithmetic(op: Writer, site: Site) -> Value:
    require(_feeds_a_product(site), HAS_NO_KERNEL)
    return _as_arithmetic(op, site)
