"""What the graph's modules ask of onnxruntime. The runner answers."""

from collections.abc import Sequence
from typing import Any, Protocol

from reducer.graph.case import Case

SMALL_GRAPH = 40  # nodes
# For one point: each output's [shape, values or None, type], or why the model did not run.
Probed = dict[str, list[Any]] | str


class Prober(Protocol):
    def run(self, case: Case, points: Sequence[str], thorough: bool = False) -> dict[str, Probed]:
        """At these points of the first profile. Unless `thorough`, a max point that would take seconds is COSTLY."""
