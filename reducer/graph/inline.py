"""Inline local functions, and keep track of where each node came from."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import onnx.inliner
from onnx import ModelProto, NodeProto

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft, Unrepairable
from reducer.graph.infer import REJECTIONS
from reducer.graph.order import is_tidy
from reducer.graph.provenance import NodeId


def inlined(case: Case, functions: Sequence[tuple[str, str]]) -> Case:
    """Each function is given by its domain and its name."""
    draft = Draft(case)
    try:
        draft.model.CopyFrom(onnx.inliner.inline_selected_functions(case.model, list(functions)))
    except REJECTIONS as error:
        raise Unrepairable(str(error)) from error
    draft.graph = draft.model.graph
    draft.provenance = case.provenance.with_origins(_inlined_origins(case, draft.model))
    result = draft.finish(reshaped=False)
    return replace(result, tidy=case.tidy and is_tidy(result.model))


def _inlined_origins(case: Case, model: ModelProto) -> Iterator[tuple[NodeProto, NodeId | None]]:
    """The inliner adds `__N` to the names in each copy of a function, and gives the call's names to its results."""
    in_main = {id(node) for node in case.index.nodes}
    inner = [node for node in walk.all_nodes(case.model) if id(node) not in in_main]
    by_name = {(node.name, node.op_type): node for node in inner if node.name}
    by_output = {(name, node.op_type): node for node in inner for name in node.output}
    for node in walk.all_nodes(model):
        name, output = (re.sub(r"(__\d+)+$", "", text) for text in (node.name, walk.key_of(node)))
        source = by_name.get((name, node.op_type)) or by_output.get((output, node.op_type))
        source = source or case.index.maker.get(walk.key_of(node))  # the call, as the nearest that is known
        yield node, case.provenance.origin(node) or (case.provenance.origin(source) if source else None)
