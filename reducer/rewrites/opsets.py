"""Rules are written in a modern opset. This spells their nodes in the model's own."""

from typing import Any

import onnx
from onnx import TensorProto

from reducer.graph.spellings import REDUCTIONS
from reducer.graph.walk import formal, schema_at
from reducer.rewrites.declining import Declined
from reducer.rewrites.site import Value, Writing

MODERN = 21
OLDEST = 7  # before it, operators do not broadcast as numpy does
# Before this opset, the inputs after the first were these attributes.
WERE_ATTRIBUTES: dict[str, tuple[int, tuple[str, ...]]] = {
    **dict.fromkeys(REDUCTIONS, (18, ("axes",))),
    "ReduceSum": (13, ("axes",)),
    "Squeeze": (13, ("axes",)),
    "Unsqueeze": (13, ("axes",)),
    "Split": (13, ("split",)),
    "Slice": (10, ("starts", "ends", "axes")),
    "TopK": (10, ("k",)),
    "Pad": (11, ("pads", "value")),
    "Clip": (11, ("min", "max")),
}
SCALAR_ATTRIBUTES = ("k", "value", "min", "max")
NEGATIVE_AXES = 11
FOUR_BITS = 21
LAST_AXIS_ONLY = ("Softmax", "LogSoftmax", "Hardmax")  # before opset 13, they flatten from the axis on
OR_EQUAL = {"GreaterOrEqual": "Greater", "LessOrEqual": "Less"}


class NeedsOpset(Exception):
    """The model's opset has no way to say this."""

    def __init__(self, version: int) -> None:
        self.version = version


def substitute(op: Writing, operator: str, inputs: list[Any], attributes: dict[str, Any]) -> Value | None:
    """Other operators in place of one that the model's opset lacks."""
    opset = op.analysis.opset
    if operator == "CastLike":
        return op.cast(inputs[0], inputs[1].type)
    if operator in OR_EQUAL and opset < 12:
        return op.call("Or", op.call(OR_EQUAL[operator], *inputs), op.call("Equal", *inputs))
    if operator == "Shape" and attributes and opset < 15:
        start, end = attributes.get("start", 0), attributes.get("end", 2**31 - 1)
        return op.call("Slice", op.call("Shape", inputs[0]), [start], [end])
    if operator in ("Max", "Min") and opset < 12 and len(inputs) == 2 and not inputs[0].is_float:
        return op.call("Where", op.call("Greater" if operator == "Max" else "Less", *inputs), *inputs)
    return None


def adapt(
    operator: str, inputs: list[Value | None], attributes: dict[str, Any], opset: int
) -> tuple[list[Value | None], dict[str, Any]]:
    if opset < OLDEST:
        raise NeedsOpset(NEGATIVE_AXES)
    attributes = dict(attributes)
    since, names = WERE_ATTRIBUTES.get(operator, (0, ()))
    if opset < since:
        if len(inputs) > 1 + len(names) or any(value and value.constant is None for value in inputs[1:]):
            raise NeedsOpset(since)
        for name, value in zip(names, inputs[1:]):
            if value is not None:
                attributes[name] = value.array.item() if name in SCALAR_ATTRIBUTES else value.array.tolist()
        inputs = inputs[:1]
    if operator == "Split" and opset < 18:
        attributes.pop("num_outputs", None)
    if operator in LAST_AXIS_ONLY and opset < 13 and attributes.setdefault("axis", -1) != -1:
        raise NeedsOpset(13)
    if opset < NEGATIVE_AXES and inputs and inputs[0] is not None:
        _count_axes_from_front(operator, inputs[0], attributes)
    _check(operator, inputs, attributes, opset)
    return inputs, attributes


def _count_axes_from_front(operator: str, first: Value, attributes: dict[str, Any]) -> None:
    axes = attributes.get("axes", [attributes.get("axis", 0)])
    if min(axes, default=0) >= 0:
        return
    if first.dims is None:
        raise NeedsOpset(NEGATIVE_AXES)
    rank = first.rank + len(axes) if operator == "Unsqueeze" else first.rank
    if "axes" in attributes:
        attributes["axes"] = [axis % rank for axis in axes]
    else:
        attributes["axis"] %= rank


def _check(operator: str, inputs: list[Value | None], attributes: dict[str, Any], opset: int) -> None:
    for version in range(opset, onnx.defs.onnx_opset_version() + 1):
        if _fits(schema_at(operator, version), inputs, attributes):
            if version > opset:
                raise NeedsOpset(version)
            return
    raise Declined(f"no {operator} takes these operands")


def _fits(schema: onnx.defs.OpSchema | None, inputs: list[Value | None], attributes: dict[str, Any]) -> bool:
    if schema is None or len(inputs) > schema.max_input:
        return False
    parameters = schema.inputs
    for at, value in enumerate(inputs):
        kind = value.kind if value else None
        if kind is not None and kind.tensor_type.elem_type:
            spelled = f"tensor({TensorProto.DataType.Name(kind.tensor_type.elem_type).lower()})"
            if spelled not in formal(parameters, at).types:
                return False
    return set(attributes) <= set(schema.attributes)
