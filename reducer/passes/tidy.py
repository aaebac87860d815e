"""Sort the nodes and make names unique across scopes, which the other passes count on."""

from dataclasses import replace

from onnx import GraphProto

from reducer.case import Case
from reducer.graph import walk
from reducer.graph.draft import Draft
from reducer.graph.order import sort_nodes
from reducer.passes.edits import Context, Edits, likely


def tidy(case: Case, context: Context) -> Edits[str]:
    def apply(_: list[str]) -> Case:
        draft = Draft(case)
        for scope in walk.roots(draft.model):
            sort_nodes(scope)
        origins, seen = dict(case.origins), set()

        def visit(graph: GraphProto, outer: dict[str, str]) -> None:
            visible = dict(outer)

            def define(name: str) -> str:
                visible[name] = draft.fresh("t") if name in seen else name
                seen.add(name)
                return visible[name]

            given = [
                *graph.input,
                *graph.initializer,
                *(sparse.values for sparse in graph.sparse_initializer),
            ]
            renamed = {name: define(name) for name in dict.fromkeys(item.name for item in given)}  # type: ignore[attr-defined]
            for item in given:
                item.name = renamed[item.name]  # type: ignore[attr-defined]
            for node in graph.node:
                node.input[:] = [visible.get(name, name) for name in node.input]
                for body in walk.bodies(node):
                    visit(body, visible)
                origin = node.name or case.origin(node)
                node.output[:] = [name and define(name) for name in node.output]
                origins.update(dict.fromkeys(filter(None, node.output), origin))
            for value in (*graph.output, *graph.value_info):
                value.name = visible.get(value.name, value.name)

        visit(draft.graph, {})
        return replace(case, model=draft.model, origins=origins, tidy=True)

    return likely([] if case.tidy else ["all"], apply, lambda _: "once its nodes are sorted and its names are unique")
