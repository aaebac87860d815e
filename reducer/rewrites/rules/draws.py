"""Random operators that TensorRT lacks, by way of uniform noise. They keep their distribution, and not their draws."""

import numpy as np
from onnx import TensorProto

from reducer.rewrites import ROUNDING, Site, Value, Writer, require, rule

FLOAT = TensorProto.FLOAT
WAITS = (1e-7, 88.0)  # beyond these lie only the logarithms of a uniform draw of exactly 1 or 0


@rule(
    "multinomial",
    "writes Multinomial as ArgMax with Gumbel noise",
    ROUNDING,
    "Multinomial",
    cost="a random number for each class of each sample, and TensorRT ignores a seed",
)
def multinomial(op: Writer, site: Site) -> Value:
    """Each class waits for an exponential time at the rate of its probability, and the first one is drawn."""
    logits = op.Unsqueeze(op.cast(site.input(0), FLOAT), [1])
    require(site.input(0).type != TensorProto.DOUBLE, "it computes in float64")
    ones = op.Expand(op.constant(1.0), op.sizes(op.size(logits, 0), site.attribute("sample_size"), op.size(logits, 2)))
    waits = op.Clip(-op.Log(op.RandomUniformLike(ones, seed=site.attribute("seed"))), *WAITS)
    largest = float(np.finfo(np.float32).max)
    centred = logits - op.Clip(op.ReduceMax(logits, [2]), -largest, largest)  # or large ones would swallow the noise
    return op.cast(op.ArgMax(centred - op.Log(waits), axis=2, keepdims=0), site.attribute("dtype"))


@rule(
    "bernoulli",
    "writes Bernoulli as a comparison with uniform noise",
    ROUNDING,
    "Bernoulli",
    cost="TensorRT ignores a seed",
)
def bernoulli(op: Writer, site: Site) -> Value:
    chance = op.wide(site.input(0))
    drawn = op.Less(op.RandomUniformLike(chance, seed=site.attribute("seed")), chance)
    return op.cast(drawn, site.attribute("dtype") or site.input(0).type)
