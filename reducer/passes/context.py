"""What a pass is: a function from a case to the edits that could be made to it.

A pass lists its targets and applies any subset of them. It never builds, and never loops to its own fixed point.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal

from onnx import NodeProto

from oracles.logs.signature import Signature
from reducer.graph.case import Case
from reducer.graph.facts import Facts, facts_of
from reducer.graph.reference import Reference
from reducer.graph.weights import Store
from reducer.search.edits import Edits

OBVIOUS = 1  # the insight of removing a node: that each is needed, the picture already says


@dataclass(frozen=True)
class Context:
    reference: Reference
    store: Store
    failure: Signature  # its message holds hints
    keep_io: bool = False
    hints: tuple[str, ...] = ()  # further names of nodes or tensors near the failure

    def facts(self, case: Case, deep: bool = False, within: Collection[int] | None = None) -> Facts:
        return facts_of(case, self.reference, deep) if within is None else Facts(case, self.reference, within)

    def fixed_names(self, case: Case) -> set[str]:
        """The tensors that no edit may rename, reshape or drop."""
        return {port.name for port in (*case.inputs, *case.outputs)} if self.keep_io else set()


@dataclass(frozen=True)
class Pass:
    name: str  # by which code, tests and --debug know it; it does not change
    title: str  # what the progress display calls it
    edits: Callable[[Case, Context], Edits[Any]]  # whose `apply` may raise Unrepairable
    # "What the failure needs" lists the edits after which the model builds, those of the highest insight first. It is
    # 0 for one that is never listed, OBVIOUS for removing a node, and up to 6 for dropping a flag, which anyone can do.
    insight: int = 0
    hides: Literal["names", "weights", "remarks", ""] = ""  # what it keeps out of the report
    cosmetic: bool = False  # it cannot change what the model computes, so the result need not be run
    lessens_work: bool = False  # it can turn a hang into a build that is merely slow
    last_resort: bool = False  # seldom accepted, so it waits until the others have nothing left
    changes_inputs: bool = False  # it does nothing else, so it has no place when the inputs must stay


def operations(case: Case) -> list[int]:
    """Positions of the nodes at every depth, last first: removing a late node removes the most."""
    return [at for at, node in enumerate(case.index.nodes) if node.op_type != "Constant"][::-1]


def used_outputs(case: Case, node: NodeProto) -> list[str]:
    return [name for name in node.output if case.index.uses[name]]


def title(node: NodeProto) -> str:
    return f"`{node.name or node.op_type}`"


def title_at(case: Case, position: int) -> str:
    return title(case.index.nodes[position])


def smaller_sizes(size: int) -> list[int]:
    """Smaller sizes to try, ascending."""
    return sorted(
        {step for step in (1, 2, *(size >> shift for shift in range(1, size.bit_length()))) if 0 < step < size}
    )
