"""Remove what nothing reads any more."""

from collections.abc import Collection

from onnx import ModelProto, NodeProto

from reducer.graph import walk
from reducer.graph.index import count_uses


def sweep(model: ModelProto, spare: Collection[str]) -> None:
    """Drop unread nodes, weights, inputs, declarations and functions, except those named in `spare`."""
    uses = count_uses(model)
    nodes = walk.nodes_in(model.graph)
    makers = {name: node for node in nodes for name in node.output}
    gone: set[int] = set()

    def unread(node: NodeProto) -> bool:
        return not any(name and (uses[name] or name in spare) for name in node.output)

    pending = [node for node in nodes if unread(node)]
    while pending:
        node = pending.pop()
        if id(node) in gone:
            continue
        gone.add(id(node))
        released = list(node.input)
        for body in walk.bodies(node):
            pending += body.node
            released += [value.name for value in body.output]
        uses.subtract(released)
        pending += [makers[name] for name in released if name and name in makers and unread(makers[name])]

    def wanted(name: str) -> bool:
        return uses[name] > 0 or name in spare

    graphs = [model.graph, *walk.nested(model.graph)]
    for graph in graphs:
        if gone:
            walk.retain(graph.node, [id(node) not in gone for node in graph.node])
        walk.retain(graph.initializer, [wanted(tensor.name) for tensor in graph.initializer])
        walk.retain(graph.sparse_initializer, [wanted(sparse.values.name) for sparse in graph.sparse_initializer])
        if graph.value_info:
            inner = {name for node in graph.node for name in node.output} - {value.name for value in graph.output}
            walk.retain(graph.value_info, [value.name in inner for value in graph.value_info])
    walk.retain(model.graph.input, [wanted(value.name) for value in model.graph.input])
    while model.functions:
        called = set(map(walk.callee, walk.all_nodes(model)))
        needed = [walk.function_key(function) in called for function in model.functions]
        if all(needed):
            break
        walk.retain(model.functions, needed)
