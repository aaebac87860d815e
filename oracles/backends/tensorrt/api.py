"""A request for the Python API: as the worker's job, as repro.py, and as trtexec's command."""

import hashlib
import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import PurePath
from typing import Any

from oracles.backends.hosted import SHARED_TIMING_CACHE
from oracles.backends.scripts import render_script, worker_source
from oracles.backends.tensorrt.opening import PLUGIN_FLAGS, Opening, opening
from oracles.backends.tensorrt.release import Release
from oracles.backends.tensorrt.statements import statements
from oracles.backends.tensorrt.use import Build
from oracles.binding import CALIBRATION_FILE, calibration_files, for_candidate
from oracles.flags import IO_FORMATS, Flag, value_of
from oracles.hosting.job import Job, Start
from oracles.landmarks import for_the_worker
from oracles.request import TACTICS_FILE, Request, builder_profiles
from oracles.shapes import profile_flags
from oracles.worker.tensorrt_api import BUILD_FAILED, HELPERS, PARSE_FAILED
from oracles.worker.trial import HOST_FOLDER

TOOLS = {"tensorrt": "trtexec", "tensorrt_rtx": "tensorrt_rtx"}
LARGEST_SHAPE_TENSOR = 64  # elements
WORTH_KEEPING = 0.5  # seconds that a process takes to make its builder; below them, each build has its own


@dataclass(frozen=True)
class Api:
    release: Release

    def job(self, request: Request) -> Job:
        build = self._build(request)
        if request.describe:
            return self.parsing_job(".tensorrt_api:describe", opening(build))
        lines = statements(build)
        if calibration := calibration_files(request.flags):
            lines.insert(0, f"CALIBRATION = {calibration[CALIBRATION_FILE].encode()!r}")
        if request.shortcuts.lowest_level:
            lines.append("config.builder_optimization_level = 0")
        # The worker picks those that prove to be shape tensors.
        small = {port.name for port in request.inputs if math.prod(port.dims) <= LARGEST_SHAPE_TENSOR}
        profiles = builder_profiles(request.profiles, request.inputs, small - set(request.profiles[0].shapes))
        arguments = {
            "statements": "\n".join(lines),
            "profiles": [vars(profile) for profile in profiles],
            "severity": "VERBOSE" if request.verbose else "INFO" if request.measure else "WARNING",
            "landmarks": for_the_worker(request.shortcuts.stop_at, request.shortcuts.after_calibration),
            "timing_cache": SHARED_TIMING_CACHE if request.shortcuts.timing_cache else "",
        }
        setup = opening(build)
        kept = _plan_file(request.model, repr((setup, arguments))) if request.keep_engine else ""
        return self.parsing_job(".tensorrt_api:build", setup, kept=kept, **arguments)

    def parsing_job(self, task: str, setup: Opening, **arguments: Any) -> Job:
        plugins = repr((setup.static_plugins, setup.dynamic_plugins))
        return Job(task, {"setup": asdict(setup), **arguments}, start=self._start(setup), residue=plugins)

    def idle_job(self, request: Request) -> Job:
        """It does nothing, but in the process that will build such requests."""
        return replace(self.parsing_job(".builder:tidy", opening(self._build(request))), arguments={})

    def in_started_process(self, script: Job, request: Request) -> Job:
        """The job of running repro.py, for a process that has made a builder and done nothing else."""
        start = self._start(opening(self._build(request)))
        return replace(
            script, argv=(), task=".builder:run_script", arguments={"path": "repro.py"}, start=start, last=True
        )

    def _start(self, setup: Opening) -> Start:
        arguments = {"module": self.release.module, "device": setup.device}
        return Start(".builder:start", arguments, WORTH_KEEPING, tidy=".builder:tidy")

    def script(self, request: Request) -> str:
        """For a reader, who has the model and any other files beside the script."""
        build = self._build(_with_plugins_beside(request))
        return self._render(
            "tensorrt",
            opening(build),
            "\n".join(statements(build)),
            is_calibrated=bool(calibration_files(request.flags)),
            profiles=request.builder_profiles,
            tactics=TACTICS_FILE if request.tactics else "",
            parse_failed=PARSE_FAILED,
            build_failed=BUILD_FAILED,
        )

    def script_for_parts(self, parts: Mapping[str, Request]) -> str:
        """run.py, for these models by their files' names."""
        builds = {name: self._build(request) for name, request in parts.items()}
        codes = {name: "\n".join(statements(build)) for name, build in builds.items()}
        return self._render(
            "run_api",
            opening(next(iter(builds.values()))),
            "\n".join(codes.values()),
            is_calibrated=any(calibration_files(one.flags) for one in parts.values()),
            module=self.release.module,
            by_part=codes,
        )

    def command(self, request: Request) -> tuple[str, ...]:
        """For a reader, who has any plugins beside the model."""
        shapes, flags = profile_flags(request.builder_profiles), self.flags(_with_plugins_beside(request))
        return (TOOLS[self.release.module], "--onnx=model.onnx", *shapes, *flags)

    def flags(self, request: Request) -> list[str]:
        """As its release's trtexec takes them."""
        return list(filter(None, map(self._as_spelled_now, self._build(request).flags)))

    def _as_spelled_now(self, flag: Flag) -> str:
        """The API takes some flags that its release's trtexec no longer does."""
        number = self.release.number
        if number >= (10, 0) and flag.name in ("--explicitBatch", "--explicitPrecision"):
            return ""
        if number >= (10, 0) and flag.name == "--workspace":
            return f"--memPoolSize=workspace:{value_of(flag)}"
        if number >= (11, 0) and flag.name in IO_FORMATS:
            return f"{flag.name}={','.join(item.rpartition(':')[2] for item in value_of(flag).split(','))}"
        return str(flag)

    def _build(self, request: Request) -> Build:
        return Build(self.release, request, for_candidate(request, self.release.has("DataType.INT64")))

    def _render(self, template: str, setup: Opening, code: str, is_calibrated: bool, **values: Any) -> str:
        """A script that builds, with the worker's functions that its opening and its `code` call."""
        called = [code]
        if setup.device is not None:
            called.append("choose_gpu")
        if setup.static_plugins:
            called.append("load_plugin")
        return render_script(
            template,
            release=self.release,
            helpers=worker_source([module.__name__ for module in HELPERS], "\n".join(called)),
            setup=setup,
            statements=code,
            calibration=CALIBRATION_FILE if is_calibrated else "",
            **values,
        )


def _plan_file(model: bytes, settings: str) -> str:
    """The same for every request that gives the same engine."""
    return f"{HOST_FOLDER}/{hashlib.sha256(model + settings.encode()).hexdigest()[:16]}.plan"


def plugin_files(request: Request) -> dict[str, str]:
    """The user's libraries, by name. One without a folder is the system loader's to find."""
    paths = [value_of(flag) for flag in request.flags if flag.name in PLUGIN_FLAGS]
    return {PurePath(path).name: path for path in paths if os.path.dirname(path)}


def _with_plugins_beside(request: Request) -> Request:
    beside = {path: f"./{name}" for name, path in plugin_files(request).items()}
    flags = (replace(flag, values=tuple(beside.get(value, value) for value in flag.values)) for flag in request.flags)
    return replace(request, flags=tuple(flags))
