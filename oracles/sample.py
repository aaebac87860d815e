"""The input values on which a model is run, and how its outputs are judged."""

import hashlib
import io
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oracles.comparison import Tolerance
from oracles.profile import Profile

Array = NDArray[Any]
Arrays = Mapping[str, Array]
INPUTS_FILE, EXPECTED_FILE = "inputs.npz", "expected.npz"


@dataclass(frozen=True, eq=False)
class Sample:
    values: Arrays  # one for each input
    tolerance: Tolerance
    private: frozenset[str] = frozenset()  # the inputs whose values come from the user's data or weights
    half: bool = False  # the builder may compute float32 tensors in float16
    follows_ties: bool = True  # the reference goes on from what the engine decided at a near tie
    expected: Arrays | None = None  # else what the reference makes of the same model

    @cached_property
    def npz(self) -> bytes:
        return as_npz(self.values)

    @cached_property
    def digest(self) -> str:
        """A journal's keys hold it, so its form must not change between releases."""
        settings = repr((self.tolerance, None, sorted(self.private), *([] if self.follows_ties else [0]))).encode()
        return hashlib.sha256(self.npz + as_npz(self.expected or {}) + settings).hexdigest()[:32]


def as_npz(arrays: Arrays) -> bytes:
    """Unlike numpy.savez, this takes any name, `file` too, and gives the same bytes each time."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def digest_of(feeds: Sequence[Arrays]) -> str:
    return hashlib.sha256(b"".join(map(as_npz, feeds))).hexdigest()[:16]


def beyond_profile(profile: Profile, inputs: Arrays) -> Iterator[str]:
    """The inputs whose shapes or values it does not hold."""
    for name, span in profile.shapes.items():
        if isinstance(inputs[name], np.ndarray) and not span.holds(inputs[name].shape):
            yield name
    for name, span in profile.values.items():
        if not span.holds(inputs[name].ravel().tolist()):
            yield name
