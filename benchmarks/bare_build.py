"""Polygraphy's check: build one model with nothing around it, and exit 1 if it fails as the case does.

    bare_build.py CASE.json MODEL KEEP_FOLDER

Each check is logged in KEEP_FOLDER, and a failing model is moved there to be counted afterwards.
"""

import importlib
import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

HANG_SECONDS = 20
PARSE_FAILED, BUILD_FAILED = 11, 12


def build(module: str, model: str, ranges: dict[str, Any], profile_file: Path, severity: str = "WARNING") -> int:
    trt = importlib.import_module(module)
    logger = trt.Logger(getattr(trt.Logger, severity))
    builder = trt.Builder(logger)
    network = builder.create_network(int(trt.__version__.startswith("8.")))  # the flag for an explicit batch
    parser = trt.OnnxParser(network, logger)
    profile_file.write_text("{}")
    if not parser.parse_from_file(model):
        for index in range(parser.num_errors):
            print(parser.get_error(index))
        return PARSE_FAILED
    used: dict[str, Any] = {"shapes": {}, "shape_values": {}}
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    if ranges.get("int8"):
        config.set_flag(trt.BuilderFlag.INT8)
    for tensor in map(network.get_input, range(network.num_inputs)):
        if -1 in tuple(tensor.shape):
            # The user's range where the input or the dimension still has its name; else a small one.
            axes = [
                [size] * 3 if size >= 0 else ranges["symbols"].get(tensor.get_dimension_name(axis), [1, 2, 4])
                for axis, size in enumerate(tensor.shape)
            ]
            points = ranges["inputs"].get(tensor.name) or [list(point) for point in zip(*axes)]
            profile.set_shape(tensor.name, *points)
            used["shapes"][tensor.name] = dict(zip(("min", "opt", "max"), points))
        if tensor.is_shape_tensor:
            small = [[size] * max(1, trt.volume(tensor.shape)) for size in (1, 2, 4)]
            points = ranges.get("values", {}).get(tensor.name, small)
            profile.set_shape_input(tensor.name, *points)
            used["shape_values"][tensor.name] = dict(zip(("min", "opt", "max"), points))
    if any(used.values()):
        config.add_optimization_profile(profile)
    profile_file.write_text(json.dumps(used))
    return BUILD_FAILED if builder.build_serialized_network(network, config) is None else 0


def main() -> int:
    case, model, keep = json.loads(Path(sys.argv[1]).read_text()), sys.argv[2], Path(sys.argv[3])
    output = keep / "output"
    if (child := os.fork()) == 0:  # so that a crash or a hang is an answer too
        descriptor = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(descriptor, 1)
        os.dup2(descriptor, 2)
        signal.alarm(HANG_SECONDS if case["signal"] == "TIMEOUT" else 0)
        status = build(case["module"], model, case["ranges"], keep / "profile")
        sys.stdout.flush()
        os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if case["signal"]:
        same = status == -getattr(signal, "SIGALRM" if case["signal"] == "TIMEOUT" else case["signal"])
    else:
        failed = {"parse": [PARSE_FAILED], "build": [BUILD_FAILED], "any": [PARSE_FAILED, BUILD_FAILED]}[case["stage"]]
        same = status in failed and case["match"] in output.read_text(errors="replace")
    stamp = f"{time.time():.3f}"
    (keep / f"{stamp}.check").touch()
    if same:
        os.rename(model, keep / f"{stamp}.onnx")
        os.rename(keep / "profile", keep / f"{stamp}.json")
        Path(model).touch()
    return int(same)


if __name__ == "__main__":
    sys.exit(main())
