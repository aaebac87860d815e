"""From a plan to its parts: whole models, each with its own inputs, profiles and flags."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from oracles.binding import is_calibration
from oracles.flags import IO_FORMATS, Flag
from oracles.profile import Profile, Range
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import still_named
from reducer.graph.index import SHAPE_READERS
from reducer.graph.provenance import Provenance
from reducer.stages.fix.split.layout import Layout, Plan
from reducer.stages.fix.split.shapes import ShapeWriter, Source, shape_name
from reducer.stages.fix.split.tensors import Dimension, ranges_of

WORTH_SPARING = 1 << 16  # bytes of an input of the model, of which a part needs only the shape


@dataclass(frozen=True, eq=False)
class Part:
    case: Case  # its provenance leads to the keys of the whole model
    in_tensorrt: bool
    positions: tuple[int, ...]  # of its nodes in the whole model, with those that float
    received: dict[str, str]  # its inputs that other parts make, each with the tensor that it is, or is the shape of


def parts_of(layout: Layout, plan: Plan) -> tuple[Part, ...]:
    """The last is made first, since each hands on just what later ones read."""
    wanted = {port.name for port in layout.case.outputs}
    shapes: list[dict[str, None]] = [{} for _ in plan.stages]  # the tensors whose shapes each stage hands on
    parts: list[Part] = []
    for number in reversed(range(len(plan.stages))):
        cutting = _Cutting(layout, plan, number, wanted, shapes[number])
        if cutting.outputs or shapes[number]:
            parts.insert(0, cutting.part(is_last=not parts))
            wanted |= set(cutting.inputs)
            for name, home in cutting.shapes_received.items():
                shapes[home][name] = None
    return tuple(parts)


class _Cutting:
    def __init__(self, layout: Layout, plan: Plan, number: int, wanted: set[str], shapes: Collection[str]) -> None:
        self.layout, self.plan, self.number, self.shapes_sent = layout, plan, number, shapes
        self.whole, self.index, self.tensors = layout.case, layout.index, layout.tensors
        self.given = {value.name: value for value in walk.real_inputs(self.whole.model.graph)}
        own = plan.stages[number].positions
        self.outputs = [name for at in own for name in self.index.top[at].output if name in wanted]
        self.read = {*self.outputs, *shapes}
        self.positions = sorted(self._needed(own))
        self.made = {name for at in self.positions for name in self.index.top[at].output}
        from_parts = sorted(self.read.intersection(self.index.position) - self.made, key=self._made_at)
        self.inputs = [*(name for name in self.given if name in self.read), *from_parts]
        self.shapes_received: dict[str, int] = {}  # by tensor, the stage that measures it
        measured = (self.index.top[at].input[0] for at in self.positions if self._only_measures(at))
        elsewhere = [name for name in dict.fromkeys(measured) if name not in self.read and name not in self.made]
        self.sources = {name: [self._source(name, axis) for axis in range(self._rank(name))] for name in elsewhere}

    def part(self, is_last: bool) -> Part:
        model = self._model(is_last)
        received = {name: name for name in self.inputs if name not in self.given}
        received |= {shape_name(self.whole, name): name for name in self.shapes_received}
        case = Case(model, self._profiles(), self._flags(model), Provenance.of_users(model))
        return Part(case, self.plan.stages[self.number].in_tensorrt, tuple(self.positions), received)

    def _needed(self, own: Sequence[int]) -> Iterator[int]:
        """Adds what they read to `read`."""
        measured = set[str]()
        for at in sorted(self.plan.floating.union(own), reverse=True):
            if not any(name in self.read or name in measured for name in self.index.top[at].output):
                continue
            yield at
            is_placed = self._only_measures(at) and self._is_placed(self.index.top[at].input[0])
            (measured if is_placed else self.read).update(self.index.reads[at])

    def _only_measures(self, at: int) -> bool:
        return at in self.plan.floating and self.index.top[at].op_type in SHAPE_READERS

    def _is_placed(self, name: str) -> bool:
        position = self.index.position
        return name in self.given or (name in position and position[name] not in self.plan.floating)

    def _made_at(self, name: str) -> tuple[int, str]:
        return self.index.position[name], name

    def _dimensions(self, name: str) -> tuple[Dimension, ...]:
        return self.tensors.dimensions(name) or ()

    def _rank(self, name: str) -> int:
        return len(self._dimensions(name))

    def _source(self, name: str, axis: int) -> Source | int:
        """Where this part finds a size of a tensor that it does not have."""
        wanted = self._dimensions(name)[axis]
        if wanted.fixed is not None:
            return wanted.fixed
        for own in self.inputs:
            for at, dimension in enumerate(self._dimensions(own)):
                if self.tensors.is_same(dimension, wanted):
                    return Source(own, at, is_shape=False)
        name, axis = self.layout.input_with(wanted) or (name, axis)
        if (home := self._home(name)) is None:
            self.inputs.append(name)
            return Source(name, axis, is_shape=False)
        self.shapes_received[name] = home
        return Source(shape_name(self.whole, name), axis, is_shape=True)

    def _home(self, name: str) -> int | None:
        """The earlier stage that measures a tensor. None for an input of the model that this part had better read."""
        earlier = list(enumerate(self.plan.stages[: self.number]))
        if name not in self.given:
            return next(number for number, stage in earlier if self.index.position[name] in stage.positions)
        if name in self.plan.barred or self.tensors.usual_bytes(name) < WORTH_SPARING:
            return None
        return next((n for n, stage in earlier if any(name in self.index.reads[at] for at in stage.positions)), None)

    def _model(self, is_last: bool) -> ModelProto:
        whole = self.whole.model
        model = ModelProto(ir_version=whole.ir_version, opset_import=whole.opset_import, functions=whole.functions)
        graph, writer = model.graph, ShapeWriter(self.whole)
        graph.name = whole.graph.name or "part"
        for at in self.positions:
            node = self.index.top[at]
            is_elsewhere = self._only_measures(at) and node.input[0] in self.sources
            graph.node.extend(writer.instead_of(node, self.sources[node.input[0]]) if is_elsewhere else [node])
        graph.node.extend(
            NodeProto(op_type="Shape", input=[x], output=[shape_name(self.whole, x)]) for x in self.shapes_sent
        )
        graph.input.extend([*self._declared_inputs(), *map(self._declared_shape, self.shapes_received)])
        final = {value.name: value for value in whole.graph.output}
        graph.output.extend(final.get(name) or self._declared(name, lambda _: None) for name in self.outputs)
        graph.output.extend(map(self._declared_shape, self.shapes_sent))
        stored = set(walk.initializer_names(whole.graph))
        if is_last:  # a weight may be an output
            graph.output.extend(value for name, value in final.items() if name in stored)
        needed = stored & (self.read | {value.name for value in graph.output})
        graph.initializer.extend(tensor for tensor in whole.graph.initializer if tensor.name in needed)
        graph.sparse_initializer.extend(one for one in whole.graph.sparse_initializer if one.values.name in needed)
        graph.input.extend(value for value in whole.graph.input if value.name in needed)
        # Other declarations are left out, as they name sizes that this part does not know.
        opaque = {name for node in walk.plugin_nodes(model) for name in node.output} - set(self.outputs)
        graph.value_info.extend(value for value in whole.graph.value_info if value.name in opaque)
        writer.store_in(model)
        return model

    def _declared_inputs(self) -> Iterator[ValueInfoProto]:
        """Sizes that are proved equal share a name, which is the user's if an input of the model has that size."""
        named: list[tuple[Dimension, str]] = []
        unused = (name for number in itertools.count() if (name := f"size{number}") not in self.whole.names)

        def symbol(dimension: Dimension) -> str:
            if not (found := next((name for other, name in named if self.tensors.is_same(other, dimension)), "")):
                place = self.layout.input_with(dimension)
                users = self.given[place[0]].type.tensor_type.shape.dim[place[1]].dim_param if place else ""
                is_free = users and all(name != users for _, name in named)
                named.append((dimension, found := users if is_free else next(unused)))
            return found

        return (self.given.get(name) or self._declared(name, symbol) for name in self.inputs)

    def _declared(self, name: str, symbol: Callable[[Dimension], str | None]) -> ValueInfoProto:
        dims = [symbol(one) if one.fixed is None else one.fixed for one in self._dimensions(name)]
        return helper.make_tensor_value_info(name, self.tensors.element(name), dims)

    def _declared_shape(self, name: str) -> ValueInfoProto:
        return helper.make_tensor_value_info(shape_name(self.whole, name), TensorProto.INT64, [self._rank(name)])

    def _profiles(self) -> tuple[Profile, ...]:
        """Less what has no bound, which only onnxruntime is given."""
        shapes: dict[str, Sequence[Range]] = {}
        values: dict[str, Sequence[Range]] = {}
        for name in self.inputs:
            if name in self.whole.shapes:
                shapes[name] = [profile.shapes[name] for profile in self.whole.profiles]
            elif name in self.given:
                values[name] = [profile.values[name] for profile in self.whole.profiles if name in profile.values]
            elif any(one.fixed is None for one in self._dimensions(name)):
                shapes[name] = self._ranges(name)
            else:
                values[name] = self.tensors.values(name) or ()
        values |= {shape_name(self.whole, name): self._ranges(name) for name in self.shapes_received}
        return tuple(
            Profile(*({name: each[at] for name, each in found.items() if at < len(each)} for found in (shapes, values)))
            for at in range(len(self.whole.profiles))
        )

    def _ranges(self, name: str) -> list[Range]:
        spans = [one.spans or () for one in self._dimensions(name)]
        return ranges_of(spans)

    def _flags(self, model: ModelProto) -> tuple[Flag, ...]:
        """One format for all inputs or outputs is meant for the model's own. The parts share one calibration cache."""
        flags = []
        for flag in self.whole.flags:
            if flag.name in IO_FORMATS and not flag.binds:
                ports = self.whole.inputs if flag.name == IO_FORMATS[0] else self.whole.outputs
                flag = replace(flag, values=(), binds="tensor", entries=tuple((x.name, flag.values[0]) for x in ports))
            flags.append(flag if is_calibration(flag) else still_named(flag, model))
        return tuple(flags)
