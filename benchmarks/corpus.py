"""Run a corpus through `reduce`, through an earlier release and through `polygraphy debug reduce`, and judge all alike.

    python benchmarks/corpus.py CORPUS OUT [--release 1.6=DIR ...] [--baseline REDUCE] [--limit SECONDS] [--parallel N]

CORPUS holds `judge.py` and one folder for each case. The tools run on a case back to back. OUT gets corpus.md,
corpus.svg, and a JSON file for each case. A case that has one is not measured again.
"""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import onnx
import psutil
from corpus_report import write_report

from reducer.graph.walk import count_nodes

TOOLS = Path(sys.executable).parent


@dataclass
class Outcome:
    nodes: int
    bytes: int
    builds: int
    seconds: float
    survived: bool  # the judge saw the same failure, in a model no less valid
    progress: list[tuple[float, int, int]]  # seconds, builds, nodes
    note: str = ""
    peak_memory: int = 0
    building_seconds: float = 0


def supervise(command: list[str], folder: Path, env: dict[str, str], limit: float) -> tuple[bool, int]:
    """Whether it ended in time, and the peak memory of all its processes together."""
    with (folder / "log.txt").open("a") as log:
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log, start_new_session=True)
    end, peak = time.monotonic() + limit, 0
    while process.poll() is None and time.monotonic() < end:
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(process.pid)
            peak = max(peak, sum(one.memory_info().rss for one in [root, *root.children(recursive=True)]))
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.2)
    in_time = process.poll() is not None
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    return in_time, peak


class Trial:
    module, python = "tensorrt_rtx", sys.executable  # the builder, and an interpreter that has it

    def __init__(self, case: Path, work: Path, releases: dict[str, str], limit: float) -> None:
        self.case, self.work, self.limit = case, work, limit
        self.facts = json.loads((case / "case.json").read_text())
        self.env = dict(os.environ, ORT_DISABLE_TELEMETRY="1")
        if self.facts["release"] in releases:
            self.env["PYTHONPATH"] = releases[self.facts["release"]]
        self.arguments = shlex.split(self._judge("unpack", work).stdout)

    def _judge(self, verb: str, folder: Path) -> "subprocess.CompletedProcess[str]":
        command = [sys.executable, str(self.case.parent / "judge.py"), verb, str(self.case), str(folder)]
        return subprocess.run(command, env=self.env, capture_output=True, text=True)

    def is_sound(self, out: Path) -> bool:
        """Whether a result fails as the case does, and is no less valid."""
        return self._judge("check", out).returncode == 0

    def fails_alike(self, out: Path) -> bool:
        return bool(json.loads(self._judge("check", out).stdout or "{}").get("same_failure"))

    def bare_build(self, folder: Path, model: Path, ranges: dict[str, Any]) -> list[str]:
        """The command of a check that runs in this folder."""
        (folder / "keep").mkdir(parents=True)
        (folder / "case.json").write_text(json.dumps({**self.facts, "module": self.module, "ranges": ranges}))
        return [self.python, str(Path(__file__).absolute().with_name("bare_build.py")), "case.json", str(model), "keep"]

    def ours(self, reduce: str, name: str, limit: float = 3600) -> Outcome:
        out, started = self.work / name, time.time()
        _, peak = supervise([reduce, *self.arguments, "-o", str(out), "-j", "1"], self.work, self.env, limit)
        seconds, report = time.time() - started, json.loads((out / "report.json").read_text())
        progress = [(step["seconds"], step["builds"], step["nodes"]) for step in report["progress"]]
        survived = name == "baseline" or self.is_sound(out)
        sizes = report["nodes"], report["bytes"], report["builds"]
        return Outcome(*sizes, seconds, survived, progress, report["status"], peak, report.get("building_seconds", 0))

    def polygraphy(self, frozen: bool, modes: tuple[str, ...] = ("bisect", "linear")) -> Outcome:
        """Bisect, then go on linearly from the best model. That one counts even if the tool then dies or is stopped."""
        folder = self.work / f"polygraphy-{frozen}"
        keep, model = folder / "keep", self.work / "model.onnx"
        ranges = self._ranges()
        check = self.bare_build(folder, Path("polygraphy_debug.onnx"), ranges)
        shapes = [f"{name}:{points[1]}".replace(" ", "") for name, points in ranges["inputs"].items() if frozen]
        started, in_time = time.time(), True
        for mode in modes:
            options = [
                "--mode",
                mode,
                "-o",
                f"{mode}.onnx",
                *(["--model-input-shapes", *shapes] if shapes and mode == "bisect" else []),
            ]
            command = [str(TOOLS / "polygraphy"), "debug", "reduce", str(model), *options, "--check", *check]
            in_time, _ = supervise(command, folder, self.env, self.limit - (time.time() - started))
            if not in_time:
                break
            model = min(keep.glob("*.onnx"), key=lambda path: path.stat().st_size, default=model)
            model = folder / "bisect.onnx" if (folder / "bisect.onnx").exists() and any(keep.glob("*.onnx")) else model
        seconds, checks = time.time() - started, sorted(float(path.stem) for path in keep.glob("*.check"))
        progress, best = [(0.0, 0, self.facts["nodes"])], None
        for path in sorted(keep.glob("*.onnx")):
            if (nodes := count_nodes(onnx.load(path))) < progress[-1][2]:
                progress.append((float(path.stem) - started, checks.index(float(path.stem)) + 1, nodes))
                best = path
        note = ("frozen" if frozen else "dynamic") + ("" if in_time else ", stopped")
        if best is None:
            return Outcome(self.facts["nodes"], self.facts["bytes"], len(checks), seconds, False, progress, note)
        shutil.copy(best, folder / "model.onnx")
        shutil.copy(best.with_suffix(".json"), folder / "report.json")
        survived = self.fails_alike(folder)
        outcome = Outcome(progress[-1][2], best.stat().st_size, len(checks), seconds, survived, progress, note)
        shutil.rmtree(keep)
        return outcome

    def _ranges(self) -> dict[str, Any]:
        inputs = {
            name: [[int(size) for size in point.split("x")] for point in spec.split(":")]
            for name, spec in self.facts["shapes"].items()
        }
        symbols = {
            dim.dim_param: list(sizes)
            for value in onnx.load(self.work / "model.onnx").graph.input
            for dim, sizes in zip(value.type.tensor_type.shape.dim, zip(*inputs.get(value.name, ())))
            if dim.dim_param
        }
        return {"inputs": inputs, "symbols": symbols}


