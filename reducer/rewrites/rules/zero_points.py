"""Products of dequantized operands whose zero points are not 0, which TensorRT takes only on a DLA."""

from onnx import TensorProto

from reducer.rewrites import ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.convolution import OF_CONV
from reducer.rewrites.rules.integer_sums import Operand, Sums, as_gemm_reads, operand
from reducer.rewrites.rules.levels import may_be_shifted
from reducer.rewrites.rules.quantization import SYMMETRIC

FLOAT = TensorProto.FLOAT


def _dequantizer(value: Value) -> Site | None:
    return value.maker if value.maker and value.maker.operator == "DequantizeLinear" else None


def _is_asymmetric(value: Value) -> bool:
    source = _dequantizer(value)
    if source is None:
        return False
    return may_be_shifted(source) or source.input(0).type == TensorProto.UINT8


def _scaled(op: Writer, value: Value, free_axis: int | None) -> tuple[Operand, Value]:
    """An operand, and its scale. That may vary only along the free axis, which the product keeps."""
    source = _dequantizer(value)
    if source is None:
        return Operand(op.wide(value), op.constant(0.0), is_quantized=False), op.constant(1.0)
    scale = op.folded(op.cast(source.input(1), FLOAT))
    if scale.dims in ((), (1,)):
        scale = op.folded(op.Reshape(scale, []))
    else:
        is_free = free_axis is not None and (source.attribute("axis", 1) - free_axis) % value.rank == 0
        require(is_free and scale.rank == 1, "a scale varies along an axis that is summed")
    found = operand(op, source.input(0), source.optional(2), trailing=0)
    source.require_understood(("axis", "output_dtype"))
    return found, scale


@rule(
    "zero-points",
    "takes the zero points out of a quantized product's operands, and adds what they contribute to its result",
    ROUNDING,
    ("Conv", "ConvTranspose", "Gemm", "MatMul"),
    advice=SYMMETRIC,
    hints=("zero point", "uint8"),
    passes_on=(*OF_CONV, "output_padding", "output_shape"),
    spreads_nan=True,
)
def symmetric_product(op: Writer, site: Site) -> Value:
    first, second, bias = site.input(0), site.input(1), site.optional(2)
    require(_is_asymmetric(first) or _is_asymmetric(second), "no operand has a zero point")
    sums, (a, scale) = Sums(op, is_exact=False), _scaled(op, first, None)
    bias = bias and op.wide(bias)
    if site.operator.startswith("Conv"):
        is_transposed, along = site.operator == "ConvTranspose", [-1] + [1] * (second.rank - 2)
        b, scales = _scaled(op, second, int(is_transposed))
        result = sums.conv(a, b, site.attributes, is_transposed) * op.folded(op.Reshape(scale * scales, along))
        bias = bias and op.Reshape(bias, along)
    elif site.operator == "Gemm":
        b, scales = _scaled(op, second, 0 if site.attribute("transB") else 1)
        a, b = as_gemm_reads(op, site, a, b)
        result = sums.matmul(a, b) * op.folded(scale * scales * site.attribute("alpha"))
        beta = site.attribute("beta")
        bias = bias * beta if bias and beta != 1 else bias
    else:
        b, scales = _scaled(op, second, -1)
        result = sums.matmul(a, b) * op.folded(scale * scales)
    return op.cast(result + bias if bias else result, first.type)
