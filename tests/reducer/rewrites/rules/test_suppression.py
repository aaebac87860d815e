import numpy as np
import pytest

from reducer.rewrites.rules import suppression
from tests.reducer.rewrites.support import INFINITIES, assert_same, draw, single

HALF = np.array([0.5], np.float32)


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize(
    "settings", [[], [[3]], [[2**63 - 1], HALF], [[4], HALF / 2, HALF * 2], [[4], HALF, HALF * np.inf]]
)
def test_ties_flipped_boxes_and_empty_results(rng, opset, centred, settings):
    feeds = [
        {"boxes": draw(rng, 2, count, 4), "scores": draw(rng, 2, 3, count, specials=INFINITIES)}
        for count in (30, 12, 1, 0)
    ]
    constants = dict(zip("abc", settings))
    model = single("NonMaxSuppression", feeds[0], constants, opset=opset, dynamic=True, center_point_box=centred)
    assert_same(suppression.suppress, model, *feeds)
