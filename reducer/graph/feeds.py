"""The values that `--inputs` gives: read without pickles, and checked against the model's inputs."""

import base64
import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oracles.errors import UsageError
from oracles.request import Port, Range
from oracles.sample import Array, Arrays
from oracles.shapes import shape_text

Given = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]]

FORMATS = "an .npz file, an .npy file for a single input, or the JSON of Polygraphy's --save-inputs"
NUMPY_STARTS = (b"\x93NUMPY", b"PK")
PICKLE_START = b"\x80"
DAMAGE = (ValueError, EOFError, RecursionError, MemoryError, zipfile.BadZipFile, zlib.error)
MOST_LISTED = 12


def read_feeds(given: Given, inputs: Sequence[Port]) -> tuple[Arrays, ...]:
    """Each set of values in a file, or in arrays by name. Only Polygraphy's JSON and a list can hold several."""
    if isinstance(given, str | os.PathLike):
        label = f"--inputs {os.fspath(given)}"
        found = _read_file(Path(given), inputs, label)
    else:
        label = "inputs"
        found = list(given) if isinstance(given, Sequence) else [given]
    if not found or not all(isinstance(feed, Mapping) for feed in found):
        raise UsageError(f"{label} holds no arrays by name; the model takes {_listed(inputs)}")
    return tuple(_checked(feed, inputs, label) for feed in found)


def check_within(feeds: Sequence[Arrays], profiles: Sequence[Mapping[str, Range]]) -> None:
    """Refuse values that no engine with these profiles would take. A profile is the shapes of the dynamic inputs."""
    for feed in feeds:
        complaints = [_outside(feed, shapes) for shapes in profiles]
        if complaints and all(complaints):
            raise UsageError(f"--inputs: {complaints[0]}; give --minShapes, --optShapes and --maxShapes that hold it")


def _outside(feed: Arrays, shapes: Mapping[str, Range]) -> str:
    for name, span in shapes.items():
        shape = feed[name].shape
        if not span.holds(shape):
            allowed = f"{shape_text(span.min)} to {shape_text(span.max)}"
            return f"{name} has shape {shape_text(shape)}, outside the profile's {allowed}"
    return ""


def _read_file(path: Path, inputs: Sequence[Port], label: str) -> list[Any]:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{label}: {error.strerror}") from None
    if data.startswith(PICKLE_START):
        raise UsageError(f"{label} is a pickle, which could run code when read; give {FORMATS}")
    try:
        if data.startswith(NUMPY_STARTS):
            return [_from_numpy(data, inputs, label)]
        found = json.loads(data, object_hook=_from_polygraphy)
    except DAMAGE as error:
        if "pickle" in str(error):
            raise UsageError(f"{label} holds Python objects, which need a pickle; save plain arrays") from None
        raise UsageError(f"{label} is damaged or of another kind ({error}); give {FORMATS}") from None
    return found if isinstance(found, list) else [found]


def _from_numpy(data: bytes, inputs: Sequence[Port], label: str) -> dict[str, Any]:
    loaded = np.load(io.BytesIO(data), allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        if len(inputs) != 1:
            raise UsageError(f"{label} holds one array, but the model takes {_listed(inputs)}; use numpy.savez")
        return {inputs[0].name: loaded}
    if any(name.endswith(".pkl") for name in loaded.files):
        raise UsageError(f"{label} was saved by PyTorch, as a pickle; give {FORMATS}")
    return dict(loaded)


def _from_polygraphy(entry: dict[str, Any]) -> Any:
    kind = entry.get("polygraphy_class")
    if kind is None:
        return entry
    if kind != "ndarray":
        raise ValueError(f"it holds Polygraphy's {kind}, not numpy arrays")
    return np.load(io.BytesIO(base64.b64decode(str(entry.get("array")), validate=True)), allow_pickle=False)


def _checked(values: Mapping[str, Any], inputs: Sequence[Port], label: str) -> Arrays:
    expected = {port.name for port in inputs}
    missing = [port.name for port in inputs if port.name not in values]
    unknown = [str(name) for name in values if name not in expected]
    problems = []
    if missing:
        problems.append(f"lacks {', '.join(missing[:MOST_LISTED])}")
    if unknown:
        problems.append(f"has the unknown {', '.join(unknown[:MOST_LISTED])}")
    if problems:
        raise UsageError(f"{label} {' and '.join(problems)}; the model takes {_listed(inputs)}")
    return {port.name: _fitted(values[port.name], port, label) for port in inputs}


def _fitted(value: Any, port: Port, label: str) -> Array:
    if port.container:
        raise UsageError(f"{label}: input {port.name} is no plain tensor ({port.container}), so it cannot be given")
    if not isinstance(value, np.ndarray | np.generic):
        raise UsageError(f"{label}: {port.name} is a {type(value).__name__}, not a numpy array")
    array = np.asarray(value, value.dtype.newbyteorder("="), order="C")
    wanted = np.dtype(port.dtype or array.dtype)
    if array.dtype.kind == "V" and wanted.isbuiltin != 1 and array.itemsize == wanted.itemsize:
        array = array.view(wanted)  # numpy saves bfloat16 and its kin as raw bytes
    is_text = wanted.hasobject and array.dtype.kind == "U"
    right_shape = array.ndim == len(port.dims) and all(dim in (-1, size) for dim, size in zip(port.dims, array.shape))
    if not (is_text or array.dtype == wanted) or not right_shape:
        found = f"{array.dtype} {shape_text(array.shape)}"
        raise UsageError(f"{label}: {port.name} is {found}, but the model takes {_described(port)}")
    return array


def _described(port: Port) -> str:
    return f"{port.dtype} {shape_text(port.dims).replace('-1', '?')}"


def _listed(inputs: Sequence[Port]) -> str:
    shown = [f"{port.name} ({_described(port)})" for port in inputs[:MOST_LISTED]]
    if len(inputs) > MOST_LISTED:
        shown.append(f"and {len(inputs) - MOST_LISTED} more")
    return ", ".join(shown) or "no inputs"
