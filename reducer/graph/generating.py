"""Realistic values to run a model on: which points of the profile, and what each input should hold there."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from onnx import ValueInfoProto

from oracles.inputs import Distribution, Inputs, InputSpec
from oracles.profile import POINTS, Profile
from oracles.request import Port
from oracles.sample import Array, Arrays
from oracles.shapes import shapes_text
from reducer.graph import infer, walk
from reducer.graph.case import Case

SETTING_SIZE = 8  # a float input this small that decides a size is a setting, such as a speed
SMALL_INTEGERS = 29
RANDOM_POINTS = 4
MOST_NAMED = 2  # inputs, in the name of such a point
# Operators through which an input still holds the same numbers.
CARRIERS = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Slice", "Transpose")


@dataclass(frozen=True)
class Point:
    name: str  # such as "min", or "opt+1"
    shapes: Mapping[str, tuple[int, ...]]
    values: Mapping[str, tuple[float, ...]]
    is_random: bool = False


class Style(IntEnum):
    """Each gives other values, and is their seed."""

    NOISE = 0  # with small integers, and full masks
    PADDED = 1  # from here on, noise has ever larger offsets, and indices reach the ends of their tables
    OFFSET = 2
    OFFSET_AND_PADDED = 3
    POSITIVE = 4
    ONES = 5
    ZEROS = 6


WILD_STYLES = (Style.NOISE, Style.PADDED, Style.OFFSET, Style.OFFSET_AND_PADDED)
TAME_STYLES = (Style.POSITIVE, Style.ONES, Style.ZEROS)  # for a model that rejects all the wild ones


def point_of(profile: Profile, name: str) -> Point:
    """At min, opt or max."""
    shapes, values = (
        {key: getattr(span, name) for key, span in spans.items()} for spans in (profile.shapes, profile.values)
    )
    return Point(name, shapes, values)


def points(case: Case, profile: Profile) -> list[Point]:
    """Smallest first."""
    first, *others = _along_the_profile(profile)
    return [first, *_uneven(case, profile), *others]


def random_points(profile: Profile) -> Iterator[Point]:
    """Mostly small ones. Sizes that have the same range are the same, as they often must be."""
    random, seen = np.random.default_rng(0), [point.shapes for point in _along_the_profile(profile)]
    spans = sorted({span for bounds in (*profile.shapes.values(), *profile.values.values()) for span in zip(*bounds)})
    for _ in range(RANDOM_POINTS):
        drawn = {(low, opt, high): int(low + (high - low + 2) ** random.random() - 1) for low, opt, high in spans}
        shapes, values = (
            {name: tuple(drawn[span] for span in zip(*bounds)) for name, bounds in ranges.items()}
            for ranges in (profile.shapes, profile.values)
        )
        if shapes not in seen or any(span.min != span.max for span in profile.values.values()):
            seen.append(shapes)
            named = [*shapes.items(), *values.items()]
            text = shapes_text(dict(named[:MOST_NAMED])) + (",..." if len(named) > MOST_NAMED else "")
            yield Point(f"random ({text})", shapes, values, is_random=True)


def _along_the_profile(profile: Profile) -> list[Point]:
    """The profile's points and their neighbours, since the three are often all multiples of some block size."""
    found: list[Point] = []
    for name, base, step in (("min", 0, 0), ("opt", 1, 0), ("max", 2, 0), ("min+1", 0, 1), ("opt+1", 1, 1)):
        shapes, values = (
            {
                key: tuple(min(size + step, most) for size, most in zip(span[base], span.max))
                for key, span in spans.items()
            }
            for spans in (profile.shapes, profile.values)
        )
        if all((point.shapes, point.values) != (shapes, values) for point in found):
            found.append(Point(name, shapes, values))
    return sorted(found, key=lambda point: (POINTS.index(point.name[:3]), point.name))


