"""onnxruntime as the builder under test."""

from dataclasses import replace
from typing import Any

from oracles.backends.backend import Recipe, Traits
from oracles.backends.hosted import HostedBackend
from oracles.backends.provider_options import TENSORRT_PROVIDERS, profile_options, with_files_beside
from oracles.backends.scripts import render_script, worker_source
from oracles.errors import MachineError
from oracles.hosting.job import Job
from oracles.hosting.pool import Pool
from oracles.inputs import for_the_worker, plain_inputs
from oracles.profile import POINTS
from oracles.request import Request

CUDA = "CUDAExecutionProvider"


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
        asked = provider.lower().removesuffix("executionprovider") + "executionprovider"
        listed = pool.run(Job(".runtime:list_providers", {"asked": asked}))
        if "exception" in listed.notes:
            raise MachineError(
                f"the provider {provider} is installed but cannot be loaded: {listed.notes['exception']}"
            )
        available = listed.notes.get("providers", [])
        self.provider = next((name for name in available if name.lower() == asked), "")
        if not self.provider:
            raise MachineError(f"onnxruntime has no provider {provider}; it has {', '.join(available)}")
        name = f"onnxruntime {imported.version} ({self.provider})"
        self.builds_with_tensorrt = self.provider in TENSORRT_PROVIDERS
        self.traits = Traits(name, name, imported.version, len(pool.slots), is_onnxruntime=True)
        self.traits = replace(self.traits, may_use_tf32=self.builds_with_tensorrt or self.provider == CUDA)

    def job(self, request: Request) -> Job:
        return Job(".runtime:load_and_run", self._arguments(request))

    def recipe(self, request: Request) -> Recipe:
        arguments = self._arguments(request)
        arguments["options"], needs = with_files_beside(arguments["options"])
        called = "feed_of, open_session" + (", fail_on_fall_back" if arguments["exclusive"] else "")
        helpers = worker_source(["inputs", "sessions"], called)
        return Recipe(render_script("onnxruntime", helpers=helpers, **arguments), needs=needs)

    def options(self, request: Request) -> dict[str, str]:
        """The provider's options."""
        options = {flag.name: ",".join(flag.values) for flag in request.flags}
        if self.has_shapes and self.builds_with_tensorrt:
            options |= profile_options(self.provider, request.builder_profiles)
        return options

    def _arguments(self, request: Request) -> dict[str, Any]:
        specs = (plain_inputs(request.inputs, profile, point) for profile in request.profiles for point in POINTS)
        points = list(map(for_the_worker, specs))
        exclusive = self.builds_with_tensorrt
        return {"provider": self.provider, "options": self.options(request), "exclusive": exclusive, "points": points}
