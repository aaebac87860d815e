"""Progress and the closing summary on a terminal, or as plain lines anywhere else."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from reducer.report.check import CheckReport
from reducer.report.comparison import PLOT_FILE, inputs_file
from reducer.report.data import Report
from reducer.report.display import Display, Progress
from reducer.report.escape import printable
from reducer.report.next_steps import next_steps
from reducer.report.outcomes import outcomes
from reducer.report.wording import inventory_lines, model_text, profile_rows

QUIET_SECONDS = 30  # between plain lines when nothing shrinks
MOST_ORIGINS = 30


class Unbreakable(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit, and `| head` must not cost the result."""
        self.quiet = True


class Terminal(Display):
    def __init__(self) -> None:
        self.console = Unbreakable(highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._live: Live | None = None
        self._latest: tuple[Progress, float] | None = None
        self._printed: Progress | None = None
        self._spinner = Spinner("dots")

    def say(self, label: str, text: str = "", style: str = "bold") -> None:
        try:
            self.console.print(Text.assemble((label, style), printable(text, keep="\n")))
        except (OSError, UnicodeError):  # a closed terminal must not cost the result
            self.console.quiet = True

    def warn(self, text: str) -> None:
        self.say("Warning: ", text, "yellow")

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

    def next_steps(self, report: Report, folder: Path) -> None:
        self.say("\nNext: ", "\n      ".join(next_steps(report, _shown(folder))), "bold cyan")

    def summary(self, report: Report, folder: Path) -> None:
        place = _shown(folder)
        self.say("\nReduced ", ": ".join(filter(None, [report.headline, report.reason])), "bold green")
        self.say("Failure: ", report.signature.message)
        blame = report.explanation.blame
        self.say("Blame: ", f"{blame.verdict_with_advice}: {blame.why}")
        if report.rate:
            self.say("Intermittent: ", f"it showed in {report.rate[0]} of {report.rate[1]} builds")
        if not report.confirmed:
            self.say("Not confirmed: ", "the saved file has not been built in a fresh process", "yellow")
        if text := model_text(report.model):
            self.say("", "\n" + text)
        for heading, lines in _sections(report, place).items():
            self.section(heading, lines)
        self.say("\nModel: ", str(place / report.model_file))
        if report.case.sample:
            self.say("Inputs: ", str(place / inputs_file(report.model_file)))
        if report.no_zip:
            self.say("No zip: ", report.no_zip, "yellow")
        else:
            post, attach = ("Post: ", "Attach: ") if blame.on == "builder" else ("Report: ", "Zip: ")
            self.say(post, str(place / "report.md"))
            self.say(attach, f"{place / 'repro.zip'} ({', '.join(report.zipped)})")

    def inventory(self, report: Report) -> None:
        if report.inventory:
            self.section("\nEvery failure", inventory_lines(report.inventory))

    def fix(self, report: Report, folder: Path) -> None:
        if report.fix:
            for told in outcomes(report.fix, _shown(folder)):
                self.say(f"\n{told.label}: ", told.text, "bold green" if told.is_good else "bold yellow")
                for heading, lines in told.sections.items():
                    self.section(heading, lines)

    def inherited(self, places: Sequence[str], folder: Path) -> None:
        for place in places:
            self.warn(f"{_shown(folder) / place} is from an earlier run, and this one has not checked it")

    def check(self, report: CheckReport) -> None:
        label, rest = report.headline
        self.say(f"\n{label}: ", rest, "bold green" if report.passed else "bold red")
        for heading, lines in report.sections.items():
            self.section(heading, lines)

    def section(self, heading: str, lines: Sequence[str]) -> None:
        if lines:
            self.say(f"{heading}:", "".join(f"\n  {printable(line)}" for line in lines))


def _shown(folder: Path) -> Path:
    return Path(os.path.relpath(folder)) if folder.is_relative_to(Path.cwd()) else folder


def _sections(report: Report, place: Path) -> dict[str, Sequence[str]]:
    explanation = report.explanation
    origins = [f"{name} was {origin}" for name, origin in report.in_users_model]
    checks = [f"{tool}: {said}" for tool, said in explanation.checks.items()]
    if report.repro and report.repro.shown:
        checks.append(f"repro.py: {report.repro.shown}")
    return {
        **(report.compared.sections(str(place / PLOT_FILE)) if report.compared else {}),
        "Profile (min / opt / max)": [f"{name}{remark}: {points}" for name, remark, points in profile_rows(report)],
        "Flags": list(map(str, report.case.flags)),
        "What the failure needs": explanation.needs,
        "In your model": origins if len(origins) <= MOST_ORIGINS else [f"see `origins` in {place / 'report.json'}"],
        "Checks": checks,
        "Other releases": list(map(str, explanation.releases)),
        "Other failures met on the way": [
            f"{other.signature.message[:110]} ({other.example or 'too large to keep'})" for other in explanation.others
        ],
        "Kept from your model": report.kept,
    }
