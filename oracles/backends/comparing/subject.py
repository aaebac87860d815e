"""What is compared with the reference: a backend that also hands back the outputs."""

import base64
import io
from collections.abc import Collection, Sequence
from dataclasses import replace
from enum import Enum, auto
from threading import Event
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from oracles.backends.backend import Backend, Recipe
from oracles.backends.scripts import render_script, worker_source
from oracles.comparison import Tolerance
from oracles.engine_file import EnginePort
from oracles.errors import UsageError
from oracles.flags import Flag
from oracles.hosting.job import Job
from oracles.hosting.pool import Pool
from oracles.observation import Observation
from oracles.request import TACTICS_FILE, Port, Request
from oracles.sample import EXPECTED_FILE, Arrays, Sample, as_npz

B = TypeVar("B", bound=Backend)


class Produced(NamedTuple):
    seen: Observation
    outputs: Arrays | None = None  # None if it failed, or if it makes its own comparison
    tactics: bytes = b""  # the timing cache as the build left it, if it was given one


class SwitchKind(Enum):
    FP32 = auto()
    NO_TF32 = auto()
    FULL_FP32 = auto()  # both of those
    LOWEST_LEVEL = auto()
    OPTIMIZERS = auto()
    FORCED = auto()


class Switch(NamedTuple):
    """Other flags, with which a wrong result may go away or, if they force a precision, come out."""

    kind: SwitchKind
    words: str  # completes "It is right ..."
    flags: tuple[Flag, ...]

    @property
    def is_precision(self) -> bool:
        return self.kind in (SwitchKind.FP32, SwitchKind.NO_TF32, SwitchKind.FULL_FP32)


class Subject(Generic[B]):
    """As it is, it stands for a backend that only builds."""

    def __init__(self, backend: B) -> None:
        self.backend = backend

    def check_usable(self) -> None:
        """Raises UsageError if it cannot be given input values."""

    def why_not_fed(self, inputs: Sequence[Port], shape_inputs: Collection[str]) -> str:
        """Why it cannot be given values for these inputs; empty if it can."""
        return ""

    def run(self, request: Request, sample: Sample, cancel: Event, fresh: bool) -> Produced:
        raise UsageError(f"{self.backend.traits.name} hands back no outputs, so --compare cannot use it")

    def recipe(self, request: Request, sample: Sample) -> Recipe:
        """Its script finds inputs.npz beside it."""
        return self.backend.recipe(request)

    def switches(self, flags: tuple[Flag, ...]) -> Sequence[Switch]:
        """The likeliest first."""
        return ()

    def forcing(self, flags: tuple[Flag, ...]) -> Switch | None:
        """Flags under which the builder must choose the low precision that these only allow."""
        return None

    def engine_ports(self, request: Request) -> tuple[EnginePort, ...]:
        raise UsageError(
            f"--loadEngine needs TensorRT's Python API, and the builder is {self.backend.traits.name}; "
            "give --python an interpreter with the release that built the engine"
        )

    def own_tolerance(self) -> Tolerance | None:
        """If the user's command has one."""
        return None

    def own_inputs(self, request: Request) -> bytes | None:
        """The values that the user's command runs on, as a file that `--inputs` would take."""
        return None


def comparing_recipe(base: Recipe, template: str, request: Request, *calls: str, **values: Any) -> Recipe:
    """With a repro.py that has our own measure. `calls` are the further functions of the worker that it needs."""
    sample = request.sample
    assert sample and sample.expected is not None
    called = ", ".join(["judge_tensor", *(["typical_size"] if sample.tolerance.scales else []), *calls])
    helpers = worker_source(["measure", "engines", "bare_engine", "exported", "sessions"], called)
    script = render_script(template, helpers=helpers, tolerance=sample.tolerance, **values)
    tactics = {TACTICS_FILE: request.tactics} if request.tactics else {}
    return replace(base, script=script, data={EXPECTED_FILE: as_npz(sample.expected), **tactics})


class Fetched(NamedTuple):
    seen: Observation
    data: bytes | None  # of the file that was asked for, if the job left one
    tactics: bytes


def run_fetching(pool: Pool, job: Job, request: Request, name: str, cancel: Event, fresh: bool = False) -> Fetched:
    tactics = {} if request.tactics is None else {TACTICS_FILE: request.tactics}
    files = {**job.files, job.model: request.model, **{name: data for name, data in tactics.items() if data}}
    job = replace(job, files=files, weights=request.weights, timeout=request.timeout, fetch=(name, *tactics))
    outcome = pool.run(job, cancel, fresh)
    fetched = {file: base64.b64decode(data) for file, data in outcome.notes.get("fetched", {}).items()}
    return Fetched(Observation.from_record(vars(outcome)), fetched.get(name) or None, fetched.get(TACTICS_FILE, b""))


def run_task(pool: Pool, job: Job, request: Request, sample: Sample, cancel: Event, fresh: bool = False) -> Produced:
    """For one of the tasks in worker/compare.py."""
    job = replace(job, files={**job.files, "inputs.npz": sample.npz})
    seen, data, tactics = run_fetching(pool, job, request, "outputs.npz", cancel, fresh)
    if seen.status != 0 or data is None:
        return Produced(seen, None, tactics)
    names, *arrays = np.load(io.BytesIO(data), allow_pickle=False).values()
    return Produced(seen, dict(zip(map(str, names), arrays)), tactics)
