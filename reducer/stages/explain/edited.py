"""What a person would try on a small failing model, and no pass does, since it makes nothing smaller."""

import math
import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from onnx import ModelProto, TensorProto

from oracles.logs.signature import Signature
from reducer.graph import values, walk
from reducer.graph.case import SHAREABLE_BYTES, Case
from reducer.graph.draft import Draft, Unrepairable
from reducer.graph.measures import HEAVY
from reducer.graph.retype import element_types, retyped
from reducer.graph.weights import Store
from reducer.passes.sizes import Shrink

# The first type of each family that a model has gives way to the other.
FLOATS: dict[int, int] = {
    TensorProto.DOUBLE: TensorProto.FLOAT,
    TensorProto.BFLOAT16: TensorProto.FLOAT,
    TensorProto.FLOAT16: TensorProto.FLOAT,
    TensorProto.FLOAT: TensorProto.FLOAT16,
}
INTEGERS: dict[int, int] = {
    TensorProto.UINT8: TensorProto.INT8,
    **dict.fromkeys((TensorProto.INT16, TensorProto.UINT16), TensorProto.INT32),
    **dict.fromkeys((TensorProto.UINT32, TensorProto.UINT64, TensorProto.INT32), TensorProto.INT64),
}
ASKS_FOR_CONSTANT = re.compile(r"constant|initializer|weights|shape tensor", re.IGNORECASE)
# Beside those of the passes, which go up to 6.
TYPE_INSIGHT, CONSTANT_INSIGHT, SIZE_INSIGHT = 9, 8, 7


@dataclass(frozen=True)
class Edited:
    """A case after one edit."""

    label: str  # completes "It builds ..."
    case: Case
    kind: str  # the name of its pass or experiment
    insight: int  # as a pass has one
    subject: Hashable = None  # shared by the edits of one kind that are alternatives for one thing
    shrink: Shrink | None = None  # if it made a size smaller


def other_types(case: Case) -> list[tuple[int, int]]:
    present = element_types(case.model)
    firsts = (next((pair for pair in family.items() if pair[0] in present), None) for family in (FLOATS, INTEGERS))
    return [pair for pair in firsts if pair]


def in_type(case: Case, old: int, new: int, store: Store) -> Edited:
    """Stored weights are converted too, since a Cast after one could cure the failure by itself."""
    whole = ModelProto.FromString(store.serialize(case.model, SHAREABLE_BYTES)[0])
    label = f"with {values.numpy_type(new)} in place of {values.numpy_type(old)}"
    return Edited(label, replace(case, model=retyped(whole, {old: new})), "types", TYPE_INSIGHT, subject=old)


def with_constant_inputs(case: Case, failure: Signature) -> Iterator[Edited]:
    """Inputs that decide a size and, if the message speaks of constants, any operand but the first."""
    nodes = case.index.nodes
    operands = {name for node in nodes for name in node.input[1:]} if ASKS_FOR_CONSTANT.search(failure.message) else ()
    small = [
        port for port in case.inputs if -1 not in port.dims and math.prod(port.dims) <= HEAVY and not port.container
    ]
    ports = [port for port in small if port.name in case.index.sizing or port.name in operands]
    # Without any input, the builder would only fold the whole model.
    for port in sorted(ports if len(case.inputs) > 1 else [], key=lambda port: port.name not in case.index.sizing):
        with suppress(Unrepairable):
            label = f"when `{port.name}` is a constant"
            yield Edited(label, _as_constant(case, port.name), "constants", CONSTANT_INSIGHT, port.name)


def _as_constant(case: Case, name: str) -> Case:
    draft = Draft(case)
    (declared,) = (value for value in case.model.graph.input if value.name == name)
    data_type, dims = declared.type.tensor_type.elem_type, walk.dimensions(declared)
    items = case.values[name].opt if name in case.shape_inputs and name in case.values else (1,)
    draft.reserve(data_type, dims)
    walk.retain(draft.graph.input, [value.name != name for value in draft.graph.input])
    draft.add_constant(values.filled(data_type, dims, items, name))
    return draft.finish()
