"""Instances of the rules for `ai.onnx.ml`."""

import numpy as np

from tests.reducer.rewrites.instances.making import *
from tests.reducer.rewrites.support import draw, noise

FEATURES = 3


def estimator(rng, operator, make=floats, **attributes):
    outputs = 2 if "Classifier" in operator else 1
    feed = lambda n: {"x": make(rng, n, FEATURES)}
    return one_node(rng, f"ai.onnx.ml.{operator}", feed, high=12, outputs=outputs, **attributes)


def some(rng, count):
    return noise(rng, count).tolist()


def with_nan(rng, *shape):
    return draw(rng, *shape, specials=(np.nan,))


@makes("feature-scaling")
def scaling(rng, _):
    if rng.random() < 0.6:
        return estimator(rng, "Normalizer", norm=pick(rng, "MAX", "L1", "L2"))
    count = pick(rng, 1, FEATURES)
    return estimator(rng, "Scaler", offset=some(rng, count), scale=some(rng, count))


@makes("feature-codes")
def codes(rng, _):
    whole = lambda rng, *shape: draw(rng, *shape, dtype="int64")
    operator, make, attributes = pick(
        rng,
        ("Imputer", with_nan, {"replaced_value_float": pick(rng, np.nan, 1.0), "imputed_value_floats": some(rng, pick(rng, 1, FEATURES))}),
        ("Imputer", whole, {"replaced_value_int64": -1, "imputed_value_int64s": ints(rng, 5, 9, FEATURES)}),
        ("OneHotEncoder", pick(rng, whole, draw), {"cats_int64s": [3, -1, 0]}),
        ("LabelEncoder", whole, {"keys_int64s": [2, -1], "values_floats": some(rng, 2), **maybe(rng, default_float=(7.0,))}),
        ("LabelEncoder", with_nan, {"keys_floats": [2.0, 0.0], "values_int64s": [5, 6]}),
    )  # fmt: skip
    instance = estimator(rng, operator, make, **attributes)
    instance.model.opset_import[1].version = 2
    return instance


@makes("linear-model")
def linear(rng, _):
    count = ints(rng, 1, 4)
    weights = {"coefficients": some(rng, count * FEATURES), "intercepts": some(rng, count)}
    weights |= maybe(rng, post_transform=("LOGISTIC", "SOFTMAX"))
    if count == 1 or rng.random() < 0.4:
        return estimator(rng, "LinearRegressor", targets=count, **weights)
    return estimator(rng, "LinearClassifier", classlabels_ints=ints(rng, -9, 9, count), **weights)


@makes("support-vectors")
def support_vectors(rng, _):
    counts = ints(rng, 1, 3, ints(rng, 2, 4))
    machine = {
        "kernel_type": pick(rng, "LINEAR", "POLY", "RBF", "SIGMOID"),
        "kernel_params": [0.3, 0.5, pick(rng, 2.0, 3.0)],
    }
    machine["support_vectors"] = some(rng, sum(counts) * FEATURES)
    if rng.random() < 0.4:
        weights = {"coefficients": some(rng, sum(counts)), "rho": some(rng, 1), **maybe(rng, one_class=(1,))}
        return estimator(rng, "SVMRegressor", n_supports=sum(counts), **machine, **weights)
    classes = len(counts)
    weights = {"coefficients": some(rng, (classes - 1) * sum(counts)), "rho": some(rng, classes * (classes - 1) // 2)}
    return estimator(
        rng, "SVMClassifier", vectors_per_class=counts, classlabels_ints=ints(rng, -9, 9, classes), **machine, **weights
    )


def forest(rng, kind, results, is_positive=False):
    """The attributes of some trees, in which each leaf has a weight for each result."""
    modes = pick(rng, ["LEQ"], ["LT"], ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
    nodes, leaves = [], []
    for tree in range(ints(rng, 1, 4)):
        node, count = 0, 1
        while node < count:
            if count < 9 and rng.random() < 0.7:
                nodes.append(
                    (
                        tree,
                        node,
                        f"BRANCH_{pick(rng, *modes)}",
                        ints(rng, 0, FEATURES - 1),
                        float(ints(rng, -1, 2)),
                        count,
                        count + 1,
                        ints(rng, 0, 1),
                    )
                )
                count += 2
            else:
                nodes.append((tree, node, "LEAF", 0, 0.0, 0, 0, 0))
                leaves += [
                    (tree, node, result, rng.random() / 2 if is_positive else rng.standard_normal())
                    for result in range(results)
                ]
            node += 1
    names = (
        "treeids",
        "nodeids",
        "modes",
        "featureids",
        "values",
        "truenodeids",
        "falsenodeids",
        "missing_value_tracks_true",
    )
    found = {f"nodes_{name}": list(column) for name, column in zip(names, zip(*nodes))}
    return found | {
        f"{kind}_{name}": list(column) for name, column in zip(("treeids", "nodeids", "ids", "weights"), zip(*leaves))
    }


@makes("trees")
def trees(rng, _):
    results = pick(rng, 1, 1, 3)
    settings = maybe(rng, base_values=(some(rng, results),), post_transform=("NONE", "LOGISTIC", "SOFTMAX"))
    if rng.random() < 0.4:
        settings |= maybe(rng, aggregate_function=("AVERAGE", "MIN", "MAX"))
        return estimator(
            rng, "TreeEnsembleRegressor", with_nan, n_targets=results, **forest(rng, "target", results), **settings
        )
    settings |= forest(rng, "class", results, rng.random() < 0.5)
    return estimator(
        rng, "TreeEnsembleClassifier", with_nan, classlabels_int64s=[7, 3, 5][: max(2, results)], **settings
    )
