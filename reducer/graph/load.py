"""Read the user's model, and refuse in one line what cannot be reduced."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from google.protobuf.message import DecodeError, EncodeError
from onnx import ModelProto

from oracles.errors import UsageError
from reducer.graph import walk
from reducer.graph.names import named_dimensions, tensor_names
from reducer.graph.order import find_cycle
from reducer.graph.weights import extent, is_external

MOST_NODES = 1_000_000
DEEPEST = 24  # protobuf itself gives up at about 32 levels of bodies
NOT_ONNX = (
    (b"version https://git-lfs", "a Git LFS pointer, not the model; run `git lfs pull`"),
    (b"ptrt", "a TensorRT engine; give the ONNX model that it was built from"),
    (b"ftrt", "a TensorRT engine; give the ONNX model that it was built from"),
    (b"PK\x03\x04", "a zip archive or a PyTorch checkpoint; unpack it, or export it to ONNX"),
    (b"\x80\x02", "a pickle, such as a PyTorch checkpoint; export it to ONNX"),
    (b"\x80\x04", "a pickle, such as a PyTorch checkpoint; export it to ONNX"),
    (b"\x89HDF", "an HDF5 checkpoint; export it to ONNX"),
    (b"GGUF", "a GGUF checkpoint; export it to ONNX"),
    (b"\x1f\x8b", "compressed with gzip; unpack it"),
    (b"\xfd7zXZ", "compressed with xz; unpack it"),
    (b"<!DOCTYPE", "a web page; the download went wrong"),
)
SUFFIXES = dict.fromkeys((".engine", ".plan", ".trt"), "a TensorRT engine") | dict.fromkeys(
    (".pt", ".pth", ".ckpt", ".safetensors"), "a checkpoint"
)


@dataclass(frozen=True)
class Source:
    """The user's model, exactly as given."""

    name: str
    read: Callable[[], bytes]  # a file is read again, so that the run need not hold it
    folder: Path  # where its external data is
    files: tuple[str, ...]
    digest: str


def read_model(given: Any) -> tuple[Source, ModelProto]:
    name, data, folder = _read(given)
    model = _parse(name, data)
    _check_structure(name, model)
    folder, files = _external_files(name, model, folder, given)
    digest = hashlib.sha256(data)
    for file in files:
        status = (folder / file).stat()
        digest.update(f"{file}:{status.st_size}:{status.st_mtime_ns}".encode())
    read = Path(given).read_bytes if isinstance(given, str | os.PathLike) else lambda: data
    return Source(name, read, folder, files, digest.hexdigest()), model


def _read(given: Any) -> tuple[str, bytes, Path]:
    if isinstance(given, str | os.PathLike):
        path = Path(given)
        try:
            if path.is_file() and path.stat().st_size >= 1 << 31:
                raise UsageError(f"{path} is over 2 GiB, which no ONNX file is; large models use external data")
            return str(path), path.read_bytes(), path.absolute().parent
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if type(given).__module__.startswith("onnx_graphsurgeon"):
        import onnx_graphsurgeon

        given = onnx_graphsurgeon.export_onnx(given, do_type_check=False)
    if isinstance(given, ModelProto):
        try:
            given = given.SerializeToString()
        except (EncodeError, ValueError):
            raise UsageError("the model is over 2 GiB; save it with external data and give its path") from None
    if not isinstance(given, bytes | bytearray | memoryview):
        raise UsageError(f"a model is a path, bytes, a ModelProto or a graphsurgeon Graph, not {type(given).__name__}")
    return "the model", bytes(given), Path.cwd()


