"""onnxruntime: as the builder under test, and as a probe of shapes and soundness."""

import math
from collections.abc import Sequence
from typing import Any

from oracles.backends.backend import Recipe, Traits
from oracles.backends.hosted import HostedBackend
from oracles.backends.provider_options import TENSORRT_PROVIDERS, profile_options, with_files_beside
from oracles.backends.scripts import render_script, worker_source
from oracles.errors import MachineError
from oracles.hosting.job import Job
from oracles.hosting.pool import Pool
from oracles.profile import POINTS, Profile
from oracles.request import Port, Request

# Users' models are confidential, and the library reads this when it is imported.
ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1"}
SMALL = 64  # tensors of up to this many elements have their values recorded
COSTLY = "it needs too much time or memory"


def feeds(inputs: Sequence[Port], profile: Profile, point: str) -> dict[str, list[Any]]:
    """The arguments of the worker's `feed` for each input. Conditions differ by point, so that both branches run."""
    specs = {}
    for port in inputs:
        shape = [abs(dim) for dim in port.dims]
        if port.name in profile.shapes:
            shape = list(getattr(profile.shapes[port.name], point))
        values = list(getattr(profile.values[port.name], point)) if port.name in profile.values else None
        specs[port.name] = [port.dtype, shape, values, point != "opt", port.container]
    return specs


def probe_job(request: Request, points: Sequence[str], most_work: float, cpu_seconds: float) -> Job:
    """Runs the first profile. Its max point is skipped when the one before predicts over `most_work` elements."""
    profile = request.profiles[0]
    growth = max((math.prod(span.max) / max(1, math.prod(span.opt)) for span in profile.shapes.values()), default=1)
    arguments = {
        "points": {point: feeds(request.inputs, profile, point) for point in points},
        "small": SMALL,
        "most_work": most_work / max(1, growth),
        "cpu_seconds": cpu_seconds,
        "costly": COSTLY,
    }
    files = {"model.onnx": request.model}
    return Job(".runtime:probe", arguments, files=files, weights=request.weights, timeout=request.timeout)


class RuntimeBackend(HostedBackend):
    """Fails when onnxruntime cannot load the model, or run it at some point of a profile.

    A provider that builds with TensorRT also fails when it leaves a node to another.
    """

    def __init__(self, pool: Pool, provider: str, has_shapes: bool = False) -> None:
        """With `has_shapes` the user gave a profile, which TensorRT is then to build for."""
        super().__init__(pool)
        self.has_shapes = has_shapes
        imported = pool.slots[0].start()
        if not imported.version:
            raise MachineError(f"onnxruntime cannot be imported: {imported.broken or 'it is not installed'}")
        available = pool.run(Job(".runtime:list_providers")).notes.get("providers", [])
        asked = provider.lower().removesuffix("executionprovider") + "executionprovider"
        self.provider = next((name for name in available if name.lower() == asked), "")
        if not self.provider:
            raise MachineError(f"onnxruntime has no provider {provider}; it has {', '.join(available)}")
        name = f"onnxruntime {imported.version} ({self.provider})"
        self.traits = Traits(name, name, imported.version, len(pool.slots))

    def job(self, request: Request) -> Job:
        return Job(".runtime:load_and_run", self._arguments(request))

    def recipe(self, request: Request) -> Recipe:
        arguments = self._arguments(request)
        arguments["options"], needs = with_files_beside(arguments["options"])
        called = "feed, open_session, fail_on_fall_back" if arguments["exclusive"] else "feed, open_session"
        helpers = worker_source(["feeds", "sessions"], called)
        return Recipe(render_script("onnxruntime", helpers=helpers, **arguments), needs=needs)

    def options(self, request: Request) -> dict[str, str]:
        """The provider's options."""
        options = {flag.name: ",".join(flag.values) for flag in request.flags}
        if self.has_shapes and self.provider in TENSORRT_PROVIDERS:
            options |= profile_options(self.provider, request.builder_profiles)
        return options

    def _arguments(self, request: Request) -> dict[str, Any]:
        points = [feeds(request.inputs, profile, point) for profile in request.profiles for point in POINTS]
        exclusive = self.provider in TENSORRT_PROVIDERS
        return {"provider": self.provider, "options": self.options(request), "exclusive": exclusive, "points": points}
