"""Shrink an ONNX model that breaks TensorRT to the smallest one with the same failure."""

from oracles.errors import MachineError, NotReproduced, ReduceError, UsageError
from oracles.logs.signature import Signature
from reducer.api import reduce, signature
from reducer.result import Result

__all__ = [
    "MachineError",
    "NotReproduced",
    "ReduceError",
    "Result",
    "Signature",
    "UsageError",
    "reduce",
    "signature",
]
