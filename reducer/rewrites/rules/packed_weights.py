"""onnxruntime's MatMulNBits, whose weights are packed several to a byte."""

import numpy as np
from onnx import TensorProto

from oracles.sample import Array
from reducer.rewrites import ROUNDING, Guarantee, Site, Value, Writer, require, rule
from reducer.rewrites.rules.microsoft import HINTS, microsoft

ADVICE = "Quantize the weights with `quant_format=QuantFormat.QDQ` and `is_symmetric=True`."


def _unpack(packed: Array, rows: int, bits: int) -> Array:
    """Each byte holds several numbers, the first in its lowest bits."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    return ((packed.reshape(rows, -1, 1) >> shifts) & ((1 << bits) - 1)).reshape(rows, -1)


@rule(
    "matmul-n-bits",
    "unpacks the weights of MatMulNBits for a plain MatMul",
    Guarantee.PRECISION,
    microsoft("MatMulNBits"),
    advice=ADVICE,
    cost="the weights take 16 or 32 bits each",
    hints=(*HINTS, "nbits"),
    passes_on=("accuracy_level",),
)
def matmul_n_bits(op: Writer, site: Site) -> Value:
    a, zeros = site.input(0), site.optional(3)
    depth, width, block = (site.attribute(name) for name in ("K", "N", "block_size"))
    bits = site.attribute("bits", 4)
    require(bits in (2, 4, 8) and depth and width and block, "the numbers do not fill whole bytes")
    require(not site.attribute("weight_prepacked"), "the weights have a layout of one device's own")
    groups = site.input(4).array[:depth] if site.optional(4) else np.arange(depth) // block
    weights = _unpack(site.input(1).array, width, bits)[:, :depth].astype(np.float32)
    if zeros is None:
        weights -= 1 << (bits - 1)
    else:
        weights -= (zeros.array.reshape(width, -1) if zeros.is_float else _unpack(zeros.array, width, bits))[:, groups]
    weights *= site.input(2).array.reshape(width, -1)[:, groups]
    return _product(op, site, op.constant(weights.T, a.type))


@rule(
    "n-bits-as-dequantize",
    "writes MatMulNBits as DequantizeLinear of int4 weights and a MatMul",
    ROUNDING,
    microsoft("MatMulNBits"),
    advice=ADVICE,
    hints=(*HINTS, "nbits"),
    passes_on=("accuracy_level",),
)
def as_dequantize(op: Writer, site: Site) -> Value:
    """TensorRT's own form for weights of four bits, which must be symmetric."""
    depth, width, block = (site.attribute(name) for name in ("K", "N", "block_size"))
    require(site.attribute("bits", 4) == 4 and depth and width and block, "the numbers do not have four bits")
    require(depth % block == 0, "the last block is not full")
    require(not (site.optional(3) or site.optional(4) or site.attribute("weight_prepacked")), "the layout is not plain")
    levels = op.constant(_unpack(site.input(1).array, width, 4).T.astype(np.int8) - 8, TensorProto.INT4)
    scales = op.constant(site.input(2).array.reshape(width, -1).T)
    return _product(op, site, op.DequantizeLinear(levels, scales, axis=0, block_size=block))


def _product(op: Writer, site: Site, weights: Value) -> Value:
    product, bias = op.MatMul(site.input(0), weights), site.optional(5)
    return product + bias if bias else product
