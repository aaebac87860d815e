"""The same model with its nodes sorted and no name defined twice. The main graph's tensors keep their names."""

from dataclasses import replace
from typing import Any

from onnx import GraphProto

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft
from reducer.graph.order import sort_nodes


def tidied(case: Case) -> Case:
    if case.tidy:
        return case
    draft = Draft(case)
    for scope in walk.roots(draft.model):
        sort_nodes(scope)
    origins = [(node, case.provenance.origin(node)) for node in walk.all_nodes(draft.model)]
    outermost, seen = set(walk.defined(draft.graph)), set[str]()
    tensors = dict(case.provenance.tensors)

    def visit(graph: GraphProto, outer: dict[str, str]) -> None:
        visible = dict(outer)

        def define(name: str) -> str:
            taken = name in seen or (graph is not draft.graph and name in outermost)
            visible[name] = draft.fresh("t") if taken else name
            seen.add(visible[name])
            if name in case.provenance.tensors:
                tensors[visible[name]] = case.provenance.tensors[name]
            return visible[name]

        given: list[Any] = [*graph.input, *graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)]
        renamed = {name: define(name) for name in dict.fromkeys(item.name for item in given)}
        for item in given:
            item.name = renamed[item.name]
        for node in graph.node:
            node.input[:] = [visible.get(name, name) for name in node.input]
            for body in walk.bodies(node):
                visit(body, visible)
            node.output[:] = [name and define(name) for name in node.output]
        for value in (*graph.output, *graph.value_info):
            value.name = visible.get(value.name, value.name)

    visit(draft.graph, {})
    provenance = replace(case.provenance.with_origins(origins), tensors=tensors)
    return replace(case, model=draft.model, provenance=provenance, tidy=True)
