"""One installed release of the Python API: the worker's job for a request, and the same as repro.py."""

import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import PurePath

from oracles.backends.hosted import SHARED_TIMING_CACHE
from oracles.backends.scripts import render_script
from oracles.backends.tensorrt.statements import statements
from oracles.binding import CALIBRATION_FILE, calibration_files, for_candidate
from oracles.flags import value_of
from oracles.hosting.job import Job
from oracles.landmarks import IN_LOGS, IN_PHASES, Landmark
from oracles.request import Flag, Request, builder_profiles
from oracles.worker.tensorrt_api import BUILD_FAILED, PARSE_FAILED

PLUGIN_FLAGS = ("--plugins", "--staticPlugins", "--dynamicPlugins")
LARGEST_SHAPE_TENSOR = 64  # elements


@dataclass(frozen=True)
class Opening:
    """What must be settled before the model is parsed."""

    device: str
    static_plugins: tuple[str, ...]
    dynamic_plugins: tuple[str, ...]
    creation: tuple[str, ...]  # members of NetworkDefinitionCreationFlag


@dataclass(frozen=True)
class Api:
    module: str
    version: str
    features: Collection[str]

    def job(self, request: Request) -> Job:
        flags = for_candidate(request)
        common = {"module": self.module, "setup": asdict(self._opening(flags))}
        if request.describe:
            return Job(".tensorrt_api:describe", common)
        lines = self._statements(flags)
        if calibration := calibration_files(request.flags):
            lines.insert(0, f"CALIBRATION = {calibration[CALIBRATION_FILE].encode()!r}")
        if request.shortcuts.lowest_level:
            lines.append("config.builder_optimization_level = 0")
        # The worker picks those that prove to be shape tensors.
        small = {port.name for port in request.inputs if math.prod(port.dims) <= LARGEST_SHAPE_TENSOR}
        profiles = builder_profiles(request.profiles, request.inputs, small - set(request.profiles[0].shapes))
        arguments = {
            **common,
            "statements": "\n".join(lines),
            "profiles": [vars(profile) for profile in profiles],
            "verbose": request.verbose,
            "landmarks": {
                "stop_at": request.shortcuts.stop_at,
                "parsed": Landmark.PARSED,
                "in_logs": IN_LOGS,
                "in_phases": IN_PHASES,
            },
            "timing_cache": SHARED_TIMING_CACHE if request.shortcuts.timing_cache else "",
        }
        return Job(".tensorrt_api:build", arguments)

    def flag_check(self, request: Request) -> Job:
        """Applies each flag to the request's model, and notes those that raise."""
        flags = for_candidate(request)
        codes = [(flag.name, "\n".join(statements(flag, flags, self.features))) for flag in flags]
        opening = self._opening([flag for flag in flags if flag.name != "--stronglyTyped"])
        arguments = {"module": self.module, "setup": asdict(opening), "flags": codes}
        return Job(".tensorrt_api:check_flags", arguments, files={"model.onnx": request.model})

    def script(self, request: Request) -> str:
        """For a reader, who has the model and any other files beside the script."""
        flags = for_candidate(request)
        opening = self._opening(flags)
        return render_script(
            "tensorrt",
            module=self.module,
            features=self.features,
            setup=replace(
                opening,
                static_plugins=tuple(PurePath(path).name for path in opening.static_plugins),
                dynamic_plugins=tuple(PurePath(path).name for path in opening.dynamic_plugins),
            ),
            statements="\n".join(self._statements(flags)),
            calibration=CALIBRATION_FILE if calibration_files(request.flags) else "",
            profiles=request.builder_profiles,
            parse_failed=PARSE_FAILED,
            build_failed=BUILD_FAILED,
        )

    def _statements(self, flags: Sequence[Flag]) -> list[str]:
        lines = [line for flag in flags for line in statements(flag, flags, self.features)]
        return [line for line in lines if not line.startswith("trt.")]  # those only probe for a feature

    def _opening(self, flags: Sequence[Flag]) -> Opening:
        def values(*names: str) -> tuple[str, ...]:
            return tuple(value_of(flag) for flag in flags if flag.name in names)

        creation = ["STRONGLY_TYPED"] if any(flag.name == "--stronglyTyped" for flag in flags) else []
        if "EXPLICIT_BATCH" in self.features and int(self.version.split(".")[0]) < 10:
            creation.append("EXPLICIT_BATCH")
        device = next(iter(values("--device")), "")
        return Opening(device, values("--plugins", "--staticPlugins"), values("--dynamicPlugins"), tuple(creation))
