import numpy as np
import pytest

from reducer.rewrites.rules import pooling
from tests.reducer.rewrites.support import assert_same, declines, draw, noise, single

MODES = [
    {"kernel_shape": [3], "dilations": [2], "pads": [2, 1]},
    {"kernel_shape": [2, 3], "dilations": [3, 1], "strides": [2, 1]},
    {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 1, 1], "ceil_mode": 1},
    {"kernel_shape": [3, 2], "strides": [2, 1], "auto_pad": "SAME_LOWER"},
    {"kernel_shape": [2, 2, 3], "dilations": [2, 1, 2], "strides": [3, 2, 2], "ceil_mode": 1},
]


def images(make, rng, mode, dynamic, **settings):
    sizes = (7, 8, 9) if dynamic else (7,)
    return [{"x": make(rng, 2, 2, *range(size, size + len(mode["kernel_shape"])), **settings)} for size in sizes]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dynamic", [False, True])
class TestEveryMode:
    @pytest.mark.parametrize("order", [0, 1])
    def test_max_and_the_index_of_the_first_of_equals(self, rng, mode, dynamic, order):
        feeds = images(draw, rng, mode, dynamic, specials=(np.inf,))
        model = single("MaxPool", feeds[0], outputs=2, opset=22, dynamic=dynamic, storage_order=order, **mode)
        assert_same(pooling.max_pool, model, *feeds)

    @pytest.mark.parametrize(("operator", "settings"), [("AveragePool", {}), ("AveragePool", {"count_include_pad": 1}), ("LpPool", {"p": 3})])  # fmt: skip
    def test_sums(self, rng, mode, dynamic, operator, settings):
        feeds = images(noise, rng, mode, dynamic)
        model = single(operator, feeds[0], opset=22, dynamic=dynamic, **mode, **settings)
        if "ceil_mode" in mode and "count_include_pad" in settings:
            assert declines(pooling.sum_pool, model)
        else:
            assert_same(pooling.sum_pool, model, *feeds)


def test_plain_pooling_is_left_alone(rng):
    assert declines(pooling.max_pool, single("MaxPool", {"x": noise(rng, 1, 1, 4, 4)}, kernel_shape=[2, 2]))
