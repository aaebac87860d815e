"""What the oracles that run their builds in a pool of hosts have in common."""

import os
from abc import abstractmethod
from dataclasses import replace
from threading import Event

from oracles.hosting.job import HOST_PYTHON, Job
from oracles.hosting.pool import Pool
from oracles.machine import describe_machine
from oracles.observation import Observation
from oracles.oracle import Oracle, Recipe
from oracles.request import Request


class HostedOracle(Oracle):
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.jobs = len(pool.slots)

    @abstractmethod
    def job(self, request: Request) -> Job:
        """What to run for a request. The model and its weights are added to it."""

    def build(self, request: Request, cancel: Event, fresh: bool = False) -> Observation:
        return self.pool.run(_with_model(self.job(request), request), cancel, fresh)

    def rehearse(self, recipe: Recipe, request: Request) -> Observation:
        files = {name: text.encode() for name, text in {"repro.py": recipe.script, **recipe.files}.items()}
        env = (
            {"PATH": os.pathsep.join([os.path.dirname(recipe.program), *os.get_exec_path()])} if recipe.program else {}
        )
        job = Job(argv=(HOST_PYTHON, "repro.py"), files=files, links=recipe.needs, env=env)
        return self.pool.run(_with_model(job, request))

    def environment(self) -> dict[str, str]:
        return describe_machine(self.pool)

    def close(self) -> None:
        self.pool.close()


def _with_model(job: Job, request: Request) -> Job:
    return replace(job, files={**job.files, job.model: request.model}, weights=request.weights, timeout=request.timeout)
