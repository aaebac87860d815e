"""What a rule is, and what it promises."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from oracles.backends.backend import Traits
from reducer.graph.case import Case
from reducer.graph.spellings import Spelling
from reducer.rewrites.analysis import Analysis
from reducer.rewrites.site import Site, Value
from reducer.rewrites.writer import Writer

ANY_OPERATOR = "*"
EVERYTHING = ("*",)  # as what a rule `passes_on`


class Guarantee(str, Enum):
    """Strongest first. All but the first two are concessions, which the user must allow."""

    EXACT = "exact"
    ROUNDING = "rounding"
    NARROWER_PROFILE = "narrower-profile"
    BOUNDED_SIZE = "bounded-size"
    PRECISION = "precision"

    @property
    def is_concession(self) -> bool:
        return self not in (Guarantee.EXACT, Guarantee.ROUNDING)


EXACT, ROUNDING = Guarantee.EXACT, Guarantee.ROUNDING
# Gives a value for each of the node's outputs. One that nothing reads may be None, or be left off the end.
NodeRewrite = Callable[[Writer, Site], Value | Sequence[Value | None]]


@dataclass(frozen=True)
class CaseRewrite:
    """Changes how a case is built, by its flags or its types, for all the chosen nodes together.

    It is made last, after every node rewrite. Nodes are given by their keys.
    """

    check: Callable[[Analysis, str], None]  # declines a node that cannot be chosen
    regions: Callable[[Analysis, Collection[str]], Iterator[Collection[str]]]  # ever more nodes, from those at fault
    apply: Callable[[Analysis, Collection[str]], Case]


@dataclass(frozen=True)
class Rule:
    """One way to say the same differently. It applies wherever its rewrite does not raise Declined."""

    name: str
    does: str  # completes "The fix ...", as in "writes OneHot as a comparison"
    guarantee: Guarantee
    operators: tuple[str, ...]  # "Conv", "com.microsoft.Gelu", or ANY_OPERATOR
    rewrite: NodeRewrite | CaseRewrite
    advice: str = ""  # what to change in the exporting code
    cost: str = ""  # what the replacement costs at run time, as a clause: "both branches run every time"
    hints: tuple[str, ...] = ()  # lower-case words of an error that make the rule likelier
    last_resort: bool = False  # it fits nearly any node, so it is tried late, and only near the failure
    # Where the builder misreads this, the rule is used wherever it fits, also in what other rules write.
    respells: Spelling | None = None
    # Classic releases before this one refuse what it rewrites, or run it badly. It is then used in what others write.
    needed_before: tuple[int, ...] = ()
    # A node is declined if it has an input or an attribute that the rewrite never asked for, other than these
    # attributes, which it copies as they are or which have no bearing.
    passes_on: tuple[str, ...] = ()
    in_float32: bool = False  # it gets operands of 16 bits as float32, and its results are cast back
    spreads_nan: bool = False  # what is not finite may reach more results, though only in its own item of the batch
    requantizes: bool = False  # its results are quantized, and one that lies between two levels may go to either

    def is_needed_by(self, builder: Traits) -> bool:
        return bool(self.needed_before and builder.release and builder.predates(*self.needed_before))

    def is_for(self, operator: str) -> bool:
        return ANY_OPERATOR in self.operators or operator in self.operators


def rule(
    name: str, does: str, guarantee: Guarantee, operators: str | tuple[str, ...], **details: Any
) -> Callable[[NodeRewrite], Rule]:
    """Makes a Rule of the function below it."""
    listed = (operators,) if isinstance(operators, str) else operators
    return lambda rewrite: Rule(name, does, guarantee, listed, rewrite, **details)