def measure(case: Path, options: argparse.Namespace) -> dict[str, Any]:
    saved = options.out / f"{case.name}.json"
    if saved.exists():
        return dict(json.loads(saved.read_text()))
    with tempfile.TemporaryDirectory() as work:
        trial = Trial(case, Path(work), dict(item.split("=", 1) for item in options.release), options.limit)
        outcomes = {"reduce": trial.ours(str(TOOLS / "reduce"), "ours")}
        if options.baseline:
            outcomes["baseline"] = trial.ours(options.baseline, "baseline")
        attempts = [trial.polygraphy(frozen) for frozen in (True, False)]
    outcomes["polygraphy"] = min(attempts, key=lambda one: (not one.survived, one.nodes, one.progress[-1][0]))
    print(
        case.name, {tool: (one.nodes, one.builds, round(one.seconds, 1)) for tool, one in outcomes.items()}, flush=True
    )
    row = {"case": case.name, "nodes": trial.facts["nodes"], "best_known": trial.facts["best_known"]}
    row |= {tool: asdict(one) for tool, one in outcomes.items()}
    saved.write_text(json.dumps(row))
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "--release", action="append", default=[], help="where another tensorrt-rtx release is installed"
    )
    parser.add_argument("--baseline", help="the `reduce` of another release")
    parser.add_argument("--limit", type=float, default=600, help="seconds for each of Polygraphy's two attempts")
    parser.add_argument("--parallel", type=int, default=1, help="cases at once")
    parser.add_argument("--only", nargs="*", help="names of cases")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    cases = [
        path.parent
        for path in sorted(options.corpus.absolute().glob("*/case.json"))
        if json.loads(path.read_text())["stage"]
    ]
    cases = [case for case in cases if not options.only or case.name in options.only]
    with ThreadPoolExecutor(options.parallel) as pool:
        rows = list(pool.map(lambda case: measure(case, options), cases))
    write_report(rows, options.out)


if __name__ == "__main__":
    main()
