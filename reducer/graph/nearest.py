"""Probe a case or, where onnxruntime lacks a kernel, an operator or the opset, the nearest model that it can run.

That it lacks something says nothing of the model, and would hide every real complaint.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import onnx
from onnx import ModelProto, TensorProto

from reducer.graph import infer, walk
from reducer.graph.case import Case
from reducer.graph.plugins import with_stand_ins
from reducer.graph.reference import (
    LACKS_IR,
    LACKS_OPERATOR,
    LACKS_OPSET,
    LACKS_TYPE,
    NoReference,
    Probed,
    Reference,
)
from reducer.graph.retype import element_types, retyped

MOST_TRIES = 12
EVERY_RELEASE_HAS = 19  # the opset
WIDER: dict[int, int] = {
    **dict.fromkeys((TensorProto.BFLOAT16, TensorProto.FLOAT16, TensorProto.DOUBLE), TensorProto.FLOAT),
    **dict.fromkeys((TensorProto.INT16, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64), TensorProto.INT64),
}


class Substitute(NamedTuple):
    """What the model that ran had in place of something that onnxruntime lacks."""

    words: str  # completes "with ..."
    faithful: bool = True  # every operator is still there, as it is defined


@dataclass(frozen=True)
class Probe:
    points: dict[str, Probed]
    substitutes: tuple[Substitute, ...] = ()

    @property
    def faithful(self) -> bool:
        return all(substitute.faithful for substitute in self.substitutes)


def probe_nearest(reference: Reference, case: Case, points: Sequence[str], thorough: bool = False) -> Probe:
    substitutes: dict[Substitute, None] = {}
    for _ in range(MOST_TRIES):
        outcomes = reference.probe(case, points, thorough)
        errors = (outcome.words for outcome in outcomes.values() if isinstance(outcome, NoReference))
        nearest = next(filter(None, (_nearest(case.model, error) for error in errors)), None)
        if nearest is None:
            break
        model, substitute = nearest
        case = replace(case, model=model)
        substitutes[substitute] = None
    return Probe(outcomes, tuple(substitutes))


def _nearest(model: ModelProto, error: str) -> tuple[ModelProto, Substitute] | None:
    """A model that is spared this error."""
    if found := LACKS_IR.search(error):
        model = walk.copied(model)
        model.ir_version = int(found[1])
        return model, Substitute("an older IR version")
    if LACKS_OPSET.search(error) and walk.opset(model) > EVERY_RELEASE_HAS:
        older, model = min(walk.opset(model), onnx.defs.onnx_opset_version()) - 1, walk.copied(model)
        for entry in chain(model.opset_import, *(function.opset_import for function in model.functions)):
            if entry.domain in ("", "ai.onnx"):
                entry.version = min(entry.version, older)
        return model, Substitute("an older opset", faithful=False)
    if LACKS_TYPE.search(error) and element_types(model) & WIDER.keys():
        return retyped(model, WIDER), Substitute("float32 or int64 for the types that it lacks")
    if found := LACKS_OPERATOR.search(error):
        operator = next(filter(None, found.groups()))
        if any(node.op_type == operator for graph in walk.graphs(model) for node in graph.node):
            model = with_stand_ins(infer.inferred(model), lambda node: node.op_type == operator)
            return model, Substitute(f"a stand-in for {operator}", faithful=False)
    return None
