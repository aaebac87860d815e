"""The nodes that a rewrite replaced and those that replace them, each as a model of its own."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import networkx
import numpy as np
from onnx import GraphProto, ModelProto, TypeProto, ValueInfoProto, helper

from oracles.sample import Arrays
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.index import SHAPE_READERS
from reducer.rewrites.analysis import Analysis
from reducer.rewrites.sizes.bodies import only_item
from reducer.rewrites.sizes.scope import Sizes

DYNAMIC_QUANTIZERS = ("DynamicQuantizeLinear", "com.microsoft.DynamicQuantizeMatMul")


class Cap(NamedTuple):
    """Runs in which the tensor passes the limit do not count."""

    tensor: str
    limit: int
    of_length: bool  # and not of its values

    def is_passed(self, tensors: Arrays) -> bool:
        value = tensors[self.tensor]
        return bool((len(value) if self.of_length else np.max(value, initial=0)) > self.limit)


def ranged_tensors(case: Case) -> list[str]:
    """Those of the main graph from whose range a quantizer takes its scale.

    Runs in which one holds NaN do not count: onnxruntime then forgets some of its other values, by their place.
    """
    return list(dict.fromkeys(x.input[0] for x in case.index.top if walk.operator_of(x) in DYNAMIC_QUANTIZERS))


@dataclass(frozen=True)
class Promise:
    is_exact: bool = False
    spreads_nan: bool = False  # as in a Rule
    requantizes: bool = False  # likewise
    by_hand: bool = False  # it may rely on anything that comes before it, and be of any size
    caps: tuple[Cap, ...] = ()


@dataclass(frozen=True)
class Piece:
    label: str  # in the user's names
    before: Analysis  # of the whole model that `old` is from
    old: Case
    new: Case
    promise: Promise

    @property
    def inputs(self) -> list[str]:
        return [port.name for port in self.old.inputs]

    @property
    def outputs(self) -> list[str]:
        return [port.name for port in self.old.outputs]

    @cached_property
    def only_measured(self) -> frozenset[str]:
        """The inputs of which nothing but the shape is read."""
        nodes = [node for case in (self.old, self.new) for node in case.index.top if node.op_type not in SHAPE_READERS]
        return frozenset(self.inputs).difference(*map(walk.reads, nodes))

    @cached_property
    def conditions(self) -> list[str]:
        """Those of its Ifs that the profile does not decide."""
        sizes, kept = self.before.sizes, self.new.index.by_key
        changed = [node for node in self.old.index.top if node.op_type == "If" and kept.get(walk.key_of(node)) != node]
        return [name for name in dict.fromkeys(node.input[0] for node in changed) if is_open(sizes, name)]


def is_open(sizes: Sizes, condition: str) -> bool:
    """Whether the profile leaves both branches possible."""
    claim = only_item(sizes.of(condition), 0, 1)
    return not sizes.holds(claim) and not sizes.holds(1 - claim)


def piece_of(
    label: str, before: Analysis, after: Case, outputs: Sequence[str], shared: Collection[str], promise: Promise
) -> Piece:
    """Each side reaches back from the outputs to tensors that are `shared`, which become the inputs of both.

    Weights and computed sizes belong to the piece. So does whatever lies between two inputs, if only one side reads it
    or its values.
    """
    opened = set(outputs)

    def is_input(name: str) -> bool:
        is_own = name in opened or name in before.index.static or before.sizes.of(name).container is not None
        return name in shared and not is_own

    while True:
        cones = [_cone(case, outputs, is_input, before.defaults) for case in (before.case, after)]
        first, second = (set(inputs) for _, inputs in cones)
        old_values, new_values = (_values_read(case, cone) for case, (cone, _) in zip((before.case, after), cones))
        of_one_side = (first ^ second) | ((old_values ^ new_values) & first & second)
        between = [name for name in of_one_side if _follows_from(before.case, name, second if name in first else first)]
        if not between:
            break
        opened.update(between)
    ports = [_port(name, before) for name in sorted(first | second)]
    old, new = (_model(case, names, ports, outputs) for case, (names, _) in zip((before.case, after), cones))
    return Piece(label, before, Case(old), Case(new), promise)


def _cone(
    case: Case, outputs: Sequence[str], is_input: Callable[[str], bool], defaults: Collection[str]
) -> tuple[set[str], list[str]]:
    """The tensors that lead to the outputs, and the inputs at which they start."""
    inside, inputs, pending = set[str](), [], list(outputs)
    while pending:
        name = pending.pop()
        maker = case.index.maker.get(name)
        if name in inside or name in inputs:
            continue
        if name in defaults or (name not in case.index.initializers and (maker is None or is_input(name))):
            inputs.append(name)
        else:
            inside.add(name)
            pending += walk.reads(maker) if maker else ()
    return inside, inputs


def _values_read(case: Case, made: Collection[str]) -> set[str]:
    """The tensors of which the makers of these read more than the shape."""
    makers = (case.index.maker[name] for name in made if name in case.index.maker)
    return {name for node in makers if node.op_type not in SHAPE_READERS for name in walk.reads(node)}


def _follows_from(case: Case, name: str, others: Collection[str]) -> bool:
    sources = case.index.sources
    return name in sources and not networkx.descendants(sources, name).isdisjoint(others)


def _port(name: str, before: Analysis) -> ValueInfoProto:
    return helper.make_value_info(name, before.sizes.of(name).kind or TypeProto())


def _model(case: Case, names: Collection[str], inputs: list[ValueInfoProto], outputs: Sequence[str]) -> ModelProto:
    given = {port.name for port in inputs}
    graph = GraphProto(name="piece", input=inputs, output=[ValueInfoProto(name=name) for name in outputs])
    graph.initializer.extend(tensor for name, tensor in case.index.initializers.items() if name in names)
    graph.node.extend(node for node in case.index.nodes if any(name in names for name in node.output))
    for node in graph.node:  # another of its results may be an input of the piece
        node.output[:] = [f"{name}@unused" if name in given else name for name in node.output]
    return ModelProto(ir_version=max(case.model.ir_version, 4), opset_import=case.model.opset_import, graph=graph)
