"""The one ordering that defines "smaller"."""

from collections.abc import Callable
from functools import cache
from typing import Any

from oracles.binding import PLAIN_SCALE, is_calibration
from oracles.profile import Range
from reducer.graph import exposure, names, values, walk
from reducer.graph.case import Case

HEAVY = 256  # elements


def is_smaller(case: Case, other: Case) -> bool:
    for measure in MEASURES:
        mine, theirs = case.remember(measure), other.remember(measure)
        if mine != theirs:
            return bool(mine < theirs)
    return False


def _nodes(case: Case) -> int:
    """Each call also counts the nodes of its function, so that inlining is a step down."""
    functions = {walk.function_key(function): function for function in case.model.functions}

    @cache
    def called(key: walk.FunctionKey) -> int:
        return expanded(functions[key]) if key in functions else 0

    def expanded(scope: walk.Scope) -> int:
        nodes = [node for inner in (scope, *walk.nested(scope)) for node in inner.node]
        return sum((node.op_type != "Constant") + called(walk.callee(node)) for node in nodes)

    if not functions:
        return 2 * case.nodes
    return expanded(case.model.graph) + case.nodes


def _wiring(case: Case) -> tuple[int, int]:
    nodes = [node for node in walk.all_nodes(case.model) if node.op_type != "Constant"]
    operands = sum(bool(name) for node in nodes for name in (*node.input, *node.output))
    return sum(node.op_type != "Identity" for node in nodes), operands


def _privacy(case: Case) -> tuple[int, int, int]:
    private, found = names.private_names(case.model), exposure.exposures(case.model)
    with_data = sum(exposed.kind == exposure.DATA for exposed in found)
    return len(exposure.remarks(found)), sum(len(name) + 1 for _, name in private), with_data


def _bulk(case: Case) -> int:
    return sum(count for count in map(values.elements, walk.all_tensors(case.model)) if count > HEAVY)


def _shape_values(case: Case) -> list[Range]:
    return [span for profile in case.profiles for name, span in profile.values.items() if name in case.shape_inputs]


def _interface(case: Case) -> tuple[int, int]:
    varying = sum(span.min != span.max for span in _shape_values(case))
    return len(case.inputs) + len(case.outputs), sum(port.dims.count(-1) for port in case.inputs) + varying


def _sizes(case: Case) -> int:
    spans = [*(span for profile in case.profiles for span in profile.shapes.values()), *_shape_values(case)]
    static = sum(sum(port.dims) for port in case.inputs if port.name not in case.shapes)
    stored = sum(map(values.elements, walk.all_tensors(case.model)))
    return static + stored + sum(abs(size) for span in spans for point in span for size in point)


def _constants(case: Case) -> tuple[int, int, int]:
    tensors = list(walk.all_tensors(case.model))
    small = [tensor for tensor in tensors if values.is_integer(tensor.data_type) and values.elements(tensor) <= HEAVY]
    arrays = map(values.array_of, small)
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
    lambda case: len(case.flags) + len(case.profiles),
    _privacy,
    _literals,
    _bulk,
    _interface,
    _sizes,
    lambda case: len(case.sample.private) if case.sample else 0,
    _constants,
    lambda case: len(values.telling_values(case.profiles)),
    _clutter,
)
