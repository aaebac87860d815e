"""Large weights are written once, and cases refer to them as external data."""

import hashlib
import math
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from onnx import ModelProto, TensorProto, numpy_helper

from oracles.request import Weights
from oracles.worker.trial import MADE_PREFIX
from reducer.graph import walk

SMALL_BYTES = 1024  # smaller tensors stay inline, where shape inference can read them
OWN_FILE = "reduce-weights.bin"
SECOND_FOLDER = "reduce-second"
BITS = {
    **dict.fromkeys(("INT2", "UINT2"), 2),
    **dict.fromkeys(("INT4", "UINT4", "FLOAT4E2M1"), 4),
    **dict.fromkeys(("FLOAT16", "BFLOAT16", "INT16", "UINT16"), 16),
    **dict.fromkeys(("FLOAT", "INT32", "UINT32"), 32),
    **dict.fromkeys(("DOUBLE", "INT64", "UINT64", "COMPLEX64"), 64),
    "COMPLEX128": 128,
}
TYPE_NAMES = {number: name for name, number in TensorProto.DataType.items()}


@dataclass(frozen=True)
class Extent:
    location: str
    offset: int
    length: int


def byte_size(data_type: int, dims: Iterable[int]) -> int:
    return (math.prod(dims) * BITS.get(TYPE_NAMES.get(data_type, ""), 8) + 7) // 8


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


def extent(tensor: TensorProto) -> Extent:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    length = int(entries.get("length") or byte_size(tensor.data_type, tensor.dims))
    return Extent(entries.get("location", ""), int(entries.get("offset") or 0), length)


def point_to(tensor: TensorProto, place: Extent) -> None:
    _clear_data(tensor)
    tensor.data_location = TensorProto.EXTERNAL
    for key in ("location", "offset", "length"):
        tensor.external_data.add(key=key, value=str(getattr(place, key)))


def embed(tensor: TensorProto, data: bytes) -> None:
    _clear_data(tensor)
    tensor.raw_data = data


def _clear_data(tensor: TensorProto) -> None:
    for field in tensor.DESCRIPTOR.fields:  # ListFields would copy the data
        if field.name.endswith("_data") or field.name == "data_location":
            tensor.ClearField(field.name)


def read_extent(folder: Path, place: Extent, most: int | None = None) -> bytes:
    with (folder / place.location).open("rb") as file:
        file.seek(place.offset)
        return file.read(place.length if most is None else min(most, place.length))


def _inline_bytes(tensor: TensorProto) -> bytes:
    return tensor.raw_data or numpy_helper.from_array(numpy_helper.to_array(tensor)).raw_data


class Store:
    """The folder with the one copy of the weights."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def adopt(self, model: ModelProto, source: Path) -> None:
        """Copy the model's external files here, and move its large inline tensors to one more."""
        self.folder.mkdir(parents=True, exist_ok=True)
        tensors = list(walk.all_tensors(model))
        for location in {extent(tensor).location for tensor in tensors if is_external(tensor)}:
            if not (self.folder / location).exists():  # else an interrupted run of this model left it
                (self.folder / location).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source / location, self.folder / "partial")
                os.replace(self.folder / "partial", self.folder / location)
        with (self.folder / "partial").open("wb") as file:
            for tensor in tensors:
                small = byte_size(tensor.data_type, tensor.dims) <= SMALL_BYTES
                if is_external(tensor) and small:
                    embed(tensor, self.read(tensor))
                elif not is_external(tensor) and not small and tensor.data_type != TensorProto.STRING:
                    try:
                        data = _inline_bytes(tensor)
                    except (ValueError, TypeError, KeyError):  # a malformed tensor stays as it is
                        continue
                    file.write(bytes(-file.tell() % 64))
                    point_to(tensor, Extent(OWN_FILE, file.tell(), len(data)))
                    file.write(data)
        os.replace(self.folder / "partial", self.folder / OWN_FILE)

    def adopt_apart(self, model: ModelProto, source: Path) -> None:
        """A second model, whose files may have the names of the first one's."""
        Store(self.folder / SECOND_FOLDER).adopt(model, source)
        for tensor in filter(is_external, walk.all_tensors(model)):
            point_to(tensor, replace(extent(tensor), location=f"{SECOND_FOLDER}/{extent(tensor).location}"))

    def read(self, tensor: TensorProto, most: int | None = None) -> bytes:
        return read_extent(self.folder, extent(tensor), most) if is_external(tensor) else _inline_bytes(tensor)[:most]

    def keep(self, tensor: TensorProto) -> None:
        """Make a new tensor external. Its file is named for its content, so a resumed run makes the same model."""
        data = tensor.raw_data
        path = self.folder / f"{MADE_PREFIX}{hashlib.sha256(data).hexdigest()[:24]}.bin"
        if not path.exists():
            path.with_suffix(".partial").write_bytes(data)
            os.replace(path.with_suffix(".partial"), path)
        point_to(tensor, Extent(path.name, 0, len(data)))

    def serialize(self, model: ModelProto, embed_up_to: int, prefix: str = "") -> tuple[bytes, Weights]:
        """The model with its weights inside if they are few enough, and else with the files that it needs."""
        places = [extent(tensor) for tensor in walk.all_tensors(model) if is_external(tensor)]
        whole = sum(place.length for place in places) <= embed_up_to
        if places and (whole or prefix):
            model = walk.copied(model)
            for tensor, place in zip([tensor for tensor in walk.all_tensors(model) if is_external(tensor)], places):
                if whole:
                    embed(tensor, self.read(tensor))
                else:
                    point_to(tensor, Extent(prefix + place.location, place.offset, place.length))
        files = () if whole else tuple(sorted({place.location for place in places}))
        return model.SerializeToString(), Weights(str(self.folder), files)