def _parse(name: str, data: bytes) -> ModelProto:
    if not data:
        raise UsageError(f"{name} is empty")
    if what := next((what for start, what in NOT_ONNX if data.startswith(start)), None):
        raise UsageError(f"{name} is {what}")
    model, problem = ModelProto(), "has no graph, so it is truncated or not an ONNX model"
    try:
        model.ParseFromString(data)
        if model.HasField("graph") and (model.graph.node or model.graph.output):
            if not model.opset_import and model.ir_version >= 3:
                raise UsageError(f"{name} imports no opset, so it is truncated or was not exported completely")
            return model
    except DecodeError as error:
        deep = "depth" in str(error).lower() or "recursion" in str(error).lower()
        problem = f"nests graphs more than {DEEPEST} deep" if deep else "is truncated, damaged or not an ONNX model"
    what = "a safetensors checkpoint" if data[8:10] == b'{"' else SUFFIXES.get(Path(name).suffix.lower())
    raise UsageError(f"{name} is {what}, not an ONNX model" if what else f"{name} {problem}")


def _check_structure(name: str, model: ModelProto) -> None:
    count = len(model.graph.node)  # first, since it needs no walk
    if count > MOST_NODES or (count := sum(len(scope.node) for scope in walk.scopes(model))) > MOST_NODES:
        raise UsageError(f"{name} has {count:,} nodes; the limit is {MOST_NODES:,}")
    functions = {walk.function_key(function): function for function in model.functions}
    depths: dict[walk.FunctionKey, int] = {}

    def depth(scope: walk.Scope, above: int) -> int:
        deepest = 0
        if above > DEEPEST:
            raise UsageError(f"{name} nests graphs or functions more than {DEEPEST} deep, or a function calls itself")
        for node in scope.node:
            inner = [depth(body, above + 1) + 1 for body in walk.bodies(node)]
            if functions and (key := walk.callee(node)) in functions:
                if key not in depths or above + depths[key] > DEEPEST:
                    depths[key] = depth(functions[key], above + 1) + 1
                inner.append(depths[key])
            deepest = max([deepest, *inner])
        return deepest

    for root in walk.roots(model):
        depth(root, 0)
    labels = [text for node in walk.all_nodes(model) for text in (node.name, node.op_type, node.domain)]
    labels += [dim.dim_param for dim in named_dimensions(model)] + [graph.name for graph in walk.graphs(model)]
    if not all(isinstance(text, str) for text in (*labels, *tensor_names(model))):
        raise UsageError(f"{name} is damaged: it has names that are not UTF-8")
    for scope in walk.scopes(model):
        if cycle := find_cycle(scope):
            raise UsageError(f"{name} has a cycle, through {' -> '.join(map(repr, cycle[:6]))}")


def _external_files(name: str, model: ModelProto, folder: Path, given: Any) -> tuple[Path, tuple[str, ...]]:
    """The folder that holds them, and their names in it."""
    ends: dict[str, int] = {}
    for tensor in filter(is_external, walk.all_tensors(model)):
        try:
            place = extent(tensor)
        except ValueError:
            place = None
        if place is None or min(place.offset, place.length) < 0 or not place.location or "\0" in place.location:
            raise UsageError(f"{name}: the external data entry of {tensor.name!r} is malformed")
        ends[place.location] = max(ends.get(place.location, 0), place.offset + place.length)
    # A model cache links the model and its data into one other folder.
    linked = Path(given).resolve().parent if isinstance(given, str | os.PathLike) else folder
    homes = {folder.resolve(), linked}
    if not all(os.path.exists(folder / location) for location in ends):  # or only the model is a link
        folder = linked
    for location, end in ends.items():
        path = folder / location
        climbs = any(kind(location).anchor or ".." in kind(location).parts for kind in (PurePosixPath, PureWindowsPath))
        if climbs or not any(path.resolve().is_relative_to(home) for home in homes):
            raise UsageError(f"{name}: its external data {location!r} points outside the model's folder")
        if not path.is_file() or not os.access(path, os.R_OK):
            raise UsageError(f"{name}: its external data {path} is missing or unreadable")
        if path.stat().st_size < end:
            raise UsageError(f"{name}: its external data {path} is truncated: {end:,} bytes are needed")
    return folder, tuple(sorted(ends))
