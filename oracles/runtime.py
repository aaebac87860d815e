"""Running a model in onnxruntime: as a probe of shapes and soundness, and as an oracle."""

import math
from collections.abc import Sequence
from typing import Any

from oracles.errors import MachineError
from oracles.hosted import HostedOracle
from oracles.hosting.job import Job
from oracles.hosting.pool import Pool
from oracles.oracle import Recipe
from oracles.request import POINTS, Request

# Users' models are confidential, and the library reads this when it is imported.
ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1"}
SMALL = 64  # tensors of up to this many elements have their values recorded

COSTLY = "it needs too much time or memory"

FEEDS = """\
def feed(dtype, shape, values, truth, container):
    count = int(numpy.prod(shape))
    if values is None or len(values) != count:
        steps = numpy.resize(numpy.arange(1, 18) / 17, count)
        values = steps if "float" in dtype else numpy.full(count, truth if dtype == "bool" else 1)
    array = numpy.array(values).astype(str if dtype == "object" else dtype).reshape(shape)
    return [array, array] if container == "sequence" else array
"""
PROBE = f"""\
import signal, sys, numpy, onnxruntime
{FEEDS}
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED  # Shape runs early, so tensors are freed
options.enable_cpu_mem_arena = options.enable_mem_pattern = False
options.log_severity_level = 4
options.add_session_config_entry("session.disable_prepacking", "1")
options.add_session_config_entry("session.set_denormal_as_zero", "1")
options.add_session_config_entry("session.intra_op.allow_spinning", "0")
session = onnxruntime.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
names = [output.name for output in session.get_outputs()]
if CPU_SECONDS and hasattr(signal, "setitimer"):
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
work = 0  # elements seen at the point before
for point, inputs in POINTS.items():
    if point == "max" and work * GROWTH > MOST_WORK:
        note(max={COSTLY!a})
        continue
    try:
        results = session.run(names, {{name: feed(*spec) for name, spec in inputs.items()}})
    except Exception as error:
        note(**{{point: str(error)[:400]}})
        continue
    arrays = {{name: array for name, array in zip(names, results) if isinstance(array, numpy.ndarray)}}
    work = sum(float(array.prod()) if name.endswith("@shape") else array.size for name, array in arrays.items())
    note(**{{point: {{
        name: [array.shape, array.ravel().tolist() if array.size <= {SMALL} and array.dtype != object else None]
        for name, array in arrays.items()
    }}}})
"""
RUN = """\
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy
import onnxruntime

{feeds}
note(stage="load")
session = onnxruntime.InferenceSession({model}, providers=[{provider!a}])
session.disable_fallback()
if session.get_providers()[0] != {provider!a}:
    sys.exit("ERROR: unable to load library of " + {provider!a})
note(stage="run")
inf, nan = float("inf"), float("nan")
for inputs in {points!a}:
    session.run(None, {{name: feed(*spec) for name, spec in inputs.items()}})
print("The model ran.")
"""


def feeds(request: Request, point: str) -> dict[str, list[Any]]:
    """The arguments of `feed` for each input. Conditions differ by point, so that both branches run."""

    def spec(name: str, dims: Sequence[int]) -> tuple[list[int], list[Any] | None]:
        shape = (
            getattr(request.shapes[name], point)
            if name in request.shapes
            else [max(1, dim) if dim else 0 for dim in dims]
        )
        return list(shape), list(getattr(request.values[name], point)) if name in request.values else None

    return {
        port.name: [port.dtype, *spec(port.name, port.dims), point != "opt", port.container] for port in request.inputs
    }


def probe_job(request: Request, points: Sequence[str], most_work: float, cpu_seconds: float) -> Job:
    """Notes, for each point, either each output's shape and (if small) values, or the error.

    The max point is skipped when the one before it predicts more than `most_work` elements.
    The runs are killed after `cpu_seconds`, unless that is 0.
    """
    specs = {point: feeds(request, point) for point in points}
    growth = max((math.prod(span.max) / max(1, math.prod(span.opt)) for span in request.shapes.values()), default=1)
    constants = f"POINTS, GROWTH, MOST_WORK, CPU_SECONDS = {specs!a}, {growth}, {most_work}, {cpu_seconds}"
    script = f'inf, nan = float("inf"), float("nan")\n{constants}\n{PROBE}'
    return Job(script=script, files={"model.onnx": request.model}, weights=request.weights, timeout=request.timeout)


class RuntimeOracle(HostedOracle):
    """Fails when onnxruntime cannot load the model, or run it at some point of the profile."""

    def __init__(self, pool: Pool, provider: str) -> None:
        super().__init__(pool)
        found = pool.slots[0].start()
        if "version" not in found:
            raise MachineError(f"onnxruntime cannot be imported: {found.get('broken', 'it is not installed')}")
        listing = "import onnxruntime\nnote(providers=onnxruntime.get_available_providers())"
        available = pool.run(Job(script=listing)).notes.get("providers", [])
        asked = provider.lower().removesuffix("executionprovider") + "executionprovider"
        self.provider = next((name for name in available if name.lower() == asked), "")
        if not self.provider:
            raise MachineError(f"onnxruntime has no provider {provider}; it has {', '.join(available)}")
        self.release = found["version"]
        self.name = f"onnxruntime {self.release} ({self.provider})"

    def job(self, request: Request) -> Job:
        return Job(script=self._script(request, "sys.argv[1]"))

    def recipe(self, request: Request) -> Recipe:
        script = self._script(request, 'os.path.join(os.path.dirname(os.path.abspath(__file__)), "model.onnx")')
        return Recipe("".join(line for line in script.splitlines(True) if not line.startswith("note(")))

    def _script(self, request: Request, model: str) -> str:
        points = [feeds(request, point) for point in POINTS]
        return RUN.format(feeds=FEEDS, model=model, provider=self.provider, points=points)
