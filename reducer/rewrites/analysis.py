"""What rules may know about a model, worked out once and only when asked for."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx.inliner
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from reducer.graph import infer, walk, weights
from reducer.graph.names import tensor_names
from reducer.rewrites import inference
from reducer.rewrites.constants import Array, Dims, compute
from reducer.rewrites.inference import dims_of

CHEAP_DEPTH = 50
DEFAULT_OPSET = 17  # for a model that has no standard operator yet
CONSTANT_TYPES = {"value_int": np.int64, "value_ints": np.int64, "value_float": np.float32, "value_floats": np.float32}


@dataclass(frozen=True)
class Observed:
    """A tensor as seen at the points of the user's profile. These are samples, not proofs."""

    min_shape: tuple[int, ...]
    max_shape: tuple[int, ...]
    lowest: float | None = None
    highest: float | None = None


@dataclass(frozen=True)
class Surroundings:
    """What is not in the protobuf. Without these, weights are inline and nothing is observed."""

    read: Callable[[TensorProto], bytes] | None = None  # the bytes of an external tensor
    observe: Callable[[str], Observed | None] | None = None
    store: Callable[[TensorProto], None] | None = None  # turns a large new tensor into an external one, in place


def key_of(node: NodeProto) -> str:
    """A node's key is the name of its first output."""
    return next(filter(None, node.output), "")


def operator_of(node: NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


class Analysis:
    """A read-only index of a sorted model whose tensor names are unique across scopes.

    Local functions are inlined first, so `model` has none. `caller` leads back to the model that was given.
    """

    def __init__(self, model: ModelProto, surroundings: Surroundings | None = None) -> None:
        self.given = model
        self.model = _without_functions(model)
        self.surroundings = surroundings or Surroundings()
        imports_onnx = any(entry.domain in ("", "ai.onnx") for entry in self.model.opset_import)
        self.opset = walk.opset(self.model) if imports_onnx else DEFAULT_OPSET
        self.nodes: dict[str, NodeProto] = {}  # by key, in order
        self.scopes: dict[str, GraphProto] = {}  # by key
        self.makers: dict[str, NodeProto] = {}
        self.readers: dict[str, list[NodeProto]] = defaultdict(list)
        for graph, node in walk.placed(self.model.graph):
            self.nodes[key_of(node)] = node
            self.scopes[key_of(node)] = graph
            self.makers.update((name, node) for name in node.output if name)
            for name in filter(None, dict.fromkeys(node.input)):
                self.readers[name].append(node)
        graphs = [self.model.graph, *walk.nested(self.model.graph)]
        self.returned = {value.name for graph in graphs for value in graph.output}
        self.initializers = {tensor.name: tensor for graph in graphs for tensor in graph.initializer}
        self.replacements: dict[tuple[str, str], Any] = {}  # by rule and key; kept here for `apply`
        self._computed: dict[str, Array | None] = {}
        self._observed: dict[str, Observed | None] = {}
        self._raised: dict[int, Analysis | None] = {}

    @cached_property
    def is_stale(self) -> bool:
        return inference.has_stale_sizes(self.model)

    @cached_property
    def types(self) -> dict[str, TypeProto]:
        model = inference.without_declared_sizes(self.model, outputs=True) if self.is_stale else self.model
        found = infer.types_of(infer.inferred(model))
        inference.complete(found, self.model, self._stored)
        return found

    def _stored(self, name: str) -> Array | None:
        if name in self.initializers:
            return self.array(self.initializers[name])
        node = self.makers.get(name)
        return self.literal(node) if node is not None and operator_of(node) == "Constant" else None

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(tensor_names(self.model))

    def is_used(self, name: str) -> bool:
        return bool(self.readers.get(name)) or name in self.returned

    def caller(self, key: str) -> str:
        """The key, in the model that was given, of this node or of the call that it was inlined from."""
        return self._callers.get(key, key)

    @cached_property
    def _callers(self) -> dict[str, str]:
        if self.model is self.given:
            return {}
        found = {name: key_of(node) for node in walk.nodes_in(self.given.graph) for name in node.output if name}
        for node in reversed(self.model.graph.node):
            self._trace_callers(node, found, "")
        return found

    def _trace_callers(self, node: NodeProto, found: dict[str, str], around: str) -> None:
        caller = next((found[name] for name in node.output if name in found), around)
        for name in filter(None, (*node.output, *walk.reads(node)) if caller else ()):
            found.setdefault(name, caller)
        for body in walk.bodies(node):
            for inner in reversed(body.node):
                self._trace_callers(inner, found, caller)

    def observed(self, name: str) -> Observed | None:
        if name not in self._observed and self.surroundings.observe:
            self._observed[name] = self.surroundings.observe(name)
        return self._observed.get(name)

    def array(self, tensor: TensorProto) -> Array | None:
        if weights.is_external(tensor):
            if self.surroundings.read is None:
                return None
            data = self.surroundings.read(tensor)
            tensor = TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=data)
        try:
            return numpy_helper.to_array(tensor)
        except (ValueError, TypeError, KeyError):
            return None

    def constant(self, name: str, depth: int = 0) -> Array | None:
        """The value of a weight or of a cheap constant expression. Weights are read anew each time."""
        node = self.makers.get(name)
        if node is None or operator_of(node) == "Constant":
            return self._stored(name)
        if depth > CHEAP_DEPTH:
            return None
        if operator_of(node) == "Identity":
            return self.constant(node.input[0], depth + 1)
        if name not in self._computed:
            self._computed[name] = self._compute(node, depth + 1)
        return self._computed[name]

    def _compute(self, node: NodeProto, depth: int) -> Array | None:
        """A fixed size that is picked out of a partly dynamic shape is a constant too."""
        source = self.makers.get(node.input[0]) if node.op_type in ("Gather", "Slice") else None
        known = {}
        if source is not None and operator_of(source) == "Shape" and not source.attribute:
            dims = self._dims(source.input[0])
            known = {} if dims is None else {node.input[0]: np.array([-1 if n is None else n for n in dims], np.int64)}

        def value_of(name: str) -> Array | None:
            return known[name] if name in known else self.constant(name, depth)

        value = compute(node, self.opset, value_of, self._dims)
        return None if known and value is not None and (value < 0).any() else value

    def _dims(self, name: str) -> Dims | None:
        return dims_of(self.types.get(name))

    def literal(self, node: NodeProto) -> Array | None:
        """The value of a Constant node."""
        for attribute in node.attribute:
            if attribute.name == "value":
                return self.array(attribute.t)
            if attribute.name in CONSTANT_TYPES:
                return np.array(helper.get_attribute_value(attribute), CONSTANT_TYPES[attribute.name])
        return None

    def raised(self, opset: int) -> "Analysis | None":
        """The same model at a later opset, or None if ONNX cannot convert it."""
        if opset not in self._raised:
            try:
                model = onnx.version_converter.convert_version(self.model, opset)
            except (*infer.REJECTIONS, onnx.version_converter.ConvertError):
                self._raised[opset] = None
            else:
                needed = helper.find_min_ir_version_for([helper.make_opsetid("", opset)])
                model.ir_version = max(model.ir_version, needed)
                self._raised[opset] = Analysis(model, self.surroundings)
        return self._raised[opset]


def _without_functions(model: ModelProto) -> ModelProto:
    if not model.functions:
        return model
    try:
        return onnx.inliner.inline_local_functions(model)
    except infer.REJECTIONS:
        return model
