"""Dynamic quantization, and the operators that multiply integers."""

from onnx import TensorProto

from reducer.rewrites import ROUNDING, Guarantee, Site, Value, Writer, require, rule
from reducer.rewrites.rules.convolution import OF_CONV
from reducer.rewrites.rules.integer_sums import MIDDLE, Operand, Sums, as_gemm_reads, operand
from reducer.rewrites.rules.levels import dynamically_quantized
from reducer.rewrites.speculation import scalar

FLOAT, UINT8 = TensorProto.FLOAT, TensorProto.UINT8
OPERATORS = (
    "DynamicQuantizeLinear",
    "MatMulInteger",
    "ConvInteger",
    "com.microsoft.DynamicQuantizeMatMul",
    "com.microsoft.MatMulIntegerToFloat",
)
ADVICE = "Dynamic quantization is for CPUs. Give TensorRT the model from before it, whose results lack its rounding."
HINTS = ("integer", "quantiz", "uint8")


def _conv_integer(sums: Sums, site: Site, places: tuple[int, int, int] = (2, 1, 3)) -> Value:
    """`places` are the positions of the image's zero point, the kernel, and its zero point."""
    x = operand(sums.op, site.input(0), site.optional(places[0]), 0)
    kernel = operand(sums.op, site.input(places[1]), site.optional(places[2]), site.input(places[1]).rank - 1)
    return sums.conv(x, kernel, site.attributes)


def _rewritten(op: Writer, site: Site, in_int8: bool) -> Value | list[Value]:
    if site.operator == "DynamicQuantizeLinear":
        levels, scale, zero = dynamically_quantized(op, site.input(0))
        return [op.cast(levels, UINT8), scale, op.cast(zero, UINT8)]
    if site.operator == "ConvInteger":
        return _conv_integer(Sums(op, in_int8), site)
    if site.operator == "MatMulInteger":
        a, b = operand(op, site.input(0), site.optional(2), 1), operand(op, site.input(1), site.optional(3), 0)
        return Sums(op, in_int8).matmul(a, b)
    if site.operator == "com.microsoft.DynamicQuantizeMatMul":
        levels, scale, zero = dynamically_quantized(op, site.input(0))
        a, b = Operand(levels - MIDDLE, MIDDLE - zero), operand(op, site.input(1), site.optional(3), 0)
        scale, bias = scale * site.input(2), site.optional(4)
    else:
        require(site.input(2).dims in ((), (1,)), "the first operand has a scale for each row")
        a, b = operand(op, site.input(0), site.optional(4), 1), operand(op, site.input(1), site.optional(5), 0)
        scale, bias = op.wide(site.input(2)) * op.wide(site.input(3)), site.optional(6)
    result = op.cast(Sums(op, in_int8).matmul(a, b), FLOAT) * scale
    return op.cast(result + op.wide(bias) if bias else result, site.output().type)


def _requantized(op: Writer, total: Value, scale: Value, zero: Value) -> Value:
    """Integers, by the very steps of onnxruntime's kernels: another order of rounding would move some by one."""
    return op.QuantizeLinear(op.cast(total, FLOAT) * scale, op.constant(1.0), op.folded(scalar(op, zero)))


@rule(
    "requantized-products",
    "writes a product of quantized tensors with DequantizeLinear, and quantizes its result",
    ROUNDING,
    ("QLinearConv", "QLinearMatMul", "com.microsoft.QGemm"),
    hints=HINTS,
    passes_on=OF_CONV,
)
def requantized(op: Writer, site: Site) -> Value:
    require(site.input(1).dims in ((), (1,)), "the first operand has a scale for each row")
    require(site.input(1).type == FLOAT, "its scales are not float32")
    scale = op.Reshape(site.input(1), [])
    if site.operator == "QLinearConv":
        total, along = _conv_integer(Sums(op), site, (2, 3, 5)), [-1] + [1] * (site.input(3).rank - 2)
        total = total + op.folded(op.Reshape(bias, along)) if (bias := site.optional(8)) else total
        return _requantized(
            op, total, op.folded(op.Reshape(scale * site.input(4) / site.input(6), along)), site.input(7)
        )
    a, b = operand(op, site.input(0), site.optional(2), 1), operand(op, site.input(3), site.optional(5), 0)
    if site.operator == "QLinearMatMul":
        total = Sums(op).matmul(a, b)
        return _requantized(op, total, op.folded(scale * site.input(4) / site.input(6)), site.input(7))
    a, b = as_gemm_reads(op, site, a, b)
    total = Sums(op).matmul(a, b)
    total = total + bias if (bias := site.optional(6)) else total
    scale = scale * site.attribute("alpha", 1.0) * site.input(4)
    if site.optional(7) is None:
        return op.cast(total, FLOAT) * op.folded(scale)
    return _requantized(op, total, op.folded(scale / site.input(7)), site.input(8))


@rule(
    "dynamic-quantization",
    "computes dynamic quantization on floats, and writes integer products with DequantizeLinear",
    ROUNDING,
    OPERATORS,
    advice=ADVICE,
    hints=HINTS,
    passes_on=OF_CONV,
)
def dynamic_quantization(op: Writer, site: Site) -> Value | list[Value]:
    return _rewritten(op, site, in_int8=True)


@rule(
    "integer-products-on-floats",
    "computes dynamic quantization and integer products on floats",
    Guarantee.PRECISION,
    OPERATORS,
    advice=ADVICE,
    cost="the weights are stored in float32, and the products run in it",
    hints=HINTS,
    passes_on=OF_CONV,
)
def on_floats(op: Writer, site: Site) -> Value | list[Value]:
    return _rewritten(op, site, in_int8=False)
