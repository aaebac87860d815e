"""An engine that the user built: its plan, and what it takes and gives."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oracles.errors import UsageError
from oracles.profile import Range

PLAN_FILE = "engine.plan"
LENGTH_BYTES = 4


@dataclass(frozen=True)
class EnginePort:
    name: str
    is_input: bool
    dtype: str  # as numpy spells it
    dims: tuple[int, ...]  # -1 where dynamic
    layout: str  # a member of TensorFormat
    is_shape_tensor: bool
    spans: tuple[Range, ...]  # in each profile: the shapes of a dynamic input, or the values of a shape tensor

    @classmethod
    def from_note(cls, note: Mapping[str, Any]) -> "EnginePort":
        spans = tuple(Range(*map(tuple, span)) for span in note["spans"])
        return cls(**{**note, "dims": tuple(note["dims"]), "spans": spans})


def read_plan(path: Path) -> bytes:
    """Ultralytics puts a length and that much JSON before the plan, which TensorRT does not read."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"--loadEngine={path}: {error.strerror}") from None
    if not data:
        raise UsageError(f"--loadEngine={path} is empty, as a build that failed leaves it")
    if data[LENGTH_BYTES : LENGTH_BYTES + 2] != b'{"':
        return data
    end = LENGTH_BYTES + int.from_bytes(data[:LENGTH_BYTES], "little")
    try:
        json.loads(data[LENGTH_BYTES:end])
    except ValueError as error:
        raise UsageError(f"--loadEngine={path} is no engine: it opens with damaged JSON ({error})") from None
    return data[end:]
