"""How the reducer's own cost grows: with nodes, with weights, and with workers.

    python benchmarks/scale.py [nodes] [weights] [workers]

The oracles here cost nothing or only sleep, so every figure is the reducer's.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx
from onnx import TensorProto, helper

import reducer

FLAGS = "--minShapes=x:1x4 --optShapes=x:2x4 --maxShapes=x:5x4"
KINDS = ("Relu", "Neg", "Abs", "Tanh", "Sin")
SLEEPER = """import sys, time
time.sleep({seconds})
data = open(sys.argv[1], "rb").read()
sys.exit("it broke" if all(b"Mark%d" % n in data for n in range(3)) else 0)"""


def model_of(nodes: list[onnx.NodeProto], dims: list[str | int], weights: list[TensorProto]) -> onnx.ModelProto:
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)] for name in ("x", nodes[-1].output[0])]
    graph = helper.make_graph(nodes, "generated", *ports, weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 19)])


def chain(count: int, places: list[int]) -> onnx.ModelProto:
    """The trigger's nodes are marked only by a doc string, so that no hint leads to them."""
    nodes = [helper.make_node(KINDS[at % 5], [f"v{at}" if at else "x"], [f"v{at + 1}"]) for at in range(count)]
    for number, at in enumerate(places):
        nodes[at].doc_string = f"Mark{number}"
    return model_of(nodes, ["N", 4], [])


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*titles: str) -> None:
    print()
    row(*titles)
    row(*["--:"] * len(titles))


def measured(*arguments: str) -> dict[str, float]:
    """Run one reduction in a process of its own, so that its peak memory is its own."""
    return dict(json.loads(subprocess.check_output([sys.executable, __file__, "one", *arguments])))


def one(kind: str, argument: str, extra: str) -> None:
    started, disk = time.monotonic(), [0]
    if kind == "nodes":
        count = int(argument)
        places = (
            [count // 7, count // 2, count * 9 // 10] if extra == "scattered" else [count // 3 + at for at in range(3)]
        )
        model, started = chain(count, places), time.monotonic()
        result = reducer.reduce(model, oracle=lambda m: m.SerializeToString().count(b"Mark") == 3, flags=FLAGS)
    else:
        # The program measures the output folder at every trial.
        check = f"""import os, sys
size = sum(os.path.getsize(os.path.join(at, name)) for at, _, names in os.walk({extra!r}) for name in names)
open({extra + ".sizes"!r}, "a").write(f"{{size}} ")
sys.exit("it broke" if b"Tanh" in open(sys.argv[1], "rb").read() else 0)"""
        result = reducer.reduce(argument, "it broke", command=[sys.executable, "-c", check, "{}"], output=extra)
        disk = list(map(int, Path(extra + ".sizes").read_text().split()))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    figures = {"seconds": time.monotonic() - started, "memory": memory, "disk": max(disk)}
    print(json.dumps(figures | {name: result.report[name] for name in ("builds", "nodes")}))


def nodes() -> None:
    heading("Trigger", "Calls, 5,000 nodes", "Calls, 50,000", "Nodes left", "Time ratio", "Memory ratio")
    for layout in ("adjacent", "scattered"):
        small, large = (measured("nodes", str(count), layout) for count in (5000, 50000))
        ratios = (f"{large[key] / small[key]:.1f}" for key in ("seconds", "memory"))
        row(layout, small["builds"], large["builds"], large["nodes"], *ratios)


def weights(count: int = 76, side: int = 4096) -> None:
    size = 4 * side * side
    with tempfile.TemporaryDirectory() as folder:
        tensors, steps = [], []
        with open(f"{folder}/big.data", "wb") as file:
            for at in range(count):
                file.write(b"\x00\x00\x80\x39" * (side * side))
                tensor = TensorProto(
                    name=f"weight{at}", data_type=TensorProto.FLOAT, dims=[side, side], data_location="EXTERNAL"
                )
                for key, value in (("location", "big.data"), ("offset", at * size), ("length", size)):
                    tensor.external_data.add(key=key, value=str(value))
                tensors.append(tensor)
                steps.append(helper.make_node("MatMul", [f"a{at - 1}" if at else "x", tensor.name], [f"m{at}"]))
                steps.append(helper.make_node("Tanh" if at % 20 == 19 else "Relu", [f"m{at}"], [f"a{at}"]))
        Path(folder, "big.onnx").write_bytes(model_of(steps, [1, side], tensors).SerializeToString())
        seen = measured("weights", f"{folder}/big.onnx", f"{folder}/out")
    total = count * size
    heading("Weights", "Reducer's peak memory", "Memory / weights", "Most on disk / weights", "Nodes left")
    shares = f"{seen['memory'] / total:.3f}", f"{seen['disk'] / total:.2f}"
    row(f"{total / 1e9:.1f} GB", f"{seen['memory'] / 1e9:.2f} GB", *shares, seen["nodes"])


def workers(seconds: float = 3.0) -> None:
    from distributed import LocalCluster

    heading("Dask workers", "Builds", "Speed-up", "Same result")
    model, first = chain(1000, [333, 334, 335]), None
    command = [sys.executable, "-S", "-c", SLEEPER.format(seconds=seconds), "{}"]
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "memory_limit": 0}
    with LocalCluster(n_workers=16, **options) as cluster:
        for jobs in (1, 4, 8, 16):
            started = time.monotonic()
            result = reducer.reduce(
                model, "it broke", command=command, flags=FLAGS, scheduler=cluster.scheduler_address, jobs=jobs
            )
            took = time.monotonic() - started
            first = first or (took, result.model)
            row(jobs, result.report["builds"], f"{first[0] / took:.1f}", "yes" if result.model == first[1] else "no")


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if sys.argv[1:2] == ["one"]:
        one(*sys.argv[2:])
    else:
        for part in (nodes, weights, workers):
            if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                part()
