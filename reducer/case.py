"""A model with its profile and builder flags, and the one ordering that defines "smaller"."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from onnx import ModelProto, NodeProto, ValueInfoProto

from oracles.binding import PLAIN_SCALE, is_calibration
from oracles.request import Flag, Port, Range, Request
from reducer.graph import names, values, walk
from reducer.graph.index import Index
from reducer.graph.weights import Store

EMBEDDED_BYTES = 8 << 20  # a candidate with fewer weights than this carries them inside
HEAVY = 256  # elements


@dataclass(frozen=True, eq=False)
class Case:
    """Never changed once made, its model included."""

    model: ModelProto
    shapes: Mapping[str, Range] = field(default_factory=dict)  # of each dynamic input
    values: Mapping[str, Range] = field(default_factory=dict)  # of small inputs, where known
    flags: tuple[Flag, ...] = ()
    origins: Mapping[str, str] = field(default_factory=dict)  # tensor -> the user's name for the node that made it
    tidy: bool = True  # sorted, and no name is defined twice
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)  # for costly functions of the case

    @cached_property
    def index(self) -> Index:
        return Index(self.model)

    @cached_property
    def nodes(self) -> int:
        return walk.count_nodes(self.model)

    @cached_property
    def digest(self) -> str:
        settings = repr((sorted(self.shapes.items()), sorted(self.values.items()), self.flags))
        return hashlib.sha256(self.model.SerializeToString() + settings.encode()).hexdigest()[:32]

    @cached_property
    def inputs(self) -> tuple[Port, ...]:
        return tuple(map(_port, walk.real_inputs(self.model.graph)))

    @cached_property
    def outputs(self) -> tuple[Port, ...]:
        return tuple(map(_port, self.model.graph.output))

    @cached_property
    def shape_inputs(self) -> frozenset[str]:
        fitting = [port.name for port in self.inputs if port.dtype in ("int32", "int64") and len(port.dims) <= 1]
        return frozenset(name for name in fitting if name not in self.shapes and name in self.index.sizing)

    @property
    def names(self) -> frozenset[str]:
        """Every name that a message about this model could hold."""
        nodes = (node.name for node in walk.all_nodes(self.model) if node.name)
        dims = (dim.dim_param for dim in names.named_dimensions(self.model))
        return frozenset([*names.tensor_names(self.model), *nodes, *dims])

    def origin(self, node: NodeProto) -> str:
        """The node's name in the user's model; empty for one that an edit added."""
        return next((self.origins[name] for name in node.output if name in self.origins), "")

    def request(self, store: Store, embed_up_to: int = EMBEDDED_BYTES) -> Request:
        data, weights = store.serialize(self.model, embed_up_to)
        return Request(
            data, weights, self.inputs, self.outputs, self.shapes, self.values, self.shape_inputs, self.flags
        )

    def is_smaller_than(self, other: "Case") -> bool:
        for measure in MEASURES:
            mine, theirs = (case.remember(measure) for case in (self, other))
            if mine != theirs:
                return bool(mine < theirs)
        return False

    def remember(self, function: Callable[["Case"], Any]) -> Any:
        try:
            return self.memo[function]
        except KeyError:
            return self.memo.setdefault(function, function(self))

    def forget(self) -> None:
        """Free what can be computed again."""
        self.memo.clear()
        self.__dict__.pop("index", None)


def _port(value: ValueInfoProto) -> Port:
    kind = (value.type.WhichOneof("value") or "").removesuffix("_type")
    dtype = values.numpy_type(walk.tensor_type(value.type).elem_type)
    return Port(value.name, dtype, walk.dimensions(value), kind if kind in ("sequence", "optional") else "")


def _nodes(case: Case) -> int:
    """Each call also counts the nodes of its function, so that inlining is a step down."""
    functions = {walk.function_key(function): function for function in case.model.functions}

    @cache
    def called(key: walk.FunctionKey) -> int:
        return expanded(functions[key]) if key in functions else 0

    def expanded(scope: walk.Scope) -> int:
        nodes = [node for inner in (scope, *walk.nested(scope)) for node in inner.node]
        return sum((node.op_type != "Constant") + called(walk.callee(node)) for node in nodes)

    return expanded(case.model.graph) + case.nodes if functions else 2 * case.nodes


def _wiring(case: Case) -> tuple[int, int]:
    nodes = [node for node in walk.all_nodes(case.model) if node.op_type != "Constant"]
    operands = sum(bool(name) for node in nodes for name in (*node.input, *node.output))
    return sum(node.op_type != "Identity" for node in nodes), operands


def _privacy(case: Case) -> tuple[int, int]:
    private = names.private_names(case.model)
    return len(names.remarks(case.model)), sum(len(name) + 1 for _, name in private)


def _bulk(case: Case) -> int:
    return sum(count for count in map(values.elements, walk.all_tensors(case.model)) if count > HEAVY)


def _interface(case: Case) -> tuple[int, int]:
    varying = sum(case.values[name].min != case.values[name].max for name in case.shape_inputs if name in case.values)
    return len(case.inputs) + len(case.outputs), sum(port.dims.count(-1) for port in case.inputs) + varying


def _sizes(case: Case) -> int:
    spans = [
        *case.shapes.values(),
        *(span for name, span in case.values.items() if name in case.shape_inputs),
    ]
    static = sum(sum(port.dims) for port in case.inputs if port.name not in case.shapes)
    stored = sum(map(values.elements, walk.all_tensors(case.model)))
    return static + stored + sum(abs(size) for span in spans for point in span for size in point)


def _constants(case: Case) -> tuple[int, int, int]:
    tensors = list(walk.all_tensors(case.model))
    arrays = (
        values.array_of(one) for one in tensors if values.is_integer(one.data_type) and values.elements(one) <= HEAVY
    )
    magnitude = sum(abs(int(item)) for array in arrays if array is not None for item in array.flat)
    scales = sum(scale != PLAIN_SCALE for flag in filter(is_calibration, case.flags) for _, scale in flag.entries)
    return sum(not values.is_plain(tensor) for tensor in tensors), magnitude, scales


def _literals(case: Case) -> int:
    """Constant nodes in a form other than a dense tensor."""
    constants = (node for node in walk.all_nodes(case.model) if node.op_type == "Constant")
    return sum(not attribute.HasField("t") for node in constants for attribute in node.attribute)


def _clutter(case: Case) -> tuple[int, int]:
    return sum(len(flag.entries) for flag in case.flags), case.model.ByteSize()


# The first measure in which two cases differ decides. Every accepted edit goes down, so the search ends.
MEASURES: tuple[Callable[[Case], Any], ...] = (
    lambda case: not case.tidy,
    _nodes,
    _wiring,
    lambda case: len(case.flags),
    _privacy,
    _literals,
    _bulk,
    _interface,
    _sizes,
    _constants,
    _clutter,
)
