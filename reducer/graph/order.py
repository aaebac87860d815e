"""Topological order, and names that are unique across scopes."""

from typing import TYPE_CHECKING

from onnx import ModelProto

from reducer.graph import walk

if TYPE_CHECKING:
    import networkx


def is_sorted(scope: walk.Scope) -> bool:
    pending = {name for node in scope.node for name in node.output}
    if isinstance(scope, walk.GraphProto):
        pending.difference_update(value.name for value in scope.input)
    for node in scope.node:
        if not pending.isdisjoint(walk.reads(node)):
            return False
        pending.difference_update(node.output)
    return True


def dependencies(scope: walk.Scope) -> "networkx.DiGraph":
    """An edge between positions for each tensor. Of two definitions of a name, the first counts."""
    import networkx  # slow to import, and most models never need it

    makers = {name: at for at, node in reversed(list(enumerate(scope.node))) for name in node.output}
    graph = networkx.DiGraph()
    graph.add_nodes_from(range(len(scope.node)))
    graph.add_edges_from(
        (makers[name], at) for at, node in enumerate(scope.node) for name in walk.reads(node) if name in makers
    )
    return graph


def find_cycle(scope: walk.Scope) -> list[str]:
    if is_sorted(scope):
        return []
    import networkx

    graph = dependencies(scope)
    if networkx.is_directed_acyclic_graph(graph):
        return []
    return [scope.node[at].name or scope.node[at].op_type for at, _ in networkx.find_cycle(graph)]


def sort_nodes(scope: walk.Scope) -> None:
    for node in scope.node:
        for body in walk.bodies(node):
            sort_nodes(body)
    if not is_sorted(scope):
        import networkx

        order = networkx.lexicographical_topological_sort(dependencies(scope))
        nodes = [walk.copied(scope.node[at]) for at in order]
        del scope.node[:]
        scope.node.extend(nodes)


def is_tidy(model: ModelProto) -> bool:
    names = [name for graph in (model.graph, *walk.nested(model.graph)) for name in walk.defined(graph)]
    return len(names) == len(set(names)) and all(map(is_sorted, walk.scopes(model)))
