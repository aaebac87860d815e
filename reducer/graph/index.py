"""Who makes and who reads each tensor of a model."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from reducer.graph import walk

if TYPE_CHECKING:
    import networkx

LOOK_BACK = 64
SHAPE_READERS = ("Shape", "Size")
# The operands that decide the size of an operator's result.
SIZE_OPERANDS = {
    **dict.fromkeys(("Reshape", "Expand", "Tile", "Pad", "TopK", "OneHot", "Split", "Upsample"), (1,)),
    **dict.fromkeys(("ConstantOfShape", "HannWindow", "HammingWindow", "BlackmanWindow"), (0,)),
    "Range": (0, 1, 2),
    "Slice": (1, 2, 3, 4),
    "Resize": (2, 3),
}


class Index:
    """Positions in `top` count the main graph's nodes; positions in `nodes` count nodes at every depth."""

    def __init__(self, model: ModelProto) -> None:
        self.model = model
        self.top = list(model.graph.node)

    @cached_property
    def graphs(self) -> list[GraphProto]:
        return [self.model.graph, *walk.nested(self.model.graph)]

    @cached_property
    def placed(self) -> list[walk.Placed]:
        return list(walk.placed(self.model.graph))

    @cached_property
    def nodes(self) -> list[NodeProto]:
        return [node for _, node in self.placed]

    @property
    def has_bodies(self) -> bool:
        return len(self.nodes) > len(self.top)

    @cached_property
    def reads(self) -> list[list[str]]:
        return [walk.reads(node) for node in self.top]

    @cached_property
    def position(self) -> dict[str, int]:
        """Where in `top` each tensor is made."""
        return {name: at for at, node in enumerate(self.top) for name in node.output if name}

    @cached_property
    def parents(self) -> list[list[int]]:
        return [[self.position[name] for name in names if name in self.position] for names in self.reads]

    @cached_property
    def children(self) -> dict[int, list[int]]:
        found = defaultdict(list)
        for at, parents in enumerate(self.parents):
            for parent in parents:
                found[parent].append(at)
        return dict(found)

    @cached_property
    def operations(self) -> list[int]:
        """Positions in `top`, less Constant nodes."""
        return [at for at, node in enumerate(self.top) if node.op_type != "Constant"]

    @cached_property
    def maker(self) -> dict[str, NodeProto]:
        return {name: node for node in self.nodes for name in node.output if name}

    @cached_property
    def by_key(self) -> dict[str, NodeProto]:
        return {walk.key_of(node): node for node in self.nodes}

    @cached_property
    def holder(self) -> dict[str, GraphProto]:
        """The graph that each node is in, by the node's key."""
        return {walk.key_of(node): graph for graph, node in self.placed}

    @cached_property
    def readers(self) -> dict[str, list[NodeProto]]:
        """The nodes, at any depth, that have each tensor as an input."""
        found = defaultdict(list)
        for node in self.nodes:
            for name in filter(None, dict.fromkeys(node.input)):
                found[name].append(node)
        return dict(found)

    @cached_property
    def initializers(self) -> dict[str, TensorProto]:
        return {tensor.name: tensor for graph in self.graphs for tensor in graph.initializer}

    @cached_property
    def uses(self) -> Counter[str]:
        return count_uses(self.model)

    @cached_property
    def idle(self) -> frozenset[str]:
        """What nothing reads. It may be what fails, so an edit never removes it in passing."""
        given = [*(value.name for graph in self.graphs for value in graph.input), *self._stored]
        dead = [node for node in self.nodes if not any(self.uses[name] for name in node.output)]
        return frozenset([*(name for name in given if not self.uses[name]), *(n for node in dead for n in node.output)])

    @cached_property
    def constant(self) -> frozenset[str]:
        """Tensors that follow from weights alone."""
        return self._derived(())

    @cached_property
    def static(self) -> frozenset[str]:
        """Tensors that follow from weights and shapes alone."""
        return self._derived(SHAPE_READERS)

    @cached_property
    def sizing(self) -> frozenset[str]:
        """Tensors whose values decide a size."""
        found: set[str] = set()
        for node in reversed(self.nodes):
            found.update(node.input[at] for at in size_operands(node))
            if found and node.op_type not in SHAPE_READERS and not found.isdisjoint(node.output):
                found.update(node.input)
            found.discard("")
        return frozenset(found)

    @cached_property
    def upstream(self) -> "networkx.DiGraph":
        """An edge from each position in `top` to those that it reads."""
        return _digraph(range(len(self.top)), ((at, parent) for at, some in enumerate(self.parents) for parent in some))

    @cached_property
    def computations(self) -> frozenset[int]:
        """Positions in `top` of the nodes that follow from weights and shapes alone."""
        return frozenset(self.position[name] for name in self.static if name in self.position)

    @cached_property
    def to_computations(self) -> "networkx.DiGraph":
        """The edges of `upstream` that lead to such nodes."""
        edges = ((at, parent) for at, some in enumerate(self.parents) for parent in some if parent in self.computations)
        return _digraph((), edges)

    @cached_property
    def sources(self) -> "networkx.DiGraph":
        """An edge from each tensor, at any depth, to those that it is computed from. Weights are left out."""
        edges = ((name, source) for name, node in self.maker.items() for source in walk.reads(node))
        return _digraph(self.maker, (edge for edge in edges if edge[1] not in self.constant))

    def ancestors(self, start: Iterable[int]) -> set[int]:
        """With the start itself."""
        return {at for layer in layers(self.upstream, start) for at in layer}

    def descendants(self, start: Iterable[int]) -> set[int]:
        """With the start itself."""
        return {at for layer in layers(self.upstream.reverse(copy=False), start) for at in layer}

    def earlier(self, name: str) -> Iterator[str]:
        """The nearest tensors from which this one is computed, nearest first."""
        return islice(chain.from_iterable(layers(self.sources, [name])), 1, LOOK_BACK)

    @property
    def _stored(self) -> list[str]:
        return [name for graph in self.graphs for name in walk.initializer_names(graph)]

    def _derived(self, sources: tuple[str, ...]) -> frozenset[str]:
        found = {"", *self._stored}
        for node in self.nodes:
            pure = found.issuperset(node.input) and node.op_type not in walk.RANDOM and not walk.bodies(node)
            if node.op_type in sources or pure:
                found.update(node.output)
        return frozenset(found - {""})


