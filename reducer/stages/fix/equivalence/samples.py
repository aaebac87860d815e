"""Values to compare two models on: which points of the profile, and what each input should hold there."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from onnx import ValueInfoProto

from oracles.profile import Profile
from oracles.request import Port
from reducer.graph import infer, walk
from reducer.graph.case import Case

SETTING_SIZE = 8  # a float input this small that decides a size is a setting, such as a speed
SMALL_INTEGERS = 29
# Operators through which an input still holds the same numbers.
CARRIERS = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Slice", "Transpose")


@dataclass(frozen=True)
class Point:
    name: str  # such as "min", or "opt+1"
    shapes: Mapping[str, tuple[int, ...]]
    values: Mapping[str, tuple[float, ...]]


@dataclass(frozen=True)
class Recipe:
    """How the worker makes one input."""

    dtype: str
    shape: tuple[int, ...]
    container: str
    kind: str  # "integers", "uniform", "normal", "padded" or "constant"
    low: float = 0
    high: float = 1
    values: tuple[float, ...] | None = None


# Each style gives other values. The tame ones serve where the original rejects all the wild ones.
WILD_STYLES = (0, 1, 2, 3)
POSITIVE, ONES, ZEROS = TAME_STYLES = (4, 5, 6)


def points(case: Case, profile: Profile) -> list[Point]:
    """Smallest first."""
    first, *others = _along_the_profile(profile)
    return [first, *_uneven(case, profile), *others]


def _along_the_profile(profile: Profile) -> Iterator[Point]:
    """The profile's points and their neighbours, since the three are often all multiples of some block size."""
    seen = []
    for name, base, step in (("min", 0, 0), ("min+1", 0, 1), ("opt", 1, 0), ("opt+1", 1, 1), ("max", 2, 0)):
        moved = [
            {
                key: tuple(min(size + step, most) for size, most in zip(span[base], span.max))
                for key, span in spans.items()
            }
            for spans in (profile.shapes, profile.values)
        ]
        if moved not in seen:
            seen.append(moved)
            yield Point(name, *moved)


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


def recipes(case: Case, point: Point, style: int) -> dict[str, Recipe]:
    tables = case.remember(_table_sizes)
    return {port.name: _recipe(case, port, point, style, tables.get(port.name)) for port in case.inputs}


def _recipe(case: Case, port: Port, point: Point, style: int, table: int | None) -> Recipe:
    shape = point.shapes.get(port.name, port.dims)
    name = port.name.lower()

    def recipe(kind: str, low: float = 0, high: float = 1) -> Recipe:
        return Recipe(port.dtype, shape, port.container, kind, low, high, point.values.get(port.name))

    if style in (ONES, ZEROS):
        return recipe("constant", high=int(style == ONES))
    if "mask" in name:
        return recipe("padded" if style in (1, 3) else "constant")
    if port.dtype == "bool":
        return recipe("constant", high=style % 2) if style < 2 or math.prod(shape) == 1 else recipe("integers")
    if "float" in port.dtype:
        is_setting = math.prod(shape) <= SETTING_SIZE and port.name in case.index.sizing
        if style == POSITIVE:
            return recipe("uniform", 0.1, 0.9)
        return recipe("uniform", 0.7, 1.3) if is_setting else recipe("normal", high=style)
    lengths = [dims[-1] for dims in point.shapes.values() if len(dims) > 1]
    if "len" in name and lengths and not table:
        return recipe("constant", high=min(lengths))
    if style == POSITIVE:
        return recipe("integers", 0, 1)
    return recipe("integers", 0, table - 1 if table and style else min(SMALL_INTEGERS, (table or 1 << 30) - 1))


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
