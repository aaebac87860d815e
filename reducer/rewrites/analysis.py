"""What rules may know about a case, worked out once and only when asked for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, TypeProto, helper

from oracles.backends.backend import Traits
from oracles.sample import Array
from reducer.graph import infer, values, walk, weights
from reducer.graph.case import Case
from reducer.graph.reference import Reference
from reducer.graph.walk import operator_of
from reducer.graph.weights import Store
from reducer.rewrites import inference
from reducer.rewrites.constants import Dims, compute
from reducer.rewrites.declining import Declined
from reducer.rewrites.flow import Flow, trace
from reducer.rewrites.inference import dims_of
from reducer.rewrites.observed import Observed, Observer

CHEAP_DEPTH = 50
DEFAULT_OPSET = 17  # for a model that has no standard operator yet


@dataclass(frozen=True)
class Surroundings:
    """What a rule may know besides the case."""

    store: Store
    reference: Reference
    builder: Traits
    has_profile: bool  # else the sizes of dynamic inputs are not known, whatever the case is built for
    note: Callable[[str], None]  # tells the user why the rules know less than they might


class Analysis:
    """Of a tidy case. The nodes of its local functions are left alone, so inline those first."""

    def __init__(self, case: Case, surroundings: Surroundings) -> None:
        self.case, self.surroundings, self.model, self.index = case, surroundings, case.model, case.index
        imports_onnx = any(entry.domain in ("", "ai.onnx") for entry in self.model.opset_import)
        self.opset = walk.opset(self.model) if imports_onnx else DEFAULT_OPSET
        self.replacements: dict[tuple[str, str], GraphProto] = {}  # by rule and key; kept here for `apply`
        self._observer = Observer(self.case, surroundings.reference, surroundings.note)
        self._computed: dict[str, Array | None] = {}
        self._raised: dict[int, Analysis | str] = {}  # or why ONNX cannot convert it

    @cached_property
    def flow(self) -> Flow:
        return trace(self.index, lambda name: inference.is_fixed(self._dims(name)))

    @cached_property
    def is_stale(self) -> bool:
        return inference.has_stale_sizes(self.model)

    @cached_property
    def types(self) -> dict[str, TypeProto]:
        model = inference.without_declared_sizes(self.model, outputs=True) if self.is_stale else self.model
        found = infer.types_of(infer.inferred(model))
        inference.complete(found, self.model, self._stored)
        return found

    @cached_property
    def element_types(self) -> dict[str, int]:
        return {name: kind.tensor_type.elem_type for name, kind in self.types.items()}

    @cached_property
    def has_halves(self) -> bool:
        return TensorProto.FLOAT16 in self.element_types.values()

    def _stored(self, name: str) -> Array | None:
        if name in self.index.initializers:
            return self.array(self.index.initializers[name])
        node = self.index.maker.get(name)
        return self.literal(node) if node is not None and operator_of(node) == "Constant" else None

    def observed(self, name: str) -> Observed | None:
        return self._observer.observed(name) if self.surroundings.has_profile else None

    def array(self, tensor: TensorProto) -> Array | None:
        """None if it is malformed."""
        if weights.is_external(tensor):
            data = self.surroundings.store.read(tensor)
            tensor = TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=data)
        return values.array_of(tensor)

    def constant(self, name: str, depth: int = 0) -> Array | None:
        """The value of a weight or of a cheap constant expression. Weights are read anew each time."""
        node = self.index.maker.get(name)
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
        source = self.index.maker.get(node.input[0]) if node.op_type in ("Gather", "Slice") else None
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
            if attribute.name in values.LITERALS:
                return np.array(helper.get_attribute_value(attribute), values.LITERALS[attribute.name])
        return None

    def raised(self, opset: int) -> "Analysis":
        """Of the same model at a later opset. Declines if ONNX cannot convert it."""
        if opset not in self._raised:
            try:
                model = onnx.version_converter.convert_version(self.model, opset)
            except (*infer.REJECTIONS, onnx.version_converter.ConvertError) as error:
                self._raised[opset] = str(error)
            else:
                needed = helper.find_min_ir_version_for([helper.make_opsetid("", opset)])
                model.ir_version = max(model.ir_version, needed)
                self._raised[opset] = Analysis(replace(self.case, model=model), self.surroundings)
        raised = self._raised[opset]
        if isinstance(raised, str):
            raise Declined(f"it needs opset {opset}, to which ONNX cannot convert the model: {raised}")
        return raised
