"""The backend that builds with TensorRT's Python API."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from threading import Event

from oracles.backends.backend import Recipe, Traits
from oracles.backends.hosted import HostedBackend
from oracles.backends.tensorrt.api import PLUGIN_FLAGS, Api
from oracles.binding import calibration_files, for_candidate
from oracles.control import control_model
from oracles.errors import MachineError, UsageError
from oracles.flags import value_of
from oracles.hosting.job import Job
from oracles.hosting.pool import Pool
from oracles.observation import Observation
from oracles.request import Flag, Port, Request
from oracles.shapes import profile_flags
from oracles.targets.failures import failures_of

PRODUCTS = {"tensorrt": "TensorRT", "tensorrt_rtx": "TensorRT-RTX"}
TOOLS = {"tensorrt": "trtexec", "tensorrt_rtx": "tensorrt_rtx"}


class TensorRTBackend(HostedBackend):
    def __init__(self, pool: Pool, wanted: Sequence[str]) -> None:
        super().__init__(pool)
        imported = pool.slots[0].start()
        if not imported.module:
            raise MachineError(
                f"{' or '.join(wanted)} is not installed; `pip install tensorrt-rtx` gives a builder that needs no GPU"
            )
        if imported.broken:
            raise MachineError(f"{imported.module} is installed but cannot be imported: {imported.broken}")
        listing = Job(".tensorrt_api:list_features", {"module": imported.module})
        features = frozenset(pool.run(listing).notes.get("features", ()))
        self.api = Api(imported.module, imported.version, features)
        name = f"{PRODUCTS[imported.module]} {imported.version} (Python API)"
        self.traits = Traits(
            name,
            identity=name,
            release=imported.version,
            jobs=len(pool.slots),
            remote=pool.remote,
            needs_whole_file="from_file" not in features,
            has_levels="levels" in features,
            has_timing_cache="timing_cache" in features and imported.module == "tensorrt",  # RTX times nothing
        )

    def check(self, flags: Sequence[Flag]) -> None:
        """Refuse by name the flags that this builder cannot honour."""
        if not flags:
            return
        name, model = self.traits.name, control_model().SerializeToString()
        trivial = Request(model, inputs=(Port("x", "float32"),), outputs=(Port("y", "float32"),))
        outcome = self.pool.run(self.api.flag_check(replace(trivial, flags=tuple(flags))))
        if "refused" not in outcome.notes:
            if failures := failures_of(self.observe(trivial, Event()), opaque=False):
                raise MachineError(f"{name} cannot build even a trivial model: {failures[0]}")
            seen = Observation.from_record(vars(outcome))
            cause = seen.exception or failures_of(seen, opaque=False)[0]
            named = ", ".join(flag.name for flag in flags if flag.name in (*PLUGIN_FLAGS, "--device"))
            raise UsageError(f"{name} cannot honour {named or 'these flags'}: {cause}")
        if refused := outcome.notes["refused"]:
            reasons = ", ".join(f"{flag} ({why})" for flag, why in refused.items())
            raise UsageError(f"{name} cannot honour {reasons}; leave that out, or use the release that you ran")

    def job(self, request: Request) -> Job:
        return self.api.job(request)

    def recipe(self, request: Request) -> Recipe:
        plugins = {PurePath(value_of(f)).name: value_of(f) for f in request.flags if f.name in PLUGIN_FLAGS}
        flags = [
            f"{flag.name}=./{PurePath(value_of(flag)).name}" if flag.name in PLUGIN_FLAGS else str(flag)
            for flag in for_candidate(request)
        ]
        command = (TOOLS[self.api.module], "--onnx=model.onnx", *profile_flags(request.builder_profiles), *flags)
        return Recipe(self.api.script(request), command, calibration_files(request.flags), needs=plugins)
