"""Run `reduce --fix` or a peer on one case, and have the result judged."""

import json
import os
import shutil
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.fix import MODEL, PEER_SECONDS, PEERS, RESULT, run
from benchmarks.zoo.builder import Builder
from benchmarks.zoo.case import Case
from benchmarks.zoo.judge.results import Judge
from benchmarks.zoo.judge.verdict import Judgement, Verdict

REDUCE = "reduce"
TOOLS = (REDUCE, *PEERS)
OVERTIME_SECONDS = 600  # `reduce` checks and saves its result after the budget has run out


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    why: str
    seconds: float
    notes: tuple[str, ...] = ()  # what `reduce` says of its rules, and of what still blocks


@dataclass(frozen=True)
class Trial:
    case: Case
    tool: str
    builder: Builder
    out: Path
    budget: float

    @property
    def work(self) -> Path:
        return self.out / self.case.recipe.name / self.tool.replace(" ", "-")

    def outcome(self) -> Outcome:
        """A tool that has run to its end in this folder is not run again."""
        ended = self.work / "ended.json"
        if not ended.exists():
            ended.write_text(json.dumps(self.run_tool()))
        status, seconds = json.loads(ended.read_text())
        judge = Judge(self.case, self.builder, self.work / "judge.log", is_peer=self.tool != REDUCE)
        if self.tool == REDUCE and status in (0, 4):
            fix = json.loads((self.work / "reduced" / "report.json").read_text())["fix"]
            judgement = best_of(fix, self.work / "reduced", judge)
            return Outcome(judgement.verdict, judgement.why, seconds, notes_on(fix))
        if (self.work / RESULT).exists():
            judgement = judge.fix(self.work / RESULT)
            return Outcome(judgement.verdict, judgement.why, seconds)
        why = "it ran out of time" if status is None else f"it ended with status {status} and no model"
        return Outcome(Verdict.NONE, why, seconds)

    def run_tool(self) -> tuple[int | None, float]:
        self.work.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self.case.model, self.work / MODEL)
        if self.tool == REDUCE:
            options = ["--fix", "--builder", self.builder.module, "--budget", f"{self.budget:g}", "-o", "reduced"]
            command = [sys.executable, "-m", "reducer", MODEL, *self.case.arguments(), *options]
            limit = self.budget + OVERTIME_SECONDS
        else:
            command, limit = PEERS[self.tool], PEER_SECONDS
        start = time.monotonic()
        status, _ = run(command, self.work, dict(os.environ), limit, self.work / "output.log")
        (self.work / MODEL).unlink()
        return status, round(time.monotonic() - start, 1)


def best_of(fix: dict[str, Any], folder: Path, judge: Judge) -> Judgement:
    """A split counts where there is no cure. A wrong one is reported even beside a cure."""
    whole = judge.fix(folder / fix["model"], tuple(fix["flags"])) if fix["status"] == "fixed" else None
    parts = judge.split(folder / "split") if fix["split"] and fix["split"]["is_checked"] else None
    judgements = [judgement for judgement in (whole, parts) if judgement]
    order = [Verdict.WRONG, Verdict.CURED, Verdict.NOT_JUDGED, Verdict.SPLIT, Verdict.NONE]
    nothing = Judgement(Verdict.NONE, fix["no_split"] or "no fix and no split")
    best = min(judgements, key=lambda judgement: order.index(judgement.verdict), default=nothing)
    return replace(best, why=f"the fix: {whole.why}; the split: {parts.why}") if whole and parts else best


def notes_on(fix: dict[str, Any]) -> tuple[str, ...]:
    notes = [f"{change['rule']} ×{len(change['nodes'])}" for change in fix["changes"]]
    if fix["status"] == "unchecked":
        notes.append("a model builds, but is unchecked")
    notes += [f"would need {', '.join(way['allow'])}" for way in fix["other_ways"] if way["allow"]]
    for blocker in fix["blockers"]:
        operators = ", ".join(dict.fromkeys(blocker["operators"]))
        notes.append(f"blocked at {operators}: {blocker['signature']['message'][:100]}")
    if fix["stopped"]:
        notes.append(f"stopped: {fix['stopped']}")
    return tuple(notes)
