"""The linear models and support vector machines of `ai.onnx.ml`, as scikit-learn's converter writes them."""

import itertools

import numpy as np
from onnx import TensorProto

from oracles.sample import Array
from reducer.rewrites import ROUNDING, Site, Value, Writer, require, rule

FLOAT = TensorProto.FLOAT


def require_samples(x: Value) -> None:
    require(x.type != TensorProto.DOUBLE, "it computes in float64")
    require(x.rank in (1, 2), "its input is not a matrix")


def samples(op: Writer, site: Site) -> Value:
    """A row of float32 for each."""
    x = site.input(0)
    require_samples(x)
    return op.cast(op.Unsqueeze(x, [0]) if x.rank == 1 else x, FLOAT)


def numbers(site: Site, name: str) -> Array:
    return np.array(site.attribute(name, []), np.float32)


def labels(site: Site, name: str) -> Array:
    require(site.attribute(name), "the labels are strings")
    return np.array(site.attribute(name), np.int64)


def transformed(op: Writer, site: Site, scores: Value) -> Value:
    mode = site.choice("post_transform", "NONE", "LOGISTIC", "SOFTMAX")
    if mode == "NONE":
        return scores
    require(scores.size(1) > 1, "runtimes disagree on transforming a single score")
    return op.Sigmoid(scores) if mode == "LOGISTIC" else op.Softmax(scores, axis=-1)


def best(op: Writer, names: Array, scores: Value) -> Value:
    return op.Gather(names, op.ArgMax(scores, axis=1, keepdims=0))


@rule(
    "linear-model",
    "writes LinearClassifier or LinearRegressor as MatMul",
    ROUNDING,
    ("ai.onnx.ml.LinearClassifier", "ai.onnx.ml.LinearRegressor"),
    passes_on=("multi_class",),
)
def linear(op: Writer, site: Site) -> list[Value]:
    is_regressor, intercepts = site.node.op_type == "LinearRegressor", numbers(site, "intercepts")
    count = site.attribute("targets") if is_regressor else len(labels(site, "classlabels_ints"))
    require(len(intercepts) == count or (is_regressor and not len(intercepts)), "a class has no score of its own")
    scores = op.MatMul(samples(op, site), numbers(site, "coefficients").reshape(count, -1).T)
    scores = scores + intercepts if len(intercepts) else scores
    if is_regressor:
        return [transformed(op, site, scores)]
    return [best(op, labels(site, "classlabels_ints"), scores), transformed(op, site, scores)]


def _kernel(op: Writer, site: Site, count: int) -> Value:
    """Of each sample with each of so many support vectors."""
    require(count, "it has no support vectors")
    x, vectors = samples(op, site), numbers(site, "support_vectors").reshape(count, -1)
    kind = site.choice("kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID")
    gamma, offset, degree = site.attribute("kernel_params", [0, 0, 0])
    if kind == "RBF":  # and not by way of a product, whose terms would cancel
        differences = op.Unsqueeze(x, [1]) - vectors
        return op.Exp(op.ReduceSum(differences * differences, [2], keepdims=0) * -gamma)
    products = op.MatMul(x, vectors.T)
    if kind == "LINEAR":
        return products
    return op.Tanh(products * gamma + offset) if kind == "SIGMOID" else op.Pow(products * gamma + offset, float(degree))


def _by_votes(op: Writer, site: Site) -> list[Value]:
    """Each pair of classes has a score, whose sign is a vote for one of the two."""
    require(not site.attribute("prob_a") and not site.attribute("prob_b"), "its probabilities take an iteration")
    names, counts = labels(site, "classlabels_ints"), site.attribute("vectors_per_class", [])
    require(len(counts) == len(names) > 1, "a class has no support vectors")
    coefficients = numbers(site, "coefficients").reshape(len(names) - 1, -1)
    owners, pairs = np.repeat(range(len(names)), counts), list(itertools.combinations(range(len(names)), 2))
    weights = [coefficients[b - 1] * (owners == a) + coefficients[a] * (owners == b) for a, b in pairs]
    scores = op.MatMul(_kernel(op, site, sum(counts)), np.stack(weights, axis=1)) + numbers(site, "rho")
    firsts, seconds = (np.eye(len(names), dtype=np.float32)[list(side)] for side in zip(*pairs))
    votes = op.MatMul(op.cast(op.Greater(scores, 0), FLOAT), firsts - seconds) + seconds.sum(axis=0)
    if len(names) > 2:
        return [best(op, names, votes), scores]
    require(coefficients.min() < 0, "runtimes disagree on two classes whose weights are all positive")
    return [best(op, names, votes), op.Concat(-scores, scores, axis=1)]


@rule(
    "support-vectors",
    "writes SVMClassifier or SVMRegressor as its kernel and a MatMul",
    ROUNDING,
    ("ai.onnx.ml.SVMClassifier", "ai.onnx.ml.SVMRegressor"),
    spreads_nan=True,
)
def support_vectors(op: Writer, site: Site) -> list[Value]:
    site.choice("post_transform", "NONE")
    if site.node.op_type == "SVMClassifier":
        return _by_votes(op, site)
    kernel = _kernel(op, site, site.attribute("n_supports"))
    scores = op.MatMul(kernel, numbers(site, "coefficients")[:, None]) + numbers(site, "rho")
    return [op.Where(op.Greater(scores, 0), op.constant(1.0), -1) if site.attribute("one_class") else scores]
