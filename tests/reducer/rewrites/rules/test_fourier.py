import numpy as np
import pytest

from reducer.rewrites.rules import fourier
from tests.reducer.rewrites.support import assert_same, declines, noise, single


@pytest.mark.parametrize(("parts", "inverse", "onesided"), [(1, 0, 0), (2, 0, 0), (2, 1, 0), (1, 0, 1), (2, 1, 1)])
@pytest.mark.parametrize("length", [None, 4, 9])
@pytest.mark.parametrize(("opset", "axis"), [(17, 1), (20, -2)])
def test_dft(rng, parts, inverse, onesided, length, opset, axis):
    feed = {"x": noise(rng, 2, 5, 6, parts)}
    model = single("DFT", feed, {"n": length} if length else {}, opset=opset, inverse=inverse, onesided=onesided)
    assert_same(fourier.dft, model, feed, reference=True)


@pytest.mark.parametrize(("windowed", "onesided"), [(True, 1), (False, 0)])
def test_stft_of_any_length(rng, windowed, onesided):
    feeds = [{"x": noise(rng, 2, size, 1)} for size in (8, 21)]
    stored = {"step": 3, "w": noise(rng, 8), "n": 8}
    model = single("STFT", feeds[0], stored, inputs=["x", "step", "w" if windowed else "", "n"], onesided=onesided)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "samples"
    assert_same(fourier.stft, model, *feeds)


def test_a_long_transform_is_declined():
    assert declines(fourier.dft, single("DFT", {"x": np.zeros((1, 5000, 1), np.float32)}))
