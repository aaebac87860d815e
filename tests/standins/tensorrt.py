"""A stand-in for classic TensorRT, which needs a GPU. Runs on Python 3.6.

STANDIN_RELEASE picks the generation. Each has only the names that NVIDIA's bindings of that release
define, and takes no attribute that they lack. A model with a Tanh fails when INT8 is set.
"""

import enum
import json
import os
import types

__version__ = os.environ["STANDIN_RELEASE"]
RELEASE = tuple(int(part) for part in __version__.split(".")[:2])
CALLS = {}


def _enum(name, *groups):
    return enum.IntEnum(name, [word for present, words in groups if present for word in words.split()], start=0)


BuilderFlag = _enum(
    "BuilderFlag",
    (RELEASE < (11, 0), "FP16 INT8"),
    (True, "DEBUG GPU_FALLBACK REFIT TF32"),
    (RELEASE < (10, 0), "STRICT_TYPES"),
    ((8, 2) <= RELEASE < (11, 0), "OBEY_PRECISION_CONSTRAINTS PREFER_PRECISION_CONSTRAINTS"),
    (RELEASE >= (8, 2), "DIRECT_IO SPARSE_WEIGHTS"),
    ((9, 0) <= RELEASE < (11, 0), "BF16"),
)
NetworkDefinitionCreationFlag = _enum(
    "Creation", (RELEASE < (11, 0), "EXPLICIT_BATCH"), (RELEASE >= (9, 0), "STRONGLY_TYPED")
)
DeviceType = _enum("DeviceType", (True, "GPU DLA"))
DataType = _enum("DataType", (True, "FLOAT HALF INT8 INT32"))
LayerType = _enum("LayerType", (True, "ACTIVATION POOLING CONCATENATION"))
if RELEASE >= (8, 4):
    MemoryPoolType = _enum("MemoryPoolType", (True, "WORKSPACE DLA_MANAGED_SRAM DLA_LOCAL_DRAM DLA_GLOBAL_DRAM"))
if RELEASE < (11, 0):

    class IInt8EntropyCalibrator2:
        pass


class ILogger:
    pass


class Logger(ILogger):
    WARNING, INFO, VERBOSE = 2, 3, 4

    def __init__(self, level):
        self.level = level

    def log(self, severity, message):
        if severity <= self.level:
            print("[TRT] [%s] %s" % ("FEWIV"[severity], message))


def init_libnvinfer_plugins(logger, namespace):
    return True


class ITensor:
    __slots__ = ("name", "is_shape_tensor", *(["dynamic_range"] if RELEASE < (11, 0) else []))

    def __init__(self, name):
        self.name, self.is_shape_tensor = name, False
        if RELEASE < (11, 0):
            self.dynamic_range = None


class ILayer:
    __slots__ = ("name", "type", "ends", *(["precision"] if RELEASE < (11, 0) else []))
    num_inputs = num_outputs = 1

    def __init__(self, name, kind, *ends):
        self.name, self.type, self.ends = name, kind, ends

    def get_input(self, index):
        return self.ends[0]

    def get_output(self, index):
        return self.ends[1]


class Network:
    num_inputs, num_outputs, num_layers = 1, 1, 2

    def __init__(self):
        x, t, y = self.tensors = [ITensor(name) for name in "xty"]
        self.layers = [ILayer("pool", LayerType.POOLING, x, t), ILayer("act", LayerType.ACTIVATION, t, y)]
        self.get_layer = self.layers.__getitem__
        self.get_input, self.get_output = lambda index: x, lambda index: y


class OnnxParser:
    num_errors = 0

    def __init__(self, network, logger):
        self.network = network

    def parse(self, data):
        self.network.model = data
        return True

    if RELEASE >= (8, 0):

        def parse_from_file(self, path):
            with open(path, "rb") as file:
                return self.parse(file.read())


class IBuilderConfig:
    __slots__ = (
        *("flags", "default_device_type", "DLA_core"),
        *(["max_workspace_size"] if RELEASE < (10, 0) else []),
        *(["int8_calibrator"] if RELEASE < (11, 0) else []),
        *(["builder_optimization_level"] if RELEASE >= (8, 6) else []),
    )

    def __init__(self):
        self.flags = set()

    def set_flag(self, flag):
        self.flags.add(flag.name)

    def add_optimization_profile(self, profile):
        CALLS["profile"] = profile.shapes

    if RELEASE >= (8, 4):

        def set_memory_pool_limit(self, pool, size):
            CALLS["workspace" if pool.name == "WORKSPACE" else pool.name] = size


class Builder:
    num_DLA_cores = 2

    def __init__(self, logger):
        if os.environ.get("STANDIN_NO_DRIVER"):
            print("[TRT] [W] CUDA initialization failure with error: 35")
            raise TypeError("pybind11::init(): factory function returned nullptr")

    def create_network(self, flags=0):
        if RELEASE < (10, 0) and not flags & 1 << NetworkDefinitionCreationFlag.EXPLICIT_BATCH:
            raise RuntimeError("the ONNX parser needs an explicit batch")
        CALLS["creation"] = [flag.name for flag in NetworkDefinitionCreationFlag if flags & 1 << flag]
        return Network()

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        shapes = {}
        return types.SimpleNamespace(shapes=shapes, set_shape=lambda name, *points: shapes.update({name: points}))

    def _build(self, network, config):
        settings = {name: getattr(config, name) for name in config.__slots__ if hasattr(config, name)}
        calibrator = settings.pop("int8_calibrator", None)
        CALLS.update(settings, flags=sorted(config.flags))
        CALLS["calibration"] = calibrator and calibrator.read_calibration_cache().decode()
        CALLS["ranges"] = [getattr(tensor, "dynamic_range", None) for tensor in network.tensors]
        CALLS["precisions"] = {
            layer.name: layer.precision.name for layer in network.layers if hasattr(layer, "precision")
        }
        print("CALLS " + json.dumps(CALLS))
        if "INT8" in config.flags and b"Tanh" in network.model:
            print(
                "[TRT] [E] 2: [slots.cpp::lookUp::41] Error Code 2: Internal Error (Assertion slot >= 0 failed. no slot)"
            )
            return None
        return b"engine"

    if RELEASE < (10, 0):
        build_engine = _build
    if RELEASE >= (8, 0):
        build_serialized_network = _build
