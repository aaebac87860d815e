"""How a job ended, as the host reports it."""

from typing import Any, Dict

from . import trial
from .capture import Capture
from .child import Child
from .task import read_notes

Message = Dict[str, Any]


class Watched:
    """A job that has ended, or was stopped."""

    def __init__(self, capture: Capture, seconds: float, stopped: bool, fault: str) -> None:
        self.capture, self.seconds, self.stopped, self.fault = capture, seconds, stopped, fault

    def result(self, child: Child, job: Message) -> Message:
        """Once a process that does not live on has been killed."""
        self.capture.finish()
        notes = read_notes(job["notes"])
        if job["landmarks"]:
            trail = self.capture.trail
            notes.update(trail.notes(), stopped_early=self.stopped and trail.is_far_enough())
        if self.fault:
            notes["passed_its_cap"] = True
        if job["fetch"]:
            notes["fetched"] = trial.fetched(job)
        return self.outcome(child, notes)

    def outcome(self, child: Child, notes: Message) -> Message:
        if "status" in notes:  # whatever became of the process afterwards
            status = notes.pop("status")
        elif self.stopped:
            status = None
        else:
            status = -notes["signal"] if "signal" in notes else child.status
        if notes.get("stopped_early"):
            status = None
        output = self.capture.text()
        return {"status": status, "output": output, "seconds": self.seconds, "fault": self.fault, "notes": notes}
