import numpy as np
import pytest

from reducer.rewrites.rules import scatter
from tests.reducer.rewrites.support import assert_same, declines, draw, noise, parse, run, single

MODES = [("add", 16), ("mul", 16), ("max", 18), ("min", 18), ("mean", 29)]
TYPES = [("float32", (np.inf,)), ("int32", ())]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("reduction", "opset"), MODES)
@pytest.mark.parametrize(("dtype", "specials"), TYPES)
class TestDuplicateAndNegativeIndices:
    @pytest.mark.parametrize("axis", [0, -1])
    def test_elements(self, rng, reduction, opset, dtype, specials, axis):
        feeds = [
            {"x": draw(rng, 3, 3, dtype=dtype), "i": rng.integers(-3, 3, shape), "u": draw(rng, *shape, dtype=dtype, specials=specials)}
            for shape in ([(6, 3), (4, 2), (0, 3)] if axis == 0 else [(3, 6), (2, 4), (3, 0)])
        ]  # fmt: skip
        model = single("ScatterElements", feeds[0], opset=opset, dynamic=True, axis=axis, reduction=reduction)
        assert_same(scatter.scatter_reduced, model, *feeds, reference=reduction == "mean")

    @pytest.mark.parametrize("depth", [1, 2, 3])
    def test_nd(self, rng, reduction, opset, dtype, specials, depth):
        for rows in (4, 1 if reduction == "mean" else 0):  # onnx.reference cannot flatten an empty tensor
            updates = draw(rng, rows, 2, *(2, 3, 2)[depth:], dtype=dtype, specials=specials)
            feed = {"x": draw(rng, 2, 3, 2, dtype=dtype), "i": rng.integers(-2, 2, (rows, 2, depth)), "u": updates}
            model = single("ScatterND", feed, opset=opset, reduction=reduction)
            assert_same(scatter.scatter_reduced, model, feed, reference=reduction == "mean")


@pytest.mark.parametrize(("most", "is_declined"), [(4000, False), (5000, True)])
def test_the_pairs_are_counted_at_the_profiles_max(most, is_declined):
    model = parse("""g (float[9] x, int64[n] i, float[n] u) => (y) { y = ScatterElements<reduction="add">(x, i, u) }""")
    assert declines(scatter.scatter_reduced, model, dict.fromkeys("iu", ((1,), (1,), (most,)))) == is_declined


@pytest.mark.parametrize(("mode", "starts"), [("linear", [0, 2]), ("circular", [4, 8])])
def test_tensor_scatter(rng, mode, starts):
    feed = {"cache": draw(rng, 2, 2, 5, 3), "new": draw(rng, 2, 2, 3, 3), "at": np.array(starts)}
    assert_same(scatter.tensor_scatter, single("TensorScatter", feed, opset=24, dynamic=True, mode=mode), feed)


@pytest.mark.parametrize("shape", [{}, {"shape": [1, 2, 5, 5]}])
def test_max_unpool(rng, shape):
    feed = {"x": draw(rng, 1, 2, 2, 2), "i": rng.permutation(32)[:8].reshape(1, 2, 2, 2)}
    assert_same(scatter.max_unpool, single("MaxUnpool", feed, shape, kernel_shape=[2, 2], strides=[2, 2]), feed)


@pytest.mark.parametrize("nodes", ["wide = Expand(i, s)  y = ScatterElements<reduction=\"add\">(x, wide, u)", "y = ScatterND<reduction=\"add\">(x, i, u)"])  # fmt: skip
def test_adding_rows(rng, nodes):
    model = parse(f"g (float[n, 3] x, int64[m, 1] i, float[m, 3] u) => (y) <int64[2] s = {{1, 3}}> {{ {nodes} }}")
    feeds = [{"x": draw(rng, 4, 3), "i": rng.integers(-4, 4, (m, 1)), "u": draw(rng, m, 3)} for m in (9, 0)]
    assert_same(scatter.add_rows, model, *feeds)


@pytest.mark.parametrize("rule", [scatter.add_rows, scatter.scatter_sorted], ids=lambda rule: rule.name)
def test_a_row_may_have_several_indices(rng, rule):
    feed = {"x": draw(rng, 4, 3), "i": rng.integers(0, 4, (2, 3)), "u": draw(rng, 2, 3)}
    assert_same(rule, single("ScatterElements", feed, reduction="add"), feed)


@pytest.mark.parametrize("rows", [40, 70_000])
def test_sorting_takes_memory_in_step_with_the_updates(rng, rows):
    """The indices come as PyTorch's `scatter_reduce` passes them on, through an If that asks for their rank."""
    model = parse(
        f"""g (float[{rows}, 2, 5] x, int64[n, 1, 1] i, float[n, 2, 5] u) => (y) <int64 zero = {{0}}> {{
        s = Shape(u)  wide = Expand(i, s)  rank = Size(s)  is_scalar = Equal(rank, zero)
        j = If(is_scalar) <then_branch = t () => (a) {{ a = Neg(wide) }}, else_branch = e () => (b) {{ b = Identity(wide) }}>
        y = ScatterElements<reduction="max">(x, j, u) }}""",
        18,
    )
    feeds = [
        {"x": noise(rng, rows, 2, 5), "i": rng.integers(-rows, rows, (n, 1, 1)), "u": noise(rng, n, 2, 5)}
        for n in (1, 512, 30_000)
    ]
    profile = {"i": ((1, 1, 1), (9, 1, 1), (30_000, 1, 1)), "u": ((1, 2, 5), (9, 2, 5), (30_000, 2, 5))}
    result = assert_same(scatter.scatter_sorted, model, *feeds, profile=profile)
    counted = next(node.output[0] for node in result.graph.node if node.op_type == "CumSum")
    result.graph.output.add(name=counted)
    assert run(result, feeds[-1])[-1].size == 16 * 30_000


def test_what_is_not_finite_stays_in_its_own_row(rng):
    feed = {
        "x": draw(rng, 4, 2),
        "i": np.array([[0], [1], [1], [2]]),
        "u": np.float32([[np.nan, 1], [np.inf, 1], [-np.inf, 1], [1, -np.inf]]),
    }
    assert_same(scatter.add_rows, single("ScatterND", feed, reduction="add"), feed)
