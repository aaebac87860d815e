"""Whether draws follow the distribution of a random operator, however they were made.

Each draw is mapped to its quantile in that distribution. The quantiles of right draws are uniform.
"""

import math

import numpy as np
import onnx
from onnx import helper

from benchmarks.zoo.case import Feed

RANDOM_OPERATORS = (
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
)
KOLMOGOROV_LIMIT = 2.7  # right draws pass it about once in a million times


def quantiles(node: onnx.NodeProto, values: Feed, random: np.random.Generator) -> np.ndarray:
    """`values` has the node's input and the draws. A discrete draw gets a random place within its share."""
    settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    drawn = values[node.output[0]].astype(float)
    if node.op_type.startswith("RandomUniform"):
        low, high = settings.get("low", 0), settings.get("high", 1)
        return (drawn - low) / (high - low)
    if node.op_type.startswith("RandomNormal"):
        standard = (drawn - settings.get("mean", 0)) / settings.get("scale", 1)
        return (1 + np.vectorize(math.erf, otypes=[float])(standard / math.sqrt(2))) / 2
    given, within = values[node.input[0]].astype(float), random.random(drawn.shape)
    if node.op_type == "Bernoulli":
        return np.where(drawn == 1, within * given, given + within * (1 - given))
    has_chances = np.isfinite(given.max(1))  # quantizing a mask can leave a row of nothing but -inf
    return class_quantiles(given[has_chances], drawn[has_chances].astype(int), within[has_chances])


def class_quantiles(logits: np.ndarray, classes: np.ndarray, within: np.ndarray) -> np.ndarray:
    """The classes are ordered by their chance, since a wrong sampler favours the likely or the unlikely ones."""
    chances = np.exp(logits - logits.max(1, keepdims=True))
    chances /= chances.sum(1, keepdims=True)
    order = np.argsort(chances, 1)
    up_to = np.take_along_axis(np.take_along_axis(chances, order, 1).cumsum(1), np.argsort(order, 1), 1)
    own = np.take_along_axis(chances, classes, 1)
    return np.where(own > 0, np.take_along_axis(up_to, classes, 1) - within * own, np.nan)


def is_uniform(samples: np.ndarray) -> bool:
    """NaN stands for a draw that cannot happen."""
    ordered = np.sort(samples)
    even = (np.arange(len(ordered)) + 0.5) / len(ordered)
    return bool(np.abs(ordered - even).max(initial=0) * math.sqrt(len(ordered)) < KOLMOGOROV_LIMIT)
