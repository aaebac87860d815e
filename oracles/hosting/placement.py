"""Where builds run, and how many at once."""

from contextlib import closing
from dataclasses import dataclass, replace

from oracles.hosting.gpus import survey_gpus
from oracles.hosting.head_start import link_for
from oracles.hosting.job import HostSetup
from oracles.hosting.link import Link
from oracles.hosting.pool import Pool


@dataclass(frozen=True)
class Placement:
    setup: HostSetup
    jobs: int | None = None
    devices: tuple[str, ...] = ()
    scheduler: str = ""

    def open(self, *modules: str) -> Pool:
        setup = replace(self.setup, modules=modules)
        if self.scheduler:
            from oracles.hosting.cluster import cluster_pool  # Dask is optional

            return cluster_pool(self.scheduler, setup, self.jobs)
        setups = [replace(setup, env={**setup.env, "CUDA_VISIBLE_DEVICES": gpu}) for gpu in self._gpus()] or [setup]
        links = [link_for(setups[index % len(setups)]) for index in range(self.jobs or len(setups))]
        return Pool(links, remote=setup.remote)

    def _gpus(self) -> tuple[str, ...]:
        if not self.devices:
            return ()
        with closing(Pool([Link(self.setup)], self.setup.remote)) as plain:
            return survey_gpus(plain).resolve(self.devices)
