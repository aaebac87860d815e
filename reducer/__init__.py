"""Shrink an ONNX model that breaks TensorRT to the smallest one with the same failure."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oracles.errors import MachineError, NotReproduced, ReduceError, UsageError
    from oracles.logs.signature import Signature
    from reducer.api import check, reduce
    from reducer.logs import signature
    from reducer.result import Checked, Result

__all__ = [
    "Checked",
    "MachineError",
    "NotReproduced",
    "ReduceError",
    "Result",
    "Signature",
    "UsageError",
    "check",
    "reduce",
    "signature",
]

# Each is imported when it is first used, so that the command starts, and can be interrupted, at once.
_HOMES = {
    **dict.fromkeys(("MachineError", "NotReproduced", "ReduceError", "UsageError"), "oracles.errors"),
    "Signature": "oracles.logs.signature",
    **dict.fromkeys(("Checked", "Result"), "reducer.result"),
    **dict.fromkeys(("check", "reduce"), "reducer.api"),
    "signature": "reducer.logs",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'reducer' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
