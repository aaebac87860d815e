"""What an oracle saw: facts only. The verdict is in `target`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Observation:
    status: int | None  # the exit status; negative for a signal; None when the time ran out
    output: str = ""
    seconds: float = 0.0
    fault: str = ""  # what went wrong with the machine, if anything
    notes: Mapping[str, Any] = field(default_factory=dict)  # what the job reported: stage, crash site, ...

    @property
    def timed_out(self) -> bool:
        return self.status is None and not self.fault

    @property
    def stage(self) -> str:
        return str(self.notes.get("stage", ""))
