"""Which input of the user's profile is at fault, when the model is rejected at one of its points."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from oracles.profile import POINTS, Profile, Range
from oracles.shapes import shape_text
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.index import layers
from reducer.graph.validate import Validator

MOST_NAMED = 3
USUAL_SIZES = (64, 224)  # tried for dynamic dimensions when no point of the profile runs


class InputAxis(NamedTuple):
    input: str
    at: int
    symbol: str
    sizes: tuple[int, ...]  # at each point


def fault_of_profile(case: Case, point: str, validator: Validator) -> str:
    """In the user's names. Empty when no other shapes were seen to help, so that the model may be at fault."""
    original = validator.original
    rejected = [at for at in range(len(original.profiles)) if point in validator.rejections(original.only(at))]
    whole = original.only(rejected[0])
    feeding = _feeding(case, whole)
    if not feeding or not (_runs_somewhere(case, validator) or _runs_somewhere(whole, validator)):
        odd = _odd_one_out(whole, feeding, point)
        others = [_repaired(whole, *odd)] if odd else []
        others += [_at_size(whole, size) for size in USUAL_SIZES] if feeding else []
        if all(validator.errors(other, [point]) for other in others):
            return ""
    which = f" of profile {rejected[0]}" if len(original.profiles) > 1 else ""
    given = {name: shape_text(shape) for name, shape in whole.profiles[0].at(point).items()}
    if odd := _odd_one_out(whole, feeding, point):
        axis, peer = odd
        size = peer.sizes[POINTS.index(point)]
        beside = f"`{peer.input}` has {size} for dimension {axis.at}"
        return f"the {point} shape of `{axis.input}`{which} is {given[axis.input]}, while {beside}"
    listed = ", ".join(f"`{name}` {given[name]}" for name in feeding[:MOST_NAMED])
    return f"the {point} shapes{which} have {listed}"


def _runs_somewhere(case: Case, validator: Validator) -> bool:
    errors = validator.errors(case, POINTS[:1]) | validator.errors(case, POINTS[1:])
    return len(errors) < len(POINTS)


def _feeding(case: Case, whole: Case) -> list[str]:
    """The profile's inputs from which the reduced model's are computed, nearest first."""
    profiled = whole.profiles[0].at("opt")
    start = [case.provenance.tensors[port.name] for port in case.inputs if port.name in case.provenance.tensors]
    upstream = (name for layer in layers(whole.index.sources, start) for name in layer)
    return [name for name in upstream if name in profiled] or list(profiled)


def _axes(case: Case) -> list[InputAxis]:
    return [
        InputAxis(value.name, at, dim.dim_param, sizes)
        for value in walk.real_inputs(case.model.graph)
        for at, (dim, sizes) in enumerate(
            zip(walk.tensor_type(value.type).shape.dim, zip(*case.shapes.get(value.name, ())))
        )
        if walk.dimensions(value)[at] < 0
    ]


def _odd_one_out(whole: Case, feeding: list[str], point: str) -> tuple[InputAxis, InputAxis] | None:
    """A dimension that differs at this point from most others with its range or name, and one of those others."""
    axes, at = _axes(whole), POINTS.index(point)
    votes = Counter(axis.sizes for axis in axes)

    def alike(one: InputAxis, other: InputAxis) -> bool:
        same_elsewhere = all(one.sizes[index] == other.sizes[index] for index in range(len(POINTS)) if index != at)
        return one.input != other.input and (same_elsewhere or (bool(one.symbol) and one.symbol == other.symbol))

    pairs = (
        (axis, peer)
        for name in feeding
        for axis in axes
        if axis.input == name
        for peer in axes
        if peer.sizes[at] != axis.sizes[at] and votes[peer.sizes] > votes[axis.sizes] and alike(axis, peer)
    )
    return next(pairs, None)


def _with_sizes(whole: Case, sizes: dict[tuple[str, int], tuple[int, ...]]) -> Case:
    shapes = {
        name: Range(*zip(*(sizes.get((name, at), old) for at, old in enumerate(zip(*span)))))
        for name, span in whole.shapes.items()
    }
    return replace(whole, profiles=(Profile(shapes, whole.values),))


def _repaired(whole: Case, axis: InputAxis, peer: InputAxis) -> Case:
    return _with_sizes(whole, {(axis.input, axis.at): peer.sizes})


def _at_size(whole: Case, size: int) -> Case:
    """With a batch of one."""
    return _with_sizes(whole, {(axis.input, axis.at): (size if axis.at else 1,) * 3 for axis in _axes(whole)})
