import numpy as np
import pytest

from reducer.rewrites.rules import selection
from tests.reducer.rewrites.support import INFINITIES, assert_same, declines, draw, parse, single


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_hardmax_marks_the_first_of_equals(rng, opset, axis):
    feeds = [{"x": draw(rng, 3, size, 4, specials=INFINITIES)} for size in (1, 2, 5)]
    assert_same(selection.hardmax, single("Hardmax", feeds[0], opset=opset, dynamic=True, axis=axis), *feeds)


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
@pytest.mark.parametrize(("indices", "depth", "values"), [("int64", "int64", "float32"), ("float32", "int64", "int64")])
def test_one_hot_with_negative_and_outlying_indices(rng, opset, axis, indices, depth, values):
    feeds = [
        {
            "i": rng.integers(-7, 7, (rows, 3)).astype(indices),
            "depth": np.array(size, depth),
            "v": np.array([2, 5], values),
        }
        for rows, size in ((4, 4), (2, 1), (0, 3))
    ]
    assert_same(selection.one_hot, single("OneHot", feeds[0], opset=opset, dynamic=True, axis=axis), *feeds)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(("dtype", "specials"), [("float32", INFINITIES * 3), ("int32", (-(2**31), 2**31 - 1) * 3)])
@pytest.mark.parametrize(("axis", "k"), [(-1, 11), (-1, 9), (0, 5)])
def test_top_k_keeps_the_order_of_ties_and_of_the_worst_value(rng, monkeypatch, largest, dtype, specials, axis, k):
    monkeypatch.setattr(selection, "LARGEST_K", 4)
    feeds = [{"x": draw(rng, 6, 11, dtype=dtype, specials=specials)} for _ in range(4)]
    model = single("TopK", feeds[0], {"k": [k]}, outputs=2, dynamic=True, axis=axis, largest=largest)
    assert_same(selection.top_k_in_rounds, model, *feeds)


def test_top_k_with_a_k_that_varies(rng):
    feeds = [{"x": draw(rng, 2, 4000, specials=INFINITIES), "k": np.array([k])} for k in (0, 3, 4000)]
    assert_same(selection.top_k_in_rounds, single("TopK", feeds[0], outputs=2), *feeds)
    assert declines(selection.top_k_in_rounds, single("TopK", feeds[0], outputs=2, dynamic=True))


def test_a_k_that_is_a_fixed_size_counts_as_constant():
    text = "g (float[n, 9] x) => (float[n, 9] v) <int64[1] last = {1}> { s = Shape(x)  k = Gather(s, last)  v, i = TopK(x, k) }"
    assert declines(selection.top_k_in_rounds, parse(text))