def _uneven(case: Case, profile: Profile) -> Iterator[Point]:
    """Where dimensions with different names share a range, as height and width do, a point at which they differ."""
    labels: dict[tuple[int, ...], list[str | int]] = {}
    shapes = {}
    for value in walk.real_inputs(case.model.graph):
        sizes = []
        for axis, span in enumerate(zip(*profile.shapes.get(value.name, ()))):
            label = walk.tensor_type(value.type).shape.dim[axis].dim_param or axis
            known = labels.setdefault(span, [])
            if label not in known:
                known.append(label)
            other = span[0] if span[0] != span[1] else span[2]
            sizes.append(other if known.index(label) % 2 else span[1])
        if sizes:
            shapes[value.name] = tuple(sizes)
    if any(shape != profile.shapes[name].opt for name, shape in shapes.items()):
        yield Point("uneven", shapes, {name: span.opt for name, span in profile.values.items()})


def inputs_at(case: Case, point: Point, style: Style) -> dict[str, InputSpec]:
    tables = case.remember(_table_sizes)
    return {port.name: _spec(case, port, point, style, tables.get(port.name)) for port in case.inputs}


def candidates_at(case: Case, point: Point, feeds: Sequence[Arrays] = ()) -> Iterator[Inputs]:
    """Values to try in turn: the user's, cut or repeated to these shapes, and then generated ones."""
    if feeds and all(array.size for array in feeds[0].values()):
        yield {
            name: _resized(array, point.shapes.get(name), point.values.get(name)) for name, array in feeds[0].items()
        }
    yield from (inputs_at(case, point, style) for style in (Style.OFFSET, Style.NOISE, *TAME_STYLES))


def _resized(array: Array, shape: tuple[int, ...] | None, values: tuple[float, ...] | None) -> Array:
    if values:
        return np.resize(values, array.shape).astype(array.dtype)
    for axis, size in enumerate(shape or ()):
        array = array.take(range(size), axis, mode="wrap")
    return array


def _spec(case: Case, port: Port, point: Point, style: Style, table_rows: int | None) -> InputSpec:
    shape = point.shapes.get(port.name, port.dims)
    name, is_padded = port.name.lower(), style in (Style.PADDED, Style.OFFSET_AND_PADDED)

    def spec(kind: Distribution, low: float = 0, high: float = 1) -> InputSpec:
        values = point.values.get(port.name, ())
        return InputSpec(port.dtype, shape, kind, low, high, values, port.container, int(style))

    if style in (Style.ONES, Style.ZEROS):
        return spec("constant", high=int(style is Style.ONES))
    if "mask" in name:
        return spec("padded" if is_padded else "constant")
    if port.dtype == "bool":
        is_uniform = style <= Style.PADDED or math.prod(shape) == 1
        return spec("constant", high=int(is_padded)) if is_uniform else spec("integers")
    if "float" in port.dtype:
        if style is Style.POSITIVE:
            return spec("uniform", 0.1, 0.9)
        is_setting = math.prod(shape) <= SETTING_SIZE and port.name in case.index.sizing
        return spec("uniform", 0.7, 1.3) if is_setting else spec("features", high=int(style))
    lengths = [dims[-1] for dims in point.shapes.values() if len(dims) > 1]
    if "len" in name and lengths and not table_rows:
        return spec("constant", high=min(lengths))
    if style is Style.POSITIVE:
        return spec("integers", 0, 1)
    if not table_rows:
        return spec("integers", 0, SMALL_INTEGERS)
    return spec("integers", 0, min(SMALL_INTEGERS, table_rows - 1) if style is Style.NOISE else table_rows - 1)


def _table_sizes(case: Case) -> dict[str, int]:
    """For each input that indexes tables, such as token ids, the number of rows in the shortest."""
    types = infer.types_of(infer.inferred(case.model))
    source = {port.name: port.name for port in case.inputs}
    rows: dict[str, int] = {}
    for node in case.index.nodes:
        if node.op_type in CARRIERS and node.input[0] in source:
            source[node.output[0]] = source[node.input[0]]
        if node.op_type == "Gather" and node.input[1] in source and node.input[0] in types:
            dims = walk.dimensions(ValueInfoProto(type=types[node.input[0]]))
            axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)
            if -len(dims) <= axis < len(dims) and dims[axis] > 0:
                name = source[node.input[1]]
                rows[name] = min(dims[axis], rows.get(name, dims[axis]))
    return rows
