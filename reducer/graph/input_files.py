"""The files that `--inputs` takes, read without pickles. A header is looked at before the values behind it."""

import base64
import io
import json
import lzma
import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from oracles.errors import UsageError
from oracles.sample import Array

FORMATS = "an .npz file, an .npy file for a single input, or the JSON of Polygraphy's --save-inputs"
MOST_BYTES = 2 << 30  # of one set of values, or of a JSON file
NPY_START, ZIP_START, PICKLE_START = b"\x93NUMPY", b"PK", b"\x80"
# RuntimeError is zipfile's for a password and for a method that it lacks, and OSError is bz2's.
DAMAGE = (
    *(ValueError, EOFError, RuntimeError, MemoryError, OSError, SyntaxError, TypeError, tokenize.TokenError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)


@dataclass(frozen=True)
class Stored:
    """An array of which only the header has been read."""

    dtype: "np.dtype[Any]"
    shape: tuple[int, ...]
    load: Callable[[], Array]

    @property
    def nbytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)


@contextmanager
def opened(path: Path, label: str) -> Iterator[Stored | list[Any]]:
    """One array, or the sets of arrays by name. They can be loaded while the context lasts."""
    try:
        file = path.open("rb") if path.is_file() else io.BytesIO(path.read_bytes())  # a pipe cannot be rewound
    except OSError as error:
        raise UsageError(f"{label}: {error.strerror}") from None
    try:
        with file:
            yield _contents(file, label)
    except DAMAGE as error:
        if "pickle" in str(error):
            raise UsageError(f"{label} holds Python objects, which need a pickle; save plain arrays") from None
        raise UsageError(f"{label} is damaged or of another kind ({error}); give {FORMATS}") from None


def _contents(file: IO[bytes], label: str) -> Stored | list[Any]:
    start = file.read(len(NPY_START))
    if start.startswith(PICKLE_START):
        raise UsageError(f"{label} is a pickle, which could run code when read; give {FORMATS}")
    if start == NPY_START:
        return _stored(file)
    if start.startswith(ZIP_START):
        archive = zipfile.ZipFile(file)
        if any(name.endswith(".pkl") for name in archive.namelist()):
            raise UsageError(f"{label} was saved by PyTorch, as a pickle; give {FORMATS}")
        return [{name.removesuffix(".npy"): _stored(archive.open(name)) for name in archive.namelist()}]
    if file.seek(0, io.SEEK_END) > MOST_BYTES:
        raise UsageError(f"{label} is no numpy file, and over {MOST_BYTES >> 30} GiB, the limit for JSON")
    file.seek(0)
    found = json.load(file, object_hook=_from_polygraphy)
    return found if isinstance(found, list) else [found]


def _stored(file: IO[bytes]) -> Stored:
    file.seek(0)
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError("it needs a pickle")
    return Stored(dtype, shape, partial(_load, file))


def _load(file: IO[bytes]) -> Array:
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _from_polygraphy(entry: dict[str, Any]) -> Any:
    kind = entry.get("polygraphy_class")
    if kind is None:
        return entry
    if kind != "ndarray":
        raise ValueError(f"it holds Polygraphy's {kind}, not numpy arrays")
    return _stored(io.BytesIO(base64.b64decode(str(entry.get("array")), validate=True)))
