"""The oracle that builds with TensorRT's Python API."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from threading import Event

import onnx.parser

from oracles.binding import calibration_files, for_candidate
from oracles.errors import MachineError, UsageError
from oracles.flags import value_of
from oracles.hosted import HostedOracle
from oracles.hosting.job import Job
from oracles.hosting.pool import Pool
from oracles.oracle import Recipe
from oracles.profile import profile_flags
from oracles.request import Flag, Port, Request
from oracles.target import failures_of
from oracles.tensorrt.script import FEATURES, PLUGIN_FLAGS, Api

PRODUCTS = {"tensorrt": "TensorRT", "tensorrt_rtx": "TensorRT-RTX"}
TOOLS = {"tensorrt": "trtexec", "tensorrt_rtx": "tensorrt_rtx"}
CONTROL = '<ir_version: 6, opset_import: ["" : 11]> control (float[1,4,4,4] x) => (float[1,4,4,4] y) { y = Relu (x) }'


class TensorRTOracle(HostedOracle):
    def __init__(self, pool: Pool, wanted: Sequence[str]) -> None:
        super().__init__(pool)
        found = pool.slots[0].start()
        module = found["module"]
        if not module:
            raise MachineError(
                f"{' or '.join(wanted)} is not installed; `pip install tensorrt-rtx` gives a builder that needs no GPU"
            )
        if "broken" in found:
            raise MachineError(f"{module} is installed but cannot be imported: {found['broken']}")
        self.release = found["version"]
        self.name = f"{PRODUCTS[module]} {self.release} (Python API)"
        features = pool.run(Job(script=FEATURES.format(module=module))).notes.get("features", ())
        self.remote, self.needs_whole_file = pool.remote, "from_file" not in features
        self.api = Api(module, self.release, frozenset(features))
        ports = (Port("x", "float32"),), (Port("y", "float32"),)
        self._control = Request(onnx.parser.parse_model(CONTROL).SerializeToString(), inputs=ports[0], outputs=ports[1])

    def check(self, flags: Sequence[Flag]) -> None:
        """Refuse by name the flags that this builder cannot honour."""
        if not flags:
            return
        request = replace(self._control, flags=tuple(flags))
        seen = self.pool.run(Job(script=self.api.flag_check(request), files={"model.onnx": request.model}))
        if "refused" not in seen.notes:
            self.check_machine()
            cause = seen.notes.get("exception") or failures_of(seen, opaque=False)[0]
            named = ", ".join(flag.name for flag in flags if flag.name in (*PLUGIN_FLAGS, "--device"))
            raise UsageError(f"{self.name} cannot honour {named or 'these flags'}: {cause}")
        if refused := seen.notes["refused"]:
            reasons = ", ".join(f"{flag} ({why})" for flag, why in refused.items())
            raise UsageError(f"{self.name} cannot honour {reasons}; leave that out, or use the release that you ran")

    def check_machine(self) -> None:
        if failures := failures_of(self.build(self._control, Event()), opaque=False):
            raise MachineError(f"{self.name} cannot build even a trivial model: {failures[0]}")

    def job(self, request: Request) -> Job:
        return Job(script=self.api.script(request))

    def recipe(self, request: Request) -> Recipe:
        plugins = {PurePath(value_of(f)).name: value_of(f) for f in request.flags if f.name in PLUGIN_FLAGS}
        flags = [
            f"{flag.name}=./{PurePath(value_of(flag)).name}" if flag.name in PLUGIN_FLAGS else str(flag)
            for flag in for_candidate(request)
        ]
        command = (TOOLS[self.api.module], "--onnx=model.onnx", *profile_flags(request), *flags)
        return Recipe(self.api.script(request, portable=True), command, calibration_files(request.flags), needs=plugins)
