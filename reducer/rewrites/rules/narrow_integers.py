"""Integers of 8 and 16 bits between layers, carried as int32; and unsigned ones of 32 bits, as int64."""

import numpy as np
from onnx import TensorProto

from reducer.rewrites import EXACT, Declined, Site, Value, Writer, require, rule

INT32, INT64 = TensorProto.INT32, TensorProto.INT64
NARROW = (TensorProto.UINT8, TensorProto.INT8, TensorProto.UINT16, TensorProto.INT16)
WIDER: dict[int, int] = {**dict.fromkeys(NARROW, INT32), TensorProto.UINT32: INT64}
# These only move the elements of their first input.
MOVES = (
    "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Reshape", "Slice", "Squeeze", "Tile",
    "Transpose", "Trilu", "Unsqueeze",
)  # fmt: skip
# Each of their results is an element of an operand, so it is the same in any type.
PICKING = (
    *MOVES, "Clip", "Concat", "DepthToSpace", "Max", "MaxPool", "Min", "Pad", "Relu", "SpaceToDepth", "Split", "Where",
)  # fmt: skip
WRAPPING = ("Abs", "Add", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Div", "Mod", "Mul", "Neg", "Sub")
COMPARING = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")


def _wrapped(op: Writer, value: Value, narrow: Value) -> Value:
    """As a cast between integers does, keep the low bits."""
    limits = np.iinfo(narrow.dtype)
    value = op.cast(value, INT64) if limits.bits == 32 else value
    low_bits = op.cast(op.Mod(value, 1 << limits.bits), WIDER[narrow.type])
    return (
        op.Where(op.Greater(low_bits, limits.max), low_bits - (1 << limits.bits), low_bits) if limits.min else low_bits
    )


class _Widening:
    """Goes back from a narrow tensor to where its run of them starts, and writes the run again in a wider type."""

    def __init__(self, op: Writer) -> None:
        self.op = op
        self._done: dict[str, Value] = {}

    def of(self, value: Value) -> Value:
        if value.name not in self._done:
            self._done[value.name] = self._written(value)
        return self._done[value.name]

    def again(self, site: Site) -> list[Value]:
        return self.op.copy(site, [self.of(x) if x and x.type in WIDER else x for x in site.inputs])

    def _written(self, value: Value) -> Value:
        op, maker = self.op, value.maker
        if value.constant is not None:
            return op.constant(value.array, WIDER[value.type])
        if maker is None:  # TensorRT casts an input of bytes only to floats
            require(value.type in NARROW, "an input is of a type that TensorRT lacks")
            return op.cast(op.cast(value, TensorProto.FLOAT), INT32)
        if maker.operator == "Cast":
            origin = self.of(maker.input(0)) if maker.input(0).type in WIDER else maker.input(0)
            require(origin.type != TensorProto.UINT64, "it is cast from a type that TensorRT lacks")
            whole = origin if origin.dtype.kind == "i" else op.cast(origin, WIDER[value.type])
            return whole if origin.is_bool else _wrapped(op, whole, value)
        if maker.operator not in (*PICKING, *WRAPPING) or maker.operator == "MaxPool":
            raise Declined(f"{maker.operator} computes the integers in their narrow type")
        result = self.again(maker)[value.place]
        return _wrapped(op, result, value) if maker.operator in WRAPPING else result


@rule(
    "widen-integers",
    "carries integers of a type that TensorRT lacks in a wider one",
    EXACT,
    ("Cast", *COMPARING),
    advice="Make masks `bool` and not `uint8`, and cast an image of bytes to float first.",
    hints=("uint8", "int16", "cast"),
    passes_on=("to",),
)
def widen(op: Writer, site: Site) -> Value:
    first = site.input(0)
    require(first.type in WIDER and site.output().type not in WIDER, "it ends no run of narrow integers")
    require(first.maker or first.constant is not None or site.operator != "Cast", "it casts an input")
    return _Widening(op).again(site)[0]
