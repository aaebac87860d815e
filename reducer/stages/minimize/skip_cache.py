"""What the refused candidates foretell of later ones, so that those need not be built."""

import hashlib
import itertools
from collections import deque
from collections.abc import Hashable

from oracles.sample import as_npz
from oracles.targets.verdict import Judgement, Verdict
from reducer.graph import names, walk
from reducer.graph.case import Case
from reducer.graph.reference import SMALL_GRAPH

REMEMBERED = 256
LARGEST = 5000  # nodes of a case whose parts are remembered


class SkipCache:
    def __init__(self) -> None:
        self._passed: deque[frozenset[Hashable]] = deque(maxlen=REMEMBERED)
        self._changes: set[frozenset[Hashable]] = set()
        self._refused: dict[str, Judgement] = {}

    def learn(self, case: Case, parent: Case, judgement: Judgement) -> None:
        if judgement.verdict in (Verdict.WANTED, Verdict.UNRESOLVED):
            return
        if case.nodes <= SMALL_GRAPH:
            self._refused[case.remember(_nameless)] = judgement
        if case.nodes < parent.nodes <= SMALL_GRAPH:
            self._changes.add(_change(case, parent))
        if judgement.verdict is not Verdict.OTHER and case.nodes < min(parent.nodes, LARGEST):
            self._passed.append(case.remember(_parts))

    def was_refused_before(self, case: Case, parent: Case) -> bool:
        """Whether the same edit was refused when the parent was still larger."""
        return parent.nodes <= SMALL_GRAPH and _change(case, parent) in self._changes

    def is_part_of_a_passing_case(self, case: Case) -> bool:
        """Then it very likely passes too. That is no proof, so the last round builds it all the same."""
        if not self._passed or case.nodes > LARGEST:
            return False
        parts = case.remember(_parts)
        return any(parts <= passed for passed in self._passed)

    def refusal_under_other_names(self, case: Case) -> Judgement | None:
        """This one is a proof, once names are known not to matter."""
        return self._refused.get(case.remember(_nameless)) if case.nodes <= SMALL_GRAPH else None


def _change(case: Case, parent: Case) -> frozenset[Hashable]:
    """A node that is cut off gives way to a new input, and one that is bypassed to an old one."""
    return frozenset((case.remember(_parts) ^ parent.remember(_parts)) | (set(case.inputs) - set(parent.inputs)))


def _parts(case: Case) -> frozenset[Hashable]:
    """The user's nodes, and for each operand what feeds it, unless that is a mere input."""
    index, origin = case.index, case.provenance.origin
    parts: set[Hashable] = set()
    for graph, node in index.placed:
        if node.op_type == "Constant":
            continue
        me = origin(node) or (node.op_type, case.provenance.tensors.get(node.output[0]) if node.output else "")
        parts.add((me, graph is case.model.graph))
        for position, name in enumerate(node.input):
            maker = index.maker.get(name)
            if maker is not None and maker.op_type != "Constant":
                parts.add((me, position, origin(maker) or maker.op_type))
            elif name in index.constant:
                parts.add((me, position, "constant"))
    return frozenset(parts)


def _nameless(case: Case) -> str:
    """The same for cases that differ only in the names of nodes, tensors, dimensions and graphs."""
    if case.model.functions or any(flag.binds for flag in case.flags):
        return case.digest
    model, numbers = walk.copied(case.model), map(str, itertools.count())
    tensors = {name: next(numbers) for name in names.tensor_names(model)}
    names.rename_tensors(model.graph, lambda name: tensors.get(name, name))
    dimensions: dict[str, str] = {}
    for dim in names.named_dimensions(model):
        dim.dim_param = dimensions.setdefault(dim.dim_param, str(len(dimensions)))
    for node in walk.all_nodes(model):
        node.ClearField("name")
    for graph in walk.graphs(model):
        graph.ClearField("name")
    spans = [[ranges.get(port.name) for port in case.inputs] for ranges in case.ranges]
    given = as_npz(dict(zip(numbers, case.sample.values.values()))) if case.sample else b""
    return hashlib.sha256(model.SerializeToString() + repr((spans, case.flags)).encode() + given).hexdigest()