def size_operands(node: NodeProto) -> list[int]:
    """The positions of the inputs that decide the size of the node's result."""
    return [at for at in SIZE_OPERANDS.get(node.op_type, ()) if at < len(node.input) and node.input[at]]


def fingerprint(node: NodeProto, describe: Callable[[str], Hashable]) -> Hashable:
    """The same for nodes that look alike, as in a repeated block. `describe` says what counts of an operand."""
    settings = [attribute.SerializeToString() for attribute in node.attribute if not attribute.HasField("g")]
    inner = [child.op_type for child in walk.inner_nodes(node)]
    return node.op_type, tuple(settings), tuple(inner), tuple(map(describe, node.input))


def _digraph(nodes: Iterable[Any], edges: Iterable[tuple[Any, Any]]) -> "networkx.DiGraph":
    import networkx  # slow to import, and not needed before the first edit

    graph = networkx.DiGraph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(edges)
    return graph


def layers(graph: "networkx.DiGraph", start: Iterable[Any]) -> Iterator[list[Any]]:
    """The start, then what is one edge away, and so on."""
    import networkx

    return iter(networkx.bfs_layers(graph, [node for node in start if node in graph]))


def count_uses(model: ModelProto) -> Counter[str]:
    graphs = [model.graph, *walk.nested(model.graph)]
    uses = Counter(name for graph in graphs for node in graph.node for name in node.input)
    uses.update(value.name for graph in graphs for value in graph.output)
    del uses[""]
    return uses
