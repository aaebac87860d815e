"""Run `reduce --fix` on classic TensorRT, judge each result with that builder, and time the run.py of each split.

    python benchmarks/fix_on_gpu.py CORPUS OUT CASE ... [--no-rules] [--budget SECONDS] [--module tensorrt_rtx]

The `python` on PATH has TensorRT, Polygraphy and onnxruntime. All cases run at once, and a run resumes from its folder.
The splits are then timed one after another. OUT gets gpu.json, gpu.md and each run's folder.
"""

import argparse
import json
import os
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fix import JUDGE_SECONDS, Trial
from tables import markdown

HERE = Path(__file__).absolute().parent
# Run by the builder's interpreter: builds each model of a list, in one process.
BUILD = """import bare_build, json, pathlib, sys
for model, ranges in json.loads(sys.argv[2]):
    status = bare_build.build(sys.argv[1], model, ranges, pathlib.Path("profile.json"), "INFO")
    print("\\nSTATUS", status, flush=True)"""
# One of the corpus's judges, told what those builds showed.
JUDGE = """import importlib, json, sys, judge_fix
built = json.loads(sys.argv.pop())
judge_fix.build = lambda path, profile: built[str(path)]
sys.exit(importlib.import_module(sys.argv.pop()).main())"""
# Saves the judge's first inputs at opt.
FEED = """import json, sys, judge_fix, numpy, onnx
shapes = judge_fix.profile(json.load(open(sys.argv[1])))
numpy.savez("inputs.npz", **list(judge_fix.feeds(onnx.load("model.onnx").graph, shapes))[judge_fix.DRAWS])"""


class GpuTrial(Trial):
    def __init__(self, case: Path, work: Path, options: argparse.Namespace) -> None:
        super().__init__(case, work, options.out, {}, not options.no_rules)
        model, *others = self.arguments
        self.arguments = [model, *(word for word in others if "Shapes=" in word)]  # the rest is for TensorRT-RTX
        self.arguments += ["--builder", options.module, *(["--budget", options.budget] if options.budget else [])]
        self.module, self.folder = options.module, options.out.resolve() / case.name
        paths = [str(HERE), str(case.parent), os.environ.get("PYTHONPATH")]
        self.env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

    def judge(self, name: str, result: Path, seconds: float = JUDGE_SECONDS) -> tuple[int | None, str]:
        engines = {result: {"shapes": self._profile()}}
        if result.is_dir():
            parts = json.loads((result / "parts.json").read_text())["parts"]
            engines = {result / part["model"]: part for part in parts if part["runs_in"] == "tensorrt"}
        flags = [] if result.is_dir() else json.loads((self.folder / "report.json").read_text())["fix"]["flags"]
        jobs = [(str(model), {**_ranges(profile), "int8": "--int8" in flags}) for model, profile in engines.items()]
        kept = self.out / f"{self.case.name}-{name}.txt"
        _, log = self.run(["python", "-c", BUILD, self.module, json.dumps(jobs)], seconds, kept)
        built: dict[str, int | None] = dict.fromkeys(map(str, engines))
        for model, (own, status) in zip(built, re.findall(r"(.*?)\nSTATUS (\d+)", log, re.DOTALL)):
            sizes = map(int, re.findall(r"Total Activation Memory: (\d+)", own))
            built[model] = max(sizes, default=0) if status == "0" else None
        return self.run([sys.executable, "-c", JUDGE, str(self.case), str(result), name, json.dumps(built)], seconds)

    def build_engines(self) -> None:
        self.run([sys.executable, "-c", FEED, str(self.case / "case.json")])
        self.run(["python", str(self.folder / "split" / "run.py"), "inputs.npz"], JUDGE_SECONDS)

    def times(self) -> dict[str, Any]:
        command = ["python", str(HERE / "time_split.py"), str(self.folder / "split"), "model.onnx", "inputs.npz"]
        status, output = self.run(command, JUDGE_SECONDS)
        return dict(json.loads(output.splitlines()[-1])) if status == 0 else {"error": output[-600:]}

    def _profile(self) -> dict[str, Any]:
        points = {name: spec.split(":") for name, spec in self.facts["shapes"].items()}
        sizes = {name: [list(map(int, shape.split("x"))) for shape in shapes] for name, shapes in points.items()}
        return {name: dict(zip(("min", "opt", "max"), shapes)) for name, shapes in sizes.items()}


def _ranges(profile: dict[str, Any]) -> dict[str, Any]:
    inputs, values = (
        {name: [span["min"], span["opt"], span["max"]] for name, span in profile.get(key, {}).items()}
        for key in ("shapes", "shape_values")
    )
    return {"inputs": inputs, "values": values, "symbols": {}}


def cells(name: str, row: dict[str, Any]) -> list[object]:
    split, times = row.get("split") or {}, row.get("times", {})
    figures = [f"{times[key]:.3g}" if key in times else "" for key in ("split_ms", "onnxruntime_ms", "difference")]
    share = f"{split['share']:.1%}" if split else ""
    return [name, row["verdict"], split.get("verdict", ""), split.get("parts", ""), share, *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("cases", nargs="+", metavar="CASE")
    parser.add_argument("--no-rules", action="store_true")
    parser.add_argument("--budget", metavar="SECONDS")
    parser.add_argument("--module", default="tensorrt")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    results: dict[str, dict[str, Any]] = {}

    def save() -> None:
        (options.out / "gpu.json").write_text(json.dumps(dict(results), indent=1))
        titles = ["Case", "Fix", "Split", "Parts", "In TensorRT", "run.py, ms", "onnxruntime, ms", "Difference"]
        (options.out / "gpu.md").write_text(markdown(titles, [cells(*item) for item in sorted(results.items())]))

    def attempt(trial: GpuTrial) -> None:
        results[trial.case.name] = row = trial.fix([])[1]
        save()
        if row["split"]:
            trial.build_engines()

    with tempfile.TemporaryDirectory(prefix="fix-benchmark-") as work, ThreadPoolExecutor(len(options.cases)) as pool:
        trials = [GpuTrial(options.corpus.resolve() / name, Path(work, name), options) for name in options.cases]
        list(pool.map(attempt, trials))
        for trial in (trial for trial in trials if results[trial.case.name]["split"]):
            results[trial.case.name]["times"] = trial.times()
            save()


if __name__ == "__main__":
    main()
