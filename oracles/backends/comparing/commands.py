"""The user's commands as subjects: trtexec, Polygraphy, and any program."""

import base64
import io
import json
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from threading import Event

import numpy as np

from oracles.backends.backend import Recipe
from oracles.backends.comparing.engine import TIMED_RUNS, builder_switches, forced_precision, holding_profile
from oracles.backends.comparing.subject import Produced, Subject, Switch, SwitchKind, comparing_recipe, run_fetching
from oracles.backends.polygraphy import PolygraphyBackend
from oracles.backends.program import ProgramBackend
from oracles.backends.trtexec import BUILD_ONLY, TIMING_CACHE, TrtexecBackend
from oracles.binding import loaded_input
from oracles.comparison import Comparison, Tolerance
from oracles.errors import UsageError
from oracles.flags import Flag
from oracles.observation import Observation
from oracles.request import TACTICS_FILE, Port, Request
from oracles.sample import Arrays, Sample
from oracles.shapes import shapes_text
from oracles.worker.exported import read_exported

INPUTS_JSON, OUTPUTS_JSON = "inputs.json", "outputs.json"
# Flags of Polygraphy's that make or save values, which each candidate brings itself.
OF_VALUES = re.compile(
    r"--(?:load-input|save-input|save-outputs|save-results|data-loader|val-range|(?:int|float)-m|seed|iter)"
)
POLYGRAPHY_TOLERANCE = 1e-5
POLYGRAPHY_PRECISIONS = ("--fp16", "--bf16", "--int8", "--fp8", "--tf32")
# trtexec's flags that each comparison sets itself.
OF_THE_RUN = (
    *BUILD_ONLY,
    *("--loadInputs", "--exportOutput", "--shapes", "--inputIOFormats", "--outputIOFormats"),
    *("--iterations", "--duration", "--warmUp", "--useProfile", TIMING_CACHE),
)


class ProgramSubject(Subject[ProgramBackend]):
    """It makes its own comparison, and fails as any program does."""

    def check_usable(self) -> None:
        if not any("{inputs}" in word for word in self.backend.words):
            raise UsageError(
                "with --compare, the command must say where the input values go: put {inputs} in the place of "
                "an .npz file, and let it exit with a status other than 0 when the result is wrong"
            )

    def run(self, request: Request, sample: Sample, cancel: Event, fresh: bool) -> Produced:
        return Produced(self.backend.observe(request, cancel, fresh))


class PolygraphySubject(Subject[PolygraphyBackend]):
    def check_usable(self) -> None:
        if self.backend.tool != "run":
            raise UsageError(f"polygraphy {self.backend.tool} runs nothing; for --compare, use polygraphy run")
        if {"--onnxrt", "--validate"}.isdisjoint(self.backend.words):
            raise UsageError("this Polygraphy command compares nothing; add --onnxrt to it")

    def run(self, request: Request, sample: Sample, cancel: Event, fresh: bool) -> Produced:
        job = self.backend.job(_loading_inputs(request, sample))
        files = {**job.files, INPUTS_JSON: _as_polygraphy(sample.values).encode()}
        job = replace(job, argv=(*job.argv, "--save-outputs", OUTPUTS_JSON), files=files)
        seen, data, _ = run_fetching(self.backend.pool, job, request, OUTPUTS_JSON, cancel, fresh)
        return Produced(seen, _from_polygraphy(data) if data and seen.status in (0, 1) else None)

    def recipe(self, request: Request, sample: Sample) -> Recipe:
        recipe = self.backend.recipe(_loading_inputs(request, sample))
        return replace(recipe, files={**recipe.files, INPUTS_JSON: _as_polygraphy(sample.values)})

    def switches(self, flags: tuple[Flag, ...]) -> Sequence[Switch]:
        lower = [f"`{flag.name}`" for flag in flags if flag.name in POLYGRAPHY_PRECISIONS]
        others = tuple(flag for flag in flags if flag.name not in POLYGRAPHY_PRECISIONS)
        return [Switch(SwitchKind.FP32, f"in FP32, without {' and '.join(lower)}", others)] if lower else []

    def own_tolerance(self) -> Tolerance:
        """Of those for single outputs, the tightest."""

        def given(*names: str) -> float:
            flags = [flag for flag in self.backend.given if flag.name in names]
            values = [value.rpartition(":")[2] for flag in flags for value in flag.values]
            try:
                return min(map(float, values), default=POLYGRAPHY_TOLERANCE)
            except ValueError as error:
                raise UsageError(f"{names[0]} in the Polygraphy command: {error}") from None

        return Tolerance(given("--rtol", "--rel"), given("--atol", "--abs"))

    def own_inputs(self, request: Request) -> bytes | None:
        """Only onnxruntime runs for this, so no engine is built."""
        making = tuple(flag for flag in request.flags if OF_VALUES.match(flag.name) and "save" not in flag.name)
        job = self.backend.job(
            replace(request, flags=(*making, Flag("--onnxrt"), Flag("--save-inputs", (INPUTS_JSON,))))
        )
        return run_fetching(self.backend.pool, job, request, INPUTS_JSON, Event()).data


