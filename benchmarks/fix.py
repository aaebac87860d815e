"""Run a corpus through `reduce --fix` and through the usual simplifiers, and judge all alike.

    python benchmarks/fix.py CORPUS OUT [--release 1.6=DIR ...] [--only CASE ...] [--tools TOOL ...] [--no-rules]

CORPUS holds `judge.py`, `judge_fix.py`, `judge_split.py` and one folder for each case.
OUT gets fix.json, fix.md and each run's folder. Results already in OUT are kept unless this run replaces them, and a
run resumes from its folder. With `--no-rules`, `reduce` has no rewrite to try, which shows what splitting does alone.
"""

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import onnx

MODEL, RESULT = "model.onnx", "result.onnx"
POLYGRAPHY = str(Path(sys.executable).with_name("polygraphy"))
PEERS = {
    "constant folding": [POLYGRAPHY, "surgeon", "sanitize", MODEL, "--fold-constants", "-o", RESULT],
    "onnxslim": [sys.executable, "-m", "onnxslim", MODEL, RESULT],
    "onnx-simplifier": [sys.executable, "-m", "onnxsim", MODEL, RESULT],
}
WITHOUT_RULES = str(Path(__file__).resolve().with_name("without_rules.py"))
PEER_SECONDS = 300
JUDGE_SECONDS = 900
HANG_SECONDS = 120  # a build of a model that is known to hang
# What a case with this key may not give up. No case may give up its profile.
HELD_BY_THE_JUDGE = {"most_memory": "cost", "int8_products": "precision"}


def run(
    command: list[str], work: Path, env: dict[str, str], seconds: float | None = None, path: Path | None = None
) -> tuple[int | None, str]:
    """The exit status, or None if the time ran out, and the output, which is also kept at `path`."""
    with path.open("w+", errors="replace") if path else tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(command, cwd=work, env=env, stdout=log, stderr=log, start_new_session=True)
        try:
            status: int | None = process.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, 9)
                process.wait()
        log.seek(0)
        return status, log.read()


def _said(output: str) -> dict[str, Any]:
    """A judge's findings; empty if it crashed."""
    return next((json.loads(line) for line in output.splitlines() if line.startswith("{")), {})


