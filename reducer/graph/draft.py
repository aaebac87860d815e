"""A case being edited, and the repairs that make it a whole model again."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from types import MappingProxyType

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from oracles.flags import Flag
from oracles.profile import Profile, Range
from oracles.request import Port
from reducer.graph import infer, names, prune, walk
from reducer.graph.case import Case
from reducer.graph.facts import Fact, Facts, Size
from reducer.graph.start import matches
from reducer.graph.values import filled, is_integer, numpy_type
from reducer.graph.weights import byte_size

LARGEST_SYNTHETIC = 1 << 26  # bytes of tensors that one edit may put in memory
NONE: Mapping[str, str] = MappingProxyType({})


class Unrepairable(Exception):
    """Too little is known about a tensor to put something in its place."""


def _by_axis(spans: list[Range]) -> list[tuple[Size, ...]]:
    """For each axis of a tensor, its range in each profile."""
    return list(zip(*(zip(*span) for span in spans)))


def _growing(values: Range) -> Range:
    """A profile's values must grow from min to max, though those that were seen need not."""
    columns = list(zip(*values))
    return Range(tuple(map(min, columns)), values.opt, tuple(map(max, columns)))


class Draft:
    def __init__(self, case: Case, facts: Facts | None = None) -> None:
        self.base, self.facts = case, facts
        self.model = walk.copied(case.model)
        self.graph = self.model.graph
        self.set_profiles(case.profiles)
        self.flags, self.provenance = case.flags, case.provenance
        self._room = LARGEST_SYNTHETIC
        self._new_names: set[str] = set()
        self._numbers: dict[str, Iterator[int]] = {}
        self._symbols: dict[tuple[Size, ...], str] = {}  # by a dimension's range in each profile
        self._dimension_names: set[str] | None = None
        for value in walk.real_inputs(self.graph):
            spans = [shapes[value.name] for shapes in self.shapes if value.name in shapes]
            for dim, sizes in zip(walk.tensor_type(value.type).shape.dim, _by_axis(spans)):
                if dim.dim_param:
                    self._symbols.setdefault(sizes, dim.dim_param)

    def set_profiles(self, profiles: tuple[Profile, ...]) -> None:
        """`shapes` and `values` hold one dictionary for each profile, which an edit may change."""
        self.shapes = [dict(profile.shapes) for profile in profiles]
        self.values = [dict(profile.values) for profile in profiles]

    def placed(self, positions: Iterable[int]) -> list[walk.Placed]:
        """This draft's nodes at these positions of the base's `index.placed`. Ask before adding or removing any."""
        everything = list(walk.placed(self.graph))
        return [everything[at] for at in positions]

    def fact(self, name: str) -> Fact:
        found = self.facts.get(name) if self.facts else None
        if found is None or found.shape is None:
            raise Unrepairable(name)
        return found

    def fresh(self, letter: str) -> str:
        """A neutral name that is not in use."""
        taken, numbers = self.base.names, self._numbers.setdefault(letter, itertools.count())
        name = next(name for number in numbers if (name := f"{letter}{number}") not in taken)
        self._new_names.add(name)
        return name

    def add_input(self, name: str, fact: Fact) -> None:
        """Dimensions that were seen to move together share a name, so the builder takes them to be equal."""
        facts = (fact, *fact.further)
        spans = [each.shape for each in facts if each.shape is not None]
        symbols = [self._symbol(sizes) if varies else None for sizes, varies in zip(_by_axis(spans), fact.dynamic)]
        self.graph.input.add(name=name, type=fact.declared(symbols))
        could_be_sizes = is_integer(fact.data_type) and len(fact.dynamic) <= 1
        for shapes, values, each, span in zip(self.shapes, self.values, facts, spans):
            if any(fact.dynamic):
                shapes[name] = span
            elif could_be_sizes and each.values:
                values[name] = _growing(each.values)
            elif each.values:
                values[name] = each.values
            elif could_be_sizes and name in self.base.index.sizing:
                values[name] = Port(name, "int64", span.opt).shape_values(Profile())

    def _symbol(self, sizes: tuple[Size, ...]) -> str:
        if self._dimension_names is None:
            self._dimension_names = {dim.dim_param for dim in names.named_dimensions(self.model)}
        if sizes not in self._symbols:
            symbol = next(f"d{n}" for n in itertools.count() if f"d{n}" not in self._dimension_names)
            self._symbols[sizes] = symbol
            self._dimension_names.add(symbol)
            self._new_names.add(symbol)
        return self._symbols[sizes]

    def reserve(self, data_type: int, dims: Iterable[int]) -> None:
        """Call before making a tensor, so that no edit of a huge model fills the memory."""
        self._room -= byte_size(data_type, dims)
        if self._room < 0 or not numpy_type(data_type):
            raise Unrepairable("too large")

    def add_constant(self, tensor: TensorProto) -> None:
        add_weight(self.model, tensor)

    def recorded(self, name: str) -> TensorProto:
        """A tensor's values as they were seen, or ones in its smallest shape."""
        fact = self.fact(name)
        assert fact.shape is not None
        if not fact.type.HasField("tensor_type"):
            raise Unrepairable(name)
        self.reserve(fact.data_type, fact.shape.min)
        return filled(
            fact.data_type, fact.shape.min, fact.values.opt if fact.values and fact.values.opt else (1,), name
        )

    def supply(self, name: str) -> None:
        """Stand in for a tensor whose maker is gone: weights stay weights, and anything else becomes an input."""
        if name in self.base.index.constant:
            self.add_constant(self.recorded(name))
        else:
            self.add_input(name, self.fact(name))

    def detach(self, graph: GraphProto, name: str) -> str:
        """Prepare for a tensor of `graph` to come from the main graph's inputs; returns the name to give it there."""
        if graph is self.graph:
            walk.retain(graph.output, [value.name != name for value in graph.output])
        elif any(value.name == name for value in graph.output):  # a body must make its own outputs
            outer = self.fresh("x")
            graph.node.insert(0, self.new_node("Identity", [outer], [name]))
            return outer
        return name

    def new_node(self, op_type: str, inputs: list[str], outputs: list[str]) -> NodeProto:
        return helper.make_node(op_type, inputs, outputs, self.fresh(f"{op_type}_"))

    def remove(self, graph: GraphProto, node: NodeProto) -> None:
        self.remove_all([(graph, node)])

    def remove_all(self, placed: list[walk.Placed]) -> None:
        """One pass over each graph, however many of its nodes go."""
        doomed = {id(node) for _, node in placed}
        for graph in {id(graph): graph for graph, _ in placed}.values():
            walk.retain(graph.node, [id(node) not in doomed for node in graph.node])

    def redirect(self, sources: Mapping[str, str]) -> None:
        """Make the readers of each tensor read another. An output that would only repeat an input is dropped."""

        def source(name: str) -> str:
            for _ in range(len(sources) + 1):
                if name not in sources:
                    return name
                name = sources[name]
            raise Unrepairable(name)  # a body's input shadows the outer tensor that it would be replaced by

        for graph in [self.graph, *walk.nested(self.graph)]:
            for node in graph.node:
                if not sources.keys().isdisjoint(node.input):
                    node.input[:] = map(source, node.input)
            if not any(value.name in sources for value in graph.output):
                continue
            own = {name for node in graph.node for name in node.output}
            own.update(value.name for value in graph.input if graph is not self.graph)
            given = {value.name for value in graph.input if graph is self.graph}
            walk.retain(graph.output, [source(port.name) not in given or port.name in given for port in graph.output])
            for value in graph.output:
                if value.name in sources:
                    wanted = source(value.name)
                    if wanted in own and all(other.name != wanted for other in graph.output):
                        value.name = wanted
                    else:
                        graph.node.append(self.new_node("Identity", [wanted], [value.name]))

    def rename(
        self,
        tensors: Mapping[str, str] = NONE,
        dimensions: Mapping[str, str] = NONE,
        nodes: Callable[[NodeProto], str] | None = None,
    ) -> None:
        """The profiles, the flags and the provenance follow."""
        origins = [(node, self.provenance.origin(node)) for node in walk.all_nodes(self.model)]
        for scope in walk.roots(self.model):
            names.rename_tensors(scope, lambda name: tensors.get(name, name))
        for dim in names.named_dimensions(self.model):
            dim.dim_param = dimensions.get(dim.dim_param, dim.dim_param)
        self.shapes = [{tensors.get(name, name): span for name, span in ranges.items()} for ranges in self.shapes]
        self.values = [{tensors.get(name, name): span for name, span in ranges.items()} for ranges in self.values]
        if any(flag.binds for flag in self.flags):
            self.follow("tensor", {name: [tensors.get(name, name)] for name in names.tensor_names(self.base.model)})
        if nodes:
            renamed = defaultdict(list)
            for node, _ in origins:
                old, node.name = node.name, nodes(node)
                renamed[old].append(node.name)
            self.follow("node", renamed)
        self.provenance = self.provenance.with_origins(origins).renamed(tensors, dimensions)
        self._new_names -= {*tensors.values(), *dimensions.values()}

    def follow(self, binds: str, renamed: Mapping[str, list[str]]) -> None:
        """Let flags follow new names. A pattern is spelled out, as the new names no longer fit it."""

        def entries(flag: Flag) -> Iterable[tuple[str, str]]:
            for pattern, setting in sorted(flag.entries, key=lambda entry: "*" not in entry[0]):
                olds = [old for old in renamed if matches(old, pattern)] if "*" in pattern and pattern != "*" else []
                news = [new for old in olds for new in renamed[old]] or renamed.get(pattern, [pattern])
                yield from ((new, setting) for new in news)

        self.flags = tuple(
            replace(f, entries=tuple(dict(entries(f)).items())) if f.binds == binds else f for f in self.flags
        )

    def finish(self, reshaped: bool = True, spare: Collection[str] | None = None) -> Case:
        """Remove what the edit left unused. `reshaped` says that declared shapes may no longer hold."""
        prune.sweep(self.model, self.base.index.idle if spare is None else spare)
        only_constants = all(node.op_type == "Constant" for node in self.graph.node)
        if not self.graph.output or (only_constants and self.base.nodes):
            raise Unrepairable("nothing is left")
        if reshaped:
            infer.retype(self.model, self._guess)
        inputs = {value.name for value in walk.real_inputs(self.graph)}

        def of_inputs(spans: dict[str, Range]) -> dict[str, Range]:
            return {name: span for name, span in spans.items() if name in inputs}

        return replace(
            self.base,
            model=type(self.model).FromString(self.model.SerializeToString()),  # frees the memory of what was removed
            profiles=tuple(Profile(of_inputs(a), of_inputs(b)) for a, b in zip(self.shapes, self.values)),
            flags=tuple(still_named(flag, self.model) for flag in self.flags),
            provenance=self.provenance.without(self._new_names),
        )

    def _guess(self, name: str) -> walk.TypeProto | None:
        fact = self.facts.get(name) if self.facts else None
        return fact.declared() if fact and fact.shape is not None else None


def add_weight(model: ModelProto, tensor: TensorProto) -> None:
    model.graph.initializer.append(tensor)
    if model.ir_version < 4:  # there, every initializer is also an input
        model.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))


def still_named(flag: Flag, model: ModelProto) -> Flag:
    """Less its settings for what the model does not have."""
    if not flag.binds:
        return flag
    present = {node.name for node in walk.all_nodes(model)} if flag.binds == "node" else set(names.tensor_names(model))

    def found(pattern: str) -> bool:
        return pattern in present or ("*" in pattern and any(matches(name, pattern) for name in present))

    return replace(flag, entries=tuple(entry for entry in flag.entries if found(entry[0])))
