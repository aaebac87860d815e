"""Where INT8 scales come from, as in trtexec: made-up ranges, a calibration cache, or one batch of random data."""

import random
import struct
from typing import Any, Dict, List, Optional

from .gpus import copy_to_gpu


def has_quantize_layers(layers: List[Any]) -> bool:
    return any(layer.type.name in ("QUANTIZE", "DEQUANTIZE") for layer in layers)


def set_dummy_ranges(layers: List[Any]) -> None:
    """What trtexec does in place of calibrating."""
    if has_quantize_layers(layers):
        return
    for layer in layers:
        input_limit = 4 if layer.type.name == "CONCATENATION" else 2
        output_limit = 2 if layer.type.name == "POOLING" else 4
        limits = [(layer.get_input(index), input_limit) for index in range(layer.num_inputs)]
        limits += [(layer.get_output(index), output_limit) for index in range(layer.num_outputs)]
        for tensor, limit in limits:
            if tensor is not None and tensor.dynamic_range is None:
                tensor.dynamic_range = (-limit, limit)


def set_ranges_from_cache(layers: List[Any], tensors: List[Any], cache: bytes) -> None:
    """INT8 inputs and outputs need their ranges before the calibrator is asked."""
    if has_quantize_layers(layers):
        return
    scales = {name: scale for name, _, scale in (line.rpartition(": ") for line in cache.decode().splitlines())}
    for tensor in tensors:
        if tensor.dtype.name == "INT8" and tensor.name in scales:
            limit = 127 * struct.unpack("f", struct.pack("I", int(scales[tensor.name], 16)))[0]
            tensor.dynamic_range = (-limit, limit)


def cached_calibrator(trt: Any, cache: bytes) -> Any:
    class Calibrator(trt.IInt8EntropyCalibrator2):
        def get_batch_size(self) -> int:
            return 1

        def get_batch(self, names: List[str]) -> None:
            return None

        def read_calibration_cache(self) -> bytes:
            return cache

        def write_calibration_cache(self, cache: Any) -> None:
            pass

    return Calibrator()


def random_floats(shape: List[int]) -> bytes:
    """From -1 to 1, and enough of them to fill a tensor of any type."""
    size = 8
    for dimension in shape:
        size *= abs(dimension)
    generator = random.Random(0)
    block = b"".join(struct.pack("f", generator.uniform(-1, 1)) for _ in range(4099))
    return block * (size // len(block) + 1)


def random_calibrator(trt: Any, inputs: List[Any], shapes: Dict[str, List[int]]) -> Any:
    """What trtexec does when the cache does not exist. `shapes` has the dynamic inputs."""
    data = {tensor.name: random_floats(shapes.get(tensor.name) or list(tensor.shape)) for tensor in inputs}
    batches = [{name: copy_to_gpu(values) for name, values in data.items()}]

    class Calibrator(trt.IInt8EntropyCalibrator2):
        def get_batch_size(self) -> int:
            return 1

        def get_batch(self, names: List[str]) -> Optional[List[int]]:
            if not batches:
                return None
            addresses = batches.pop()
            return [addresses[name] for name in names]

        def read_calibration_cache(self) -> None:
            return None

        def write_calibration_cache(self, cache: Any) -> None:
            pass

    return Calibrator()
