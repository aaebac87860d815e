import numpy as np
import pytest

from reducer.rewrites.rules import resizing
from tests.reducer.rewrites.support import assert_same, declines, noise, parse, rewritten, run, single

METHODS = [
    *({"nearest_mode": mode} for mode in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
    {"mode": "linear"},
    {"mode": "cubic"},
    {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
    {"mode": "linear", "antialias": 1},
    {"mode": "cubic", "antialias": 1, "exclude_outside": 1},
]
TARGETS = {"scales": np.array([1, 1, 0.5, 1.75], np.float32), "sizes": np.array([1, 2, 3, 16])}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("coordinates", ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"])  # fmt: skip
@pytest.mark.parametrize("target", TARGETS)
def test_every_method_on_sizes_that_vary(rng, method, coordinates, target):
    feeds = [{"x": noise(rng, 1, 2, *size)} for size in ((8, 4), (7, 5))]
    inputs = ["x", "", "scales"] if target == "scales" else ["x", "", "", "sizes"]
    model = single("Resize", feeds[0], {target: TARGETS[target]}, inputs=inputs, opset=19, dynamic=True, coordinate_transformation_mode=coordinates, **method)  # fmt: skip
    assert_same(resizing.resize, model, *feeds)


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_keeping_the_aspect_ratio(rng, policy, mode):
    feed = {"x": noise(rng, 1, 2, 4, 6)}
    model = single("Resize", feed, {"s": [7, 9]}, inputs=["x", "", "", "s"], opset=18, axes=[3, 2], mode=mode, keep_aspect_ratio_policy=policy)  # fmt: skip
    assert_same(resizing.resize, model, feed)


@pytest.mark.parametrize("opset", [11, 19])
def test_a_crop_that_reaches_outside(rng, opset):
    feed = {"x": noise(rng, 1, 2, 4, 6)}
    stored = {
        "roi": np.array([0, 0, -0.3, 0.4, 1, 1, 0.8, 1.3], np.float32),
        "none": np.zeros(0, np.float32),
        "s": [1, 2, 5, 3],
    }
    model = single("Resize", feed, stored, opset=opset, mode="linear", coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=9.0)  # fmt: skip
    assert_same(resizing.resize, model, feed)


def test_interpolating_integers_is_declined():
    feed = {"x": np.ones((1, 2, 4, 4), np.uint8)}
    assert declines(resizing.resize, single("Resize", feed, TARGETS, inputs=["x", "", "scales"], mode="linear"))


@pytest.mark.parametrize("is_proved", [True, False])
def test_nan_stays_in_its_image(is_proved):
    front = "front = Shape<end=2>(x)" if is_proved else "front = Identity(given)"
    model = parse(
        f"""g (float[n, 1, 8, 8] x, int64[2] given) => (y) <int64[2] side = {{4, 4}}> {{
        {front}  sizes = Concat<axis=0>(front, side)  y = Resize<mode="cubic", antialias=1>(x, "", "", sizes) }}""",
        19,
    )
    x = np.ones((4, 1, 8, 8), np.float32)
    x[1, 0, 4, 4] = np.nan
    (y,) = run(rewritten(resizing.resize, model), {"x": x, "given": np.array([4, 1])})
    assert np.isnan(y).any(axis=(1, 2, 3)).tolist() == [False, True, False, False]


def test_a_size_left_from_a_static_export_is_not_believed(rng):
    model = parse(
        """g (float[1, 1, h, w] x) => (y) <int64[4] sizes = {1, 1, 4, 4}, float[1, 1, 8, 8] pooled> {
        pooled = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(x)  y = Resize<mode="linear">(pooled, "", "", sizes) }""",
        19,
    )
    assert_same(resizing.resize, model, *({"x": noise(rng, 1, 1, side, side)} for side in (16, 24)))


def test_computed_scales_in_opset_10(rng):
    feeds = [{"x": noise(rng, 1, 2, 4, 6), "s": np.float32([1, 1, *scales])} for scales in ((2, 1.5), (0.5, 0.75))]
    assert_same(resizing.resize, single("Resize", feeds[0], opset=10, mode="linear"), *feeds)
    assert declines(resizing.resize, single("Resize", feeds[0], opset=10, mode="nearest"))
