"""How a minimization tells of its progress. It writes no file and prints nothing itself."""

from oracles.logs.signature import Signature
from reducer.graph.case import Case
from reducer.report.display import Judged


class Watcher:
    """This one hears nothing."""

    def working(self, title: str, best: Case) -> None:
        """Called before every build."""

    def tried(self, tried: Judged) -> None:
        """A candidate has its verdict."""

    def improved(self, best: Case, failure: Signature) -> None:
        """There is a new best case."""

    def tripped(self, title: str, error: Exception) -> None:
        """A pass raised this."""