def _loading_inputs(request: Request, sample: Sample) -> Request:
    flags = tuple(flag for flag in request.flags if not OF_VALUES.match(flag.name))
    # The backend leaves out `--load-inputs` for other inputs than the model's own. argparse takes this for it.
    return replace(request, flags=(*flags, Flag(f"--load-inputs={INPUTS_JSON}")))


def _as_polygraphy(values: Arrays) -> str:
    from polygraphy.json import to_json  # slow to import

    return str(to_json([dict(values)]))


def _from_polygraphy(data: bytes) -> Arrays | None:
    """The outputs of the runner under test: the first that is not onnxruntime's, if there is one."""
    try:
        runners = sorted(json.loads(data)["lst"], key=lambda runner: runner[0].startswith("onnxrt"))
        outputs = runners[0][1][0]["outputs"]
        encoded = {name: base64.b64decode(output["values"]["array"]) for name, output in outputs.items()}
        return {name: np.load(io.BytesIO(saved), allow_pickle=False) for name, saved in encoded.items()}
    except (ValueError, LookupError, TypeError):  # it died while writing
        return None


class TrtexecSubject(Subject[TrtexecBackend]):
    def why_not_fed(self, inputs: Sequence[Port], shape_inputs: Collection[str]) -> str:
        traits = self.backend.traits
        wide = [port.name for port in inputs if port.name in shape_inputs and port.dtype == "int64"]
        if not wide or traits.predates_9 or not traits.predates(10, 12):
            return ""
        return (
            f"{traits.name} gives the engine only half the bytes of the int64 shape tensor {wide[0]}; 10.12 mends that"
        )

    def run(self, request: Request, sample: Sample, cancel: Event, fresh: bool) -> Produced:
        if why := self.why_not_fed(request.inputs, request.shape_inputs):
            return Produced(Observation(0, comparison=Comparison(no_reference=why)))
        job, types = self.backend.job(_running(request, sample)), self._bound_types(request, sample)
        raw = {f"input-{at}.bin": sample.values[name].astype(types[name]).tobytes() for at, name in enumerate(types)}
        job = replace(job, argv=(*job.argv, *_value_flags(request, sample)), files={**job.files, **raw})
        seen, data, tactics = run_fetching(self.backend.pool, job, request, OUTPUTS_JSON, cancel, fresh)
        if seen.status != 0:
            return Produced(seen, None, tactics)
        try:
            outputs = read_exported(data or b"", self._written_raw(request))
        except ValueError as error:  # which shows neither a right result nor a failure of the model
            return Produced(replace(seen, status=None, fault=f"what trtexec exported cannot be read: {error}"))
        if not outputs:
            return Produced(replace(seen, status=None, fault="trtexec exported no outputs"))
        return Produced(seen, outputs, tactics)

    def recipe(self, request: Request, sample: Sample) -> Recipe:
        recipe = self.backend.recipe(_running(request, sample))
        command = (*recipe.command, *_value_flags(request, sample))
        values = {"command": command, "types": self._bound_types(request, sample), "raw": self._written_raw(request)}
        return comparing_recipe(replace(recipe, command=command), "compare_trtexec", request, "read_exported", **values)

    def forcing(self, flags: tuple[Flag, ...]) -> Switch | None:
        return forced_precision(flags, self.backend.traits)

    def switches(self, flags: tuple[Flag, ...]) -> Sequence[Switch]:
        return builder_switches(flags, self.backend.traits.has_levels)

    def _bound_types(self, request: Request, sample: Sample) -> dict[str, str]:
        """The type in which the engine takes each input."""
        traits, other = self.backend.traits, {"float64": "float32"}
        if traits.predates_9:
            other["int64"] = "int32"
        if traits.predates(10, 1) and all(flag.name != "--stronglyTyped" for flag in request.flags):
            other["int8"] = "float32"
        return {name: other.get(array.dtype.name, array.dtype.name) for name, array in sample.values.items()}

    def _written_raw(self, request: Request) -> list[str]:
        """Before 10.16, C++ prints a uint8 as a character."""
        return [port.name for port in request.outputs if port.dtype == "uint8" and self.backend.traits.predates(10, 16)]


def _running(request: Request, sample: Sample) -> Request:
    """Raw values are in the model's own types and layout, and `--shapes` says at which sizes the engine runs."""
    return replace(request, flags=tuple(flag for flag in request.flags if flag.name not in OF_THE_RUN))


def _value_flags(request: Request, sample: Sample) -> list[str]:
    files = ",".join(loaded_input(name, f"input-{at}.bin") for at, name in enumerate(sample.values))
    runs = 1 + TIMED_RUNS if request.measure else 1
    words = [f"--exportOutput={OUTPUTS_JSON}", f"--iterations={runs}", "--duration=0", "--warmUp=0"]
    if request.tactics is not None:
        words.append(f"{TIMING_CACHE}={TACTICS_FILE}")
    if files:
        words.append(f"--loadInputs={files}")
    if number := holding_profile(request, sample):
        words.append(f"--useProfile={number}")
    profile = request.builder_profiles[number]
    fed = {name: sample.values[name].shape for name in profile.shapes}
    fed |= {name: tuple(sample.values[name].ravel().tolist()) for name in profile.values}
    return [*words, f"--shapes={shapes_text(fed)}"] if fed else words
