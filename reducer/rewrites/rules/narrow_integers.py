"""Integers of 8 and 16 bits between layers, carried as int32."""

import numpy as np
from onnx import TensorProto

from reducer.rewrites import EXACT, Declined, Site, Value, Writer, require, rule

INT32 = TensorProto.INT32
NARROW = (TensorProto.UINT8, TensorProto.INT8, TensorProto.UINT16, TensorProto.INT16)
# These only move the elements of their first input.
MOVES = (
    "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Reshape", "Slice", "Squeeze", "Tile",
    "Transpose", "Trilu", "Unsqueeze",
)  # fmt: skip


def _wrapped(op: Writer, value: Value, dtype: np.dtype) -> Value:
    """As a cast between integers does, keep the low bits."""
    limits = np.iinfo(dtype)
    low_bits = op.cast(op.Mod(value, 1 << limits.bits), INT32)
    return op.Where(op.Greater(low_bits, limits.max), low_bits - (1 << limits.bits), low_bits)


@rule(
    "widen-integers",
    "carries integers of 8 or 16 bits as int32",
    EXACT,
    "Cast",
    advice="Make masks `bool` and not `uint8`, and cast an image of bytes to float first.",
    hints=("uint8", "int16", "cast"),
)
def widen(op: Writer, site: Site) -> Value:
    """Goes back from the cast that ends a run of narrow tensors to where it starts."""
    require(site.input(0).type in NARROW and site.attribute("to") not in NARROW, "it ends no run of narrow integers")
    moves, source = [], site.input(0)
    while source.constant is None and source.maker and source.maker.operator in MOVES:
        moves.append(source.maker)
        source = source.maker.input(0)
    if source.constant is not None:
        wide = op.constant(source.array, INT32)
    elif source.maker and source.maker.operator == "Cast":
        origin = source.maker.input(0)
        require(origin.is_float or origin.dtype.name in ("bool", "int32", "int64"), "it is cast from a narrow type")
        whole = origin if origin.dtype.kind == "i" else op.cast(origin, INT32)
        wide = whole if origin.is_bool else _wrapped(op, whole, source.dtype)
    elif source.maker is None and moves:
        wide = op.cast(op.cast(source, TensorProto.FLOAT), INT32)  # TensorRT casts an input of bytes only to floats
    else:
        raise Declined("the integers are computed in their narrow type")
    for move in reversed(moves):
        wide = op.copy(move, [wide, *move.inputs[1:]])[0]
    return op.cast(wide, site.attribute("to"))
