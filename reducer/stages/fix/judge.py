"""All that the search asks of the outside."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from oracles.comparison import Comparison
from oracles.logs.signature import Signature
from reducer.report.cost import Cost
from reducer.report.fix import Equivalence
from reducer.stages.fix.variant import Variant


@dataclass(frozen=True)
class Outcome:
    cured: bool
    failure: Signature | None = None  # None, unless cured, where the variant is invalid or there is no verdict
    why: str = ""  # why there is none
    comparison: Comparison | None = None  # if it was run, and its outputs were wrong


class Judge(Protocol):
    def outcome(self, variant: Variant, ahead: Iterable[Variant] = ()) -> Outcome:
        """Build the whole model, and run it if it has a sample. Idle builders may start on those `ahead`."""

    def locate(self, variant: Variant) -> frozenset[str]:
        """The keys of the nodes that its failure needs. This costs many builds."""

    def equivalence(self, variant: Variant) -> Equivalence | None:
        """Compare it with the user's model. None if its steps left every node as it was."""

    def cost(self, variant: Variant) -> Cost:
        """Beside the user's model. Its memory is the engine's if it has been built."""
