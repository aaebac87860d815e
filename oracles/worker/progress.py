"""Follow a build through TensorRT's Python API, and end it at a landmark."""

from typing import Any, Dict, List, Optional

from .task import Task


class PhaseWatch:
    def __init__(self, task: Task, stop_at: List[str]) -> None:
        self.task, self.stop_at = task, stop_at
        self.reached: List[str] = []
        task.note(reached=self.reached)

    def reach(self, landmark: Optional[str]) -> None:
        if landmark and landmark not in self.reached:
            self.reached.append(landmark)
            self.task.note(reached=self.reached, stopped_early=landmark in self.stop_at)
            if landmark in self.stop_at:
                self.task.end(0)  # cancelling would log an error, and can take as long as the step


def monitor(trt: Any, progress: PhaseWatch, phases: Dict[str, str]) -> Any:
    """For release 9 and later."""

    class Monitor(trt.IProgressMonitor):
        def phase_start(self, name: str, parent: str, steps: int) -> None:
            progress.reach(phases.get(name))

        def step_complete(self, name: str, step: int) -> bool:
            return True

        def phase_finish(self, name: str) -> None:
            pass

    return Monitor()


def listening_logger(trt: Any, printer: Any, progress: PhaseWatch, texts: Dict[str, str]) -> Any:
    """For earlier releases: it hears every message, and leaves the printing to `printer`."""

    class Listener(trt.ILogger):
        def log(self, severity: Any, message: str) -> None:
            printer.log(severity, message)
            for text, landmark in texts.items():
                if text in message:
                    progress.reach(landmark)

    return Listener()