class Trial:
    def __init__(self, case: Path, work: Path, out: Path, releases: dict[str, str], has_rules: bool = True) -> None:
        self.case, self.work, self.out = case, work, out
        self.reduce = [sys.executable, *(["-m", "reducer"] if has_rules else [WITHOUT_RULES])]
        self.facts = json.loads((case / "case.json").read_text())
        self.env = dict(os.environ, ORT_DISABLE_TELEMETRY="1")
        if self.facts["release"] in releases:
            paths = [releases[self.facts["release"]], os.environ.get("PYTHONPATH")]
            self.env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        unpack = [sys.executable, str(case.parent / "judge.py"), "unpack", str(case), str(work)]
        self.arguments = shlex.split(subprocess.check_output(unpack, text=True))

    def run(self, command: list[str], seconds: float | None = None, path: Path | None = None) -> tuple[int | None, str]:
        return run(command, self.work, self.env, seconds, path)

    def judge(self, name: str, result: Path, seconds: float = JUDGE_SECONDS) -> tuple[int | None, str]:
        """Runs the corpus's judge of this name."""
        return self.run([sys.executable, str(self.case.parent / f"{name}.py"), str(self.case), str(result)], seconds)

    def passes(self, model: Path, seconds: float = JUDGE_SECONDS) -> bool:
        return self.judge("judge_fix", model, seconds)[0] == 0

    def cannot_tell(self, output: str) -> bool:
        """The judge can't load an original that is invalid, nor compare the draws of Multinomial with other draws."""
        said = _said(output)
        if not said:
            return not self.facts["valid"]
        draws = any(node.op_type == "Multinomial" for node in onnx.load(self.work / MODEL).graph.node)
        return draws and all(said[key] for key in ("builds", "same_interface", "valid", "deployable"))

    def judged_split(self, folder: Path, split: dict[str, Any] | None) -> dict[str, Any] | None:
        if not split or not split["is_checked"]:
            return None
        status, output = self.judge("judge_split", folder / "split")
        said = _said(output) or {"wrong": [output[-300:]]}
        return {
            "verdict": "passes" if status == 0 else "WRONG" if said["wrong"] else "too few products",
            "parts": len(split["parts"]),
            "share": split["share"],
            "bytes": split["crossing_bytes"],
            "rules": [change["rule"] for change in split["changes"]],
            "engines": split["comparison"],
            "judge": said,
        }

    def peer(self, name: str) -> dict[str, Any]:
        (self.work / RESULT).unlink(missing_ok=True)
        self.run(PEERS[name], PEER_SECONDS)
        if not (self.work / RESULT).exists():
            return {"verdict": "no model"}
        seconds = HANG_SECONDS if self.facts["signal"] == "TIMEOUT" else JUDGE_SECONDS
        return {"verdict": "cured" if self.passes(self.work / RESULT, seconds) else "no"}

    def ours(self) -> dict[str, Any]:
        """With no option first. If that names a concession, once more with it."""
        fix, row = self.fix([])
        named = [way["allow"] for way in fix["other_ways"] if way["allow"]]
        barred = {"narrower-profile", *(kind for key, kind in HELD_BY_THE_JUDGE.items() if key in self.facts)}
        if fix["status"] == "none" and named and barred.isdisjoint(named[0]):
            _, row = self.fix(["--allow", ",".join(named[0])])
        return {**row, "named": named[0] if named and fix["status"] == "none" else []}

    def fix(self, options: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
        folder = self.out.resolve() / self.case.name
        log = self.out / f"{self.case.name}{'-allowed' if options else ''}.log"
        status, output = self.run([*self.reduce, *self.arguments, "--fix", *options, "-o", str(folder)], path=log)
        if status not in (0, 4):
            sys.exit(f"reduce ended with status {status} on {self.case.name}:\n{output[-2000:]}")
        report = json.loads((folder / "report.json").read_text())
        fix, verdict, said = report["fix"], "no", ""
        if fix["status"] == "fixed":
            status, said = self.judge("judge_fix", folder / fix["model"])
            verdict = "cured" if status == 0 else "not judged" if self.cannot_tell(said) else "WRONG"
        return fix, {
            "verdict": verdict,
            "rules": [f"{change['rule']} ×{len(change['nodes'])}" for change in fix["changes"]],
            "reduction": report["builds"] - fix["builds"],
            "builds": report["builds"],
            "cost": fix["cost"],
            "judge": said[-600:],
            "split": self.judged_split(folder, fix["split"]),
            "no_split": fix["no_split"],
        }


def table(results: dict[str, dict[str, Any]]) -> str:
    lines = [
        f"| Case | Known cure | `--fix` | Rules × nodes | Builds: reduction | in all | {' | '.join(PEERS)} |",
        f"|---|---|---|---|--:|--:|{'---|' * len(PEERS)}",
    ]
    for name, row in sorted(results.items()):
        ours = row.get("reduce", {})
        verdict = ours.get("verdict", "")
        if ours.get("named"):
            verdict = f"{verdict}{' with' if verdict == 'cured' else '; names'} `{','.join(ours['named'])}`"
        cells = [
            name,
            row["known"],
            verdict,
            ", ".join(ours.get("rules", ())),
            ours.get("reduction"),
            ours.get("builds"),
        ]
        cells += [row.get(peer, {}).get("verdict") for peer in PEERS]
        lines.append(f"| {' | '.join('' if cell is None else str(cell) for cell in cells)} |")
    counts = []
    for tool in ("reduce", *PEERS):
        verdicts = [row[tool]["verdict"] for row in results.values() if tool in row]
        counts.append(f"{tool} {verdicts.count('cured')} of {len(verdicts)}")
    ratios = [row["reduce"]["builds"] / row["reduce"]["reduction"] for row in results.values() if "reduce" in row]
    median = f" Median builds in all, over those of the reduction: {statistics.median(ratios):.2f}." if ratios else ""
    return "\n".join([*lines, "", f"Cured: {'; '.join(counts)}.{median}", ""])


def table_of_splits(results: dict[str, dict[str, Any]]) -> str:
    """Of the cases for which one was looked for."""
    lines = [
        "| Case | Split | Parts | Arithmetic in TensorRT | Bytes that cross | Rules |",
        "|---|---|--:|--:|--:|---|",
    ]
    rows = {name: row["reduce"] for name, row in sorted(results.items()) if "reduce" in row}
    for name, row in rows.items():
        if split := row.get("split"):
            figures = f"{split['parts']} | {split['share']:.1%} | {split['bytes']:,}"
            lines.append(f"| {name} | {split['verdict']} | {figures} | {', '.join(split['rules'])} |")
        elif row.get("no_split"):
            lines.append(f"| {name} | none: {row['no_split']} | | | | |")
    passing = [split["parts"] for row in rows.values() if (split := row.get("split")) and split["verdict"] == "passes"]
    median = f", in a median of {statistics.median(passing):g} parts" if passing else ""
    return "\n".join([*lines, "", f"{len(passing)} of {len(lines) - 2} pass{median}.", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--release", action="append", default=[], metavar="RELEASE=DIR")
    parser.add_argument("--only", nargs="+", metavar="CASE")
    parser.add_argument("--tools", nargs="+", choices=["reduce", *PEERS], default=["reduce", *PEERS])
    parser.add_argument("--no-rules", action="store_true")
    options = parser.parse_args()
    facts = {path.parent: json.loads(path.read_text()) for path in sorted(options.corpus.resolve().glob("*/case.json"))}
    failing = {case.name: case for case, known in facts.items() if known["stage"]}
    if unknown := set(options.only or ()) - set(failing):
        parser.error(f"no failing case is called {', '.join(sorted(unknown))}")
    options.out.mkdir(parents=True, exist_ok=True)
    saved = options.out / "fix.json"
    releases = dict(item.split("=", 1) for item in options.release)
    for name in options.only or failing:
        work = Path(tempfile.mkdtemp(prefix="fix-benchmark-"))
        try:
            trial = Trial(failing[name], work, options.out, releases, not options.no_rules)
            row = {tool: trial.ours() if tool == "reduce" else trial.peer(tool) for tool in options.tools}
        finally:
            shutil.rmtree(work)
        print(name, {tool: {x: y for x, y in found.items() if x != "cost"} for tool, found in row.items()}, flush=True)
        results = json.loads(saved.read_text()) if saved.exists() else {}
        results[name] = {**results.get(name, {}), "known": trial.facts.get("cure", {}).get("guarantee", "none"), **row}
        saved.write_text(json.dumps(results, indent=1))
        (options.out / "fix.md").write_text(f"{table(results)}\n{table_of_splits(results)}", "utf-8")


if __name__ == "__main__":
    main()
