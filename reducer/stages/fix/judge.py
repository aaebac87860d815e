"""All that the search asks of the outside. Another judge makes it a search for the cure of something else."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from oracles.logs.signature import Signature
from reducer.report.fix import Equivalence
from reducer.stages.fix.variant import Variant


@dataclass(frozen=True)
class Outcome:
    cured: bool
    failure: Signature | None = None  # None, unless cured, where the variant is invalid or there is no verdict
    why: str = ""  # why there is none


class Judge(Protocol):
    def outcome(self, variant: Variant, ahead: Iterable[Variant] = ()) -> Outcome:
        """Build the whole model. `ahead` are those likely to be asked for next, for any idle builders."""

    def locate(self, variant: Variant, failure: Signature) -> frozenset[str]:
        """The keys of the nodes that the failure needs. This costs many builds."""

    def equivalence(self, variant: Variant) -> Equivalence:
        """Compare it with the user's model."""
