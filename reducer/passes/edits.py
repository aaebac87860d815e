"""What a pass is: a function from a case to the edits that could be made to it.

A pass lists its targets and applies any subset of them. It never calls an oracle, and never
loops to its own fixed point.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from onnx import NodeProto

from oracles.logs.signature import Signature
from reducer import search
from reducer.case import Case
from reducer.graph.facts import Facts
from reducer.graph.probe import Prober
from reducer.graph.weights import Store

T = TypeVar("T")
FEW = 8


@dataclass(frozen=True)
class Context:
    prober: Prober
    store: Store
    failure: Signature  # its message holds hints
    keep_io: bool = False

    def facts(self, case: Case, deep: bool = False, within: Collection[int] | None = None) -> Facts:
        if within is not None:
            return Facts(case, self.prober, within)
        key = (Facts, deep and len(case.index.sites) > len(case.index.top))
        if key not in case.memo:
            case.memo[key] = Facts(case, self.prober, deep=key[1])
        facts: Facts = case.memo[key]
        return facts


@dataclass(frozen=True)
class Edits(Generic[T]):
    targets: Sequence[T]
    apply: Callable[[list[T]], Case]  # may raise Unrepairable
    order: Callable[[], search.Search]
    describe: Callable[[T], str] | None = None  # completes "It builds ..."
    odds: float = 0.2  # that a try is accepted, which guides building ahead


Pass = Callable[[Case, Context], Edits[Any]]


def doubtful(targets: Sequence[T], apply: Callable[[list[T]], Case], describe: Callable[[T], str]) -> Edits[T]:
    """Edits of which many will lose the failure: halves first, or one at a time if they are few."""
    first = 1 if len(targets) <= FEW else (len(targets) + 1) // 2
    return Edits(targets, apply, lambda: search.halving(len(targets), first), describe)


def likely(targets: Sequence[T], apply: Callable[[list[T]], Case], describe: Callable[[T], str]) -> Edits[T]:
    """Edits that seldom matter: all at once first."""
    return Edits(targets, apply, lambda: search.halving(len(targets), len(targets)), describe, odds=0.7)


def grouped(
    groups: Iterable[Sequence[T]],
    apply: Callable[[list[T]], Case],
    describe: Callable[[T], str],
    order: Callable[[Sequence[int]], search.Search] = search.alternatives,
) -> Edits[T]:
    """Edits that exclude the others of their group."""
    listed = list(groups)
    return Edits([one for group in listed for one in group], apply, lambda: order(list(map(len, listed))), describe)


def operations(case: Case) -> list[int]:
    """Positions of the nodes at every depth, last first: removing a late node removes the most."""
    return [at for at, (_, node) in enumerate(case.index.sites) if node.op_type != "Constant"][::-1]


def used_outputs(case: Case, node: NodeProto) -> list[str]:
    return [name for name in node.output if case.index.uses[name]]


def title(node: NodeProto) -> str:
    return f"`{node.name or node.op_type}`"


def title_at(case: Case, position: int) -> str:
    return title(case.index.sites[position][1])


def rungs(size: int) -> list[int]:
    """Smaller sizes to try, ascending."""
    return sorted(
        {step for step in (1, 2, *(size >> shift for shift in range(1, size.bit_length()))) if 0 < step < size}
    )
