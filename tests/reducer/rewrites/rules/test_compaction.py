import numpy as np
import pytest

from reducer.rewrites.rules import compaction
from tests.reducer.rewrites.support import INFINITIES, assert_same, declines, draw, parse, single


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("dtype", ["bool", "float32", "int64"])
@pytest.mark.parametrize("shape", [(7,), (2, 3, 4)])
def test_non_zero(rng, opset, dtype, shape):
    x = draw(rng, *shape, dtype=dtype, specials=(np.nan, np.inf, -0.0) if dtype == "float32" else ())
    feeds = [{"x": one} for one in (x, np.zeros_like(x), np.ones_like(x), x[..., :0])]
    assert_same(compaction.non_zero, single("NonZero", feeds[0], opset=opset, dynamic=True), *feeds)


def test_non_zero_of_a_scalar_is_declined():
    assert declines(compaction.non_zero, single("NonZero", {"x": np.array(True)}))


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("keep", [[1, 0, 1], [0, 0], [0, 1, 1, 1]])
def test_compress(rng, axis, keep):
    x, keep = draw(rng, 4, 4, specials=INFINITIES), np.array(keep, bool)
    assert_same(compaction.compress, single("Compress", {"x": x}, {"c": keep}, axis=axis), {"x": x})
    feed = {"x": x, "c": keep}
    assert_same(compaction.compress, single("Compress", feed, dynamic=True, axis=axis), feed)


@pytest.mark.parametrize("ordered", [0, 1])
@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_unique(rng, ordered, axis, dtype):
    values = [0, 1, *INFINITIES] if dtype == "float32" else [-1, 2]
    feeds = [{"x": rng.choice(values, shape).astype(dtype)} for shape in ((9, 2, 1), (1, 2, 9), (1, 1, 1))]
    assert_same(
        compaction.unique, single("Unique", feeds[0], outputs=4, dynamic=True, axis=axis, sorted=ordered), *feeds
    )


@pytest.mark.parametrize(("ir_version", "is_an_input"), [(3, False), (8, True)])
def test_a_default_value_is_no_constant(ir_version, is_an_input):
    model = parse(
        "g (float[4] x, bool[4] keep) => (float[?] y) <bool[4] keep = {1, 1, 0, 0}> { y = Compress(x, keep) }", 11
    )
    model.ir_version, x = ir_version, np.arange(4, dtype=np.float32)
    feeds = [{"x": x}, {"x": x, "keep": x > 1}] if is_an_input else [{"x": x}]
    result = assert_same(compaction.compress, model, *feeds)
    assert ("keep" in {value.name for value in result.graph.input}) == is_an_input
