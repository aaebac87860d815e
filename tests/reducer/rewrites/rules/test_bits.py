import numpy as np
import pytest

from reducer.rewrites.rules import bits
from tests.reducer.rewrites.support import assert_same, declines, single


def integers(rng, dtype):
    limits = np.iinfo(dtype)
    return np.array([limits.min, limits.max, -1, 0, 1, *rng.integers(limits.min, limits.max, 20)], dtype)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("operator", ["BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot"])
def test_every_pair_of_extremes(rng, dtype, operator):
    feed = {"a": integers(rng, dtype)[:, None]} | ({} if operator == "BitwiseNot" else {"b": integers(rng, dtype)})
    assert_same(bits.bitwise, single(operator, feed, opset=18), feed)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_every_amount(rng, dtype, direction):
    feed = {"x": integers(rng, dtype)[:, None], "by": np.arange(-2, 67, dtype=dtype)}
    assert_same(bits.shift, single("BitShift", feed, opset=28, direction=direction), feed)


def test_unsigned_integers_are_declined():
    assert declines(bits.bitwise, single("BitwiseNot", {"a": np.ones(2, np.uint32)}, opset=18))
