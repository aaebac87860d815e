"""Progress and the closing summary on a terminal, or as plain lines anywhere else."""

import os
import time
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from oracles.profile import shape_text
from reducer.report.display import Display, Progress
from reducer.report.escape import printable
from reducer.report.summary import Summary

QUIET_SECONDS = 30  # between plain lines when nothing shrinks
MOST_ORIGINS = 20


class Terminal(Display):
    def __init__(self) -> None:
        self.console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._live: Live | None = None
        self._latest: tuple[Progress, float] | None = None
        self._printed: Progress | None = None
        self._spinner = Spinner("dots")

    def say(self, label: str, text: str = "", style: str = "bold") -> None:
        try:
            self.console.print(Text.assemble((label, style), printable(text, keep="\n")))
        except (OSError, UnicodeError):  # a closed terminal must not cost the result
            self.console.quiet = True

    def builder(self, name: str) -> None:
        self.say("Builder: ", name)

    def note(self, text: str) -> None:
        self.say("Note: ", text)

    def warn(self, text: str) -> None:
        self.say("Warning: ", text, "yellow")

    def failure(self, message: str) -> None:
        self.say("Failure: ", message, "bold red")

    def progress(self, progress: Progress) -> None:
        self._latest = progress, time.monotonic()
        if not self.console.is_terminal:
            last = self._printed
            if last is None or last.nodes != progress.nodes or progress.seconds - last.seconds > QUIET_SECONDS:
                self._printed = progress
                self.say("", str(progress))
        elif self._live is None:
            self._live = Live(console=self.console, get_renderable=self._line, transient=True)
            self._live.start()

    def _line(self) -> Spinner:
        if self._latest:
            progress, since = self._latest
            self._spinner.update(text=Text(str(replace(progress, seconds=progress.seconds + time.monotonic() - since))))
        return self._spinner

    def close(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def summary(self, summary: Summary, folder: Path) -> None:
        place = Path(os.path.relpath(folder)) if folder.is_relative_to(Path.cwd()) else folder
        self.say("\nReduced ", summary.headline + f": {summary.reason}" * bool(summary.reason), "bold green")
        self.say("Failure: ", summary.signature.message)
        if summary.rate:
            self.say("Intermittent: ", f"it showed in {summary.rate[0]} of {summary.rate[1]} builds")
        if not summary.confirmed:
            self.say("Not confirmed: ", "the saved file has not been built in a fresh process", "yellow")
        if summary.text:
            self.say("", "\n" + summary.text)
        report = summary.to_json()
        spans = {
            **report["shapes"],
            **{f"{name} (values)": span for name, span in report["shape_values"].items()},
        }
        origins = [f"{name} was {origin}" for name, origin in summary.origins.items()]
        sections = {
            "Profile (min / opt / max)": [
                f"{name}: {' / '.join(map(shape_text, span.values()))}" for name, span in spans.items()
            ],
            "Flags": report["flags"],
            "What the failure needs": summary.needs,
            "In your model": origins if len(origins) <= MOST_ORIGINS else [f"see {place / 'names.json'}"],
            "Checks": [f"{tool}: {said}" for tool, said in summary.checks.items()]
            + [f"repro.py: {summary.repro}"] * bool(summary.repro),
            "Other releases": [f"{row['builder']}: {row['outcome']}" for row in summary.releases],
            "Other failures met on the way": [
                f"{one['message'][:110]} ({one.get('example', 'too large to keep')})" for one in summary.others
            ],
            "Kept from your model": summary.kept,
        }
        for heading, lines in sections.items():
            if lines:
                self.say(f"{heading}:", "".join(f"\n  {printable(line)}" for line in lines))
        self.say("\nModel: ", str(place / "model.onnx"))
        if summary.no_zip:
            self.say("No zip: ", summary.no_zip, "yellow")
        else:
            self.say("Post: ", str(place / "report.md"))
            self.say("Attach: ", f"{place / 'repro.zip'} ({', '.join(summary.zipped)})")
