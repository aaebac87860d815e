"""What to compare where no rule says what was changed: the tensors that both models share tell it."""

import hashlib
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from oracles.inputs import Inputs
from oracles.measure import gap_between
from oracles.sample import Arrays
from reducer.graph import walk
from reducer.graph.asking import Ask
from reducer.graph.reference import NoReference
from reducer.rewrites.analysis import Analysis
from reducer.stages.fix.equivalence.findings import rounding_of
from reducer.stages.fix.equivalence.pieces import Promise, piece_of
from reducer.stages.fix.equivalence.question import Question, choices_for
from reducer.stages.fix.equivalence.side import Side

BY_HAND = Promise(spreads_nan=True, by_hand=True)


def question_between(original: Analysis, other: Analysis, feeds: tuple[Arrays, ...]) -> Question:
    shared = _shared(original, other, choices_for(original, feeds))
    before, after = (_recipes(analysis, shared) for analysis in (original, other))
    named = dict.fromkeys([*shared, *(port.name for port in original.case.outputs)])
    rewritten = [name for name in named if before.get(name) != after.get(name)]
    made = [name for name in rewritten if name in original.index.maker]
    pieces = (piece_of(f"`{name}`", original, other.case, [name], set(shared), BY_HAND) for name in made)
    untouched = tuple(name for name in shared if before[name] == after[name])
    return Question(original, other.case, feeds, tuple(pieces), tuple(made), untouched)


def _shared(original: Analysis, other: Analysis, choices: Sequence[Sequence[Inputs]]) -> list[str]:
    """The activations that have one name and the same values in both. A new export may give a name to another."""
    names = [
        name
        for name in original.index.position
        if name in other.index.position
        and name not in original.index.static | other.index.static
        and "FLOAT" in TensorProto.DataType.Name(original.element_types[name])
    ]
    rounding = rounding_of(set(original.element_types.values()), is_one_operator=False)
    sides, has_run = (Side(original), Side(other)), False
    for feeds in choices:
        if names and (both := _first_run(sides, feeds, names)):
            expected, found = both
            names = [name for name in names if gap_between(expected[name], found[name], rounding).is_rounding]
            names = [name for name in names if _is_telling(expected[name])]
            has_run = True
    return names if has_run else []


def _first_run(sides: Sequence[Side], feeds: Sequence[Inputs], names: Sequence[str]) -> list[Arrays]:
    """Empty if there is none. The comparison of the whole models tells why."""
    for feed in feeds:
        try:
            return [side.run(feed, list(map(Ask, names))).tensors for side in sides]
        except NoReference as why:
            if why.is_costly:
                break
    return []


def _is_telling(value: Any) -> bool:
    """Two tensors that are full of zeros may agree by chance."""
    return np.size(value) < 2 or bool((value != value.flat[0]).any())


def _recipes(analysis: Analysis, shared: Collection[str]) -> dict[str, Hashable]:
    """For each tensor of the main graph, a digest of how it is made from shared tensors, weights and inputs."""
    store, known = analysis.surroundings.store, frozenset(shared)

    def of_tensor(tensor: TensorProto) -> Hashable:
        data = repr(tensor.string_data).encode() if tensor.data_type == TensorProto.STRING else store.read(tensor)
        return tensor.data_type, tuple(tensor.dims), hashlib.sha256(data).digest()

    recipes = {tensor.name: of_tensor(tensor) for tensor in analysis.model.graph.initializer}
    for node in analysis.index.top:
        settings = [
            (one.name, of_tensor(one.t) if one.HasField("t") else one.SerializeToString())
            for one in sorted(node.attribute, key=lambda one: one.name)
        ]
        schema = walk.schema(node, analysis.model)
        reads = [name if name in known else recipes.get(name, name) for name in (*node.input, *walk.reads(node))]
        recipe = repr((walk.operator_of(node), schema and schema.since_version, settings, reads)).encode()
        recipes.update((name, (at, hashlib.sha256(recipe).digest())) for at, name in enumerate(node.output))
    return recipes
