import numpy as np
import pytest

from reducer.rewrites.rules import recurrent
from tests.reducer.rewrites.support import assert_same, noise, single

LAYERS = [("RNN", 1, {}), ("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": 1}), ("LSTM", 4, {})]


def layer(rng, operator, gates, direction, full, **settings):
    ways = 2 if direction == "bidirectional" else 1
    feed, weights = (
        {"x": noise(rng, 4, 2, 3)},
        {"w": noise(rng, ways, gates * 5, 3), "r": noise(rng, ways, gates * 5, 5)},
    )
    if full:
        weights |= {
            "b": noise(rng, ways, gates * 10),
            "lengths": np.array([4, 2], np.int32),
            "h": noise(rng, ways, 2, 5),
        }
    if full and operator == "LSTM":
        weights |= {"c": noise(rng, ways, 2, 5), "p": noise(rng, ways, 15)}
    outputs = 3 if operator == "LSTM" else 2
    return single(operator, feed, weights, outputs=outputs, hidden_size=5, direction=direction, **settings), feed


@pytest.mark.parametrize(("operator", "gates", "settings"), LAYERS)
@pytest.mark.parametrize(("direction", "full"), [("forward", False), ("bidirectional", True)])
def test_idle_units_change_nothing(rng, operator, gates, settings, direction, full):
    assert_same(recurrent.pad_hidden, *layer(rng, operator, gates, direction, full, **settings))


@pytest.mark.parametrize(("operator", "gates", "settings"), [*LAYERS, ("RNN", 1, {"activations": ["Relu", "Tanh"]})])
@pytest.mark.parametrize("full", [False, True])
def test_each_direction_alone(rng, operator, gates, settings, full):
    assert_same(recurrent.split_directions, *layer(rng, operator, gates, "bidirectional", full, **settings))
