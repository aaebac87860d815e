"""A case being edited, and the repairs that make it a whole model again."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from onnx import GraphProto, NodeProto, TensorProto, helper

from oracles.request import Flag, Range
from reducer.case import Case
from reducer.graph import infer, names, prune, walk
from reducer.graph.facts import Fact, Facts, Size
from reducer.graph.start import matches
from reducer.graph.values import filled, is_integer, numpy_type
from reducer.graph.weights import byte_size

LARGEST_SYNTHETIC = 1 << 26  # bytes of tensors that one edit may put in memory


class Unrepairable(Exception):
    """Too little is known about a tensor to put something in its place."""


class Draft:
    def __init__(self, case: Case, facts: Facts | None = None) -> None:
        self.base, self.facts = case, facts
        self.model = walk.copied(case.model)
        self.graph = self.model.graph
        self.shapes, self.values = dict(case.shapes), dict(case.values)
        self.flags, self.origins = case.flags, case.origins
        self._room = LARGEST_SYNTHETIC
        self._taken: set[str] | None = None
        self._numbers: dict[str, Iterator[int]] = {}
        self._symbols: dict[Size, str] = {}
        for value in walk.real_inputs(self.graph):
            for dim, size in zip(walk.tensor_type(value.type).shape.dim, zip(*self.shapes.get(value.name, ()))):
                if dim.dim_param:
                    self._symbols.setdefault(size, dim.dim_param)

    def sites(self, positions: Iterable[int]) -> list[walk.Site]:
        """This draft's nodes at these positions of the base's `index.sites`. Ask before adding or removing any."""
        everything = list(walk.sites(self.graph))
        return [everything[at] for at in positions]

    def fact(self, name: str) -> Fact:
        found = self.facts.get(name) if self.facts else None
        if found is None or found.shape is None:
            raise Unrepairable(name)
        return found

    def fresh(self, letter: str) -> str:
        """A neutral name that is not in use."""
        if self._taken is None:
            self._taken = set(self.base.names)
        numbers = self._numbers.setdefault(letter, itertools.count())
        name = next(name for number in numbers if (name := f"{letter}{number}") not in self._taken)
        self._taken.add(name)
        return name

    def add_input(self, name: str, fact: Fact) -> None:
        """Dimensions that were seen to move together share a name, so the builder takes them to be equal."""
        assert fact.shape is not None
        symbols: list[str | None] = []
        for size, varies in zip(zip(*fact.shape), fact.dynamic):
            if varies and size not in self._symbols:
                used = {
                    *self._symbols.values(),
                    *(dim.dim_param for dim in names.named_dimensions(self.model)),
                }
                self._symbols[size] = next(f"d{n}" for n in itertools.count() if f"d{n}" not in used)
            symbols.append(self._symbols[size] if varies else None)
        self.graph.input.add(name=name, type=fact.declared(symbols))
        if any(fact.dynamic):
            self.shapes[name] = fact.shape
        elif is_integer(fact.data_type) and len(fact.dynamic) <= 1 and (fact.values or name in self.base.index.sizing):
            columns = list(zip(*(fact.values or [(1,) * math.prod(fact.shape.opt)] * 3)))
            self.values[name] = Range(tuple(map(min, columns)), tuple(c[1] for c in columns), tuple(map(max, columns)))
        elif fact.values:
            self.values[name] = fact.values

    def reserve(self, data_type: int, dims: Iterable[int]) -> None:
        """Call before making a tensor, so that no edit of a huge model fills the memory."""
        self._room -= byte_size(data_type, dims)
        if self._room < 0 or not numpy_type(data_type):
            raise Unrepairable("too large")

    def add_constant(self, tensor: TensorProto) -> None:
        self.graph.initializer.append(tensor)
        if self.model.ir_version < 4:  # there, every initializer is also an input
            self.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))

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
        walk.retain(graph.node, [other is not node for other in graph.node])

    def redirect(self, sources: Mapping[str, str]) -> None:
        """Make the readers of each tensor read another. An output that would only repeat an input is dropped."""

        def source(name: str) -> str:
            while name in sources:
                name = sources[name]
            return name

        for graph in [self.graph, *walk.nested(self.graph)]:
            for node in graph.node:
                if not sources.keys().isdisjoint(node.input):
                    node.input[:] = map(source, node.input)
            if not any(value.name in sources for value in graph.output):
                continue
            own = {name for node in graph.node for name in node.output}
            own.update(value.name for value in graph.input if graph is not self.graph)
            given = {value.name for value in graph.input if graph is self.graph}
            walk.retain(graph.output, [source(one.name) not in given or one.name in given for one in graph.output])
            for value in graph.output:
                if value.name in sources:
                    wanted = source(value.name)
                    if wanted in own and all(other.name != wanted for other in graph.output):
                        value.name = wanted
                    else:
                        graph.node.append(self.new_node("Identity", [wanted], [value.name]))

    def rename(self, tensors: Mapping[str, str]) -> None:
        for scope in walk.roots(self.model):
            names.rename_tensors(scope, lambda name: tensors.get(name, name))
        self.shapes = {tensors.get(name, name): span for name, span in self.shapes.items()}
        self.values = {tensors.get(name, name): span for name, span in self.values.items()}
        self.origins = {tensors.get(name, name): origin for name, origin in self.origins.items()}
        self.follow("tensor", {name: [tensors.get(name, name)] for name in names.tensor_names(self.base.model)})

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
        if not self.graph.output or (
            not any(node.op_type != "Constant" for node in self.graph.node) and self.base.nodes
        ):
            raise Unrepairable("nothing is left")
        if reshaped:
            infer.retype(self.model, self._guess)
        inputs = {value.name for value in walk.real_inputs(self.graph)}
        return Case(
            type(self.model).FromString(self.model.SerializeToString()),  # frees the memory of what was removed
            {name: span for name, span in self.shapes.items() if name in inputs},
            {name: span for name, span in self.values.items() if name in inputs},
            tuple(map(self._still_named, self.flags)),
            self.origins,
            self.base.tidy,
        )

    def _guess(self, name: str) -> walk.TypeProto | None:
        fact = self.facts.get(name) if self.facts else None
        return fact.declared() if fact and fact.shape is not None else None

    def _still_named(self, flag: Flag) -> Flag:
        if not flag.binds:
            return flag
        present = (
            {n.name for n in walk.all_nodes(self.model)}
            if flag.binds == "node"
            else set(names.tensor_names(self.model))
        )

        def found(pattern: str) -> bool:
            return pattern in present or ("*" in pattern and any(matches(name, pattern) for name in present))

        return replace(flag, entries=tuple(entry for entry in flag.entries if found(entry[0])))
