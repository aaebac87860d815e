import numpy as np
import pytest

from reducer.graph import walk
from reducer.rewrites.rules import definitions
from tests.reducer.rewrites.support import INFINITIES, assert_same, declines, draw, noise, rewritten, run, single


def operators(model):
    return {node.op_type for node in walk.all_nodes(model)}


@pytest.mark.parametrize("opset", [11, 17, 22])
@pytest.mark.parametrize(("operator", "settings"), [("Elu", {}), ("Elu", {"alpha": 0.5}), ("Selu", {}), ("HardSigmoid", {"beta": 0.1})])  # fmt: skip
def test_attributes_and_their_defaults_reach_the_body(rng, opset, operator, settings):
    feeds = [{"x": draw(rng, rows, 5, specials=INFINITIES)} for rows in (6, 0)]
    model = single(operator, feeds[0], opset=opset, dynamic=True, **settings)
    result = assert_same(definitions.definition, model, *feeds)
    assert operator not in operators(result)
    assert walk.opset(result) == opset


def test_an_operator_whose_meaning_changed_keeps_its_old_one(rng):
    assert declines(definitions.definition, single("Softmax", {"x": noise(rng, 2, 3, 4)}, opset=11, axis=1))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("causal", [0, 1])
def test_grouped_attention_with_a_mask_and_a_cache(rng, dynamic, causal):
    feed = {"q": noise(rng, 2, 4, 3, 8), "k": noise(rng, 2, 2, 3, 8), "v": noise(rng, 2, 2, 3, 8)}
    feed |= {
        "m": (noise(rng, 3, 5) > 0) | (np.arange(5) == 0),
        "pk": noise(rng, 2, 2, 2, 8),
        "pv": noise(rng, 2, 2, 2, 8),
    }
    assert_same(
        definitions.definition, single("Attention", feed, outputs=3, opset=23, dynamic=dynamic, is_causal=causal), feed
    )


def test_a_definition_that_calls_another(rng):
    feed = {"x": noise(rng, 5, 3), "labels": np.array([0, 2, -1, 2, 1])}
    result = assert_same(definitions.definition, single("SoftmaxCrossEntropyLoss", feed, ignore_index=-1), feed)
    assert "NegativeLogLikelihoodLoss" not in operators(result)


@pytest.mark.parametrize("size", [[2, 1, 3, 4], [2, 1, 2, 3, 4]])
def test_branches_on_constants_are_decided(rng, size):
    feed = {"theta": noise(rng, 2, len(size) - 2, len(size) - 1)}
    assert "If" not in operators(
        assert_same(definitions.definition, single("AffineGrid", feed, {"size": size}, opset=20), feed)
    )


def test_random_draws_are_left_alone():
    assert declines(definitions.definition, single("Bernoulli", {"x": np.ones(3, np.float32)}))


def test_a_small_loss_is_not_rounded_to_zero():
    feed = {"x": np.array([[20, 0]], np.float32), "labels": np.array([0])}
    model = rewritten(definitions.definition, single("SoftmaxCrossEntropyLoss", feed))
    np.testing.assert_allclose(run(model, feed)[0], np.exp(-20), rtol=1e-5)
