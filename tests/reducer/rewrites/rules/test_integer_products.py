import numpy as np
import pytest

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.quantized import quantized_operands
from reducer.rewrites.rules.integer_products import dynamic_quantization, on_floats
from tests.reducer.rewrites.support import assert_same, noise, parse, single


def bytes_(rng, *shape, low=0):
    return rng.integers(low, 256, shape).astype(np.uint8)


def test_dynamic_quantization_of_any_sign(rng):
    x = noise(rng, 4, 50)
    feeds = [{"x": one} for one in (x, abs(x), -abs(x), x * 0)]
    assert_same(dynamic_quantization, single("DynamicQuantizeLinear", feeds[0], outputs=3, opset=11), *feeds)


def test_nan_gets_the_lowest_level_and_leaves_the_other_values_alone():
    feed = {"x": np.float32([np.nan, -1, 0.3, 2, 1])}
    assert_same(dynamic_quantization, single("DynamicQuantizeLinear", feed, outputs=3, opset=11), feed)


@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize("grain", [(), (3,)])
def test_sums_beyond_the_whole_numbers_of_float32_are_exact(rng, stored, grain):
    feed = {"a": bytes_(rng, 2, 4, 900, low=200)}
    rest = {"b": bytes_(rng, 900, 3, low=200), "za": np.array(1, np.uint8), "zb": bytes_(rng, *grain) // 64}
    feed, rest = (feed, rest) if stored else (feed | {name: np.asarray(one) for name, one in rest.items()}, {})
    assert_same(dynamic_quantization, single("MatMulInteger", feed, rest), feed)


@pytest.mark.parametrize(("channels", "group"), [(80, 1), (4, 2)])
def test_conv_integer_pads_with_the_zero_point(rng, channels, group):
    feed = {"x": bytes_(rng, 1, channels, 5, 5, low=200)}
    stored = {"w": bytes_(rng, 2, channels // group, 3, 3, low=200), "zx": np.uint8(7), "zw": np.uint8(2)}
    assert_same(dynamic_quantization, single("ConvInteger", feed, stored, group=group, pads=[1, 1, 1, 1]), feed)


@pytest.mark.parametrize(("settings", "count"), [({}, 1), ({"pads": [0] * 4, "group": 2}, 1), ({"auto_pad": "SAME_UPPER"}, 2)])  # fmt: skip
def test_without_padding_the_zero_point_adds_a_constant(rng, settings, count):
    feed = {"x": bytes_(rng, 1, 4, 5, 5)}
    stored = {"w": bytes_(rng, 2, 4 // settings.get("group", 1), 3, 2), "zx": np.uint8(7), "zw": np.uint8(128)}
    result = assert_same(dynamic_quantization, single("ConvInteger", feed, stored, **settings), feed)
    assert sum(node.op_type == "Conv" for node in result.graph.node) == count


def test_the_fused_forms(rng):
    b, scale, zero, bias = bytes_(rng, 20, 3), abs(noise(rng, 3)), bytes_(rng, 3), noise(rng, 3)
    feed = {"a": noise(rng, 2, 4, 20)}
    assert_same(
        dynamic_quantization,
        single("com.microsoft.DynamicQuantizeMatMul", feed, {"b": b, "s": scale, "z": zero, "c": bias}),
        feed,
    )
    feed = {"a": bytes_(rng, 2, 4, 20)}
    stored = {"b": b, "sa": np.float32(0.1), "sb": scale, "za": np.uint8(9), "zb": zero, "c": bias}
    assert_same(dynamic_quantization, single("com.microsoft.MatMulIntegerToFloat", feed, stored), feed)


def test_no_bytes_are_left_between_layers(rng):
    model = parse("""g (float[n, 2] x) => (float[n, 1] y) <uint8[2, 1] w = {3, 200}> {
        q, s, z = DynamicQuantizeLinear(x)  p = MatMulInteger(q, w, z)  f = Cast<to=1>(p)  y = Mul(f, s) }""")
    result = assert_same(dynamic_quantization, model, {"x": noise(rng, 5, 2)})
    assert {"q", "z"}.isdisjoint(walk.defined(result.graph))


@pytest.mark.parametrize(("rule", "quantized"), [(dynamic_quantization, [2]), (on_floats, [])])
def test_the_product_stays_in_int8_unless_that_is_given_up(rng, rule, quantized):
    feed = {"a": bytes_(rng, 4, 9)}
    result = assert_same(rule, single("MatMulInteger", feed, {"b": bytes_(rng, 9, 3), "za": np.uint8(7)}), feed)
    assert list(map(len, quantized_operands(Case(result)).values())) == quantized
