"""Time `reduce` and `polygraphy debug reduce` on classic TensorRT, which needs a GPU.

    python benchmarks/classic.py CORPUS OUT CASE=WORDS ... [--limit SECONDS]

The `python` on PATH has TensorRT, and WORDS are part of the case's failure there. Each tool runs on all cases at once.
OUT gets classic.md, and a folder for each case.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from corpus import TOOLS, Outcome, Trial
from tables import markdown

from oracles.profile import POINTS


class ClassicTrial(Trial):
    module, python = "tensorrt", "python"

    def __init__(self, case: Path, work: Path, words: str, limit: float) -> None:
        super().__init__(case, work, {}, limit)
        self.facts |= {"match": words, "stage": "any", "signal": None}
        model, *others = self.arguments
        self.arguments = [model, *(word for word in others if "Shapes=" in word)]  # the rest is for TensorRT-RTX

    def is_sound(self, out: Path) -> bool:
        return self.fails_alike(out)

    def fails_alike(self, out: Path) -> bool:
        report = json.loads((out / "report.json").read_text())
        inputs, values = (
            {name: [span[point] for point in POINTS] for name, span in report.get(key, {}).items()}
            for key in ("shapes", "shape_values")
        )
        ranges = {"inputs": inputs, "values": values, "symbols": {}}
        with tempfile.TemporaryDirectory() as folder:
            model = Path(shutil.copy(out / "model.onnx", folder))
            return subprocess.run(self.bare_build(Path(folder), model, ranges), cwd=folder).returncode == 1


def cells(trial: ClassicTrial, tool: str, outcome: Outcome, ours: Outcome) -> list[object]:
    over = "over " if outcome.seconds >= trial.limit else ""
    left = outcome.nodes if outcome.survived else "no result"
    times = f"{over}{outcome.seconds:.0f}", f"{over}{outcome.seconds / ours.seconds:.1f}x"
    return [trial.case.name, trial.facts["nodes"], tool, left, outcome.builds, *times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("cases", nargs="+", metavar="CASE=WORDS")
    parser.add_argument("--limit", type=float, default=1800, help="seconds for each run")
    options = parser.parse_args()
    corpus, out, limit = options.corpus.absolute(), options.out.absolute(), options.limit
    named = (case.split("=", 1) for case in options.cases)
    trials = [ClassicTrial(corpus / name, out / name, words, limit) for name, words in named]
    with ThreadPoolExecutor(len(trials)) as pool:
        ours = list(pool.map(lambda trial: trial.ours(str(TOOLS / "reduce"), "ours", limit), trials))
        theirs = pool.map(lambda trial: trial.polygraphy(frozen=True, modes=("bisect",)), trials)
        lines = [
            cells(trial, tool, outcome, outcomes[0])
            for trial, *outcomes in zip(trials, ours, theirs)
            for tool, outcome in zip(("`reduce`", "Polygraphy"), outcomes)
        ]
    titles = ["Case", "Nodes", "Tool", "Left", "Builds", "Seconds", "Times as long"]
    (out / "classic.md").write_text(markdown(titles, lines))


if __name__ == "__main__":
    main()
