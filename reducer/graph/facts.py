"""The type, the range of shapes and (if small) the values of each tensor, under the user's profile."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from onnx import ModelProto, TensorProto, TypeProto, ValueInfoProto, helper

from oracles.profile import POINTS, Profile, Range
from reducer.graph import infer, walk
from reducer.graph.asking import SMALL, Ask, Part, asking
from reducer.graph.case import Case
from reducer.graph.flatten import COPY, with_bodies_exposed
from reducer.graph.nearest import probe_nearest
from reducer.graph.plugins import without_plugins
from reducer.graph.reference import Glimpse, NoReference, Reference
from reducer.graph.runtime_types import declare_runtime_types
from reducer.graph.values import is_integer, numpy_type

Size = tuple[int, int, int]  # one dimension at min, opt and max
Seen = dict[str, Mapping[str, Glimpse]]  # by point, and then by output
RECORDABLE = ("bool", "int8", "uint8", "int32", "int64", "float16", "float32", "float64")


@dataclass(frozen=True)
class Fact:
    type: TypeProto  # as inferred
    shape: Range | None = None  # None when even the rank is unknown
    dynamic: tuple[bool, ...] = ()
    values: Range | None = None
    further: tuple["Fact", ...] = ()  # under each profile after the first

    @property
    def data_type(self) -> int:
        return walk.tensor_type(self.type).elem_type

    @property
    def uncertain(self) -> tuple[bool, ...]:
        """For each dimension, whether inference leaves it open. It may then depend on the data."""
        inferred = walk.dimensions(ValueInfoProto(type=self.type))
        return (
            tuple(size < 0 for size in inferred) if len(inferred) == len(self.dynamic) else (True,) * len(self.dynamic)
        )

    def promised(self) -> TypeProto:
        """The type of an output, in which a size that was only observed is left open."""
        return replace(self, dynamic=self.uncertain).declared()

    def declared(self, symbols: Sequence[str | None] | None = None) -> TypeProto:
        """The type to write in a model; dynamic dimensions get `symbols`, or stay unnamed."""
        kind = walk.copied(self.type)
        if self.shape is not None:
            named = symbols or [None] * len(self.dynamic)
            dims = [symbol if varies else size for symbol, varies, size in zip(named, self.dynamic, self.shape.opt)]
            walk.tensor_type(kind).CopyFrom(helper.make_tensor_type_proto(self.data_type, dims).tensor_type)
        return kind


class Facts:
    """Asks onnx's inference first, and onnxruntime only for what that leaves open."""

    def __init__(
        self, case: Case, reference: Reference, within: Collection[int] | None = None, deep: bool = False
    ) -> None:
        """`within` limits the work to some top-level nodes and their ancestors; `deep` looks inside bodies."""
        self._further = [Facts(case.only(at), reference, within, deep) for at in range(1, len(case.profiles))]
        self.case = case = case.only(0)
        self._has_plugins = bool(walk.plugin_nodes(case.model))
        self.symbols: dict[str, Size] = {}
        self.model = self._observable(within, deep)
        if self._has_plugins:
            declare_runtime_types(self.model, case, reference)
        self.types = infer.types_of(infer.inferred(self.model))
        self.seen = self._observe(reference, case, POINTS)
        if deep and not self.seen:  # a branch that is never taken need not be able to run
            self.model = self._observable(within, False)
            self.seen = self._observe(reference, case, POINTS)
        self.stretched = self._observe(reference, _stretched(case), ["max"]) if _pinned(case) else None
        self._concrete: dict[str, dict[str, TypeProto]] = {}
        self._known: dict[str, Fact | None] = {}
        self._copies = {name.lstrip(COPY): name for name in sorted(self.types, key=len) if name.startswith(COPY)}

    def get(self, name: str) -> Fact | None:
        first = self._get(name)
        if not self._further or first is None or first.shape is None:
            return first
        further = [fact for facts in self._further if (fact := facts.get(name))]
        shapes = [fact.shape for fact in (first, *further) if fact.shape and len(fact.dynamic) == len(first.dynamic)]
        if len(shapes) <= len(self._further):
            return Fact(first.type)
        sizes = [set(column) for column in zip(*(point for shape in shapes for point in shape))]
        dynamic = tuple(varies or len(taken) > 1 for varies, taken in zip(first.dynamic, sizes))
        return replace(first, dynamic=dynamic, further=tuple(further))

    def _get(self, name: str) -> Fact | None:
        if name not in self._known:
            self._known[name] = self._derive(self._copies.get(name, name))
        found = self._known[name]
        if (found is None or found.shape is None) and name in self.case.index.maker and self._has_plugins:
            # Inference lost its way after a plugin node. A guess is safe: the checker and the oracle test it.
            earlier = (self._derive(self._copies.get(source, source)) for source in self.case.index.earlier(name))
            guess = next((fact for fact in earlier if fact and fact.shape), None)
            return guess and replace(guess, values=None, type=found.type if found else guess.type)
        return found

    def _observable(self, within: Collection[int] | None, deep: bool) -> ModelProto:
        model = walk.copied(self.case.model)
        graph = model.graph
        if within is not None:
            wanted = self.case.index.ancestors(within)
            walk.retain(graph.node, (at in wanted for at in range(len(graph.node))))
        model = without_plugins(model)
        graph = model.graph
        if deep:
            with_bodies_exposed(model)
        made = {name for node in graph.node for name in node.output}
        graph.value_info.extend(value for value in graph.output if value.name in made)
        del graph.output[:]
        for value in graph.input:
            for dim, size in zip(walk.tensor_type(value.type).shape.dim, zip(*self.case.shapes.get(value.name, ()))):
                if not dim.HasField("dim_value") or dim.dim_value < 0:
                    self.symbols.setdefault(dim.dim_param, size)
                    dim.dim_param = f"range{size}"
                    self.symbols[dim.dim_param] = size
        self.symbols.pop("", None)
        return model

    def _sizes(self, kind: TypeProto) -> list[Size | None] | None:
        tensor = walk.tensor_type(kind)
        if not tensor.HasField("shape"):
            return None
        return [
            (dim.dim_value,) * 3
            if dim.HasField("dim_value") and dim.dim_value >= 0
            else self.symbols.get(dim.dim_param)
            for dim in tensor.shape.dim
        ]

    def _observe(self, reference: Reference, case: Case, points: Sequence[str]) -> Seen:
        made = [name for node in self.model.graph.node if node.op_type != "Constant" for name in node.output if name]
        asks = [ask for name in made for ask in self._left_open(name)]
        if not asks:
            return {point: {} for point in points}
        asked = asking(replace(case, model=self.model), asks)
        del asked.model.graph.value_info[:]
        outcomes = probe_nearest(reference, asked, points).points
        return {point: probed for point, probed in outcomes.items() if not isinstance(probed, NoReference)}

    def _left_open(self, name: str) -> Iterator[Ask]:
        """A shape that inference does not give, and small values that may decide something."""
        kind = self.types.get(name)
        if kind is None or not kind.HasField("tensor_type"):
            return
        sizes, data_type, index = self._sizes(kind), kind.tensor_type.elem_type, self.case.index
        if sizes is None or None in sizes:
            yield Ask(name, Part.SHAPE)
        plain = name.lstrip(COPY)
        decisive = (
            is_integer(data_type) or data_type == TensorProto.BOOL or plain in index.static or plain in index.sizing
        )
        is_large = sizes is not None and math.prod(size[2] for size in sizes if size) > SMALL
        if not decisive or is_large or numpy_type(data_type) not in RECORDABLE:
            return
        if sizes is not None and (len(sizes) <= 1 or None not in sizes):
            yield Ask(name)
        elif walk.opset(self.model) >= 10:
            yield Ask(name, Part.START)

    def _shape_at(self, name: str, point: str) -> list[int | None] | None:
        if (found := _seen(self.seen, point, name, Part.SHAPE)) is not None:
            return list(found)
        if point not in self._concrete:
            model = walk.copied(self.model)
            for value in model.graph.input:
                span = self.case.shapes.get(value.name)
                for dim, size in zip(walk.tensor_type(value.type).shape.dim, getattr(span, point) if span else ()):
                    dim.dim_value = size
            self._concrete[point] = infer.types_of(infer.inferred(model))
        sizes = self._sizes(self._concrete[point].get(name, TypeProto()))
        return None if sizes is None else [size and size[POINTS.index(point)] for size in sizes]

    def _derive(self, name: str) -> Fact | None:
        kind = self.types.get(name)
        if kind is None or not walk.tensor_type(kind).elem_type:
            return None
        sizes = self._sizes(kind)
        dims = walk.tensor_type(kind).shape.dim
        dynamic = [bool(dim.dim_param) for dim in dims]
        if sizes is None or None in sizes:
            shapes = [self._shape_at(name, point) for point in POINTS]
            first = next((shape for shape in shapes if shape is not None), None)
            if first is None:
                return Fact(kind)
            columns = list(zip(*(s if s is not None and len(s) == len(first) else [None] * len(first) for s in shapes)))
            sizes = [self._filled_in(column) for column in columns]
            dynamic = [self._varies(name, axis, column) for axis, column in enumerate(columns)]
        shape = Range(*(tuple(size[at] for size in sizes if size) for at in range(3)))
        return Fact(kind, shape, tuple(dynamic), self._values(name, shape, dynamic))

    def _varies(self, name: str, axis: int, column: Sequence[int | None]) -> bool:
        dims = walk.tensor_type(self.types[name]).shape.dim
        if axis < len(dims) and dims[axis].HasField("dim_value") and dims[axis].dim_value >= 0:
            return False
        if len(set(column)) > 1 or column[0] is None:
            return True
        if self.stretched is None:
            return False
        wider = _seen(self.stretched, "max", name, Part.SHAPE)
        return wider is None or wider[axis : axis + 1] != [column[0]]

    def _values(self, name: str, shape: Range, dynamic: Sequence[bool]) -> Range | None:
        if name in self.case.values:
            return self.case.values[name]
        found = [_seen(self.seen, point, name, Part.WHOLE, Part.START) for point in POINTS]
        known = [tuple(values) for values in found if values is not None]
        if any(dynamic) or not known or any(len(values) != math.prod(shape.opt) for values in known):
            return None
        if found[2] is None and len(known) == 2 and all(isinstance(item, int) for item in known[0]):
            found[2] = [self._at_max(low, middle) for low, middle in zip(*known)]
        return Range(*(known[-1] if values is None else tuple(values) for values in found))

    def _filled_in(self, column: Sequence[int | None]) -> Size:
        """A range that grows from min to max, though some points may not have been seen."""
        low, middle, high = column
        if high is None and low is not None and middle is not None:
            high = self._at_max(low, middle)
        known = [size for size in (low, middle, high) if size is not None] or [1]
        return min(known), known[0] if middle is None else middle, max(known)

    def _at_max(self, low: int, middle: int) -> int:
        """Extend a size along the input dimension that explains it best. Exact when it is linear in that one."""
        growing = [size for size in self.symbols.values() if size[0] < size[1]]
        if not growing or middle <= low:
            return middle
        lead = min(growing, key=lambda size: abs(math.log(max(low, 1) * size[1] / (max(size[0], 1) * max(middle, 1)))))
        return middle + (middle - low) * (lead[2] - lead[1]) // (lead[1] - lead[0])


