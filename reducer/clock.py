"""The time that a run has taken, and the time that it may take."""

import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Clock:
    started: float  # on time.monotonic's scale
    budget: float | None = None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    @property
    def deadline(self) -> float | None:
        return self.budget and self.started + self.budget

    @property
    def ran_out(self) -> str:
        return f"the budget of {self.budget or 0:g} s ran out"
