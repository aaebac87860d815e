"""QuantizeLinear and DequantizeLinear, folded or as arithmetic on floats."""

import numpy as np

from oracles.sample import Array
from reducer.graph.quantized import quantized_operands
from reducer.rewrites import EXACT, Guarantee, Site, Value, Writer, require, rule
from reducer.rewrites.rules.levels import GRAIN, follows_a_quantizer, levels_of, parameter

WOULD_LOSE_KERNEL, HAS_NO_KERNEL = "a product would lose its quantized operand", "no product reads it"
FLOAT_KERNELS = "the products that read it run in floating point"
SYMMETRIC = (
    'Give the quantizer `activation_type=QuantType.QInt8`, `op_types_to_quantize=["Conv", "MatMul", "Gemm"]` '
    'and `extra_options={"ActivationSymmetric": True, "QuantizeBias": False}`, and then measure the accuracy again.'
)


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


def _as_arithmetic(op: Writer, site: Site) -> Value:
    require(follows_a_quantizer(site.input(0)), "no QuantizeLinear comes before it")
    levels = levels_of(op, site.input(0))
    result = (levels - parameter(op, site, 2, levels)) * parameter(op, site, 1, levels)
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
