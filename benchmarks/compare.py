"""Reduce wrong results with `reduce --compare` and with `polygraphy debug reduce`, and judge both alike.

    python benchmarks/compare.py CASES [--release 1.22.1=DIR ...] [--limit SECONDS] [--only NAME ...]

CASES holds `judge.py` and one folder for each case. Prints a table in Markdown.
"""

import argparse
import json
import lzma
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from corpus import TOOLS, supervise
from polygraphy.json import save_json

from reducer.graph.walk import count_nodes, real_inputs

HERE = Path(__file__).absolute().parent
HALF_ENGINE = HERE.parent / "tests" / "standins" / "engine"


@dataclass(frozen=True)
class Outcome:
    nodes: int
    runs: int
    same_bug: bool
    note: str = ""

    def __str__(self) -> str:
        return f"{self.nodes} | {self.runs}{self.note} | {'yes' if self.same_bug else 'no'}"


class Trial:
    def __init__(self, case: Path, work: Path, releases: dict[str, str], limit: float) -> None:
        self.case, self.work, self.limit = case, work, limit
        self.facts = json.loads((case / "case.json").read_text())
        (work / "model.onnx").write_bytes(lzma.decompress((case / "model.onnx.xz").read_bytes()))
        path = releases.get(self.facts["onnxruntime"], "") if self.facts["optimizer"] else str(HALF_ENGINE)
        self.env = {**os.environ, "PYTHONPATH": path, "ORT_DISABLE_TELEMETRY": "1"}

    def reduce(self, *words: str) -> dict[str, Any]:
        tolerance = ["--rtol", str(self.facts["rtol"]), "--atol", str(self.facts["atol"])]
        command = [str(TOOLS / "reduce"), "model.onnx", "--compare", "--inputs", str(self.case / "inputs.npz")]
        supervise([*command, *tolerance, *words, "-o", "ours"], self.work, self.env, 10 * self.limit)
        return dict(json.loads((self.work / "ours" / "report.json").read_text()))

    def ours(self) -> Outcome:
        report = self.reduce("--builder", "onnxruntime")
        return Outcome(report["nodes"], report["builds"], self._judged(self.work / "ours"))

    def polygraphy(self) -> Outcome:
        """As its guide says, with every tensor's values recorded beforehand. Bisect, and then go on linearly."""
        folder = self.work / "theirs"
        folder.mkdir()
        check = [sys.executable, str(HERE / "compare_check.py"), str(self.case)]
        subprocess.run([*check, "record", "../model.onnx"], cwd=folder, env=self.env, check=True)
        save_json([dict(np.load(folder / "tensors.npz"))], str(folder / "tensors.json"))
        model, end, in_time = self.work / "model.onnx", time.monotonic() + self.limit, True
        for mode in ("bisect", "linear"):
            command = [str(TOOLS / "polygraphy"), "debug", "reduce", str(model), "--mode", mode, "-o", f"{mode}.onnx"]
            command += ["--load-inputs", "tensors.json", "--check", *check, "check", "polygraphy_debug.onnx"]
            in_time = in_time and supervise(command, folder, self.env, end - time.monotonic())[0]
            model = next((path for path in (folder / f"{mode}.onnx", folder / "smallest.onnx") if path.exists()), model)
        result, tensors = onnx.load(model), np.load(folder / "tensors.npz")
        onnx.save(result, folder / "model.onnx")
        np.savez(folder / "inputs.npz", **{value.name: tensors[value.name] for value in real_inputs(result.graph)})
        runs = len((folder / "runs.txt").read_text().splitlines())
        return Outcome(count_nodes(result), runs, self._judged(folder), "" if in_time else ", stopped")

    def _judged(self, folder: Path) -> bool:
        command = [sys.executable, str(self.case.parent / "judge.py"), str(self.case), str(folder)]
        return subprocess.run(command, env=self.env, capture_output=True).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--release", action="append", default=[], help="where another onnxruntime is installed")
    parser.add_argument("--limit", type=float, default=120, help="seconds for Polygraphy on each case")
    parser.add_argument("--only", nargs="+", help="the cases to run")
    arguments = parser.parse_args()
    releases = {release: os.path.abspath(path) for release, path in (one.split("=", 1) for one in arguments.release)}
    pairs, halves = [], []
    print("| Case | Nodes | Best known | reduce: nodes | runs | same bug | Polygraphy: nodes | runs | same bug |")
    print("|---" * 9 + "|")
    for case in sorted(path.parent for path in arguments.cases.absolute().glob("*/case.json")):
        if arguments.only and case.name not in arguments.only:
            continue
        with tempfile.TemporaryDirectory() as work:
            trial = Trial(case, Path(work), releases, arguments.limit)
            start = f"| {case.name} | {trial.facts['nodes']} |"
            if trial.facts["optimizer"]:
                pairs.append((trial.ours(), trial.polygraphy()))
                print(f"{start} {trial.facts['best_known']} | {pairs[-1][0]} | {pairs[-1][1]} |", flush=True)
            else:
                report = trial.reduce("--fp16", "--fix")
                fix = report["fix"]
                cure = ", ".join(f"{one['rule']} ×{len(one['nodes'])}" for one in fix["changes"]) or "no fix"
                halves.append(
                    f"{start} {report['nodes']} | {report['builds'] - fix['builds']} | {cure} | {fix['builds']} |"
                )
    if pairs:
        ours, theirs = (statistics.median(one.runs for one in side) for side in zip(*pairs))
        print(f"| median | | | | {ours:g} | | | {theirs:g} | |")
    print("\n| Case | Nodes | Reduced to | Runs | Cure | Runs for the fix |", "|---" * 6 + "|", *halves, sep="\n")


if __name__ == "__main__":
    main()
