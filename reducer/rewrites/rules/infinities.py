"""Tests for infinities in the data. In an engine of TensorRT 8.6, Equal with a stored infinity misses them."""

import ml_dtypes

from reducer.rewrites import Value, Writer


def is_plus_infinity(op: Writer, x: Value) -> Value:
    return op.Greater(x, float(ml_dtypes.finfo(x.dtype).max))


def is_minus_infinity(op: Writer, x: Value) -> Value:
    return op.Less(x, float(ml_dtypes.finfo(x.dtype).min))
