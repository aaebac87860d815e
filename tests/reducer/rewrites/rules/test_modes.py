import pytest

from reducer.rewrites.rules import modes
from tests.reducer.rewrites.support import INFINITIES, assert_same, draw, noise, single


@pytest.mark.parametrize("equation", ["aB,Bb->ba", "aj,jZ", "...A,Aa->...a"])
def test_capitals_stay_apart_from_small_letters(rng, equation):
    feed = {"x": noise(rng, 2, 3), "w": noise(rng, 3, 4)}
    assert_same(modes.lower_case_einsum, single("Einsum", feed, equation=equation), feed, reference=True)


@pytest.mark.parametrize("settings", [{}, {"k": -1, "dtype": 7}, {"k": 9}])
def test_eye_like(rng, settings):
    feeds = [{"x": noise(rng, *shape)} for shape in ((3, 4), (5, 2), (0, 2))]
    assert_same(modes.eye_like, single("EyeLike", feeds[0], dynamic=True, **settings), *feeds)


@pytest.mark.parametrize("operator", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize(("axis", "keepdims"), [(0, 1), (-1, 0)])
def test_the_last_of_equals(rng, operator, axis, keepdims):
    feed = {"x": draw(rng, 9, 9, specials=INFINITIES)}
    assert_same(
        modes.last_index, single(operator, feed, dynamic=True, axis=axis, keepdims=keepdims, select_last_index=1), feed
    )


def test_batch_statistics(rng):
    feed, stored = {"x": noise(rng, 2, 3, 4)}, {name: abs(noise(rng, 3)) for name in "abcd"}
    assert_same(
        modes.batch_statistics,
        single("BatchNormalization", feed, stored, outputs=3, training_mode=1),
        feed,
        reference=True,
    )
