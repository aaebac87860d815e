"""`--debug`: every candidate as it is judged, and at the end a table for each pass."""

import sys
import traceback
from collections import defaultdict

from reducer.report.display import Display, Judged, Progress
from reducer.report.escape import printable
from reducer.report.fix import Decline


class Debugging(Display):
    """Writes to standard error, beside another display."""

    def __init__(self, inner: Display) -> None:
        self.inner = inner
        self.by_pass: defaultdict[str, list[Judged]] = defaultdict(list)

    def say(self, label: str, text: str = "", style: str = "bold") -> None:
        self.inner.say(label, text, style)

    def warn(self, text: str) -> None:
        self.inner.warn(text)

    def progress(self, progress: Progress) -> None:
        self.inner.progress(progress)

    def tried(self, tried: Judged) -> None:
        self.by_pass[tried.maker].append(tried)
        _write(f"debug: {tried.maker}: {tried.edit} ({tried.nodes} nodes): {tried.verdict}, {tried.seconds:.2f} s")

    def declined(self, decline: Decline) -> None:
        _write(f"debug: {decline.rule} declines {decline.node}: {decline.reason}")

    def own_fault(self, culprit: str, error: Exception) -> None:
        self.inner.own_fault(culprit, error)
        _write(f"debug: {culprit} raised:\n{''.join(traceback.format_exception(error))}")

    def close(self) -> None:
        self.inner.close()
        if self.by_pass:
            _write(f"{'pass':36}{'tried':>7}{'accepted':>10}{'seconds':>9}")
        for name, tries in self.by_pass.items():
            accepted, seconds = sum(tried.accepted for tried in tries), sum(tried.seconds for tried in tries)
            _write(f"{name:36}{len(tries):7}{accepted:10}{seconds:9.2f}")


def _write(text: str) -> None:
    print(printable(text, keep="\n"), file=sys.stderr)
