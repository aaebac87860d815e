"""The values that `--inputs` gives, checked against the model's inputs and its profiles."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oracles.errors import UsageError
from oracles.request import Port, Range
from oracles.sample import Array, Arrays
from oracles.shapes import Typed, shape_text
from reducer.graph.input_files import MOST_BYTES, Stored, opened

Given = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]]
Shapes = Sequence[Mapping[str, Range]]  # of some dynamic inputs, in each profile

MOST_LISTED = 12


def read_feeds(given: Given, inputs: Sequence[Port], profiles: Shapes = ()) -> tuple[Arrays, ...]:
    """Each set of values in a file, or in arrays by name. Only Polygraphy's JSON and a list can hold several."""
    if not isinstance(given, str | os.PathLike):
        return _feeds(list(given) if isinstance(given, Sequence) else [given], inputs, profiles, "inputs")
    label = f"--inputs {os.fspath(given)}"
    with opened(Path(given), label) as found:
        if isinstance(found, Stored):
            if len(inputs) != 1:
                raise UsageError(f"{label} holds one array, but the model takes {_listed(inputs)}; use numpy.savez")
            found = [{inputs[0].name: found}]
        return _feeds(found, inputs, profiles, label)


def check_within(feeds: Sequence[Mapping[str, Array | Stored]], profiles: Shapes) -> None:
    """Refuse values that no engine with these profiles would take."""
    for feed in feeds:
        complaints = [outside(feed, shapes) for shapes in profiles]
        if complaints and all(complaints):
            raise UsageError(f"--inputs: {complaints[0]}; give --minShapes, --optShapes and --maxShapes that hold it")


def spanning(feeds: Sequence[Arrays], inputs: Sequence[Port], shape_inputs: Collection[str]) -> Typed:
    """The narrowest profile that holds every set. The first is its opt point."""
    points = {port.name: [feed[port.name].shape for feed in feeds] for port in inputs if -1 in port.dims}
    points |= {name: [tuple(feed[name].ravel().tolist()) for feed in feeds] for name in sorted(shape_inputs)}
    return {
        name: Range(tuple(map(min, zip(*seen))), seen[0], tuple(map(max, zip(*seen)))) for name, seen in points.items()
    }


def outside(feed: Mapping[str, Array | Stored], shapes: Mapping[str, Range]) -> str:
    """How these shapes do not hold the values; empty if they do."""
    for name, span in shapes.items():
        shape = feed[name].shape
        if not span.holds(shape):
            allowed = f"{shape_text(span.min)} to {shape_text(span.max)}"
            return f"{name} has shape {shape_text(shape)}, outside the profile's {allowed}"
    return ""


def _feeds(found: Sequence[Any], inputs: Sequence[Port], profiles: Shapes, label: str) -> tuple[Arrays, ...]:
    if not found or not all(isinstance(feed, Mapping) for feed in found):
        raise UsageError(f"{label} holds no arrays by name; the model takes {_listed(inputs)}")
    for feed in found:
        _check_names(feed, inputs, label)
        for port in inputs:
            _check_value(feed[port.name], port, label)
    check_within(found, profiles)
    if (size := max(sum(value.nbytes for value in feed.values()) for feed in found)) > MOST_BYTES:
        raise UsageError(
            f"{label} holds {size / 2**30:.1f} GiB of values, and the limit is {MOST_BYTES >> 30}; "
            "give the inputs of one inference"
        )
    return tuple({port.name: _loaded(feed[port.name], port) for port in inputs} for feed in found)


def _check_names(values: Mapping[str, Any], inputs: Sequence[Port], label: str) -> None:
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


def _check_value(value: Any, port: Port, label: str) -> None:
    if port.container:
        raise UsageError(f"{label}: input {port.name} is no plain tensor ({port.container}), so it cannot be given")
    if not isinstance(value, np.ndarray | np.generic | Stored):
        raise UsageError(f"{label}: {port.name} is a {type(value).__name__}, not a numpy array")
    dtype, shape = _meant_type(value.dtype, port), value.shape
    wanted = np.dtype(port.dtype or dtype)
    is_text = wanted.hasobject and dtype.kind == "U"
    right_shape = len(shape) == len(port.dims) and all(dim in (-1, size) for dim, size in zip(port.dims, shape))
    if not (is_text or dtype == wanted) or not right_shape:
        raise UsageError(f"{label}: {port.name} is {dtype} {shape_text(shape)}, but the model takes {_described(port)}")


def _meant_type(dtype: "np.dtype[Any]", port: Port) -> "np.dtype[Any]":
    """numpy saves bfloat16 and its kin as raw bytes."""
    wanted = np.dtype(port.dtype or dtype)
    is_raw = dtype.kind == "V" and wanted.isbuiltin != 1 and dtype.itemsize == wanted.itemsize
    return wanted if is_raw else dtype.newbyteorder("=")


def _loaded(value: Array | Stored, port: Port) -> Array:
    array = value.load() if isinstance(value, Stored) else value
    return np.asarray(array, array.dtype.newbyteorder("="), order="C").view(_meant_type(array.dtype, port))


def _described(port: Port) -> str:
    return f"{port.dtype} {shape_text(port.dims).replace('-1', '?')}"


def _listed(inputs: Sequence[Port]) -> str:
    shown = [f"{port.name} ({_described(port)})" for port in inputs[:MOST_LISTED]]
    if len(inputs) > MOST_LISTED:
        shown.append(f"and {len(inputs) - MOST_LISTED} more")
    return ", ".join(shown) or "no inputs"
