import numpy as np
import pytest

from reducer.rewrites.rules import microsoft
from tests.reducer.rewrites.support import assert_same, declines, noise, parse, single


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize(("name", "vectors"), [("SkipLayer", 1), ("SkipLayer", 3), ("SkipSimplifiedLayer", 1), ("SkipSimplifiedLayer", 2)])  # fmt: skip
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float16", 5e-3)])
def test_skip_normalization(rng, opset, name, vectors, dtype, tolerance):
    feed = {"x": noise(rng, 2, 3, 8, dtype=dtype) * 300, "skip": noise(rng, 2, 3, 8, dtype=dtype)}
    stored = {f"v{at}": noise(rng, 8, dtype=dtype) for at in range(vectors)}
    model = single(
        f"com.microsoft.{name}Normalization", feed, stored, outputs=4, opset=opset, dynamic=True, epsilon=1e-5
    )
    model.graph.node[0].output[1:3] = ["", ""]
    del model.graph.output[1:3]
    assert_same(microsoft.normalization, model, feed, tolerance=tolerance)


@pytest.mark.parametrize(
    ("rule", "operator"),
    [(microsoft.normalization, "SimplifiedLayerNormalization"), (microsoft.layer_normalization, "LayerNormalization")],
)
@pytest.mark.parametrize("axis", [-1, 1])
def test_normalization_in_the_standard_domain(rng, rule, operator, axis):
    feed = {"x": noise(rng, 2, 3, 8)}
    assert_same(rule, single(operator, feed, {"g": noise(rng, *(2, 3, 8)[axis:])}, opset=14, axis=axis), feed)


@pytest.mark.parametrize("inputs", ["i s w p t g b m", "i - w p - g b", "i s w p t g b - at"])
def test_embedding(rng, inputs):
    ids = {name: rng.integers(0, 2, (2, 4)).astype(np.int32) for name in ("i", "s", "at")}
    feed = ids | {"m": np.array([[1, 1, 0, 0], [1, 1, 1, 1]], np.int32)}
    stored = {name: noise(rng, 6, 8) for name in "wpt"} | {"g": noise(rng, 8), "b": noise(rng, 8)}
    names = [name.strip("-") for name in inputs.split()]
    model = single(
        "com.microsoft.EmbedLayerNormalization", feed, stored, inputs=names, outputs=3, opset=11, dynamic=True
    )
    assert_same(microsoft.embedding, model, feed)


@pytest.mark.parametrize(
    ("name", "bias"), [("Gelu", 0), ("BiasGelu", 1), ("FastGelu", 0), ("FastGelu", 1), ("QuickGelu", 0)]
)
def test_gelu(rng, name, bias):
    feeds = [{"x": noise(rng, rows, 8) * 3} for rows in (5, 0)]
    model = single(f"com.microsoft.{name}", feeds[0], {"b": noise(rng, 8)} if bias else {}, dynamic=True)
    assert_same(microsoft.gelu, model, *feeds)


@pytest.mark.parametrize("settings", [{"alpha": 0.5}, {"transA": 1, "transBatchB": 1}, {"transB": 1, "transBatchB": 1, "transBatchA": 1}])  # fmt: skip
def test_fused_matmul(rng, settings):
    feed = {"a": noise(rng, 3, 3, 3, 3), "b": noise(rng, 3, 3, 3, 3)}
    assert_same(microsoft.fused_matmul, single("com.microsoft.FusedMatMul", feed, **settings), feed)


def test_types_are_known_past_operators_that_onnx_does_not_know(rng):
    model = parse("""g (float[n, 4] x) => (float[n, 4] y) {
        a = com.microsoft.Gelu(x)  b = Neg(a)  y = com.microsoft.FastGelu(b) }""")
    assert declines(microsoft.gelu, assert_same(microsoft.gelu, model, {"x": noise(rng, 2, 4)}))


def test_a_large_mean_does_not_cancel_the_variance(rng):
    feed = {"x": noise(rng, 2, 8) + 1000}
    model = single("LayerNormalization", feed, {"g": noise(rng, 8), "b": noise(rng, 8)}, outputs=3)
    assert_same(microsoft.layer_normalization, model, feed, tolerance=1e-3)


@pytest.mark.parametrize(
    ("activation", "parameters"), [("Relu", None), ("Clip", [0.0, 0.5]), ("HardSigmoid", [0.3, 0.4])]
)
def test_fused_convolution(rng, activation, parameters):
    feed, stored = (
        {"x": noise(rng, 1, 2, 4, 4)},
        {"w": noise(rng, 2, 2, 3, 3), "b": noise(rng, 2), "z": noise(rng, 1, 2, 4, 4)},
    )
    model = single(
        "com.microsoft.FusedConv", feed, stored, pads=[1] * 4, activation=activation, activation_params=parameters
    )
    assert_same(microsoft.fused_activation, model, feed)


def test_fused_gemm(rng):
    feed, stored = {"x": noise(rng, 5, 3)}, {"w": noise(rng, 4, 3), "b": noise(rng, 4)}
    model = single("com.microsoft.FusedGemm", feed, stored, transB=1, activation="LeakyRelu", activation_alpha=0.2)
    assert_same(microsoft.fused_activation, model, feed)
