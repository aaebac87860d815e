"""Follow a build through TensorRT's Python API, and end it at a landmark."""

import threading
from typing import Any, Callable, Dict, List, Optional

from .task import Task
from .trail import Trail


class PhaseWatch:
    def __init__(self, task: Task, landmarks: Dict[str, Any]) -> None:
        self.task, self.trail = task, Trail(landmarks)
        self._timer: Optional[threading.Timer] = None
        self._noted = self.trail.notes()
        task.note(**self._noted)

    def hear(self, message: str) -> None:
        self.trail.hear(message)
        self._moved()

    def reach(self, landmark: Optional[str]) -> None:
        self.trail.reach(landmark)
        self._moved()

    def _moved(self) -> None:
        """Past its last landmark, a build may go on for as long as a new process would take to start."""
        if self.trail.notes() == self._noted:
            return
        self._noted = self.trail.notes()
        self.task.note(**self._noted)
        if self.trail.is_far_enough() and self._timer is None:
            if not self.task.restart_seconds:
                self._end_process()
            self._timer = threading.Timer(self.task.restart_seconds, self._end_process)
            self._timer.start()

    def cancel_if_far_enough(self) -> bool:
        """Whether the caller must stop the build. The error that the builder then gives is no failure."""
        if self._timer is None:
            return False
        self.task.note(stopped_early=True)
        return True

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()

    def _end_process(self) -> None:
        self.task.note(stopped_early=True)
        self.task.end(0)


def monitor(trt: Any, progress: PhaseWatch, phases: Dict[str, str]) -> Any:
    """For release 9 and later."""

    class Monitor(trt.IProgressMonitor):
        def phase_start(self, name: str, parent: str, steps: int) -> None:
            progress.reach(phases.get(name))

        def step_complete(self, name: str, step: int) -> bool:
            return not progress.cancel_if_far_enough()

        def phase_finish(self, name: str) -> None:
            pass

    return Monitor()


def selector(trt: Any, progress: PhaseWatch) -> Any:
    """For release 8, which has no monitor. A build ends with an error if it is to use a tactic that does not exist."""

    class Selector(trt.IAlgorithmSelector):
        def select_algorithms(self, context: Any, choices: List[Any]) -> List[int]:
            if progress.cancel_if_far_enough():
                return [len(choices) + 1]
            return []  # which leaves the choice to the builder

        def report_algorithms(self, contexts: List[Any], choices: List[Any]) -> None:
            pass

    return Selector()


def listening_logger(trt: Any, printer: Any, hear: Callable[[str], None]) -> Any:
    """For release 8: it hears every message, and leaves the printing to `printer`."""

    class Listener(trt.ILogger):
        def log(self, severity: Any, message: str) -> None:
            printer.log(severity, message)
            hear(message)

    return Listener()
