"""Turn dynamic dimensions static, and narrow the ranges of those that remain."""

from collections.abc import Mapping

from oracles.request import POINTS, Range
from reducer import search
from reducer.case import Case
from reducer.graph import walk
from reducer.graph.draft import Draft
from reducer.graph.facts import Size
from reducer.passes.edits import FEW, Context, Edits, grouped, likely

Place = tuple[str, int]  # an input, and an axis of its shape or a position in its values
Axis = tuple[Place, ...]  # places that move together


def _axes(case: Case, by_range: bool) -> dict[Axis, Size]:
    """Dimensions that share a name are one. With `by_range`, so is all that has the same range."""
    groups: dict[object, list[Place]] = {}
    sizes: dict[Place, Size] = {}
    for value in walk.real_inputs(case.model.graph):
        name, dims = value.name, walk.tensor_type(value.type).shape.dim
        sizing = name in case.shape_inputs and name in case.values
        for at, size in enumerate(zip(*(case.values[name] if sizing else case.shapes.get(name, ())))):
            if size[0] != size[2] if sizing else walk.dimensions(value)[at] < 0:
                symbol = "" if sizing else dims[at].dim_param
                groups.setdefault(size if by_range else symbol or (name, at), []).append((name, at))
                sizes[name, at] = size
    return {tuple(places): sizes[places[0]] for places in groups.values()}


def _resized(case: Case, sizes: Mapping[Axis, Size]) -> Case:
    draft = Draft(case)
    inputs = {value.name: value for value in draft.graph.input}
    for axis, size in sizes.items():
        for name, at in axis:
            spans = draft.shapes if name in case.shapes else draft.values
            spans[name] = Range(*((*point[:at], new, *point[at + 1 :]) for point, new in zip(spans[name], size)))
            if name in case.shapes and size[0] == size[2]:
                walk.tensor_type(inputs[name].type).shape.dim[at].dim_value = size[0]
    draft.shapes = {name: span for name, span in draft.shapes.items() if -1 in walk.dimensions(inputs[name])}
    return draft.finish()


def _title(case: Case, axis: Axis) -> str:
    name, at = axis[0]
    return f"dimension {at} of `{name}`" if name in case.shapes else f"the value of `{name}`"


def make_static(case: Case, context: Context) -> Edits[Axis]:
    axes = _axes(case, by_range=False)

    def apply(chosen: list[Axis]) -> Case:
        return _resized(case, {axis: (axes[axis][1],) * 3 for axis in chosen})

    return likely(list(axes), apply, lambda axis: f"once {_title(case, axis)} is static")


def narrow_ranges(case: Case, context: Context) -> Edits[tuple[Axis, Size]]:
    def ladder(size: Size) -> list[Size]:
        low, middle, high = size
        tops = sorted(top for shift in range(1, high.bit_length()) if (top := high >> shift) > low)
        steps = [(1, 1, 2), (low, low, low + 1), *((low, min(middle, top), top) for top in tops)]
        return [step for step in dict.fromkeys(steps) if sum(step) < sum(size)]

    def describe(one: tuple[Axis, Size]) -> str:
        return f"when {_title(case, one[0])} runs from {one[1][0]} to {one[1][2]}"

    groups = [[(axis, step) for step in ladder(size)] for axis, size in _axes(case, by_range=True).items()]
    return grouped(groups, lambda chosen: _resized(case, dict(chosen)), describe, search.ladders)


def _moved(case: Case, choices: list[tuple[int, int, int]]) -> Edits[tuple[int, int, int]]:
    """Ranges that were derived from one another stay in step if all of them move to the same points."""
    axes = _axes(case, by_range=True)

    def apply(chosen: list[tuple[int, int, int]]) -> Case:
        low, middle, high = chosen[0]
        return _resized(case, {axis: (size[low], size[middle], size[high]) for axis, size in axes.items()})

    def describe(one: tuple[int, int, int]) -> str:
        if one[0] == one[2]:
            return f"once every dimension is static, at its {POINTS[one[0]]} size"
        return f"when min, opt and max are set to the {', '.join(POINTS[at] for at in one)} shapes"

    return grouped([choices if axes else []], apply, describe)


def narrow_together(case: Case, context: Context) -> Edits[tuple[int, int, int]]:
    several = len(_axes(case, by_range=True)) > 1
    return _moved(case, [(0, 0, 0), (0, 0, 1), (0, 0, 2), (1, 1, 2)] if several else [])


def narrow_while_large(case: Case, context: Context) -> Edits[tuple[int, int, int]]:
    """Static shapes let every shape computation fold, and small ones make each later build and check cheap."""
    return _moved(case, [(0, 0, 0), (0, 0, 1)] if case.nodes > FEW else [])
