"""The builder at hand. Each build has a process of its own."""

import json
import os
import re
import sys
from dataclasses import dataclass
from enum import Enum
from importlib.util import find_spec
from pathlib import Path

import onnx

from benchmarks.fix import run
from benchmarks.zoo import build_worker
from benchmarks.zoo.case import Profile
from benchmarks.zoo.graphs import all_nodes

MODULES = ("tensorrt", "tensorrt_rtx")
BUILD_SECONDS = 300


class BrokenBuilder(Exception):
    """The fault is the installation's, so it says nothing about a model."""


class Ending(Enum):
    BUILT = "builds"
    REFUSED = "is refused by the parser"
    FAILED = "fails to build"
    CRASHED = "crashes the builder"
    TOO_SLOW = "takes too long to build"
    NO_DRIVER = "has a plugin that needs a GPU's driver"
    NO_PROFILE = "has an input that the profile lacks"


ENDINGS = {
    0: Ending.BUILT,
    None: Ending.TOO_SLOW,
    build_worker.REFUSED: Ending.REFUSED,
    build_worker.NOT_BUILT: Ending.FAILED,
    build_worker.NO_PROFILE: Ending.NO_PROFILE,
}


@dataclass(frozen=True)
class Build:
    ending: Ending
    status: int | None
    log: str

    @property
    def activation_bytes(self) -> int:
        return max(map(int, re.findall(r"Total Activation Memory: (\d+)", self.log)), default=0)


@dataclass(frozen=True)
class Builder:
    module: str
    version: str
    python: str = sys.executable

    @classmethod
    def find(cls, module: str | None = None) -> "Builder":
        module = module or next(filter(find_spec, MODULES), MODULES[-1])
        python = sys.executable if find_spec(module) else "python"
        probe = f"import {module} as trt; trt.Builder(trt.Logger(trt.Logger.ERROR)); print('version', trt.__version__)"
        status, output = run([python, "-c", probe], Path.cwd(), dict(os.environ), BUILD_SECONDS)
        if status != 0:
            raise BrokenBuilder(f"{module} does not start. Install it, or choose another with --builder.\n{output}")
        return cls(module, re.findall(r"^version (\S+)", output, re.MULTILINE)[0], python)

    @property
    def release(self) -> str:
        return f"{self.module} {self.version}"

    def flags_for(self, model: onnx.ModelProto) -> tuple[str, ...]:
        """TensorRT-RTX takes its types from the model. Classic TensorRT has to be told."""
        if self.module == "tensorrt_rtx":
            return ()
        is_needed = {
            "--fp16": any(weight.data_type == onnx.TensorProto.FLOAT16 for weight in model.graph.initializer),
            "--int8": any(node.op_type.endswith(("QuantizeLinear", "DequantizeLinear")) for node in all_nodes(model)),
        }
        return tuple(flag for flag in is_needed if is_needed[flag])

    def build(
        self,
        model: Path,
        shapes: Profile,
        flags: tuple[str, ...],
        shape_values: Profile | None = None,
        seconds: float = BUILD_SECONDS,
    ) -> Build:
        job = json.dumps({"shapes": shapes, "shape_values": shape_values or {}, "flags": flags})
        command = [self.python, "-u", build_worker.__file__, self.module, model.name, job]
        status, log = run(command, model.parent, dict(os.environ), seconds)
        if status and "driver version is insufficient" in log.partition("[E]")[2].partition("\n")[0]:
            return Build(Ending.NO_DRIVER, status, log)
        if status in ENDINGS:
            return Build(ENDINGS[status], status, log)
        if status is not None and status < 0:
            return Build(Ending.CRASHED, status, log)
        raise BrokenBuilder(f"The build of {model} ended with status {status}:\n{log[-2000:]}")
