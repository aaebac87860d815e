"""The first case: the user's model, with the profile checked against its inputs."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from onnx import ModelProto, TensorProto, helper

from oracles.errors import UsageError
from oracles.flags import Flag
from oracles.profile import Profile, Range
from oracles.request import Port
from oracles.sample import Arrays
from oracles.shapes import Typed, shape_text
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.feeds import spanning
from reducer.graph.load import Source
from reducer.graph.order import is_tidy
from reducer.graph.provenance import Provenance

NO_VALUES = "input {} is a shape tensor and has no --minShapes/--optShapes/--maxShapes, so its values are set to 1"
PARSED_TYPES = {"HALF": "FLOAT16", "BF16": "BFLOAT16", "FP8": "FLOAT8E4M3FN", "FP4": "FLOAT4E2M1", "E8M0": "FLOAT8E8M0"}


@dataclass(frozen=True)
class UserModel:
    """The model as it was given."""

    source: Source
    case: Case
    feeds: tuple[Arrays, ...] = ()  # the values of --inputs
    ranged: frozenset[str] = frozenset()  # the inputs for which every profile has a range; the others' are made up


def matches(name: str, pattern: str) -> bool:
    """trtexec's patterns know `*` alone."""
    return name == pattern or ("*" in pattern and fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]")))


def ranged_inputs(case: Case, typed: Sequence[Typed]) -> frozenset[str]:
    names = (port.name for port in case.inputs)
    return frozenset(name for name in names if all(any(matches(name, pattern) for pattern in one) for one in typed))


def with_shapes_of(feeds: Sequence[Arrays], case: Case, typed: Sequence[Typed]) -> tuple[Typed, ...]:
    """The same profiles, in which each input that has no range gets the one that these values span."""
    spans = spanning(feeds, case.inputs, case.shape_inputs)

    def completed(one: Typed) -> Typed:
        ranged = ranged_inputs(case, [one])
        return one | {name: span for name, span in spans.items() if name not in ranged}

    return tuple(map(completed, typed))


def first_case(model: ModelProto, profiles: tuple[Profile, ...], flags: tuple[Flag, ...]) -> Case:
    # Parsed anew, the model no longer holds the memory of weights that were moved out of it.
    lean = ModelProto.FromString(model.SerializeToString())
    return Case(lean, profiles, flags, Provenance.of_users(model), is_tidy(model))


def fit_profile(model: ModelProto, typed: Typed, warn: Callable[[str], None]) -> Profile:
    """The shapes of the dynamic inputs, and the values of those that decide a size."""
    bare = Case(model)
    for pattern in typed:
        if not any(matches(port.name, pattern) for port in bare.inputs):
            listed = ", ".join(port.name for port in bare.inputs[:12]) or "none"
            raise UsageError(f"shapes are given for {pattern!r}, but the model's inputs are: {listed}")
    shapes, values = {}, {}
    for port in bare.inputs:
        span = typed.get(port.name) or next((span for name, span in typed.items() if matches(port.name, name)), None)
        if -1 in port.dims:
            shapes[port.name] = _fitted(port, span) if span else _default(port, warn)
        elif span and _holds_values(port, span, bare):
            values[port.name] = span
        elif span:
            _fitted(port, span)
        elif port.name in bare.shape_inputs:
            warn(NO_VALUES.format(port.name))
            values[port.name] = port.shape_values(Profile())
    return Profile(shapes, values)


def _holds_values(port: Port, span: Range, case: Case) -> bool:
    fits = port.dtype in ("int32", "int64") and len(port.dims) <= 1 and len(span.opt) == math.prod(port.dims)
    return fits and (port.name in case.shape_inputs or set(span) != {port.dims})


def _fitted(port: Port, span: Range) -> Range:
    for shape in span:
        if len(shape) != len(port.dims) or any(
            size < 0 or dim not in (-1, size) for dim, size in zip(port.dims, shape)
        ):
            declared = shape_text(port.dims).replace("-1", "?")
            raise UsageError(f"the shape {shape_text(shape)} does not fit input {port.name}, which is {declared}")
    return span


def _default(port: Port, warn: Callable[[str], None]) -> Range:
    shape = tuple(1 if dim < 0 else dim for dim in port.dims)
    warn(
        f"input {port.name} is dynamic and has no --minShapes/--optShapes/--maxShapes, "
        f"so trtexec's default, {shape_text(shape)}, is used"
    )
    return Range(shape, shape, shape)


def with_parsed_types(case: Case, parsed: Mapping[str, tuple[str, list[int]]]) -> Case:
    """Declare the outputs of plugin nodes as the builder parsed them, since ONNX cannot infer them."""
    model = walk.copied(case.model)
    declared = {value.name for value in (*model.graph.value_info, *model.graph.output)}
    for name in (name for node in walk.plugin_nodes(model) for name in node.output):
        if name in parsed and name not in declared and name in case.index.position:
            kind, dims = parsed[name]
            data_type = TensorProto.DataType.Value(PARSED_TYPES.get(kind, kind))
            model.graph.value_info.append(
                helper.make_tensor_value_info(name, data_type, [d if d >= 0 else None for d in dims])
            )
    return replace(case, model=model)
