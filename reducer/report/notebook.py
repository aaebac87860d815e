"""Progress and the result in Jupyter."""

import base64
import sys
from typing import Any

from reducer.report.display import Display, Progress
from reducer.report.escape import markup
from reducer.report.summary import Summary

UPDATE_SECONDS = 0.2


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


class Notebook(Display):
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._handle: Any = None
        self._latest: Progress | None = None
        self._shown = 0.0

    def builder(self, name: str) -> None:
        self._add(f"Builder: {name}")

    def note(self, text: str) -> None:
        self._add(f"Note: {text}")

    def warn(self, text: str) -> None:
        self._add(f"Warning: {text}")

    def failure(self, message: str) -> None:
        self._add(f"Failure: {message}")

    def progress(self, progress: Progress) -> None:
        earlier, self._latest = self._latest, progress
        if earlier is None or earlier.nodes != progress.nodes or progress.seconds - self._shown > UPDATE_SECONDS:
            self._shown = progress.seconds
            self._show()

    def close(self) -> None:
        self._latest = None
        self._show()

    def _add(self, line: str) -> None:
        self._lines.append(line)
        self._show()

    def _show(self) -> None:
        from IPython.display import display

        text = {"text/plain": "\n".join([*self._lines, str(self._latest or "")]).rstrip()}
        if self._handle is None:
            self._handle = display(text, raw=True, display_id=True)
        else:
            self._handle.update(text, raw=True)


def summary_html(summary: Summary) -> str:
    def listed(heading: str, lines: list[str]) -> str:
        def coded(line: str) -> str:
            return "".join(
                f"<code>{part}</code>" if at % 2 else part for at, part in enumerate(markup(line).split("`"))
            )

        return f"<b>{heading}</b><ul>{''.join(f'<li>{coded(line)}</li>' for line in lines)}</ul>" if lines else ""

    closing = f"No zip: {summary.no_zip}." if summary.no_zip else f"repro.zip holds {', '.join(summary.zipped)}."
    image = base64.b64encode(summary.picture.encode()).decode()
    return "".join(
        [
            f"<div><p><b>Reduced {markup(summary.headline)}</b> {markup(summary.reason)}</p>",
            f'<pre style="white-space: pre-wrap">{markup(summary.signature.message)}</pre>',
            f'<p><img alt="The reduced graph" src="data:image/svg+xml;base64,{image}"></p>' if image else "",
            listed("What the failure needs", summary.needs),
            listed(
                "In your model",
                [f"`{name}` was `{origin}`" for name, origin in list(summary.origins.items())[:20]],
            ),
            listed("Kept from your model", summary.kept),
            f"<p>{markup(closing)}</p></div>",
        ]
    )
