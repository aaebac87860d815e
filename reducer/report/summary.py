"""Everything that is said of a result, and its form in report.json."""

from dataclasses import dataclass, field
from typing import Any

from oracles.logs.signature import Signature
from oracles.request import Range, ranges_as_json, shape_values
from reducer.case import Case

FORMAT = 1


@dataclass
class Summary:
    """Filled in as the run goes. What is not known yet keeps its default, which claims nothing."""

    builder: str
    original_nodes: int
    case: Case
    signature: Signature
    shape_inputs: frozenset[str] = frozenset()
    reason: str = "the run has not finished"  # why it stopped; empty when minimal
    interrupted: bool = False
    confirmed: bool = False
    builds: int = 0
    seconds: float = 0.0
    size: int = 0
    progress: list[dict[str, float]] = field(default_factory=list)
    rate: tuple[int, int] | None = None
    checks: dict[str, str] = field(default_factory=dict)
    needs: list[str] = field(default_factory=list)
    passing: dict[str, Any] = field(default_factory=dict)
    others: list[dict[str, Any]] = field(default_factory=list)
    releases: list[dict[str, str]] = field(default_factory=list)
    origins: dict[str, str] = field(default_factory=dict)
    kept: list[str] = field(default_factory=list)
    repro: str = ""  # what running repro.py showed
    zipped: list[str] = field(default_factory=list)
    no_zip: str = "the run stopped before names and weights were replaced, so this model is not safe to share"
    text: str = ""
    picture: str = ""

    @property
    def status(self) -> str:
        return "stopped" if self.reason else "minimal"

    @property
    def shape_values(self) -> dict[str, Range]:
        return shape_values(self.case.inputs, self.case.values, self.shape_inputs)

    @property
    def headline(self) -> str:
        nodes = f"{self.original_nodes:,} nodes to {self.case.nodes:,}"
        return f"{nodes} ({self.size:,} bytes) in {self.builds} builds and {self.seconds:.1f} s, {self.status}"

    def to_json(self) -> dict[str, Any]:
        case = self.case
        optional = {
            "reason": self.reason,
            "failure_rate": self.rate and {"failures": self.rate[0], "builds": self.rate[1]},
            "passing": self.passing,
            "releases": self.releases,
            "repro": self.repro,
            "no_zip": self.no_zip,
        }
        return {
            "format": FORMAT,
            "status": self.status,
            "confirmed": self.confirmed,
            "builder": self.builder,
            "signature": self.signature.to_json(),
            "nodes": case.nodes,
            "original_nodes": self.original_nodes,
            "bytes": self.size,
            "shapes": ranges_as_json(case.shapes),
            "shape_values": ranges_as_json(self.shape_values),
            "flags": [str(flag) for flag in case.flags],
            "builds": self.builds,
            "seconds": round(self.seconds, 3),
            "checks": self.checks,
            "needs": self.needs,
            "other_failures": self.others,
            "kept": self.kept,
            "zip": self.zipped,
            **{key: value for key, value in optional.items() if value},
            "progress": self.progress,
        }
