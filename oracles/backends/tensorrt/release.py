"""One installed release of the Python API, and what it has."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from oracles.errors import UsageError

PRODUCTS = {"tensorrt": "TensorRT", "tensorrt_rtx": "TensorRT-RTX"}
RTX_IS_LIKE = (10, 16)  # where the two products share a flag, it is read as in this classic release


class Refused(UsageError):
    """Why a release cannot honour a flag."""


@dataclass(frozen=True)
class Release:
    module: str
    version: str
    names: Collection[str]  # as the worker's `list_names` gives them
    capability: tuple[int, ...] = (8, 0)  # of its GPU

    def __str__(self) -> str:
        return f"{PRODUCTS[self.module]} {self.version} (Python API)"

    @property
    def is_classic(self) -> bool:
        return self.module == "tensorrt"

    @property
    def number(self) -> tuple[int, ...]:
        """Major and minor, to tell which trtexec to imitate."""
        return tuple(map(int, re.findall(r"\d+", self.version)[:2])) if self.is_classic else RTX_IS_LIKE

    def has(self, name: str) -> bool:
        return name in self.names

    def need(self, name: str) -> None:
        if not self.has(name):
            raise Refused(f"it has no {name}")

    def member(self, enum: str, name: str) -> str:
        """An enum's member, as code."""
        self.need(f"{enum}.{name}")
        return f"trt.{enum}.{name}"

    def members(self, enum: str) -> list[str]:
        return sorted(name.removeprefix(f"{enum}.") for name in self.names if name.startswith(f"{enum}."))
