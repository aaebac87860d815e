import numpy as np
import pytest

from reducer.rewrites.rules import sampling
from tests.reducer.rewrites.support import assert_same, noise, single


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize(("opset", "settings"), [(11, {}), (16, {}), (16, {"coordinate_transformation_mode": "output_half_pixel"})])  # fmt: skip
def test_boxes_that_are_empty_or_reach_outside(rng, mode, ratio, opset, settings):
    corners = rng.uniform(-6, 12, (9, 2))
    boxes = np.hstack([corners, corners + rng.uniform(0, 14, (9, 2)) * (np.arange(9) > 0)[:, None]]).astype(np.float32)
    feeds = [{"x": noise(rng, 2, 3, 6, 7), "boxes": boxes[:count], "at": rng.integers(0, 2, count)} for count in (9, 0)]
    model = single("RoiAlign", feeds[0], opset=opset, dynamic=True, mode=mode, sampling_ratio=ratio, output_height=2, output_width=3, spatial_scale=0.5, **settings)  # fmt: skip
    assert_same(sampling.roi_align, model, *feeds)


@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 1), (2, 1), (1, 2), (2, 4)])
@pytest.mark.parametrize("masked", [False, True])
def test_taps_that_move_outside(rng, groups, offset_groups, masked):
    feed = {"x": noise(rng, 2, 4, 6, 7), "o": noise(rng, 2, offset_groups * 12, 3, 4) * 2}
    feed |= {"b": noise(rng, 2), "m": noise(rng, 2, offset_groups * 6, 3, 4)} if masked else {}
    inputs = ["x", "w", *list(feed)[1:]]
    model = single("DeformConv", feed, {"w": noise(rng, 2, 4 // groups, 2, 3)}, inputs=inputs, opset=19, dynamic=True, group=groups, offset_group=offset_groups, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 0, 1])  # fmt: skip
    assert_same(sampling.deform_conv, model, feed, reference=True)
