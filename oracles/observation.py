"""What a backend saw: facts only. A target gives the verdict."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from oracles.comparison import Comparison
from oracles.landmarks import Landmark

OUTCOME = ("status", "output", "seconds", "fault")


@dataclass(frozen=True)
class Observation:
    status: int | None  # the exit status; negative for a signal; None when the process was ended from outside
    output: str = ""
    seconds: float = 0.0
    fault: str = ""  # what went wrong with the machine, if anything
    stage: str = ""  # where the worker's own code was: setup, parse, build, load or run
    exception: str = ""  # what that code raised
    sites: tuple[str, ...] = ()  # library offsets of a crash
    overflow: bool = False  # the crash was a stack overflow
    reached: tuple[Landmark, ...] | None = None  # None when nobody watched
    stopped_early: bool = False  # it reached a landmark at which it was to stop
    shape_inputs: tuple[str, ...] | None = None  # the inputs that the builder took for shape tensors
    tensors: Mapping[str, tuple[str, list[int]]] = field(default_factory=dict)  # type and shape, as parsed
    comparison: Comparison | None = None  # of its outputs with the reference's
    near_ties: int = 0  # values that fell otherwise than the reference's by rounding, after which that followed them
    cache_refused: bool = False  # the timing cache that it was given is of another GPU or release
    optimizers: tuple[str, ...] = ()  # those of onnxruntime that changed the graph
    calibrated: bool = False  # it ended a calibration, since which `reached` counts
    start_seconds: float = 0.0  # what a new process costs, where that is enough for a builder to be kept alive
    reused: bool = False  # it was built by a builder that was kept alive, or by the Python API in a command's place

    @property
    def is_right(self) -> bool:
        """It ran to its end, and no output was seen to be wrong."""
        return self.status == 0 and (self.comparison is None or self.comparison.is_right)

    @property
    def cost(self) -> float:
        """In seconds, with the start of a process that was made for it."""
        return self.seconds + (0 if self.reused else self.start_seconds)

    @property
    def timed_out(self) -> bool:
        return self.status is None and not self.fault and not self.stopped_early

    def to_record(self) -> dict[str, Any]:
        """As the worker reports it and the journal holds it: how the process ended, and all else under `notes`."""
        blank = Observation(None)
        noted = [member.name for member in fields(self) if member.name not in OUTCOME]
        notes = {name: getattr(self, name) for name in noted if getattr(self, name) != getattr(blank, name)}
        if self.comparison:
            notes["comparison"] = asdict(self.comparison)
        return {**{name: getattr(self, name) for name in OUTCOME}, "notes": notes}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Observation":
        known = {member.name for member in fields(cls)}
        given = {**record.get("notes", {}), **record}
        facts: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in given.items() if name in known
        }
        if "reached" in facts:
            facts["reached"] = tuple(map(Landmark, facts["reached"]))
        if "comparison" in facts:
            facts["comparison"] = Comparison.from_record(facts["comparison"])
        return cls(**facts)
