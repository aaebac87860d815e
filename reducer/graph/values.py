"""The constants of a model: which are plain, and synthetic ones to put in their place."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper, numpy_helper

from oracles.profile import Profile
from reducer.graph import walk
from reducer.graph.weights import is_external

SETTING_SIZE = 8  # this many small integers are axes or a shape, not data
SMALL_INTEGERS = frozenset(range(-SETTING_SIZE, SETTING_SIZE + 1))
# The attributes of Constant that are no tensor.
LITERALS = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_string": object,
    "value_strings": object,
}


def numpy_type(data_type: int) -> str:
    try:
        return str(helper.tensor_dtype_to_np_dtype(data_type))
    except KeyError:
        return ""


def is_integer(data_type: int) -> bool:
    return data_type in (TensorProto.INT32, TensorProto.INT64)


def array_of(tensor: TensorProto) -> NDArray[Any] | None:
    """None for an external or malformed tensor."""
    try:
        return None if is_external(tensor) else numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError):
        return None


def filled(data_type: int, dims: Sequence[int], cycle: Sequence[Any], name: str = "") -> TensorProto:
    """A tensor that repeats `cycle`."""
    dtype = helper.tensor_dtype_to_np_dtype(data_type)
    items = np.array([str(item) for item in cycle], object) if dtype.hasobject else np.array(cycle).astype(dtype)
    count = math.prod(dims)
    repeated = np.tile(items, math.ceil(count / max(1, items.size)))  # far quicker than np.resize
    return numpy_helper.from_array(np.resize(repeated, tuple(dims)), name)


def converted(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """What is too large for the new type becomes infinite, or wraps round, without a warning."""
    with np.errstate(all="ignore"):
        return array.astype(dtype)


def plain_cycles(data_type: int) -> list[tuple[float, ...]]:
    """Values that reveal nothing, plainest first. Builders optimise uniform weights away, hence the last."""
    kind = numpy_type(data_type)
    return [(1,), (0,), (0.5, 1, 2) if "float" in kind else (1, 0) if kind in ("bool", "int2") else (1, 2, 3)]


def is_plain(tensor: TensorProto) -> bool:
    array = array_of(tensor)
    if array is None:
        return False
    if (
        is_integer(tensor.data_type)
        and array.size <= SETTING_SIZE
        and all(abs(int(v)) <= SETTING_SIZE for v in array.flat)
    ):
        return True
    cycles = plain_cycles(tensor.data_type)
    return any(np.array_equal(array, array_of(filled(tensor.data_type, array.shape, cycle))) for cycle in cycles)  # type: ignore[arg-type]


def telling_values(profiles: Sequence[Profile]) -> list[str]:
    """The inputs whose values in these profiles are not plain. Those recorded at a cut may be weights."""

    def is_small(items: Sequence[Any]) -> bool:
        return set(items) <= {0, 1} or (len(items) <= SETTING_SIZE and set(items) <= SMALL_INTEGERS)

    spans = (item for profile in profiles for item in profile.values.items())
    return list(dict.fromkeys(name for name, span in spans if not all(map(is_small, span))))


def named_tensors(model: ModelProto) -> list[tuple[str, TensorProto]]:
    """Every stored tensor, under the name by which a reader of the graph would find it."""
    tensors = list(walk.all_tensors(model))
    owners = {
        id(attribute.t): next(iter(node.output), node.op_type)
        for node in walk.all_nodes(model)
        for attribute in node.attribute
        if attribute.HasField("t")
    }
    return [(owners.get(id(tensor)) or tensor.name or "a sparse tensor", tensor) for tensor in tensors]


def elements(tensor: TensorProto) -> int:
    return math.prod(tensor.dims)


def overwrite(tensor: TensorProto, replacement: TensorProto) -> None:
    name = tensor.name
    tensor.CopyFrom(replacement)
    tensor.ClearField("name")
    if name:
        tensor.name = name
