"""How a program of the user's builds and runs a model that is in parts: run.py, and a command for each engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from oracles.backends.comparing.backend import Comparing
from oracles.backends.comparing.engine import in_plain_formats
from oracles.backends.onnxruntime import RuntimeBackend
from oracles.backends.provider_options import TENSORRT_PROVIDERS
from oracles.backends.scripts import render_script, worker_source
from oracles.backends.tensorrt.api import TOOLS, Api, plugin_files
from oracles.backends.tensorrt.backend import TensorRTBackend
from oracles.backends.through_api import ThroughApi
from oracles.backends.trtexec import TrtexecBackend
from oracles.binding import for_candidate
from oracles.flags import build_flags
from oracles.request import Request
from oracles.shapes import profile_flags

PREFIXES = {"tensorrt": "trt", "tensorrt_rtx": "nv"}  # of the options of onnxruntime's provider for each product


@dataclass(frozen=True)
class Deployment:
    script: str
    commands: Mapping[str, tuple[str, ...]]  # by each model's file, to be run in its folder
    option_prefix: str = PREFIXES["tensorrt"]  # empty if the builder is not TensorRT
    has_settings: bool = True  # else the builder's own are not known, and the script and the commands have none


def deployment_for(comparing: Comparing, parts: Mapping[str, Request]) -> Deployment:
    backend = comparing.backend
    if isinstance(backend, TensorRTBackend):
        return _by_api(backend.api, parts)
    if isinstance(comparing, ThroughApi):
        translated = {name: found for name, request in parts.items() if (found := comparing.translated(request))}
        if len(translated) == len(parts):
            return _by_api(comparing.api.api, translated)
    if isinstance(backend, TrtexecBackend):
        return _by_trtexec(backend, parts)
    if isinstance(backend, RuntimeBackend):
        return _by_provider(backend, parts)
    return Deployment(render_script("run_plain", module="tensorrt"), _commands(parts), has_settings=False)


def _command(tool: str, name: str, request: Request, flags: Sequence[str]) -> tuple[str, ...]:
    plan = PurePath(name).with_suffix(".plan")
    return (tool, f"--onnx={name}", *profile_flags(request.builder_profiles), *flags, f"--saveEngine={plan}")


def _commands(parts: Mapping[str, Request]) -> dict[str, tuple[str, ...]]:
    return {name: _command(TOOLS["tensorrt"], name, request, ()) for name, request in parts.items()}


def _by_api(api: Api, parts: Mapping[str, Request]) -> Deployment:
    module = api.release.module
    script = api.script_for_parts({name: in_plain_formats(request) for name, request in parts.items()})
    commands = {name: _command(TOOLS[module], name, request, api.flags(request)) for name, request in parts.items()}
    return Deployment(script, commands, PREFIXES[module])


def _by_trtexec(backend: TrtexecBackend, parts: Mapping[str, Request]) -> Deployment:
    def command(tool: str, name: str, request: Request) -> tuple[str, ...]:
        flags = build_flags(for_candidate(request, has_int64=not backend.traits.predates_9))
        return _command(tool, name, request, list(map(str, flags)))

    tool = PurePath(backend.program).name
    module = "tensorrt_rtx" if tool.startswith(TOOLS["tensorrt_rtx"]) else "tensorrt"
    plain = {
        name: [*command(backend.program, name, in_plain_formats(one)), *backend.build_only]
        for name, one in parts.items()
    }
    commands = {name: command(tool, name, request) for name, request in parts.items()}
    plugins = list(dict.fromkeys(path for request in parts.values() for path in plugin_files(request).values()))
    script = render_script("run_trtexec", module=module, commands=plain, plugins=plugins)
    return Deployment(script, commands, PREFIXES[module])


def _by_provider(backend: RuntimeBackend, parts: Mapping[str, Request]) -> Deployment:
    options = {name: backend.options(request) for name, request in parts.items()}
    helpers = worker_source(["sessions"], "open_session")
    script = render_script("run_provider", helpers=helpers, provider=backend.provider, options=options)
    if not backend.builds_with_tensorrt:
        return Deployment(script, {}, option_prefix="")
    return Deployment(script, _commands(parts), TENSORRT_PROVIDERS[backend.provider])
