"""Time a split's run.py beside the whole model in onnxruntime on the processor, and compare their outputs.

    python time_split.py SPLIT MODEL INPUTS.npz

Prints one JSON object. Each time is the median of the runs of about a second, with all copies.
"""

import json
import runpy
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

LEAST_RUNS, SECONDS = 5, 1


def milliseconds(run: Callable[[], Any]) -> float:
    times: list[float] = []
    while len(times) < LEAST_RUNS or sum(times) < SECONDS:
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def main(folder: str, model: str, inputs_file: str) -> None:
    script, inputs = runpy.run_path(f"{folder}/run.py"), dict(np.load(inputs_file))
    split = script["Model"]()
    found, split_ms = split(inputs), milliseconds(lambda: split(inputs))
    whole = script["onnxruntime"].InferenceSession(model, providers=["CPUExecutionProvider"])
    expected = dict(zip(found, whole.run(list(found), inputs)))
    # Of each float output, as a share of its largest magnitude.
    shares = [
        np.abs(found[x] - want).max() / np.abs(want).max() for x, want in expected.items() if want.dtype.kind == "f"
    ]
    figures = {"split_ms": split_ms, "onnxruntime_ms": milliseconds(lambda: whole.run(None, inputs))}
    print(json.dumps(figures | ({"difference": float(max(shares))} if shares else {})))


if __name__ == "__main__":
    main(*sys.argv[1:])
