"""The nodes at which a rounding error can become a large one: they choose among floats, or make whole numbers of them.

Where an engine decided otherwise than the reference, and had reason to, the reference follows it from there on.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, TypeProto, helper

from oracles.comparison import Tolerance
from oracles.measure import measure
from oracles.sample import Array, Arrays
from oracles.worker.measure import typical_size
from reducer.graph import infer, values, walk
from reducer.graph.asking import Ask
from reducer.graph.case import Case

CHOICES = ("TopK", "ArgMax", "ArgMin")
COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal")
ROUNDINGS = ("Floor", "Ceil", "Round", "Cast")
QUANTIZER, SUPPRESSION = "QuantizeLinear", "NonMaxSuppression"
KEEP_ORDER = ("Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Cast")
NEAR_A_STEP = 0.25  # at most, in steps


@dataclass(frozen=True, eq=False)
class Decision:
    node: NodeProto
    tensor: str  # which the reference takes from the engine: the node's result, or what a suppression reads
    kind: TypeProto  # of that tensor
    shown_by: str  # an output of the model that has the same values in the same order; empty if none

    @property
    def own(self) -> str:
        """The name of what the reference itself makes of the tensor."""
        return f"{self.tensor}@own"

    @property
    def given(self) -> str:
        return f"{self.tensor}@given"

    @property
    def operands(self) -> list[str]:
        return list(self.node.input[: 2 if self.node.op_type in COMPARISONS else 1])

    @property
    def asks(self) -> list[Ask]:
        return list(map(Ask, (self.own, *self.operands)))

    def flat(self, array: Array) -> Array:
        return array.ravel().astype(values.numpy_type(self.kind.tensor_type.elem_type))


def decisions_before(case: Case, outputs: Collection[str]) -> list[Decision]:
    """Those of the main graph from which these outputs are computed. Sizes and weights are decided exactly."""
    index = case.index
    before = index.ancestors(index.position[name] for name in outputs if name in index.position) - index.computations
    deciding = (*CHOICES, *COMPARISONS, *ROUNDINGS, QUANTIZER, SUPPRESSION)
    nodes = [index.top[at] for at in sorted(before) if walk.operator_of(index.top[at]) in deciding]
    if not nodes:
        return []
    types = infer.types_of(infer.inferred(case.model))

    def type_of(name: str) -> str:
        return values.numpy_type(types[name].tensor_type.elem_type) if name in types else ""

    shown = _shown_by_outputs(case)
    found: dict[str, Decision] = {}
    for node in (node for node in nodes if type_of(node.input[0]).startswith("float")):
        if node.op_type == SUPPRESSION:
            tensors = [name for name in node.input[:2] if name in index.position and name not in index.static]
        elif node.op_type == "Cast":
            tensors = [name for name in node.output if "int" in type_of(name)]
        elif node.op_type == QUANTIZER:  # a further output between it and its DequantizeLinear would change the build
            tensors = [name for name in node.output if name in shown and "int8" in type_of(name)]
        else:
            tensors = [node.output[-1]]
        found |= {name: Decision(node, name, types[name], shown.get(name, "")) for name in tensors if type_of(name)}
    return list(found.values())


def _shown_by_outputs(case: Case) -> dict[str, str]:
    shown = {port.name: port.name for port in case.outputs}
    for node in reversed(case.index.top):
        is_lossy = node.op_type == "Cast" and _attribute(node, "to") not in (TensorProto.INT32, TensorProto.INT64)
        if node.op_type in KEEP_ORDER and node.output[0] in shown and not is_lossy:
            source = case.index.maker.get(node.input[0])
            if node.op_type != "Cast" or (source is not None and source.op_type in (*CHOICES, *COMPARISONS)):
                shown.setdefault(node.input[0], shown[node.output[0]])
    return shown


def showing(case: Case, decisions: Sequence[Decision]) -> Case:
    """With each of these as a further output."""
    model = walk.copied(case.model)
    for decision in decisions:
        infer.blank(model.graph.output.add(name=decision.tensor, type=decision.kind).type)
    return replace(case, model=model)


def following(case: Case, decisions: Sequence[Decision]) -> Case:
    """With a further input, flattened, for each of these. All that comes after a decision is computed from that."""
    model, by_tensor = walk.copied(case.model), {decision.tensor: decision for decision in decisions}
    nodes = []
    for original in case.index.top:
        node = walk.copied(original)
        nodes.append(node)
        for at, name in enumerate(original.output):
            if decision := by_tensor.get(name):
                node.output[at] = decision.own
                nodes.append(helper.make_node("Shape", [decision.own], [f"{name}@sizes"]))
                nodes.append(helper.make_node("Reshape", [decision.given, f"{name}@sizes"], [name]))
                element = decision.kind.tensor_type.elem_type
                model.graph.input.append(helper.make_tensor_value_info(decision.given, element, [None]))
        is_unsorted = node.op_type == "TopK" and not _attribute(node, "sorted", 1)
        if is_unsorted and original.output[1] in by_tensor:  # its values go with its indices, in any order
            node.output[0], axis = f"{original.output[0]}@unordered", _attribute(node, "axis", -1)
            nodes.append(
                helper.make_node("GatherElements", [node.input[0], original.output[1]], original.output[:1], axis=axis)
            )
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return replace(case, model=model)


def is_rounding(decision: Decision, taken: Array, computed: Arrays, tolerance: Tolerance) -> bool:
    """Whether errors within the tolerance could have led to what the engine decided. `computed` answers its `asks`."""
    own, operator = computed[decision.own], decision.node.op_type
    taken = taken.reshape(own.shape)
    if operator == SUPPRESSION:
        return measure({"": own}, {"": taken}, tolerance).is_right
    if not (changed := taken != own).any():
        return True
    first, *others = (computed[name].astype(np.float64) for name in decision.operands)
    if operator in CHOICES:
        return _is_near_tie(decision.node, first, own, taken, tolerance.rtol)
    margin = tolerance.rtol * np.maximum(np.abs(first), typical_size(first))
    if operator in COMPARISONS:
        return _is_near_edge(np.abs(first - others[0]), margin, changed)
    if np.abs(taken.astype(np.float64) - own)[changed].max() > 1:
        return False
    if operator == QUANTIZER:
        return bool(changed.sum() <= changed.size / 2)
    from_whole = np.abs(first - np.rint(first))
    return _is_near_edge(0.5 - from_whole if operator == "Round" else from_whole, margin.clip(max=NEAR_A_STEP), changed)


def _is_near_tie(node: NodeProto, scores: Array, own: Array, taken: Array, rtol: float) -> bool:
    axis = _attribute(node, "axis", -1 if node.op_type == "TopK" else 0) % scores.ndim
    if own.ndim < scores.ndim:
        own, taken = np.expand_dims(own, axis), np.expand_dims(taken, axis)
    are_distinct = np.diff(np.sort(taken, axis), axis=axis).all()
    if not are_distinct or taken.min() < 0 or taken.max() >= scores.shape[axis]:
        return False
    best, chosen = (np.take_along_axis(scores, indices, axis) for indices in (own, taken))
    if not _attribute(node, "sorted", 1):
        best, chosen = np.sort(best, axis), np.sort(chosen, axis)
    with np.errstate(invalid="ignore"):  # between infinities
        is_near = np.abs(chosen - best) <= rtol * np.maximum(np.abs(best), typical_size(scores))
    return bool(((is_near & np.isfinite(best)) | (chosen == best)).all())


def _is_near_edge(distance: Array, margin: Array, changed: Array) -> bool:
    """Where most values that lie on the very edge fell the other way, that is another rule, and no rounding."""
    on_edge = distance == 0
    return bool((distance <= margin)[changed].all() and (changed & on_edge).sum() <= on_edge.sum() / 2)


def _attribute(node: NodeProto, name: str, default: int = 0) -> Any:
    return next((attribute.i for attribute in node.attribute if attribute.name == name), default)
