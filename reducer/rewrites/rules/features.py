"""The feature extractors that scikit-learn's converter writes."""

import numpy as np
from onnx import TensorProto

from reducer.rewrites import EXACT, ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.estimators import require_samples

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64


@rule(
    "feature-columns",
    "writes ArrayFeatureExtractor as Gather, and Binarizer as Greater",
    EXACT,
    ("ai.onnx.ml.ArrayFeatureExtractor", "ai.onnx.ml.Binarizer"),
)
def columns(op: Writer, site: Site) -> Value:
    x = site.input(0)
    if site.node.op_type == "Binarizer":
        require(x.is_float, "the threshold is not of the input's type")
        return op.cast(op.Greater(x, site.attribute("threshold")), x.type)
    picked = op.Gather(x, op.Reshape(site.input(1), [-1]), axis=x.rank - 1)
    return op.Unsqueeze(picked, [0]) if x.rank == 1 else picked


@rule(
    "feature-scaling",
    "writes Scaler or Normalizer as arithmetic",
    ROUNDING,
    ("ai.onnx.ml.Scaler", "ai.onnx.ml.Normalizer"),
)
def scaling(op: Writer, site: Site) -> Value:
    require_samples(site.input(0))
    x = op.cast(site.input(0), FLOAT)
    if site.node.op_type == "Scaler":
        return (x - site.attribute("offset")) * site.attribute("scale")
    kind = site.choice("norm", "MAX", "L1", "L2")
    norm = op.call(f"Reduce{'Max' if kind == 'MAX' else kind}", x, [-1])
    return x / op.Where(op.Equal(norm, 0), 1, norm)


@rule(
    "feature-codes",
    "writes Imputer, OneHotEncoder or LabelEncoder of numbers as comparisons",
    EXACT,
    ("ai.onnx.ml.Imputer", "ai.onnx.ml.OneHotEncoder", "ai.onnx.ml.LabelEncoder"),
    passes_on=("zeros", "default_string", "default_float", "default_int64"),
)
def codes(op: Writer, site: Site) -> Value:
    x = site.input(0)
    require(x.type != TensorProto.STRING, "its input is of strings")
    kind = "float" if x.is_float else "int64"
    if site.node.op_type == "Imputer":
        missing = site.attribute(f"replaced_value_{kind}")
        filling = site.attribute(f"imputed_value_{kind}s", [])
        require(len(filling) == 1 or (x.rank == 2 and len(filling) == x.size(1)), "a column has no value of its own")
        return op.Where(op.IsNaN(x) if np.isnan(missing) else op.Equal(x, missing), filling, x)
    if site.node.op_type == "OneHotEncoder":
        categories = _distinct(site.attribute("cats_int64s"))
        return op.cast(op.Equal(op.Unsqueeze(op.cast(x, INT64), [-1]), categories), FLOAT)
    keys, result = _distinct(site.attribute(f"keys_{kind}s")), "float" if site.output().is_float else "int64"
    require(site.attribute(f"values_{result}s"), "its results are strings")
    is_key = op.cast(op.Equal(op.Unsqueeze(x, [-1]), keys), TensorProto.INT32)
    place = op.ReduceSum(is_key * list(range(1, len(keys) + 1)), [-1], keepdims=0)
    values = [site.attribute(f"default_{result}"), *site.attribute(f"values_{result}s")]
    return op.Gather(op.constant(values, site.output().type), place)


def _distinct(keys: list[float] | None) -> list[float]:
    require(keys and len(set(keys)) == len(keys) and not np.isnan(keys).any(), "its keys are not distinct numbers")
    return keys or []


@rule(
    "n-grams",
    "writes TfIdfVectorizer as comparisons with its n-grams",
    ROUNDING,
    "TfIdfVectorizer",
    cost="every token is compared with every n-gram",
    passes_on=("weights",),
)
def count_n_grams(op: Writer, site: Site) -> Value:
    x, pool, slots = site.input(0), site.attribute("pool_int64s"), site.attribute("ngram_indexes")
    require(pool and len(set(slots)) == len(slots), "the tokens are strings, or n-grams share a result")
    rows = op.cast(op.Unsqueeze(x, [0]) if x.rank == 1 else x, INT64)
    edges, counts = [*site.attribute("ngram_counts"), len(pool)], []
    for length in range(1, len(edges)):
        grams = np.array(pool[edges[length - 1] : edges[length]], np.int64).reshape(-1, length)
        require(len(np.unique(grams, axis=0)) == len(grams), "an n-gram is listed twice")
        total = op.Expand(op.constant(0.0), op.sizes(op.size(rows, 0), len(grams)))
        if site.attribute("min_gram_length") <= length <= site.attribute("max_gram_length"):
            for gap in range(1, 2 + (site.attribute("max_skip_count") if length > 1 else 0)):
                total = total + _matches(op, rows, grams, gap)
        counts += [total] if len(grams) else []
    sources = np.full(max(slots) + 1, len(slots))
    sources[slots] = range(len(slots))
    found = op.Gather(op.Pad(op.Concat(*counts, axis=1), [0, 0, 0, 1]), sources, axis=1)
    if site.choice("mode", "TF", "IDF", "TFIDF") == "IDF":
        found = op.Min(found, 1)
    if site.attribute("mode") != "TF" and (weights := site.attribute("weights")):
        require(slots == list(range(len(weights))), "runtimes disagree on the order of the weights")
        found = found * weights
    return op.Squeeze(found, [0]) if x.rank == 1 else found


def _matches(op: Writer, rows: Value, grams: np.ndarray, gap: int) -> Value:
    """How often each n-gram occurs in each row, with its tokens `gap` apart."""
    length = grams.shape[1]
    starts = op.Max(op.size(rows, 1) - (length - 1) * gap, 0)
    hits = op.constant(True)
    for at in range(length):
        tokens = op.Slice(rows, [at * gap], op.folded(starts + at * gap), [1])
        hits = op.And(hits, op.Equal(op.Unsqueeze(tokens, [2]), grams[:, at]))
    return op.ReduceSum(op.cast(hits, FLOAT), [1], keepdims=0)
