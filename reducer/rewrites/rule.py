"""What a rule is, and what it promises."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reducer.rewrites.site import Site, Value
    from reducer.rewrites.writer import Writer

ANY_OPERATOR = "*"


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


class Declined(Exception):
    """The rule cannot keep its guarantee at this site."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Declined(otherwise)


@dataclass(frozen=True)
class Rule:
    """One way to spell a node differently. It applies where `check` holds and `rewrite` does not decline."""

    name: str
    does: str  # completes "The fix ...", as in "writes OneHot as a comparison"
    guarantee: Guarantee
    operators: tuple[str, ...]  # "Conv", "com.microsoft.Gelu", or ANY_OPERATOR
    # A value for each of the node's outputs. One that nothing reads may be None, or be left off the end.
    rewrite: Callable[["Writer", "Site"], "Value | Sequence[Value | None]"]
    check: Callable[["Site"], bool] | None = None
    advice: str = ""  # what to change in the exporting code
    cost: str = ""  # what the replacement costs at run time, as a clause: "both branches run every time"
    hints: tuple[str, ...] = ()  # lower-case words of an error that make the rule likelier
    last_resort: bool = False  # it fits nearly any node, so it is tried late, and only near the failure
