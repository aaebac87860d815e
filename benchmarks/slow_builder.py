"""What a run costs when a build fails at once but takes long to pass, as with classic TensorRT.

    python benchmarks/slow_builder.py [--baseline REDUCE]

The builder is a script. It fails on a Softsign that feeds an Erf. Otherwise it prints TensorRT's timing-cache line and
then sleeps for 3 s plus 0.5 s a node. That pair is planted in the light models that come with ONNX.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
from onnx import helper

LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
MODELS = ("resnet50", "densenet121", "inception_v2", "shufflenet")
BUILDER = """import sys, time, onnx
nodes = [node for node in onnx.load(sys.argv[1]).graph.node if node.op_type != "Constant"]
softened = {node.output[0] for node in nodes if node.op_type == "Softsign"}
if any(node.op_type == "Erf" and node.input[0] in softened for node in nodes):
    sys.exit("[E] [graph.cpp::find::356] Error Code 2: Internal Error (Assertion at >= 0 failed. not concrete)")
print("[I] [TRT] Local timing cache in use. Profiling results in this builder pass will not be stored.", flush=True)
with open(LOG, "ab", buffering=0) as log:
    for tick in range(10 * (6 + len(nodes))):
        log.write(b".")
        time.sleep(TICK)
"""
TICK = 0.05  # seconds for which each byte of the log stands


def planted(name: str) -> onnx.ModelProto:
    """The trigger follows the Relu that is two thirds of the way through."""
    model = onnx.load(LIGHT / f"light_{name}.onnx")
    places = [at for at, node in enumerate(model.graph.node) if node.op_type == "Relu"]
    at = places[2 * len(places) // 3]
    result, model.graph.node[at].output[0] = model.graph.node[at].output[0], "plain"
    model.graph.node.insert(at + 1, helper.make_node("Softsign", ["plain"], ["soft"]))
    model.graph.node.insert(at + 2, helper.make_node("Erf", ["soft"], [result]))
    return model


def measure(reduce: str, name: str) -> tuple[float, dict]:
    """The seconds in passing builds, and the report."""
    with tempfile.TemporaryDirectory() as work:
        log = Path(work, "ticks")
        log.touch()
        Path(work, "builder.py").write_text(f"LOG, TICK = {str(log)!r}, {TICK}\n{BUILDER}")
        onnx.save(planted(name), Path(work, "net.onnx"))
        command = [reduce, "net.onnx", "-j", "1", "--", sys.executable, "builder.py", "{}"]
        subprocess.run(command, cwd=work, check=True, capture_output=True)
        return log.stat().st_size * TICK, json.loads(Path(work, "net-reduced", "report.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--baseline", help="the `reduce` of another release, to run after each model")
    baseline = parser.parse_args().baseline
    print("| Model | Nodes | Left | Status | Builds | Seconds in passing builds | The baseline's | Ratio |")
    print("|---|--:|--:|---|--:|--:|--:|--:|")
    for name in MODELS:
        seconds, report = measure(str(Path(sys.executable).with_name("reduce")), name)
        before = measure(baseline, name)[0] if baseline else None
        cells = [name, *(report[key] for key in ("original_nodes", "nodes", "status", "builds")), f"{seconds:.0f}"]
        cells += [f"{before:.0f}", f"{before / seconds:.1f}x"] if before else ["-", "-"]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
