"""The comparing command that `polygraphy debug reduce` needs. It works in the current folder.

compare_check.py CASE record MODEL    write every tensor's values to tensors.npz
compare_check.py CASE check MODEL     exit with 1 if the optimized session goes wrong on them
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime


def run(model: onnx.ModelProto, values: Any, level: int) -> list[Any]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = onnxruntime.GraphOptimizationLevel(level), 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return list(session.run(None, {one.name: values[one.name] for one in session.get_inputs()}))


def record(case: Path, model: onnx.ModelProto) -> None:
    inputs, names = dict(np.load(case / "inputs.npz")), [name for node in model.graph.node for name in node.output]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    np.savez("tensors.npz", **inputs, **dict(zip(names, run(model, inputs, 0))))


def goes_wrong(case: Path, model: onnx.ModelProto) -> bool:
    facts, values = json.loads((case / "case.json").read_text()), np.load("tensors.npz")
    try:
        expected = run(model, values, 0)
    except Exception:
        return False
    try:
        found = run(model, values, 99)
    except Exception:
        return True
    return not all(
        got.shape == want.shape and np.allclose(got, want, facts["rtol"], facts["atol"], equal_nan=True)
        for got, want in zip(found, expected)
    )


def main() -> int:
    case, action, model = Path(sys.argv[1]), sys.argv[2], onnx.load(sys.argv[3])
    if action == "record":
        record(case, model)
        return 0
    with open("runs.txt", "a") as runs:
        print(len(model.graph.node), file=runs)
    if not goes_wrong(case, model):
        return 0
    smallest = Path("smallest.onnx")  # it counts if the tool is stopped
    if not smallest.exists() or len(model.graph.node) < len(onnx.load(smallest).graph.node):
        shutil.copy(sys.argv[3], smallest)
    return 1


if __name__ == "__main__":
    sys.exit(main())
