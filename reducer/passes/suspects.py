"""Try small regions around the nodes that the error points to, before anything large is built."""

import re
from collections import Counter
from functools import cache
from itertools import islice

from oracles.logs.signature import Signature
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.cut import extract, with_computations
from reducer.graph.facts import Facts
from reducer.graph.index import fingerprint, layers
from reducer.passes.context import Context
from reducer.search import orders
from reducer.search.edits import Edits

# TensorRT's words for ONNX operators, where they differ.
VOCABULARY = {
    "deconv": ("ConvTranspose",),
    "deconvolution": ("ConvTranspose",),
    "convolution": ("Conv",),
    "recurrence": ("Loop", "Scan", "LSTM", "GRU", "RNN"),
    "conditional": ("If",),
    "scope": ("If", "Loop", "Scan"),
    "shuffle": ("Reshape", "Transpose", "Flatten"),
    "nms": ("NonMaxSuppression",),
    "dq": ("DequantizeLinear",),
    "quantized": ("QuantizeLinear", "DequantizeLinear"),
    "pooling": ("MaxPool", "AveragePool"),
}
EVERYDAY = {
    "shape",
    "size",
    "constant",
    "if",
    "not",
    "or",
    "and",
    "add",
    "max",
    "min",
    "where",
    "range",
    "equal",
    "less",
}
RADII = (0, 1, 3, 8)
BLOCK_RADIUS = 4
MANY = 200  # nodes
RARE = 2  # an operator used this seldom has had the least testing in this model


def _named(case: Case, failure: Signature) -> list[int]:
    """Nodes whose name or tensors the message holds, with or without a suffix of TensorRT's."""
    tokens = {*failure.nodes, *re.split(r"[\s,;()\[\]{}\"'=]+|\.\.\.", f"{failure.message} {failure.cause}")}
    tokens |= {token.rstrip(".:") for token in tokens}
    telling = {token for token in tokens if token in failure.nodes or not (token.isalpha() or token.isdigit())}
    telling |= {re.sub(r"_[A-Za-z0-9]+$", "", token).removeprefix("node_of_") for token in telling}
    telling.discard("")
    index, found = case.index, []
    for at in index.operations:
        inner = [index.top[at], *walk.inner_nodes(index.top[at])]
        if any(node.name in telling or not telling.isdisjoint(node.output) for node in inner):
            found.append(at)
    return found or [at for at in index.operations if not telling.isdisjoint(index.reads[at])]


def _hinted(case: Case, hints: tuple[str, ...]) -> list[int]:
    """Hints are in the user's names, which the case may no longer have."""
    origins = ((at, case.provenance.origin(case.index.top[at])) for at in (case.index.operations if hints else ()))
    return [at for at, origin in origins if origin and (origin.name in hints or origin.output in hints)]


def _of_mentioned_kind(case: Case, failure: Signature) -> list[int]:
    text = f"{failure.file} {failure.function} {failure.expression} {failure.detail}"
    parts = [part.lower() for part in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", text)]
    phrases = {"".join(parts[at : at + length]) for at in range(len(parts)) for length in (1, 2, 3)} - EVERYDAY
    kinds = phrases | {kind.lower() for phrase in phrases for kind in VOCABULARY.get(phrase, ())}
    return [at for at in case.index.operations if case.index.top[at].op_type.lower() in kinds]


def _unusual(case: Case) -> list[int]:
    top = case.index.top
    counts = Counter(node.op_type for node in top)
    return [at for at in case.index.operations if walk.bodies(top[at])] or [
        at for at in case.index.operations if counts[top[at].op_type] <= RARE
    ]


def _regions(case: Case, seeds: list[int]) -> list[frozenset[int]]:
    index, region, found = case.index, set(seeds), [frozenset(seeds)]
    for radius in range(RADII[-1] + 1):
        if radius in RADII:
            found.append(frozenset(with_computations(case, region)))
        region |= {parent for at in region for parent in index.parents[at]}
        if radius == 0:  # what follows a node matters less than what feeds it
            region |= {child for at in seeds for child in index.children.get(at, ())}
    return found


def first_blocks(case: Case, context: Context) -> Edits[frozenset[int]]:
    """Models repeat their blocks, so whatever fails is likely to be in the first of each kind."""
    index, kinds = case.index, dict[object, int]()
    for at in index.operations:
        parents = tuple(index.top[parent].op_type for parent in index.parents[at])
        kinds.setdefault((fingerprint(index.top[at], bool), parents), at)
    near = {at for layer in islice(layers(index.upstream, kinds.values()), BLOCK_RADIUS + 1) for at in layer}
    region = frozenset(with_computations(case, near.intersection(index.operations)))
    worth_a_build = len(index.operations) > MANY and len(region) <= len(index.operations) // 3

    def apply(chosen: list[frozenset[int]]) -> Case:
        return extract(case, region, context.facts(case, within=region))

    return Edits([region] if worth_a_build else [], apply, lambda: orders.first_of(1), odds=0.5)


def around_suspects(case: Case, context: Context) -> Edits[frozenset[int]]:
    index, failure = case.index, context.failure
    operations = set(index.operations)
    named = _named(case, failure)
    seeds = named or _of_mentioned_kind(case, failure) or _hinted(case, context.hints) or _unusual(case)
    regions = [region & operations for region in _regions(case, seeds)] if seeds else []
    regions = [region for region in dict.fromkeys(regions) if 0 < len(region) <= len(operations) // 2]
    if named:
        regions.append(frozenset(index.ancestors(named) & operations))

    @cache
    def facts() -> Facts:
        return context.facts(case, within=frozenset().union(*regions))

    def apply(chosen: list[frozenset[int]]) -> Case:
        return extract(case, chosen[0], facts())

    return Edits(regions, apply, lambda: orders.first_of(len(regions)), odds=0.5)
