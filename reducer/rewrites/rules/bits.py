"""Operations on the bits of signed integers, as arithmetic."""

from onnx import TensorProto

from reducer.rewrites import EXACT, Declined, Site, Value, Writer, require, rule

# Each with its signed type.
UNSIGNED = (
    (TensorProto.UINT32, TensorProto.INT32),
    (TensorProto.UINT64, TensorProto.INT64),
)


def _require_wide_and_signed(site: Site) -> None:
    require(site.input(0).dtype.name in ("int32", "int64"), "TensorRT computes only on int32 and int64")


@rule("bit-shift", "writes BitShift as multiplying or dividing by a power of two", EXACT, ("BitShift", "Cast"))
def shift(op: Writer, site: Site) -> Value:
    if site.operator == "Cast":
        return _shifted_unsigned(op, site)
    _require_wide_and_signed(site)
    return _shifted(op, site, site.input(0), site.input(1))


def _shifted_unsigned(op: Writer, cast: Site) -> Value:
    """Until lately BitShift took only unsigned integers, so PyTorch writes it between two casts."""
    signed, site = cast.attribute("to"), cast.input(0).maker
    is_idiom = (cast.input(0).type, signed) in UNSIGNED and site is not None and site.operator == "BitShift"
    if site is None or not is_idiom:
        raise Declined("it does not cast back the result of BitShift")
    x, amount = (_with_sign(op, site.input(at), signed) for at in (0, 1))
    result = _shifted(op, site, x, amount)
    if site.attribute("direction") == "LEFT":
        return result
    width = 8 * x.dtype.itemsize  # the sign's bit was copied where zeros come in, so those copies are cleared
    copies = op.constant([0, -(1 << (width - 1)), *(1 << (width - by) for by in range(2, width)), 1], signed)
    return result + op.Where(
        op.Less(x, 0), op.Gather(copies, op.Where(op.Less(amount, 0), width, op.Min(amount, width))), 0
    )


def _with_sign(op: Writer, value: Value, signed: int) -> Value:
    if value.constant is not None:
        return op.constant(value.array, signed)
    if value.maker is None or value.maker.operator != "Cast" or value.maker.input(0).type != signed:
        raise Declined("an operand is not cast from a signed integer")
    return value.maker.input(0)


def _shifted(op: Writer, site: Site, x: Value, amount: Value) -> Value:
    width = 8 * x.dtype.itemsize
    is_valid = op.And(op.Greater(amount, -1), op.Less(amount, width))
    powers = [1 << bit for bit in range(width - 1)]
    if site.choice("direction", "LEFT", "RIGHT") == "LEFT":
        factors = op.constant([*powers, -(1 << (width - 1)), 0], x.type)
        return x * op.Gather(factors, op.Where(is_valid, amount, width))
    is_negative, keeps_bits = op.Less(x, 0), op.And(is_valid, op.Less(amount, width - 1))
    divisor = op.Gather(op.constant(powers, x.type), op.Where(keeps_bits, amount, 0))
    shifted = op.Where(keeps_bits, op.Where(is_negative, -1 - x, x) / divisor, 0)
    return op.Where(is_negative, -1 - shifted, shifted)


@rule(
    "bitwise",
    "writes a bitwise operator as integer arithmetic",
    EXACT,
    ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot"),
    advice="If the operands are masks, make them `bool`.",
    cost="about a dozen elementwise nodes for every four bits",
)
def bitwise(op: Writer, site: Site) -> Value:
    """Or and Xor follow from And, since a + b counts the shared bits twice."""
    _require_wide_and_signed(site)
    a = site.input(0)
    if site.operator == "BitwiseNot":
        return -1 - a
    b = site.input(1)
    shared = _shared_bits(op, a, b)
    if site.operator == "BitwiseAnd":
        return shared
    return (a - shared) + (b if site.operator == "BitwiseOr" else b - shared)


def _shared_bits(op: Writer, a: Value, b: Value) -> Value:
    """Four bits at a time, from a table."""
    width = 8 * a.dtype.itemsize
    sign = op.constant(-(1 << (width - 1)), a.type)
    table = op.constant([left & right for left in range(16) for right in range(16)], a.type)
    total = op.Where(op.And(op.Less(a, 0), op.Less(b, 0)), sign, 0)
    rests = [x - op.Where(op.Less(x, 0), sign, 0) for x in (a, b)]
    for bit in range(0, width, 4):
        higher = [rest / 16 for rest in rests]
        left, right = (rest - high * 16 for rest, high in zip(rests, higher))
        total, rests = total + op.Gather(table, left * 16 + right) * (1 << bit), higher
    return total
