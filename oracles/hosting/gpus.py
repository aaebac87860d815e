"""Which GPUs the builds may use. As in trtexec, a GPU's number counts within CUDA_VISIBLE_DEVICES."""

from collections.abc import Sequence
from dataclasses import dataclass

from oracles.errors import UsageError
from oracles.hosting.job import Job
from oracles.hosting.pool import Pool


@dataclass(frozen=True)
class Gpus:
    allotted: tuple[str, ...] | None  # None when CUDA_VISIBLE_DEVICES is not set
    capabilities: tuple[tuple[int, ...], ...] | None  # of each that the driver sees; None when there is no driver

    def has(self, number: int) -> bool:
        """Without a driver, which TensorRT-RTX does not need, only the variable is known."""
        return number >= 0 and all(
            number < len(gpus) for gpus in (self.allotted, self.capabilities) if gpus is not None
        )

    def resolve(self, asked: Sequence[str]) -> tuple[str, ...]:
        """What CUDA_VISIBLE_DEVICES must be for each of `--devices`. Its own entries name their GPUs too."""
        if all(gpu.isdecimal() and self.has(int(gpu)) for gpu in asked):
            return tuple(self.allotted[int(gpu)] if self.allotted else gpu for gpu in asked)
        if self.allotted is not None and set(asked) <= set(self.allotted):
            return tuple(asked)
        if self.allotted is None and all(gpu.startswith(("GPU-", "MIG-")) for gpu in asked):
            return tuple(asked)
        raise UsageError(f"--devices {','.join(asked)}: {self}")

    def __str__(self) -> str:
        counts = [len(gpus) for gpus in (self.allotted, self.capabilities) if gpus is not None]
        if not counts:
            return "a GPU is named by its number, from 0"
        within = "" if self.allotted is None else f" within CUDA_VISIBLE_DEVICES={','.join(self.allotted)}"
        if min(counts) <= 1:
            return f"there is {'only GPU 0' if min(counts) else 'no GPU'}{within}"
        return f"the GPUs are numbered 0 to {min(counts) - 1}{within}"


def survey_gpus(pool: Pool) -> Gpus:
    notes = pool.run(Job(".gpus:survey", timeout=120)).notes
    allotted, capabilities = notes.get("allotted"), notes.get("capabilities")
    return Gpus(
        None if allotted is None else tuple(allotted), None if capabilities is None else tuple(map(tuple, capabilities))
    )
