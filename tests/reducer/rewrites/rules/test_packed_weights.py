import numpy as np
import pytest

from reducer.rewrites.rules import packed_weights
from tests.reducer.rewrites.support import assert_same, declines, noise, single


@pytest.mark.parametrize(("bits", "zeros"), [(4, None), (4, "packed"), (4, "float"), (8, "packed"), (2, None)])
def test_n_bits_with_a_last_block_that_is_not_full(rng, bits, zeros):
    feed = {"a": noise(rng, 2, 3, 40)}
    stored = {"b": rng.integers(0, 256, (5, 3, 2 * bits), np.uint8), "s": noise(rng, 5, 3)}
    if zeros:
        stored["z"] = noise(rng, 5, 3) if zeros == "float" else rng.integers(0, 256, (5, -(-3 * bits // 8)), np.uint8)
    model = single("com.microsoft.MatMulNBits", feed, stored, K=40, N=5, bits=bits, block_size=16)
    assert_same(packed_weights.matmul_n_bits, model, feed)
    assert declines(packed_weights.as_dequantize, model)


@pytest.mark.parametrize("opset", [17, 21])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float16", 3e-3)])
def test_symmetric_weights_stay_at_four_bits(rng, opset, dtype, tolerance):
    feed = {"a": noise(rng, 2, 3, 64, dtype=dtype)}
    stored = {"b": rng.integers(0, 256, (5, 2, 16), np.uint8), "s": noise(rng, 10, dtype=dtype)}
    model = single("com.microsoft.MatMulNBits", feed, stored, opset=opset, K=64, N=5, bits=4, block_size=32)
    result = assert_same(packed_weights.as_dequantize, model, feed, tolerance=tolerance)
    assert max(len(one.t.raw_data) for node in result.graph.node for one in node.attribute) == 5 * 64 // 2
