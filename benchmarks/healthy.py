"""Run `reduce --compare` on healthy models of the zoo, in FP32 and FP16, and list every alarm.

    python -m benchmarks.healthy export MODELS      needs the `zoo` extra
    python -m benchmarks.healthy try MODELS OUT     needs a GPU

A model that the builder refuses is not healthy for it, and is left out. Each runs on the zoo's own inputs at opt.
"""

import argparse
import itertools
import json
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.zoo.case import Case, Recipe, cases_in
from benchmarks.zoo.collect import Batch, exported

PRECISIONS = {"fp32": [], "fp16": ["--fp16"]}
DOES_NOT_BUILD = "the model does not build"
MOST_BYTES = 64 << 20  # of a model
NEWEST_OPSET = 17  # that TensorRT 8.6 knows


def is_plain(recipe: Recipe) -> bool:
    return recipe.exporter == "torchscript" and recipe.opset <= NEWEST_OPSET and recipe.afterwards == "nothing"


def export(options: argparse.Namespace) -> None:
    drawn = exported(options.seed, ["timm", "transformers", "pipeline"])
    Batch(options.models.resolve(), options.size, None).fill(one for one in drawn if is_plain(one.recipe))


def compare(case: Case, precision: str, options: argparse.Namespace) -> dict[str, object]:
    folder, started = options.out / f"{case.recipe.name}-{precision}", time.monotonic()
    words = [case.model, "--compare", "--inputs", case.folder / "inputs" / "opt-0.npz", *PRECISIONS[precision]]
    words += [] if options.level is None else [f"--builderOptimizationLevel={options.level}"]
    command = [sys.executable, "-u", "-m", "reducer", *words, "--budget", options.budget, "-o", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        lines = []
        for line in process.stdout:
            lines.append(line)
            if DOES_NOT_BUILD in line:
                process.terminate()
    said = "".join(lines)
    Path(f"{folder}.log").write_text(said, "utf-8")
    row = {"model": case.recipe.name, "precision": precision, "seconds": round(time.monotonic() - started)}
    if DOES_NOT_BUILD in said:
        return {**row, "verdict": "does not build"}
    if process.returncode == 1 and " is right with " in said:
        return {**row, "verdict": "right", "near_ties": "near ties" in said}
    if not (folder / "report.json").exists():
        return {**row, "verdict": "no verdict", "why": lines[-1].strip()}
    report = json.loads((folder / "report.json").read_text("utf-8"))
    first = next(line.strip() for line in lines if line.startswith("Failure:"))
    return {**row, "verdict": "alarm", "why": first, "blame": report["blame"], "nodes": report["nodes"]}


def try_all(options: argparse.Namespace) -> None:
    options.out.mkdir(parents=True, exist_ok=True)
    small = (case for case in cases_in(options.models) if case.model.stat().st_size <= MOST_BYTES)
    cases = [case for case in small if not options.only or case.recipe.name in options.only]

    def run(pair: tuple[str, Case]) -> str:
        row = compare(pair[1], pair[0], options)
        print(json.dumps(row), flush=True)
        return str(row["verdict"])

    with ThreadPoolExecutor(options.jobs) as pool:
        verdicts = list(pool.map(run, itertools.product(options.precisions, cases)))
    print(dict(Counter(verdicts)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    exporting, trying = commands.add_parser("export"), commands.add_parser("try")
    exporting.set_defaults(act=export)
    exporting.add_argument("models", type=Path)
    exporting.add_argument("--seed", type=int, default=22)
    exporting.add_argument("--size", type=int, default=28)
    trying.set_defaults(act=try_all)
    trying.add_argument("models", type=Path)
    trying.add_argument("out", type=Path)
    trying.add_argument("--only", nargs="+", metavar="MODEL")
    trying.add_argument("--precisions", nargs="+", choices=list(PRECISIONS), default=["fp16", "fp32"])
    trying.add_argument("--level", type=int, choices=range(6), help="the builder's optimization level")
    trying.add_argument("--budget", default="6m", help="of each run")
    trying.add_argument("-j", "--jobs", type=int, default=1)
    options = parser.parse_args()
    options.act(options)


if __name__ == "__main__":
    main()
