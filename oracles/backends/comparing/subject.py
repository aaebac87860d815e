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
from oracles.errors import UsageError
from oracles.flags import Flag
from oracles.hosting.job import Job
from oracles.hosting.pool import Pool
from oracles.observation import Observation
from oracles.request import Port, Request
from oracles.sample import Arrays, Sample

B = TypeVar("B", bound=Backend)


class Produced(NamedTuple):
    seen: Observation
    outputs: Arrays | None = None  # None if it failed, or if it makes its own comparison


class SwitchKind(Enum):
    FP32 = auto()
    NO_TF32 = auto()
    LOWEST_LEVEL = auto()
    OPTIMIZERS = auto()


class Switch(NamedTuple):
    """Other flags, with which a wrong result may go away."""

    kind: SwitchKind
    words: str  # completes "It is right ..."
    flags: tuple[Flag, ...]

    @property
    def is_precision(self) -> bool:
        return self.kind in (SwitchKind.FP32, SwitchKind.NO_TF32)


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

    def own_tolerance(self) -> Tolerance | None:
        """If the user's command has one."""
        return None

    def own_inputs(self, request: Request) -> bytes | None:
        """The values that the user's command runs on, as a file that `--inputs` would take."""
        return None


def comparing_script(template: str, sample: Sample, *calls: str, **values: Any) -> str:
    """repro.py, with our own reference and measure. `calls` are the further functions of the worker that it needs."""
    called = ", ".join(["reference_session", "tensors_among", "judge_tensor", *calls])
    helpers = worker_source(["reference", "measure", "engines", "exported", "sessions"], called)
    return render_script(template, helpers=helpers, tolerance=sample.tolerance, **values)


def run_fetching(
    pool: Pool, job: Job, request: Request, name: str, cancel: Event, fresh: bool = False
) -> tuple[Observation, bytes | None]:
    """Also returns the file of this name, if the job left one."""
    files = {**job.files, job.model: request.model}
    job = replace(job, files=files, weights=request.weights, timeout=request.timeout, fetch=(name,))
    outcome = pool.run(job, cancel, fresh)
    fetched = outcome.notes.get("fetched", {}).get(name)
    return Observation.from_record(vars(outcome)), base64.b64decode(fetched) if fetched else None


def run_task(pool: Pool, job: Job, request: Request, sample: Sample, cancel: Event, fresh: bool = False) -> Produced:
    """For one of the tasks in worker/compare.py."""
    job = replace(job, files={**job.files, "inputs.npz": sample.npz})
    seen, data = run_fetching(pool, job, request, "outputs.npz", cancel, fresh)
    if seen.status != 0 or data is None:
        return Produced(seen)
    names, *arrays = np.load(io.BytesIO(data), allow_pickle=False).values()
    return Produced(seen, dict(zip(map(str, names), arrays)))
