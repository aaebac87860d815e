"""What rules may know about a case, worked out once and only when asked for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper

from oracles.backends.backend import Traits
from oracles.sample import Array
from reducer.graph import infer, values, walk, weights
from reducer.graph.case import Case
from reducer.graph.reference import Reference
from reducer.graph.walk import operator_of
from reducer.graph.weights import Store
from reducer.rewrites.constants import Dims, compute, is_fixed
from reducer.rewrites.declining import Declined
from reducer.rewrites.flow import Flow, trace
from reducer.rewrites.sizes.scope import DEFAULT_OPSET, Sizes

CHEAP_DEPTH = 50


@dataclass(frozen=True)
class Surroundings:
    """What a rule may know besides the case."""

    store: Store
    reference: Reference
    builder: Traits
    ranged: frozenset[str]  # the inputs whose ranges the user gave; those of the others are made up
    note: Callable[[str], None]  # tells the user why the rules know less than they might


class Analysis:
    """Of a tidy case. The nodes of its local functions are left alone, so inline those first."""

    def __init__(self, case: Case, surroundings: Surroundings) -> None:
        self.case, self.surroundings, self.model, self.index = case, surroundings, case.model, case.index
        imports_onnx = any(entry.domain in ("", "ai.onnx") for entry in self.model.opset_import)
        self.opset = walk.opset(self.model) if imports_onnx else DEFAULT_OPSET
        self.replacements: dict[tuple[str, str], GraphProto] = {}  # by rule and key; kept here for `apply`
        self.defaults = frozenset(value.name for value in walk.inputs_with_defaults(self.model))
        self._computed: dict[str, Array | None] = {}
        self._raised: dict[int, Analysis | str] = {}  # or why ONNX cannot convert it

    def of(self, case: Case) -> "Analysis":
        """Of another case, in the same surroundings."""
        return Analysis(case, self.surroundings)

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes.of_case(self.case, self.surroundings.ranged, self.array)

    @cached_property
    def flow(self) -> Flow:
        return trace(self.index, lambda name: is_fixed(self._dims(name)))

    @cached_property
    def element_types(self) -> dict[str, int]:
        return {name: known.element for name, known in self.sizes.known.items()}

    @cached_property
    def has_halves(self) -> bool:
        return TensorProto.FLOAT16 in self.element_types.values()

    def _stored(self, name: str) -> Array | None:
        if name in self.index.initializers:
            return None if name in self.defaults else self.array(self.index.initializers[name])
        node = self.index.maker.get(name)
        return self.literal(node) if node is not None and operator_of(node) == "Constant" else None

    def array(self, tensor: TensorProto) -> Array | None:
        """None if it is malformed."""
        if weights.is_external(tensor):
            data = self.surroundings.store.read(tensor)
            tensor = TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=data)
        return values.array_of(tensor)

    def constant(self, name: str, depth: int = 0) -> Array | None:
        """The value of a weight, or of a cheap expression that is constant within the profile."""
        node = self.index.maker.get(name)
        if node is None or operator_of(node) == "Constant":
            return self._stored(name)
        if (proved := self.sizes.of(name).constant) is not None or depth > CHEAP_DEPTH:
            return proved
        if operator_of(node) == "Identity":
            return self.constant(node.input[0], depth + 1)
        if name not in self._computed:
            self._computed[name] = compute(node, self.opset, lambda other: self.constant(other, depth + 1), self._dims)
        return self._computed[name]

    def _dims(self, name: str) -> Dims | None:
        return self.sizes.of(name).dims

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
                if model.ir_version < 4:  # whose weights would become inputs with defaults
                    real = {value.name for value in walk.real_inputs(model.graph)}
                    walk.retain(model.graph.input, [value.name in real for value in model.graph.input])
                model.ir_version = max(model.ir_version, needed)
                self._raised[opset] = self.of(replace(self.case, model=model))
        raised = self._raised[opset]
        if isinstance(raised, str):
            raise Declined(f"it needs opset {opset}, to which ONNX cannot convert the model: {raised}")
        return raised
