"""Which tensors follow from the data, which from sizes alone, and which decide a size."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

from onnx import NodeProto

from reducer.graph import walk
from reducer.graph.index import SHAPE_READERS, SIZE_OPERANDS
from reducer.rewrites.analysis import Analysis, dims_of

SIZED_BY_DATA = ("NonZero", "Compress", "Unique", "NonMaxSuppression", "If", "Loop")
RANDOM = ("RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike", "Bernoulli", "Multinomial")


@dataclass(frozen=True)
class Flow:
    data: frozenset[str]  # their values may differ between two runs on inputs of the same shapes
    sized_by_data: frozenset[str]  # their shapes may
    sizes: frozenset[str]  # computed from shapes and constants alone
    sizing: frozenset[str]  # their values decide a size


_known: "WeakKeyDictionary[Analysis, Flow]" = WeakKeyDictionary()


def flow_of(analysis: Analysis) -> Flow:
    if analysis not in _known:
        _known[analysis] = _trace(analysis)
    return _known[analysis]


def size_operands(node: NodeProto) -> list[int]:
    """The positions of the inputs that decide the size of the node's result."""
    return [at for at in SIZE_OPERANDS.get(node.op_type, ()) if at < len(node.input) and node.input[at]]


def _trace(analysis: Analysis) -> Flow:
    data = {value.name for value in walk.real_inputs(analysis.model.graph)}
    sized: set[str] = set()
    sizes = {"", *analysis.initializers}
    for node in analysis.nodes.values():
        reads, bodies = walk.reads(node), walk.bodies(node)
        given = [value.name for body in bodies for value in body.input]
        data.update(given)
        if node.op_type in SHAPE_READERS:
            sizes.update(node.output)
            if node.input[0] in sized:
                data.update(node.output)
            continue
        if bodies or node.op_type in RANDOM or not data.isdisjoint(reads):
            data.update(node.output)
        if not bodies and node.op_type not in RANDOM and sizes.issuperset(reads):
            sizes.update(node.output)
        decided_by_data = any(node.input[at] in data for at in size_operands(node))
        if node.op_type in SIZED_BY_DATA or decided_by_data or not sized.isdisjoint(reads):
            sized.update(name for name in (*node.output, *given) if not _is_fixed(analysis, name))
    return Flow(frozenset(data), frozenset(sized), frozenset(sizes), _sizing(analysis))


def _is_fixed(analysis: Analysis, name: str) -> bool:
    dims = dims_of(analysis.types.get(name))
    return dims is not None and None not in dims


def _sizing(analysis: Analysis) -> frozenset[str]:
    found: set[str] = set()
    for node in reversed(analysis.nodes.values()):
        found.update(node.input[at] for at in size_operands(node))
        if node.op_type not in SHAPE_READERS and not found.isdisjoint(node.output):
            found.update(filter(None, node.input))
    return frozenset(found)
