"""How a stage tells of its progress. The default shows only warnings, and saves nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from oracles.logs.signature import Signature
from reducer.graph.case import Case
from reducer.report.display import Display, Progress


@dataclass(frozen=True)
class Watcher:
    display: Display = field(default_factory=Display)
    spent: Callable[[], tuple[int, float]] = lambda: (0, 0.0)  # the builds and the seconds so far
    improved: Callable[[Case, Signature], None] = lambda case, failure: None  # gets each new best case
    purpose: str = ""  # put before each title
    _told: set[str] = field(default_factory=set)

    def during(self, purpose: str) -> "Watcher":
        return replace(self, purpose=purpose)

    def working(self, title: str, case: Case) -> None:
        """Called before every build."""
        step = f"{self.purpose}: {title}" if self.purpose else title
        self.display.progress(Progress(step, case.nodes, *self.spent()))

    def note(self, text: str) -> None:
        if self._is_news(text):
            self.display.note(text)

    def own_fault(self, culprit: str, error: Exception) -> None:
        if self._is_news(culprit):
            self.display.own_fault(culprit, error)

    def _is_news(self, subject: str) -> bool:
        is_news = subject not in self._told
        self._told.add(subject)
        return is_news
