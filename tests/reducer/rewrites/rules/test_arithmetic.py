import numpy as np
import pytest

from reducer.rewrites.rules import arithmetic, definitions
from tests.reducer.rewrites.support import INFINITIES, assert_same, declines, draw, noise, rewritten, run, single

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize(("operator", "function"), [("Log1p", np.log1p), ("Expm1", np.expm1)])
def test_small_values_keep_their_relative_accuracy(rng, operator, function):
    sizes = 10 ** rng.uniform(-20, 1, 400)
    x = np.array([*sizes, *-sizes, 0, -1, 0.2499, -0.2499, np.nan, *INFINITIES], np.float32)
    model = rewritten(arithmetic.near_zero, single(operator, {"x": x}, opset=29))
    np.testing.assert_allclose(run(model, {"x": x})[0], function(x), rtol=1e-6)
    assert declines(arithmetic.near_zero, single(operator, {"x": x.astype(float)}, opset=29))


def test_floored_remainder():
    values = np.array([-5.5, -2, -0.0, 0, 0.5, 2, 7, np.nan, *INFINITIES], np.float32)
    feed = {"x": values[:, None], "y": values}
    assert_same(arithmetic.floored_remainder, single("Mod", feed, opset=28), feed)


def test_an_exponent_changes_type_only_if_it_keeps_its_value(rng):
    feed = {"x": draw(rng, 9, 1, specials=INFINITIES)}
    assert_same(arithmetic.same_type_power, single("Pow", feed, {"n": [0, 3, -2]}), feed)
    assert declines(arithmetic.same_type_power, single("Pow", feed, {"n": [2**24 + 1]}))


@pytest.mark.parametrize(("a", "b"), [((4,), (2, 4, 3)), ((2, 3, 4), (4,)), ((4,), (4,))])
def test_vectors_in_products(rng, a, b):
    feed = {"a": noise(rng, *a), "b": noise(rng, *b)}
    assert_same(arithmetic.vector_as_matrix, single("MatMul", feed), feed)


@pytest.mark.parametrize("operator", ["ReduceMax", "ReduceMin"])
@pytest.mark.parametrize("axes", [{}, {"axes": [-1]}])
def test_any_and_all(rng, operator, axes):
    feeds = [{"x": noise(rng, 9, size) > 0} for size in (2, 0)]
    model = single(operator, feeds[0], axes, opset=20, dynamic=True, keepdims=0)
    assert_same(arithmetic.reduce_booleans, model, *feeds, reference=True)


@pytest.mark.parametrize("size", [1, 4, 7])
@pytest.mark.parametrize("settings", [{}, {"exclusive": 1}, {"reverse": 1}, {"exclusive": 1, "reverse": 1}])
def test_running_product(rng, size, settings):
    feed = {"x": draw(rng, 3, size, 2, dtype="int32")}
    assert_same(arithmetic.running_total, single("CumProd", feed, {"axis": -2}, opset=26, **settings), feed)


def test_running_log_of_sums(rng):
    feed = {"x": draw(rng, 40, 5, specials=(1000, np.nan, -np.inf, *INFINITIES))}
    assert_same(arithmetic.running_total, single("LogCumSumExp", feed, opset=29, axis=1), feed)


@pytest.mark.parametrize("shape", [(1, 1), (30, 2, 2), (4, 9, 3, 3), (6, 6)])
def test_determinants_with_zero_pivots(rng, shape):
    feed = {"x": draw(rng, *shape, specials=(0, 0, 0))}
    assert_same(arithmetic.determinant, single("Det", feed), feed)


def test_softplus_does_not_overflow(rng):
    feed = {"x": draw(rng, 99, specials=(200, -200, *INFINITIES))}
    assert_same(arithmetic.softplus, single("Softplus", feed), feed, tolerance=1e-7)
    assert declines(definitions.definition, single("Softplus", feed, opset=18))
