"""Run a case in onnxruntime or, where that lacks a kernel, an operator or the opset, the nearest model that it can run.

That it lacks something says nothing of the model, and would hide every real complaint.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import onnx
from onnx import ModelProto, TensorProto

from reducer.graph import infer, walk
from reducer.graph.case import Case
from reducer.graph.plugins import with_stand_ins
from reducer.graph.probe import Probed, Prober
from reducer.graph.retype import element_types, retyped

MOST_TRIES = 12
EVERY_RELEASE_HAS = 19  # the opset
WIDER: dict[int, int] = {
    **dict.fromkeys((TensorProto.BFLOAT16, TensorProto.FLOAT16, TensorProto.DOUBLE), TensorProto.FLOAT),
    **dict.fromkeys((TensorProto.INT16, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64), TensorProto.INT64),
}
LACKS_TYPE = re.compile(r"NOT_IMPLEMENTED|Numpy.type|data type '\w+' not understood")
LACKS_OPERATOR = re.compile(r"implementation for (\w+)\(|(\w+)\(-?\d+\) is not a registered|No Op registered for (\w+)")
LACKS_OPSET = re.compile(r"ValidateOpsetForDomain|officially released|official released")
LACKS_FORMAT = re.compile(r"max supported IR version: (\d+)")
NO_VERDICT = re.compile(r"allocate memory|bad_alloc|not (?:yet )?(?:supported|implemented)|unsupported", re.IGNORECASE)
IN_OLDER_OPSET = "an older opset"
STAND_IN = "a stand-in for "


@dataclass(frozen=True)
class Probed_:
    points: dict[str, Probed]
    changes: tuple[str, ...] = ()  # what the model that ran had instead; each completes "with ..."

    @property
    def faithful(self) -> bool:
        """Whether it had all the case's operators, as they are defined."""
        return not any(change == IN_OLDER_OPSET or change.startswith(STAND_IN) for change in self.changes)


def is_lack(error: str) -> bool:
    return any(one.search(error) for one in (LACKS_TYPE, LACKS_OPERATOR, LACKS_OPSET, LACKS_FORMAT))


def is_rejection(error: str) -> bool:
    """Whether onnxruntime found fault with the model, and not with itself or with what it was fed."""
    return "[ONNXRuntimeError]" in error and not is_lack(error) and not NO_VERDICT.search(error)


def run(prober: Prober, case: Case, points: Sequence[str], thorough: bool = False) -> Probed_:
    changes: dict[str, None] = {}
    for _ in range(MOST_TRIES):
        outcomes = prober.run(case, points, thorough)
        errors = (outcome for outcome in outcomes.values() if isinstance(outcome, str))
        nearest = next(filter(None, (_nearest(case.model, error) for error in errors)), None)
        if nearest is None:
            break
        case = replace(case, model=nearest[0])
        changes[nearest[1]] = None
    return Probed_(outcomes, tuple(changes))


def _nearest(model: ModelProto, error: str) -> tuple[ModelProto, str] | None:
    """A model that is spared this error, and what it has instead."""
    if found := LACKS_FORMAT.search(error):
        model = walk.copied(model)
        model.ir_version = int(found[1])
        return model, "an older IR version"
    if LACKS_OPSET.search(error) and walk.opset(model) > EVERY_RELEASE_HAS:
        older, model = min(walk.opset(model), onnx.defs.onnx_opset_version()) - 1, walk.copied(model)
        for entry in (*model.opset_import, *(one for function in model.functions for one in function.opset_import)):
            if entry.domain in ("", "ai.onnx"):
                entry.version = min(entry.version, older)
        return model, IN_OLDER_OPSET
    if LACKS_TYPE.search(error) and element_types(model) & WIDER.keys():
        return retyped(model, WIDER), "float32 or int64 for the types that it lacks"
    if found := LACKS_OPERATOR.search(error):
        operator = next(filter(None, found.groups()))
        if any(node.op_type == operator for graph in walk.graphs(model) for node in graph.node):
            return with_stand_ins(infer.inferred(model), lambda node: node.op_type == operator), STAND_IN + operator
    return None
