"""One build of a case, and the means to call it off."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from oracles.request import Shortcuts
from reducer.graph.case import Case


class OutOfTime(Exception):
    """The budget is spent."""


class Stop(threading.Event):
    """Set by hand, or by the passing of a deadline."""

    def __init__(self, deadline: float | None = None) -> None:
        super().__init__()
        self.deadline = deadline

    def is_set(self) -> bool:
        return super().is_set() or (self.deadline is not None and time.monotonic() > self.deadline)


@dataclass(frozen=True)
class Trial:
    case: Case
    limit: float | None  # seconds for this build
    attempt: int = 0  # builds of one case are cached apart by this number
    shortcuts: Shortcuts = Shortcuts()
    build_only: bool = False  # a tool that would go on to run the engine need not
    deadline: float | None = None  # of the whole search
    admitted: Callable[[], bool] = lambda: True  # asked first, since it costs less than a build
    fresh: bool = False  # in a process that has built nothing
    measure: bool = False  # as in a Request
    keep_engine: bool = False  # likewise

    @property
    def subject(self) -> str:
        return f"build:{self.case.digest}:{self.attempt}"

    @property
    def key(self) -> str:
        """As in the journal."""
        return f"{self.subject}:{self.limit}" + (f":{self.manner}" if self.shortcuts else "")

    @property
    def manner(self) -> str:
        """The shortcuts in one word; empty for none."""
        taken = [landmark.value for landmark in self.shortcuts.stop_at]
        taken += [
            name for name in ("lowest_level", "timing_cache", "after_calibration") if getattr(self.shortcuts, name)
        ]
        return "+".join(taken)