def _seen(seen: Seen, point: str, name: str, *parts: Part) -> list[Any] | None:
    """The values of whichever of these parts of the tensor was asked for."""
    outputs = (Ask(name, part).output for part in parts)
    return next((seen[point][output].values for output in outputs if output in seen.get(point, {})), None)


def _pinned(case: Case) -> bool:
    """Whether a dynamic dimension has one size, so that the profile cannot show what follows it."""
    spans = ((port, case.shapes[port.name]) for port in case.inputs if port.name in case.shapes)
    return any(dim < 0 and low == high for port, span in spans for dim, low, high in zip(port.dims, span.min, span.max))


def _stretched(case: Case) -> Case:
    shapes = dict(case.shapes)
    for port in case.inputs:
        if span := shapes.get(port.name):
            sizes = zip(port.dims, span.min, span.max)
            shapes[port.name] = span._replace(
                max=tuple(2 * low if dim < 0 and low == high else low for dim, low, high in sizes)
            )
    return replace(case, profiles=(Profile(shapes, case.values),))


def facts_of(case: Case, reference: Reference, deep: bool = False) -> Facts:
    """Kept with the case, since they are costly."""
    key = (Facts, deep and case.index.has_bodies)
    if key not in case.memo:
        case.memo[key] = Facts(case, reference, deep=key[1])
    facts: Facts = case.memo[key]
    return facts
