"""The backend that builds with TensorRT's Python API."""

from collections.abc import Sequence
from dataclasses import replace
from threading import Event, Thread

from oracles.backends.backend import Recipe, Traits
from oracles.backends.hosted import HostedBackend
from oracles.backends.tensorrt.api import Api, plugin_files
from oracles.backends.tensorrt.memory import misread_sizes
from oracles.backends.tensorrt.opening import PLUGIN_FLAGS, STATIC_PLUGINS, opening
from oracles.backends.tensorrt.precision import idle_flags
from oracles.backends.tensorrt.release import Refused, Release
from oracles.backends.tensorrt.statements import flag_statements
from oracles.backends.tensorrt.use import Build
from oracles.binding import calibration_files, for_candidate
from oracles.control import control_model
from oracles.errors import MachineError, UsageError
from oracles.flags import IO_FORMATS, Flag, value_of
from oracles.hosting.gpus import survey_gpus
from oracles.hosting.job import Job
from oracles.hosting.pool import Pool
from oracles.observation import Observation
from oracles.request import Request
from oracles.targets.failures import failures_of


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
        listed = pool.run(Job(".tensorrt_api:list_names", {"module": imported.module}))
        if "names" not in listed.notes:
            raise MachineError(f"{imported} cannot be inspected: {listed.fault or listed.output.strip()[-300:]}")
        release = Release(imported.module, imported.version, frozenset(listed.notes["names"]))
        self.api = Api(release)
        self._start_is_dear = False
        self.traits = Traits(
            str(release),
            identity=str(release),
            release=release.version,
            jobs=len(pool.slots),
            remote=pool.remote,
            needs_whole_file=not release.has("OnnxParser.parse_from_file"),
            has_levels=release.has("IBuilderConfig.builder_optimization_level"),
            # RTX times nothing.
            has_timing_cache=release.is_classic and release.has("IBuilderConfig.create_timing_cache"),
            takes_trtexec_flags=True,
            tells_shapes=True,
            runs_engines=True,
        )

    def check(self, flags: Sequence[Flag]) -> list[str]:
        """Refuse by name the flags that this builder cannot honour. Returns remarks on those that may surprise."""
        if not flags:
            return []
        trivial = Request(control_model().SerializeToString())
        build = Build(self.api.release, trivial, _unbound(flags, trivial))
        if build.has("--device", "--best"):
            self._learn_gpu(opening(build).device)
            build = replace(build, release=self.api.release)
        codes, refused = [], {}
        for flag in build.flags:
            try:
                codes.append((flag.name, "\n".join(_trial_statements(flag, build))))
            except Refused as why:
                refused[flag.name] = str(why)
        if refused := refused or self._refused_in_use(codes, build):
            reasons = ", ".join(f"{flag} ({why})" for flag, why in refused.items())
            raise Refused(
                f"{self.traits.name} cannot honour {reasons}; leave that out, or use the release that you ran"
            )
        return [*misread_sizes(build), *idle_flags(build)]

    def job(self, request: Request) -> Job:
        return self.api.job(request)

    def rehearse(self, recipe: Recipe, request: Request) -> Observation:
        """Where a start is dear, the script runs in a spare process. It reads weights only from its own folder."""
        if not self._start_is_dear or request.weights.files:
            return super().rehearse(recipe, request)
        return self._run(self.api.in_started_process(self._script_job(recipe), request), request, Event(), fresh=True)

    def start_builder(self, request: Request) -> None:
        """In the background, so that it is there when such a request comes. That request reports what went wrong."""
        Thread(target=self.pool.run, args=(self.api.idle_job(request),), daemon=True).start()

    def recipe(self, request: Request) -> Recipe:
        files = calibration_files(request.flags)
        return Recipe(self.api.script(request), self.api.command(request), files, needs=plugin_files(request))

    def _run(self, job: Job, request: Request, cancel: Event, fresh: bool) -> Observation:
        seen = super()._run(job, request, cancel, fresh)
        self._start_is_dear |= seen.start_seconds > 0
        return seen

    def _learn_gpu(self, device: int | None) -> None:
        gpus = survey_gpus(self.pool)
        if device is not None and not gpus.has(device):
            raise UsageError(f"{self.traits.name} cannot honour --device={device}: {gpus}")
        if gpus.capabilities:
            self.api = Api(replace(self.api.release, capability=gpus.capabilities[device or 0]))

    def _refused_in_use(self, codes: list[tuple[str, str]], build: Build) -> dict[str, str]:
        """Only a builder knows its DLA cores and the ranges of its settings, and only the loader a library."""
        job = self.api.parsing_job(".tensorrt_api:check_flags", replace(opening(build), static_plugins=()), flags=codes)
        outcome = self.pool.run(replace(job, files={"model.onnx": build.request.model}, fresh=True, last=True))
        if "refused" in outcome.notes:
            return dict(outcome.notes["refused"])
        if failures := failures_of(self.observe(build.request, Event()), opaque=False):
            raise MachineError(f"{self.traits.name} cannot build even a trivial model: {failures[0]}")
        named = ", ".join(flag.name for flag in build.flags if flag.name in (*PLUGIN_FLAGS, "--device"))
        seen = Observation.from_record(vars(outcome))
        cause = "it cannot be set up so" if seen.exception else failures_of(seen, opaque=False)[0].message
        return {named or "these flags": cause}


def _unbound(flags: Sequence[Flag], trivial: Request) -> list[Flag]:
    """With every setting in place, whatever model it is for."""
    unbound = []
    for flag in flags:
        if flag.binds and flag.name in IO_FORMATS:
            unbound += [Flag(flag.name, (setting,)) for _, setting in flag.entries]
        elif flag.name.endswith("ShapesCalib"):
            unbound.append(Flag(flag.name))
        else:
            unbound += for_candidate(replace(trivial, flags=(flag,)))
    return unbound


def _trial_statements(flag: Flag, build: Build) -> list[str]:
    if flag.name in STATIC_PLUGINS:
        return [f"load_plugin({value_of(flag)!a})"]
    return flag_statements(flag, build)
