"""The distributions of random operators, which no comparison of single runs shows."""

import numpy as np
import pytest

from reducer.rewrites.rules import draws
from tests.reducer.rewrites.support import rewritten, run, single

COUNT = 40_000
SLACK = 0.01  # four standard deviations, at most


@pytest.mark.parametrize("offset", [0, 4e6, -50])
def test_each_class_is_drawn_as_often_as_it_is_likely(offset):
    logits = np.float32([[0, 1, -np.inf, 2.5, -2], [0, 0, 0, 0, 0]]) + np.float32(offset)
    model = single("Multinomial", {"x": logits}, sample_size=COUNT, seed=1.0)
    (drawn,) = run(rewritten(draws.multinomial, model), {"x": logits})
    for row, samples in zip(logits, drawn):
        weights = np.exp(row - row.max())
        np.testing.assert_allclose(np.bincount(samples, minlength=5) / COUNT, weights / weights.sum(), atol=SLACK)
    assert 2 not in drawn[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_bernoulli_gives_one_with_the_given_chance(dtype):
    chances = np.array([0, 0.1, 0.75, 1], dtype)
    feed = {"x": np.tile(chances, (COUNT, 1))}
    (drawn,) = run(rewritten(draws.bernoulli, single("Bernoulli", feed, seed=1.0)), feed)
    assert drawn.dtype == dtype
    np.testing.assert_allclose(drawn.mean(axis=0, dtype=float), chances, atol=SLACK)
