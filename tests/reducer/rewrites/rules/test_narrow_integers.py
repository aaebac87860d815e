import numpy as np
import pytest

from reducer.graph import walk
from reducer.rewrites.rules import narrow_integers
from reducer.rewrites.rules.narrow_integers import NARROW
from tests.reducer.rewrites.support import assert_same, declines, parse


@pytest.mark.parametrize("narrow", NARROW)
@pytest.mark.parametrize(("kind", "dtype", "span"), [("int64", "int64", (-(2**40), 2**40)), ("float", "float32", (0, 127)), ("bool", "bool", (0, 1))])  # fmt: skip
def test_casts_wrap_and_truncate_as_before(rng, narrow, kind, dtype, span):
    model = parse(f"g ({kind}[n, 9] x) => (y) {{ a = Cast<to={narrow}>(x)  b = Transpose(a)  y = Cast<to=1>(b) }}")
    result = assert_same(
        narrow_integers.widen, model, *({"x": rng.uniform(*span, (rows, 9)).round(1).astype(dtype)} for rows in (9, 0))
    )
    assert {"a", "b"}.isdisjoint(walk.defined(result.graph))


def test_a_stored_mask_and_an_image_of_bytes():
    model = parse("""g (uint8[2] x, int64[1] at) => (y, z) <uint8[3] mask = {0, 1, 255}> {
        a = Gather(mask, at)  y = Cast<to=9>(a)  b = Gather(x, at)  z = Cast<to=1>(b) }""")
    assert_same(narrow_integers.widen, model, {"x": np.array([3, 250], np.uint8), "at": np.array([-1])})


def test_arithmetic_overflows_as_before():
    model = parse("g (uint8[2] x) => (y) { a = Add(x, x)  b = Mul(a, x)  y = Cast<to=1>(b) }")
    assert_same(narrow_integers.widen, model, {"x": np.array([7, 250], np.uint8)})


def test_an_operator_that_could_differ_in_a_wider_type_is_declined():
    model = parse('g (uint8[2] x) => (y) { a = BitShift<direction="LEFT">(x, x)  y = Cast<to=1>(a) }')
    assert declines(narrow_integers.widen, model)
