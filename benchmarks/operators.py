"""Run `reduce --fix` on ONNX's own operator tests that TensorRT refuses, and have each fix judged.

    python benchmarks/operators.py OPERATORS OUT [--sample N] [--only REGEX] [--parallel N]

OPERATORS holds `sweep.py`, which writes the tests and judges a fixed model against ONNX's expected outputs. OUT gets
operators.json and operators.md, and keeps the tests for the next run. The exit status is 1 if a fix fails the judge.
"""

import argparse
import json
import multiprocessing
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import onnx

import reducer

FIXED, UNFIXED, WRONG, ERROR = "fixed", "no fix", "wrong", "error"
NO_FAILURE = "no failure"  # it builds once its shape inputs have values, or only this machine stops it


@dataclass(frozen=True)
class Outcome:
    test: str
    operator: str
    verdict: str
    seconds: float
    detail: str = ""


def attempt(check: Callable[[Path, str], str], folder: Path) -> Outcome:
    operator = onnx.load(folder / "model.onnx").graph.node[-1].op_type
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            result = reducer.reduce(folder / "model.onnx", fix=True, output=Path(scratch, "out"), jobs=1)
        except (reducer.NotReproduced, reducer.MachineError) as error:
            return Outcome(folder.name, operator, NO_FAILURE, time.monotonic() - started, str(error))
        except Exception as error:  # one broken run must not end the benchmark
            return Outcome(folder.name, operator, ERROR, time.monotonic() - started, repr(error))
        seconds = time.monotonic() - started
        if result.fixed is None:
            return Outcome(folder.name, operator, UNFIXED, seconds, json.dumps(result.report.get("fix")))
        try:
            complaint = check(folder, str(result.folder / "fixed" / "model.onnx"))
        except Exception as error:  # the judge could not run the model
            complaint = repr(error)
    return Outcome(folder.name, operator, WRONG if complaint else FIXED, seconds, complaint)


def table(outcomes: list[Outcome]) -> str:
    verdicts = Counter(outcome.verdict for outcome in outcomes)
    lines = [
        f"{verdicts[FIXED]} of {len(outcomes)} fixed. {verdicts[WRONG]} fixes failed the judge, "
        f"{verdicts[NO_FAILURE]} tests showed no failure of the model, and {verdicts[ERROR]} runs ended in an error.",
        "",
        "| Operator | Tests | Fixed |",
        "|---|---|---|",
    ]
    fixed = Counter(outcome.operator for outcome in outcomes if outcome.verdict == FIXED)
    for operator, count in Counter(outcome.operator for outcome in outcomes).most_common():
        lines.append(f"| {operator} | {count} | {fixed[operator]} |")
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("operators", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--sample", type=int, metavar="N", help="only this many tests, the same ones on every run")
    parser.add_argument("--only", default="", metavar="REGEX", help="only the tests whose name matches")
    parser.add_argument("--parallel", type=int, default=1, metavar="N")
    options = parser.parse_args()

    tests = options.out / "tests"
    if not tests.is_dir():
        subprocess.run([sys.executable, options.operators / "sweep.py", "write", options.out / "partial"], check=True)
        (options.out / "partial").rename(tests)
    folders = [folder for folder in sorted(tests.iterdir()) if re.search(options.only, folder.name)]
    if options.sample is not None:
        folders = sorted(random.Random(0).sample(folders, min(options.sample, len(folders))))

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.path.insert(0, str(options.operators))
    from sweep import check

    outcomes = []
    with ProcessPoolExecutor(options.parallel, multiprocessing.get_context("fork")) as pool:
        for outcome in pool.map(partial(attempt, check), folders):
            outcomes.append(outcome)
            print(f"{outcome.verdict:10} {outcome.seconds:5.1f} s  {outcome.test}", file=sys.stderr)
    (options.out / "operators.json").write_text(json.dumps(list(map(asdict, outcomes)), indent=1))
    (options.out / "operators.md").write_text(table(outcomes))
    print(table(outcomes).splitlines()[0])
    return int(any(outcome.verdict == WRONG for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
