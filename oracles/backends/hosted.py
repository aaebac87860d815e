"""What the backends that run their builds in a pool of hosts have in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from threading import Event

from oracles.backends.backend import Recipe, Traits
from oracles.hosting.job import Job
from oracles.hosting.pool import Pool
from oracles.landmarks import for_the_worker
from oracles.observation import Observation
from oracles.request import Request
from oracles.worker.trial import HOST_FOLDER, HOST_PATH, HOST_PYTHON

SHARED_TIMING_CACHE = f"{HOST_FOLDER}/timing.cache"  # the host may have another kind of separator


class HostedBackend(ABC):
    traits: Traits

    def __init__(self, pool: Pool) -> None:
        self.pool = pool

    @abstractmethod
    def job(self, request: Request) -> Job:
        """What to run for a request. The model and its weights are added to it."""

    @abstractmethod
    def recipe(self, request: Request) -> Recipe: ...

    def observe(self, request: Request, cancel: Event, fresh: bool = False) -> Observation:
        return self._run(self.job(request), request, cancel, fresh)

    def rehearse(self, recipe: Recipe, request: Request) -> Observation:
        return self._run(self._script_job(recipe), request, Event(), fresh=True)

    def _script_job(self, recipe: Recipe) -> Job:
        files = {name: text.encode() for name, text in {"repro.py": recipe.script, **recipe.files}.items()}
        env = {}
        if recipe.program:
            env["PATH"] = os.path.dirname(recipe.program) + HOST_PATH
        job = Job(argv=(HOST_PYTHON, "repro.py"), files={**files, **recipe.data}, env=env)
        return self._with_own_files(job, recipe.needs)

    def environment(self) -> dict[str, str]:
        return dict(self.pool.run(Job(".machine:describe", timeout=60)).notes.get("environment", {}))

    def _with_own_files(self, job: Job, needs: Mapping[str, str]) -> Job:
        """Put the user's files beside repro.py."""
        return replace(job, links=needs)

    def _run(self, job: Job, request: Request, cancel: Event, fresh: bool) -> Observation:
        job = replace(
            job, files={**job.files, job.model: request.model}, weights=request.weights, timeout=request.timeout
        )
        if job.argv:  # its output is all that shows how far it got, so that must arrive as it is printed
            env = {"PYTHONUNBUFFERED": "1", **job.env}
            landmarks = for_the_worker(request.shortcuts.stop_at, request.shortcuts.after_calibration)
            job = replace(job, env=env, landmarks=landmarks)
        return Observation.from_record(vars(self.pool.run(job, cancel, fresh)))
