"""Turn dynamic dimensions static, and narrow the ranges of those that remain."""

from collections.abc import Mapping
from typing import NamedTuple

from oracles.profile import POINTS, Range
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft
from reducer.graph.facts import Size
from reducer.passes.context import Context
from reducer.search import orders
from reducer.search.edits import FEW, Edits, all_at_once, grouped


class Place(NamedTuple):
    profile: int
    input: str
    at: int  # an axis of the input's shape, or a position in its values


Axis = tuple[Place, ...]  # places that move together
Move = tuple[int, int, int]  # the points from which min, opt and max take their sizes


def _varying(case: Case) -> dict[Place, tuple[Size, str]]:
    """The range and the name of each dynamic dimension, and of each shape value that varies."""
    found = {}
    for value in walk.real_inputs(case.model.graph):
        name, dims = value.name, walk.tensor_type(value.type).shape.dim
        sizing = name in case.shape_inputs
        for number, profile in enumerate(case.profiles):
            for at, size in enumerate(zip(*(profile.values if sizing else profile.shapes).get(name, ()))):
                if sizing and size[0] != size[2]:
                    found[Place(number, name, at)] = size, ""
                elif not sizing and walk.dimensions(value)[at] < 0:
                    found[Place(number, name, at)] = size, dims[at].dim_param
    return found


def _axes(case: Case, by_range: bool) -> dict[Axis, Size]:
    """Dimensions that share a name are one. With `by_range`, so is all that has the same range."""
    varying = _varying(case)
    groups: dict[object, list[Place]] = {}
    for place, (size, symbol) in varying.items():
        groups.setdefault(size if by_range else symbol or (place.input, place.at), []).append(place)
    return {tuple(places): varying[places[0]][0] for places in groups.values()}


def _resized(case: Case, sizes: Mapping[Axis, Size]) -> Case:
    draft = Draft(case)
    inputs = {value.name: value for value in draft.graph.input}
    for axis, size in sizes.items():
        for number, name, at in axis:
            spans = draft.shapes[number] if name in case.shapes else draft.values[number]
            spans[name] = Range(*((*point[:at], new, *point[at + 1 :]) for point, new in zip(spans[name], size)))
    for _, name, at in (place for axis in sizes for place in axis if place.input in case.shapes):
        taken = {point[at] for shapes in draft.shapes for point in shapes[name]}
        if len(taken) == 1:
            walk.tensor_type(inputs[name].type).shape.dim[at].dim_value = taken.pop()
    dynamic = {name for name in case.shapes if -1 in walk.dimensions(inputs[name])}
    draft.shapes = [{name: span for name, span in shapes.items() if name in dynamic} for shapes in draft.shapes]
    return draft.finish()


def _title(case: Case, axis: Axis) -> str:
    _, name, at = axis[0]
    return f"dimension {at} of `{name}`" if name in case.shapes else f"the value of `{name}`"


def make_static(case: Case, context: Context) -> Edits[Axis]:
    axes = _axes(case, by_range=False)

    def apply(chosen: list[Axis]) -> Case:
        return _resized(case, {axis: (axes[axis][1],) * 3 for axis in chosen})

    return all_at_once(list(axes), apply, lambda axis: f"once {_title(case, axis)} is static")


def narrow_ranges(case: Case, context: Context) -> Edits[tuple[Axis, Size]]:
    def ladder(size: Size) -> list[Size]:
        low, middle, high = size
        tops = sorted(top for shift in range(1, high.bit_length()) if (top := high >> shift) > low)
        steps = [(1, 1, 2), (low, low, low + 1), *((low, min(middle, top), top) for top in tops)]
        return [step for step in dict.fromkeys(steps) if sum(step) < sum(size)]

    def describe(narrowing: tuple[Axis, Size]) -> str:
        axis, (low, _, high) = narrowing
        return f"when {_title(case, axis)} runs from {low} to {high}"

    groups = [[(axis, step) for step in ladder(size)] for axis, size in _axes(case, by_range=True).items()]
    return grouped(groups, lambda chosen: _resized(case, dict(chosen)), describe, orders.ladders)


def _moved(case: Case, moves: list[Move]) -> Edits[Move]:
    """Ranges that were derived from one another stay in step if all of them move to the same points."""
    axes = _axes(case, by_range=True)

    def apply(chosen: list[Move]) -> Case:
        low, middle, high = chosen[0]
        return _resized(case, {axis: (size[low], size[middle], size[high]) for axis, size in axes.items()})

    def describe(move: Move) -> str:
        if move[0] == move[2]:
            return f"once every dimension is static, at its {POINTS[move[0]]} size"
        return f"when min, opt and max are set to the {', '.join(POINTS[at] for at in move)} shapes"

    return grouped([moves if axes else []], apply, describe)


def narrow_together(case: Case, context: Context) -> Edits[Move]:
    several = len(_axes(case, by_range=True)) > 1
    return _moved(case, [(0, 0, 0), (0, 0, 1), (0, 0, 2), (1, 1, 2)] if several else [])


def narrow_while_large(case: Case, context: Context) -> Edits[Move]:
    """Static shapes let every shape computation fold, and small ones make each later build and check cheap."""
    return _moved(case, [(0, 0, 0), (0, 0, 1)] if case.nodes > FEW else [])
