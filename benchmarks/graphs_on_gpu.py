"""Run `reduce --fix` on small graphs that classic TensorRT refuses or runs wrongly, and judge each fix as an engine.

    python benchmarks/graphs_on_gpu.py GRAPHS OUT [--only NAME ...] [--budget SECONDS] [--module tensorrt_rtx]

GRAPHS holds NAME.onnxtxt, and an index.json that lists each `name` with its `flags`. The `python` on PATH has TensorRT,
Polygraphy and onnxruntime. All graphs run at once, and a run resumes from its folder. OUT gets graphs.md.
"""

import argparse
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import onnx
from fix import JUDGE_SECONDS, run
from tables import markdown

JUDGE = Path(__file__).absolute().with_name("judge_engines.py")


def attempt(graph: dict[str, Any], options: argparse.Namespace) -> dict[str, Any]:
    """What report.json says of the fix."""
    name, out = graph["name"], options.out
    onnx.save(onnx.parser.parse_model((options.graphs / f"{name}.onnxtxt").read_text()), out / f"{name}.onnx")
    words = [f"{name}.onnx", *graph["flags"], "--fix", "--builder", options.module, "-o", name]
    words += ["--budget", options.budget] if options.budget else []
    status, _ = run([sys.executable, "-m", "reducer", *words], out, dict(os.environ), path=out / f"{name}.log")
    if status not in (0, 4):
        return {"status": f"exit status {status}", "changes": []}
    return dict(json.loads((out / name / "report.json").read_text())["fix"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("graphs", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--budget", metavar="SECONDS")
    parser.add_argument("--module", default="tensorrt")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    listed = json.loads((options.graphs / "index.json").read_text())
    graphs = {graph["name"]: graph for graph in listed if graph["name"] in (options.only or [graph["name"]])}
    with ThreadPoolExecutor(len(graphs)) as pool:
        fixes = dict(zip(graphs, pool.map(lambda graph: attempt(graph, options), graphs.values())))
    jobs = {
        name: [f"{name}.onnx", f"{name}/{fix['model']}", [*graphs[name]["flags"], *fix["flags"]]]
        for name, fix in fixes.items()
        if fix["status"] == "fixed"
    }
    command = ["python", str(JUDGE), json.dumps(jobs)]
    _, said = run(command, options.out, dict(os.environ), JUDGE_SECONDS, options.out / "judge.log")
    verdicts = dict(line.split(" ", 2)[1:] for line in said.splitlines() if line.startswith("VERDICT "))
    lines = [
        [name, fix["status"], verdicts.get(name, "not judged"), ", ".join(change["rule"] for change in fix["changes"])]
        for name, fix in fixes.items()
    ]
    (options.out / "graphs.md").write_text(markdown(["Graph", "`--fix`", "Its engine", "Rules"], lines))


if __name__ == "__main__":
    main()
