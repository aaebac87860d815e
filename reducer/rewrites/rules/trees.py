"""Ensembles of decision trees: every sample goes down every tree at once, one level at a time."""

import functools
from dataclasses import dataclass

import networkx
import numpy as np
from onnx import TensorProto

from oracles.sample import Array
from reducer.rewrites import ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.estimators import best, labels, numbers, samples, transformed

DEEPEST = 64
TESTS = {
    "BRANCH_LEQ": "LessOrEqual",
    "BRANCH_LT": "Less",
    "BRANCH_GTE": "GreaterOrEqual",
    "BRANCH_GT": "Greater",
    "BRANCH_EQ": "Equal",
    "BRANCH_NEQ": "Equal",  # with its two children swapped
}
TOTALS = {"SUM": "ReduceSum", "AVERAGE": "ReduceMean", "MIN": "ReduceMin", "MAX": "ReduceMax"}


@dataclass(frozen=True)
class Forest:
    """Nodes are numbered across all trees. A leaf is both of its own children."""

    numbers: dict[tuple[int, int], int]  # by the tree, and the node's number in that
    modes: Array
    children: Array  # [nodes, 2]: where the test fails, and where it holds
    roots: list[int]
    depth: int

    @staticmethod
    def of(site: Site) -> "Forest":
        trees, modes = site.attribute("nodes_treeids"), np.array(site.attribute("nodes_modes"))
        require(set(modes) <= {"LEAF", *TESTS}, "a node has an unknown test")
        found = {key: at for at, key in enumerate(zip(trees, site.attribute("nodes_nodeids")))}
        sides = zip(trees, site.attribute("nodes_falsenodeids"), site.attribute("nodes_truenodeids"))
        children = [
            (at, at) if modes[at] == "LEAF" else (found.get((tree, no)), found.get((tree, yes)))
            for at, (tree, no, yes) in enumerate(sides)
        ]
        require(all(None not in pair for pair in children), "a node's child is missing")
        graph = networkx.DiGraph((at, child) for at, pair in enumerate(children) for child in pair if child != at)
        require(networkx.is_directed_acyclic_graph(graph), "its nodes form no trees")
        roots = np.unique(trees, return_index=True)[1].tolist()
        return Forest(found, modes, np.array(children), roots, networkx.dag_longest_path_length(graph))


def _leaves(op: Writer, site: Site, forest: Forest) -> Value:
    """[samples, trees]"""
    require(forest.depth <= DEEPEST, f"a tree is deeper than {DEEPEST}")
    x, is_branch = samples(op, site), forest.modes != "LEAF"
    is_swapped = forest.modes == "BRANCH_NEQ"
    follows_nan = np.array(site.attribute("nodes_missing_value_tracks_true") or 0, bool) & is_branch & ~is_swapped
    children = op.constant(np.where(is_swapped[:, None], forest.children[:, ::-1], forest.children).ravel())
    features = op.constant(np.array(site.attribute("nodes_featureids")) * is_branch)
    thresholds, tracks = op.constant(numbers(site, "nodes_values")), op.constant(follows_nan)
    tests = sorted({TESTS[mode] for mode in forest.modes[is_branch]})
    uses = {test: op.constant(np.array([TESTS.get(mode) == test for mode in forest.modes])) for test in tests}
    nodes = op.Expand(op.constant([forest.roots]), op.sizes(op.size(x, 0), 1))
    for _ in range(forest.depth):
        values, limits = op.GatherElements(x, op.Gather(features, nodes), axis=1), op.Gather(thresholds, nodes)
        outcomes = [op.call(test, values, limits) for test in uses]
        if len(uses) > 1:
            outcomes = [op.And(outcome, op.Gather(used, nodes)) for outcome, used in zip(outcomes, uses.values())]
        if follows_nan.any():
            outcomes.append(op.And(op.IsNaN(values), op.Gather(tracks, nodes)))
        nodes = op.Gather(children, nodes * 2 + op.cast(functools.reduce(op.Or, outcomes), nodes.type))
    return nodes


def _table(site: Site, forest: Forest, kind: str, width: int) -> tuple[Array, Array]:
    """What each node adds to each result, and whether it is a leaf that says nothing of that result."""
    keys = zip(site.attribute(f"{kind}_treeids"), site.attribute(f"{kind}_nodeids"))
    places = [forest.numbers[key] for key in keys], site.attribute(f"{kind}_ids")
    table, is_silent = np.zeros((len(forest.modes), width), np.float32), np.tile(forest.modes == "LEAF", (width, 1)).T
    np.add.at(table, places, numbers(site, f"{kind}_weights"))
    is_silent[places] = False
    return table, is_silent


def _scores(op: Writer, site: Site, forest: Forest, table: Array, total: str = "SUM") -> Value:
    scores = op.call(TOTALS[total], op.Gather(table, _leaves(op, site, forest)), [1], keepdims=0)
    base = numbers(site, "base_values")
    require(len(base) in (0, table.shape[1]), "runtimes disagree on a base value that is not one result's own")
    return scores + base if len(base) else scores


def _of_two_classes(op: Writer, site: Site, forest: Forest, names: Array) -> list[Value]:
    """The trees give one score, that of the second class: a probability if no weight is negative, and else a margin."""
    require(set(site.attribute("class_ids")) == {0}, "runtimes disagree on two classes that each have a score")
    score = _scores(op, site, forest, _table(site, forest, "class", 1)[0])
    is_probability = numbers(site, "class_weights").min() >= 0
    site.choice("post_transform", "NONE", *([] if is_probability else ["LOGISTIC"]))
    is_second = op.Greater(op.Squeeze(score, [1]), 0.5 if is_probability else 0)
    both = op.Concat(1 - score if is_probability else -score, score, axis=1)
    return [op.Gather(names, op.cast(is_second, TensorProto.INT64)), transformed(op, site, both)]


@rule(
    "trees",
    "writes an ensemble of trees as gathers and comparisons, one level of all trees at a time",
    ROUNDING,
    ("ai.onnx.ml.TreeEnsembleClassifier", "ai.onnx.ml.TreeEnsembleRegressor"),
    cost="every sample takes as many steps as the deepest tree has levels",
    passes_on=("nodes_hitrates",),
)
def ensemble(op: Writer, site: Site) -> list[Value]:
    forest = Forest.of(site)
    if site.node.op_type == "TreeEnsembleRegressor":
        table, is_silent = _table(site, forest, "target", site.attribute("n_targets"))
        total = site.choice("aggregate_function", *TOTALS)
        require(total in ("SUM", "AVERAGE") or not is_silent.any(), "a leaf leaves out a result")
        return [transformed(op, site, _scores(op, site, forest, table, total))]
    names = labels(site, "classlabels_int64s")
    if len(names) == 2:
        return _of_two_classes(op, site, forest, names)
    table, is_silent = _table(site, forest, "class", len(names))
    trees = np.array(site.attribute("nodes_treeids"))
    always = np.any([~is_silent[trees == tree].any(axis=0) for tree in np.unique(trees)], axis=0)
    require(always.all() or site.attribute("base_values"), "runtimes disagree on a class that may get no score")
    scores = _scores(op, site, forest, table)
    return [best(op, names, scores), transformed(op, site, scores)]
