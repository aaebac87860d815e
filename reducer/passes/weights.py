"""Replace weights by plain values, or by inputs, and make integer constants small."""

from functools import partial

import numpy as np
from onnx import AttributeProto, GraphProto, TensorProto, helper, numpy_helper

from reducer.graph import values, walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft
from reducer.graph.measures import HEAVY
from reducer.passes.context import Context, smaller_sizes
from reducer.search import orders
from reducer.search.edits import Edits, all_at_once, grouped


def _private(case: Case) -> list[int]:
    return [at for at, tensor in enumerate(walk.all_tensors(case.model)) if not values.is_plain(tensor)]


def _replaced(case: Case, chosen: list[tuple[int, int]]) -> Case:
    draft = Draft(case)
    tensors = list(walk.all_tensors(draft.model))
    for at, which in chosen:
        tensor = tensors[at]
        draft.reserve(tensor.data_type, tensor.dims)
        values.overwrite(
            tensor, values.filled(tensor.data_type, tensor.dims, values.plain_cycles(tensor.data_type)[which])
        )
    return draft.finish()


def _describe(case: Case, replacement: tuple[int, int]) -> str:
    at, which = replacement
    name, _ = values.named_tensors(case.model)[at]
    return f"with {('ones', 'zeros', 'other values')[which]} in `{name}`"


def weights_to_ones(case: Case, context: Context) -> Edits[tuple[int, int]]:
    return all_at_once([(at, 0) for at in _private(case)], partial(_replaced, case), partial(_describe, case))


def weights_to_patterns(case: Case, context: Context) -> Edits[tuple[int, int]]:
    return grouped([[(at, 2), (at, 1)] for at in _private(case)], partial(_replaced, case), partial(_describe, case))


def weights_to_inputs(case: Case, context: Context) -> Edits[str]:
    """For a weight that would not shrink: an input of its shape takes no room."""

    def apply(chosen: list[str]) -> Case:
        draft = Draft(case)
        listed = {value.name for value in draft.graph.input}
        for tensor in draft.graph.initializer:
            if tensor.name in chosen and tensor.name not in listed:
                draft.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        walk.retain(draft.graph.initializer, [tensor.name not in chosen for tensor in draft.graph.initializer])
        return draft.finish()

    heavy = [tensor.name for tensor in case.model.graph.initializer if values.elements(tensor) > HEAVY]
    return all_at_once(heavy, apply, lambda name: f"when `{name}` is an input")


def lower_integers(case: Case, context: Context) -> Edits[tuple[int, int, int]]:
    """Trip counts, K, pads and the like, one number at a time."""
    named = values.named_tensors(case.model)

    def apply(chosen: list[tuple[int, int, int]]) -> Case:
        draft = Draft(case)
        tensors = list(walk.all_tensors(draft.model))
        for at, position, number in chosen:
            array = numpy_helper.to_array(tensors[at]).copy()
            array.flat[position] = number
            values.overwrite(tensors[at], numpy_helper.from_array(array))
        return draft.finish()

    integers = [(at, tensor) for at, (_, tensor) in enumerate(named) if values.is_integer(tensor.data_type)]
    small = [(at, values.array_of(tensor)) for at, tensor in integers if not values.is_plain(tensor)]
    groups = [
        [(at, position, size if item > 0 else -size) for size in smaller_sizes(abs(int(item)))]
        for at, array in small
        if array is not None and array.size <= values.SETTING_SIZE
        for position, item in enumerate(array.flat)
    ]
    return grouped(groups, apply, lambda target: f"with {target[2]} in `{named[target[0]][0]}`", orders.ladders)


def _as_tensor(draft: Draft, attribute: AttributeProto) -> TensorProto | None:
    if attribute.name in values.LITERALS and not attribute.ref_attr_name:
        return numpy_helper.from_array(np.array(helper.get_attribute_value(attribute), values.LITERALS[attribute.name]))
    if attribute.HasField("sparse_tensor"):  # its values are given up, and the oracle says whether they mattered
        draft.reserve(attribute.sparse_tensor.values.data_type, attribute.sparse_tensor.dims)
        return values.filled(attribute.sparse_tensor.values.data_type, attribute.sparse_tensor.dims, (1,))
    return attribute.t if attribute.HasField("t") else None


def constants_to_weights(case: Case, context: Context) -> Edits[str]:
    """One form for every constant: an initializer, or where it must stay a node, a dense tensor."""

    def apply(chosen: list[str]) -> Case:
        draft = Draft(case)
        main = [draft.graph, *walk.nested(draft.graph)]
        moved: list[walk.Placed] = []
        for scope in walk.scopes(draft.model):
            for node in [node for node in scope.node if node.op_type == "Constant" and node.output[0] in chosen]:
                if (tensor := _as_tensor(draft, node.attribute[0])) is None:
                    continue
                node.attribute[0].CopyFrom(helper.make_attribute("value", tensor))
                movable = any(scope is graph for graph in main) and case.model.ir_version >= 4
                if (
                    movable
                    and isinstance(scope, GraphProto)
                    and all(out.name != node.output[0] for out in scope.output)
                ):
                    draft.add_constant(node.attribute[0].t)
                    draft.graph.initializer[-1].name = node.output[0]
                    moved.append((scope, node))
        draft.remove_all(moved)
        return draft.finish(reshaped=False)

    constants = [
        node for node in walk.all_nodes(case.model) if node.op_type == "Constant" and node.output and node.attribute
    ]
    fixed = context.fixed_names(case)
    movable = [
        node.output[0] for node in constants if node.output[0] not in fixed or not node.attribute[0].HasField("t")
    ]
    return all_at_once(movable, apply, lambda name: f"when `{name}` is an initializer")
