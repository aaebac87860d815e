"""What each node, tensor and dimension of a case is in the user's model, whatever it has been renamed to."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from onnx import ModelProto, NodeProto

from reducer.graph import names, walk


class NodeId(NamedTuple):
    """A node's name may be empty or repeated, and sibling branches may both make a tensor. Together they tell."""

    name: str
    op_type: str
    output: str

    def __str__(self) -> str:
        return self.name or f"the unnamed {self.op_type} that makes {self.output}"


def _keys(node: NodeProto) -> list[NodeId]:
    """One for each output, so that the node is still found when an edit drops some."""
    name, op_type = node.name, node.op_type
    return [NodeId(name, op_type, output) for output in node.output if output]


@dataclass(frozen=True)
class Provenance:
    """Each mapping leads from the case to the user's model. What an edit added is in none."""

    nodes: Mapping[NodeId, NodeId] = field(default_factory=dict)
    tensors: Mapping[str, str] = field(default_factory=dict)
    dimensions: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of_users(cls, model: ModelProto) -> "Provenance":
        nodes: dict[NodeId, NodeId] = {}
        for node in walk.all_nodes(model):
            keys = _keys(node)
            nodes.update((key, keys[0]) for key in keys)
        tensors = {name: name for name in names.tensor_names(model)}
        return cls(nodes, tensors, {dim.dim_param: dim.dim_param for dim in names.named_dimensions(model)})

    def origin(self, node: NodeProto) -> NodeId | None:
        return next((self.nodes[key] for key in _keys(node) if key in self.nodes), None)

    def origins(self, model: ModelProto) -> list[NodeId]:
        """The user's nodes that the model has, less constants."""
        nodes = (node for node in walk.all_nodes(model) if node.op_type != "Constant")
        return list(dict.fromkeys(filter(None, map(self.origin, nodes))))

    def with_origins(self, pairs: Iterable[tuple[NodeProto, NodeId | None]]) -> "Provenance":
        """For these nodes, which are all that the case has."""
        return replace(self, nodes={key: origin for node, origin in pairs if origin for key in _keys(node)})

    def renamed(self, tensors: Mapping[str, str], dimensions: Mapping[str, str]) -> "Provenance":
        """Each argument leads from an old name to a new one."""
        return Provenance(self.nodes, _follow(self.tensors, tensors), _follow(self.dimensions, dimensions))

    def without(self, reused: Collection[str]) -> "Provenance":
        """These names, which something that is gone may have had, now belong to something new."""
        if not any(name in self.tensors or name in self.dimensions for name in reused):
            return self
        tensors = {name: old for name, old in self.tensors.items() if name not in reused}
        dimensions = {name: old for name, old in self.dimensions.items() if name not in reused}
        return Provenance(self.nodes, tensors, dimensions)


def _follow(known: Mapping[str, str], renames: Mapping[str, str]) -> Mapping[str, str]:
    if not renames:
        return known
    taken = set(renames.values())
    staying = {name: users for name, users in known.items() if name not in renames and name not in taken}
    return staying | {new: known[old] for old, new in renames.items() if old in known}
