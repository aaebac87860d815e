"""The outcomes of one try at a batch, as results.json and results.md."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.fix import PEERS
from benchmarks.zoo.judge.verdict import Verdict
from benchmarks.zoo.trial import REDUCE, TOOLS, Outcome, Trial


class Scoreboard:
    def __init__(self, out: Path) -> None:
        self.path = out / "results.json"
        self.rows: dict[str, dict[str, Any]] = json.loads(self.path.read_text()) if self.path.exists() else {}

    def has(self, trial: Trial) -> bool:
        return trial.tool in self.rows.get(trial.case.recipe.name, {})

    def record(self, trial: Trial, outcome: Outcome) -> None:
        case = trial.case
        facts = {"recipe": str(case.recipe), "release": case.release, "cause": case.cause}
        row = self.rows.setdefault(case.recipe.name, facts)
        row[trial.tool] = asdict(outcome) | {"verdict": outcome.verdict.value}
        draft = self.path.with_suffix(".draft")  # so that a kill cannot lose the earlier rows
        draft.write_text(json.dumps(self.rows, indent=1))
        draft.replace(self.path)
        self.path.with_suffix(".md").write_text(f"{self.table()}\n\n{self.totals()}\n", "utf-8")

    def verdicts(self, tool: str) -> Counter[Verdict]:
        return Counter(Verdict(row[tool]["verdict"]) for row in self.rows.values() if tool in row)

    def table(self) -> str:
        lines = []
        for name, row in sorted(self.rows.items()):
            verdict, *of_peers = (row[tool]["verdict"] if tool in row else "" for tool in TOOLS)
            ours = row.get(REDUCE)
            details = [f"{ours['seconds']:.0f}", "; ".join([ours["why"], *ours["notes"]])] if ours else ["", ""]
            lines.append([name, row["recipe"], row["cause"][:100], verdict, *details, *of_peers])
        return markdown(["Case", "Export", "Cause", "`--fix`", "Seconds", "Details", *PEERS], lines)

    def totals(self) -> str:
        counts = {tool: self.verdicts(tool) for tool in TOOLS}
        lines = [[tool, *(str(found[verdict]) for verdict in Verdict)] for tool, found in counts.items() if found]
        return markdown(["Tool", *(verdict.value for verdict in Verdict)], lines)


def markdown(header: list[str], lines: list[list[str]]) -> str:
    rows = [[" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
