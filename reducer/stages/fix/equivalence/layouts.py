"""Random shapes for the inputs of a piece, such as its model can give them within the profile."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from oracles.sample import Array
from reducer.rewrites.sizes.bodies import only_item
from reducer.rewrites.sizes.bounds import sampled
from reducer.rewrites.sizes.intervals import Interval
from reducer.rewrites.sizes.terms import Box, Term, over
from reducer.stages.fix.equivalence.pieces import Piece

SAMPLES = 2048
REACH = 12  # of a size or a number that has no bound
ELEMENTS = 1 << 18  # in all the inputs, unless the smallest shapes have more; the whole model is run at the largest
AT_RANDOM = 6


class Layout(NamedTuple):
    shapes: Mapping[str, tuple[int, ...]]
    settings: Mapping[str, Array]  # the values of the small inputs that go with these shapes


def layouts(piece: Piece, random: np.random.Generator) -> list[Layout]:
    """The smallest, some that leave an input empty, some for each branch, and some more. Empty if a rank is open."""
    sizes = piece.before.sizes
    known = {name: sizes.of(name) for name in piece.inputs}
    if any(one.shape is None for one in known.values()):
        return []
    shapes = {name: one.shape or () for name, one in known.items()}
    items = {name: one.items for name, one in known.items() if one.items is not None}
    conditions = [only_item(sizes.of(name), 0, 1) for name in piece.conditions]
    terms = [
        *(size for shape in shapes.values() for size in shape),
        *(x for array in items.values() for x in array.flat),
    ]
    box = _box(piece, [*terms, *conditions], random)

    def values(term: Term) -> Array:
        return np.broadcast_to(over(term, box).low, SAMPLES)

    found = {term: values(term) for term in {*terms, *conditions}}
    is_possible = np.ones(SAMPLES, bool)
    for column in found.values():
        is_possible &= np.isfinite(column)
    for claim in (claim for claim in sizes.given if claim.symbols <= box.keys()):
        is_possible &= values(claim) > 0
    volumes = [math.prod((found[size] for size in shape), start=np.ones(SAMPLES)) for shape in shapes.values()]
    total = sum(volumes, np.zeros(SAMPLES))
    is_full = np.all([volume > 0 for volume in volumes], axis=0) if volumes else np.ones(SAMPLES, bool)
    smallest = total[is_possible & is_full].min(initial=math.inf)
    is_small = is_possible & (total <= max(ELEMENTS, 2 * smallest))

    chosen = [*_first(is_small & is_full & (total == smallest), 1), *_first(is_small & ~is_full, 2)]
    for condition in conditions:
        for branch in (0, 1):
            is_taken = is_possible & (found[condition] == branch)
            chosen += _first(is_taken & is_small & is_full, 2) or _smallest(is_taken, total)
    chosen += np.flatnonzero(is_small & is_full)[-AT_RANDOM:].tolist()

    def layout(at: int) -> Layout:
        settings = {
            name: np.array([found[item][at] for item in array.flat]).astype(known[name].dtype).reshape(array.shape)
            for name, array in items.items()
        }
        return Layout({name: tuple(int(found[size][at]) for size in shape) for name, shape in shapes.items()}, settings)

    return list({repr(one): one for one in map(layout, chosen)}.values())


def _box(piece: Piece, terms: list[Term], random: np.random.Generator) -> Box:
    """In every other sample, symbols with one range have one value, as most inputs must agree."""
    symbols = frozenset().union(*(term.symbols for term in terms))
    points = {symbol: ends.low for symbol, ends in sampled(symbols, random, SAMPLES, REACH).items()}
    analysis, firsts = piece.before, dict[tuple[float, float], Array]()
    unranged = (analysis.sizes.of(port.name).shape or () for port in analysis.case.inputs)
    made_up = {symbol for shape in unranged for size in shape for symbol in size.symbols if symbol.high == math.inf}
    for symbol, column in points.items():
        if symbol.is_data:  # indices and counts are small, and mostly not negative
            column[:] = random.choice([0, 0, 1, 1, 2, 3, 5, -1, -2, REACH], SAMPLES).clip(symbol.low, symbol.high)
        else:
            column[1::2] = firsts.setdefault((symbol.low, symbol.high), column)[1::2]
        if symbol in made_up:  # nobody has said that it may be empty
            np.maximum(column, 1, out=column)
    return {symbol: Interval(column, column) for symbol, column in points.items()}


def _first(mask: Array, count: int) -> list[int]:
    return np.flatnonzero(mask)[:count].tolist()


def _smallest(mask: Array, total: Array) -> list[int]:
    return [int(np.where(mask, total, math.inf).argmin())] if mask.any() else []
