"""Progress and the result in Jupyter."""

import base64
import sys
from pathlib import Path
from typing import Any

from reducer.report import error_plot
from reducer.report.data import Report
from reducer.report.display import Display, Progress
from reducer.report.outcomes import outcomes
from reducer.report.templating import render_template
from reducer.report.wording import inventory_lines

UPDATE_SECONDS = 0.2
MOST_ORIGINS = 20


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


class Notebook(Display):
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._handle: Any = None
        self._latest: Progress | None = None
        self._shown = 0.0

    def say(self, label: str, text: str = "", style: str = "bold") -> None:
        self._lines.append(label + text)
        self._show()

    def warn(self, text: str) -> None:
        self.say("Warning: ", text)

    def progress(self, progress: Progress) -> None:
        earlier, self._latest = self._latest, progress
        if earlier is None or earlier.nodes != progress.nodes or progress.seconds - self._shown > UPDATE_SECONDS:
            self._shown = progress.seconds
            self._show()

    def close(self) -> None:
        self._latest = None
        self._show()

    def _show(self) -> None:
        from IPython.display import display

        text = {"text/plain": "\n".join([*self._lines, str(self._latest or "")]).rstrip()}
        if self._handle is None:
            self._handle = display(text, raw=True, display_id=True)
        else:
            self._handle.update(text, raw=True)


def summary_html(report: Report) -> str:
    plot = error_plot.draw(report.compared, report.original_nodes) if report.compared else ""
    return render_template(
        "notebook.html",
        report=report,
        image=base64.b64encode(report.explanation.picture.encode()).decode(),
        plot=base64.b64encode(plot.encode()).decode(),
        origins=[f"`{name}` was `{origin}`" for name, origin in report.in_users_model[:MOST_ORIGINS]],
        inventory=inventory_lines(report.inventory) if report.inventory else [],
        outcomes=outcomes(report.fix, Path()) if report.fix else [],
    )
