"""A stand-in for classic TensorRT, which needs a GPU. Runs on Python 3.6.

STANDIN_RELEASE picks the release, which has only names that NVIDIA's bindings of it have, and takes no other attribute.
It parses the model, and refuses what the real one does: a profile that does not fit, no workspace, a precision that a
layer cannot have, INT8 without scales, and precision flags on a strongly typed network. STANDIN_DLA is its number of
DLA cores. A build prints what it was given after `CALLS`, and appends how far it got to STANDIN_LOG.
A process's first builder takes STANDIN_START_SECONDS, timing tactics STANDIN_TIMING_SECONDS, and what follows
STANDIN_FINISHING_SECONDS. Each process that makes a builder adds a line to the file STANDIN_STARTS.

Planted failures: a Det does not parse, a Tanh fails in the optimizer when INT8 is set, and an Erf fails while tactics
are timed. With STANDIN_HIDDEN_AT_LEVEL_0, that one needs a higher optimization level. After a process's
first build, it is the operator STANDIN_LATER that fails so, in Erf's place; `*` is any operator.
An Acos crashes the parser. So does an Asin, but only in a forked copy of the builder's process, which has no CUDA.
"""

import ctypes
import enum
import json
import os
import time

from onnx_wire import read_graph

__version__ = os.environ["STANDIN_RELEASE"]
RELEASE = tuple(int(part) for part in __version__.split(".")[:2])
CALLS = {}
BUILDS = []
FIRST_LOGGER = {}  # any later one is ignored
WITH_CUDA = []  # the process that made the first builder
WEAKLY_TYPED = RELEASE < (11, 0)


def _words(*groups):
    return [word for present, words in groups if present for word in words.split()]


def _enum(name, *groups):
    if _words(*groups):
        globals()[name] = enum.IntEnum(name, _words(*groups), start=0)
    return globals().get(name)


BuilderFlag = _enum(
    "BuilderFlag",
    (WEAKLY_TYPED, "FP16 INT8"),
    (True, "DEBUG GPU_FALLBACK REFIT TF32"),
    (RELEASE < (10, 0), "STRICT_TYPES"),
    (WEAKLY_TYPED and RELEASE >= (8, 2), "OBEY_PRECISION_CONSTRAINTS PREFER_PRECISION_CONSTRAINTS"),
    (RELEASE >= (8, 2), "DIRECT_IO SPARSE_WEIGHTS"),
    (RELEASE >= (8, 6), "VERSION_COMPATIBLE"),
    (WEAKLY_TYPED and RELEASE >= (9, 0), "BF16"),
)
NetworkDefinitionCreationFlag = _enum(
    "NetworkDefinitionCreationFlag", (WEAKLY_TYPED, "EXPLICIT_BATCH"), (RELEASE >= (9, 0), "STRONGLY_TYPED")
)
DataType = _enum("DataType", (True, "FLOAT HALF INT8 INT32 BOOL"), (RELEASE >= (9, 0), "INT64"))
LayerType = _enum(
    "LayerType", (True, "ACTIVATION POOLING CONCATENATION CONSTANT SHAPE"), (RELEASE >= (8, 0), "QUANTIZE")
)
_enum("DeviceType", (True, "GPU DLA"))
_enum("TensorFormat", (True, "LINEAR CHW2 HWC8 CHW4 CHW16 CHW32"))
_enum("MemoryPoolType", (RELEASE >= (8, 4), "WORKSPACE DLA_MANAGED_SRAM DLA_LOCAL_DRAM DLA_GLOBAL_DRAM"))
_enum("OnnxParserFlag", (RELEASE >= (8, 6), "NATIVE_INSTANCENORM"))
_enum("HardwareCompatibilityLevel", (RELEASE >= (8, 6), "NONE AMPERE_PLUS"))
_enum(
    "TacticSource",
    (WEAKLY_TYPED and RELEASE >= (7, 2), "CUBLAS CUBLAS_LT CUDNN"),
    (RELEASE >= (8, 5), "EDGE_MASK_CONVOLUTIONS JIT_CONVOLUTIONS"),
)
_enum(
    "PreviewFeature",
    ((8, 5) <= RELEASE < (10, 0), "FASTER_DYNAMIC_SHAPES_0805"),
    (RELEASE >= (10, 3), "ALIASED_PLUGIN_IO_10_03"),
    (RELEASE >= (10, 10), "RUNTIME_ACTIVATION_RESIZE_10_10"),
)
ELEMENTS = {3: "INT8", 6: "INT32", 7: "INT64" if RELEASE >= (9, 0) else "INT32", 9: "BOOL", 10: "HALF"}
LAYERS = {"MaxPool": "POOLING", "Concat": "CONCATENATION", "Shape": "SHAPE", "QuantizeLinear": "QUANTIZE"}
SIZED_BY_SECOND_INPUT = ("Reshape", "Expand", "Tile")
CALLBACKS = ("progress_monitor", "algorithm_selector")
CALIBRATING = ("Detected 1 inputs and 1 output network tensors.", "Calibration completed in 0.1 seconds.")
INTEGERS = ("INT32", "INT64", "BOOL")

if WEAKLY_TYPED:

    class IInt8EntropyCalibrator2:
        pass


if RELEASE >= (9, 0):

    class IProgressMonitor:
        pass


if (8, 0) <= RELEASE < (11, 0):

    class IAlgorithmSelector:
        pass


class ILogger:
    def __init__(self):
        if RELEASE < (8, 0):
            raise TypeError("%s: No constructor defined!" % type(self).__name__)


class Logger(ILogger):
    ERROR, WARNING, INFO, VERBOSE = 1, 2, 3, 4

    def __init__(self, level):
        self.min_severity = level

    def log(self, severity, message):
        if severity <= self.min_severity:
            print("[TRT] [%s] %s" % ("FEWIV"[severity], message))


def init_libnvinfer_plugins(logger, namespace):
    print("the standard plugins are registered", flush=True)
    return True


class ITensor:
    __slots__ = _words((True, "name shape is_shape_tensor allowed_formats _dtype"), (WEAKLY_TYPED, "dynamic_range"))

    def __init__(self, name, element, shape=()):
        self.name, self.shape, self._dtype = name, shape, DataType[ELEMENTS.get(element, "FLOAT")]
        self.is_shape_tensor, self.allowed_formats = False, 1
        if WEAKLY_TYPED:
            self.dynamic_range = None

    def _set_dtype(self, dtype):
        self._dtype = dtype

    dtype = property(lambda self: self._dtype, _set_dtype if WEAKLY_TYPED else None)


class ILayer:
    __slots__ = _words((True, "name type num_inputs num_outputs _operator _inputs _outputs _precision"))

    def __init__(self, name, operator, inputs, outputs):
        self.name, self._operator, self._inputs, self._outputs, self._precision = name, operator, inputs, outputs, None
        self.type = LayerType[LAYERS.get(operator, "ACTIVATION") if inputs else "CONSTANT"]
        self.num_inputs, self.num_outputs = len(inputs), len(outputs)

    def get_input(self, index):
        return self._inputs[index]

    def get_output(self, index):
        return self._outputs[index]

    if WEAKLY_TYPED:

        @property
        def precision(self):
            return DataType.FLOAT if self._precision is None else self._precision

        @precision.setter
        def precision(self, dtype):
            self._precision = dtype

        def set_output_type(self, index, dtype):
            CALLS.setdefault("output_types", {})[self._outputs[index].name] = dtype.name


class INetworkDefinition:
    num_inputs = property(lambda self: len(self._inputs))
    num_outputs = property(lambda self: len(self._outputs))
    num_layers = property(lambda self: len(self._layers))

    def get_input(self, index):
        return self._inputs[index]

    def get_output(self, index):
        return self._outputs[index]

    def get_layer(self, index):
        return self._layers[index]

    def _fill(self, graph):
        tensors = self._tensors = {value.name: ITensor(*value) for value in graph.inputs + graph.constants}
        self._layers = [ILayer(value.name, "Constant", [], [tensors[value.name]]) for value in graph.constants]
        for node in graph.nodes:
            inputs = [tensors.get(name) for name in node.inputs]
            for name in node.outputs:
                tensors[name] = ITensor(name, 7 if node.operator == "Shape" else 1)
                if inputs and node.operator != "Shape":
                    tensors[name]._dtype = inputs[0].dtype
            if node.operator in SIZED_BY_SECOND_INPUT:
                inputs[1].is_shape_tensor = True
            outputs = [tensors[name] for name in node.outputs]
            self._layers.append(ILayer(node.name or "node_of_" + node.outputs[0], node.operator, inputs, outputs))
        self._inputs, self._outputs = ([tensors[one.name] for one in ports] for ports in (graph.inputs, graph.outputs))


class OnnxParser:
    num_errors = property(lambda self: len(self._errors))

    def __init__(self, network, logger):
        self._network, self._errors = network, []
        CALLS["native_norm"] = RELEASE >= (10, 0)

    def get_error(self, index):
        return self._errors[index]

    def parse(self, data):
        try:
            graph = read_graph(data)
        except (IndexError, KeyError, TypeError):
            self._errors.append(
                "In node -1 (deserializeOnnxModel): MODEL_DESERIALIZE_FAILED: Failed to parse the model"
            )
            return False
        if any(node.operator == "Det" for node in graph.nodes):
            self._errors.append("In node 0 (parseGraph): UNSUPPORTED_NODE: No importer registered for op: Det")
        if any(node.operator == "Acos" for node in graph.nodes):
            print(
                "[TRT] [E] [fillLayer.cpp::FillLayer::23] Error Code 2: Internal Error (Assertion failed. )", flush=True
            )
            ctypes.string_at(8)
        if os.getpid() not in WITH_CUDA and any(node.operator == "Asin" for node in graph.nodes):
            os.abort()
        self._network._fill(graph)
        return not self._errors

    if RELEASE >= (8, 0):

        def parse_from_file(self, path):
            with open(path, "rb") as file:
                return self.parse(file.read())

    if RELEASE >= (8, 6):

        def set_flag(self, flag):
            CALLS["native_norm"] = True

        def clear_flag(self, flag):
            CALLS["native_norm"] = False


class IOptimizationProfile:
    def __init__(self):
        self._shapes, self._values = {}, {}

    def set_shape(self, name, low, usual, high):
        if not len(low) == len(usual) == len(high) or any(not a <= b <= c for a, b, c in zip(low, usual, high)):
            raise RuntimeError("Shape provided for max is inconsistent with other shapes.")
        self._shapes[name] = [low, usual, high]

    def set_shape_input(self, name, low, usual, high):
        self._values[name] = [low, usual, high]


class ITimingCache:
    def __init__(self, data):
        self._timed = set(data.decode().split())

    def serialize(self):
        return " ".join(sorted(self._timed)).encode()


class IBuilderConfig:
    __slots__ = _words(
        (True, "default_device_type DLA_core _flags _profiles _workspace _cache _tactics"),
        (RELEASE < (10, 0), "max_workspace_size"),
        (WEAKLY_TYPED, "int8_calibrator"),
        (RELEASE >= (8, 6), "builder_optimization_level hardware_compatibility_level"),
        ((8, 0) <= RELEASE < (11, 0), "algorithm_selector"),
        (RELEASE >= (9, 0), "progress_monitor"),
    )

    def __init__(self):
        self._flags, self._profiles, self._cache, self._tactics = set(), [], ITimingCache(b""), 7
        self._workspace = 1 << 33 if RELEASE >= (8, 4) else 0

    def set_flag(self, flag):
        self._flags.add(flag.name)

    def clear_flag(self, flag):
        self._flags.discard(flag.name)

    def add_optimization_profile(self, profile):
        self._profiles.append(profile)

    def set_device_type(self, layer, device):
        CALLS.setdefault("devices", {})[layer.name] = device.name

    if WEAKLY_TYPED:

        def set_calibration_profile(self, profile):
            CALLS["calibration_profile"] = profile._shapes

    if RELEASE >= (7, 2):

        def get_tactic_sources(self):
            return self._tactics

        def set_tactic_sources(self, sources):
            self._tactics = CALLS["tactics"] = sources

    if RELEASE >= (8, 0):

        def create_timing_cache(self, data):
            return ITimingCache(data)

        def set_timing_cache(self, cache, ignore_mismatch):
            self._cache = cache
            return True

    if RELEASE >= (8, 4):

        def set_memory_pool_limit(self, pool, size):
            CALLS[pool.name] = size
            if pool.name == "WORKSPACE":
                self._workspace = size

    if RELEASE >= (8, 5):

        def set_preview_feature(self, feature, on):
            CALLS[feature.name] = on


def _profile_faults(network, config):
    for tensor in network._inputs:
        if (tensor.is_shape_tensor or -1 in tensor.shape) and not config._profiles:
            yield "Network has dynamic or shape inputs, but no optimization profile has been defined."
        for number, profile in enumerate(config._profiles):
            if tensor.is_shape_tensor and tensor.name not in profile._values:
                yield "%s: shape tensor input is missing values in profile %d." % (tensor.name, number)
            for shape in profile._shapes.get(tensor.name, [tensor.shape]):
                if len(shape) != len(tensor.shape) or any(
                    own not in (-1, n) or n < 0 for own, n in zip(tensor.shape, shape)
                ):
                    yield "%s: dynamic input is missing dimensions in profile %d, or has others." % (
                        tensor.name,
                        number,
                    )


def _type_faults(network, config):
    if "STRONGLY_TYPED" in CALLS["creation"] and config._flags & {"FP16", "BF16", "INT8"}:
        yield "Precision flags cannot be set when the network is strongly typed."
    for layer in network._layers:
        is_float = layer._precision is not None and layer._precision.name not in INTEGERS
        if is_float and all(tensor.dtype.name in INTEGERS for tensor in layer._inputs + layer._outputs):
            yield "%s: cannot use precision %s for a layer that computes indices" % (layer.name, layer._precision.name)
    if not WEAKLY_TYPED or any(layer.type.name == "QUANTIZE" for layer in network._layers):
        return
    ranged = [tensor for tensor in network._tensors.values() if tensor.dynamic_range]
    if "INT8" in config._flags and not ranged and not hasattr(config, "int8_calibrator"):
        yield "Calibration failure occurred with no scaling factors detected."
    for tensor in network._inputs + network._outputs:
        if tensor.dtype.name == "INT8" and tensor not in ranged:
            yield (
                "%s: input/output with DataType Int8 in network without Q/DQ layers must have dynamic range set"
                % tensor.name
            )


def _calibrate(calibrator, network):
    """The cache, or the first number of each batch. The stand-in of CUDA's driver keeps its memory on the host."""
    cache = calibrator.read_calibration_cache()
    if cache:
        return cache.decode()
    batches = iter(lambda: calibrator.get_batch([tensor.name for tensor in network._inputs]), None)
    return [[ctypes.c_float.from_address(address).value for address in batch] for batch in batches]


class Builder:
    num_DLA_cores = int(os.environ.get("STANDIN_DLA", 0))

    def __init__(self, logger):
        if not FIRST_LOGGER:
            WITH_CUDA.append(os.getpid())
            with open(os.environ.get("STANDIN_STARTS", os.devnull), "a") as starts:
                starts.write("%d\n" % os.getpid())
            time.sleep(float(os.environ.get("STANDIN_START_SECONDS", 0)))
        self._logger = FIRST_LOGGER.setdefault("of this process", logger)
        if os.environ.get("STANDIN_NO_DRIVER"):
            print("[TRT] [W] CUDA initialization failure with error: 35")
            raise TypeError("pybind11::init(): factory function returned nullptr")

    def create_network(self, flags=0):
        if RELEASE < (10, 0) and not flags & 1 << NetworkDefinitionCreationFlag.EXPLICIT_BATCH:
            raise RuntimeError("the ONNX parser needs an explicit batch")
        CALLS.clear()
        CALLS["creation"] = [flag.name for flag in NetworkDefinitionCreationFlag if flags & 1 << flag]
        return INetworkDefinition()

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def _phase(self, config, name, message):
        if hasattr(config, "progress_monitor"):
            config.progress_monitor.phase_start(name, "Building engine", 1)
        self._logger.log(Logger.INFO, message)
        if os.environ.get("STANDIN_LOG"):
            with open(os.environ["STANDIN_LOG"], "a") as log:
                log.write(name + "\n")

    def _report(self, network, config):
        public = [name for name in config.__slots__ if not name.startswith("_") and name not in CALLBACKS]
        settings = {name: getattr(config, name) for name in public if hasattr(config, name)}
        calibrator = settings.pop("int8_calibrator", None)
        CALLS.update(settings, flags=sorted(config._flags), calibration=calibrator and _calibrate(calibrator, network))
        CALLS["workspace"] = settings.get("max_workspace_size", config._workspace)
        CALLS["profiles"] = [dict(profile._shapes, **profile._values) for profile in config._profiles]
        CALLS["ranges"] = {name: getattr(tensor, "dynamic_range", None) for name, tensor in network._tensors.items()}
        CALLS["precisions"] = {one.name: one._precision.name for one in network._layers if one._precision is not None}
        CALLS["ports"] = {one.name: [one.dtype.name, one.allowed_formats] for one in network._inputs + network._outputs}
        CALLS.update(cached=sorted(config._cache._timed), gpu=os.environ.get("CUDA_VISIBLE_DEVICES"))
        print("CALLS " + json.dumps(CALLS))

    def _fail(self, text):
        self._logger.log(Logger.ERROR, text)

    def _build(self, network, config):
        self._report(network, config)
        culprit = os.environ.get("STANDIN_LATER", "Erf") if BUILDS else "Erf"
        BUILDS.append(culprit)
        for fault in [*_profile_faults(network, config), *_type_faults(network, config)]:
            return self._fail("4: [network.cpp::validate::3047] Error Code 4: Internal Error (%s)" % fault)
        operators = [layer._operator for layer in network._layers]
        self._phase(config, "Optimizing graph", "Graph optimization has begun.")
        if "INT8" in config._flags and "Tanh" in operators:
            return self._fail(
                "2: [slots.cpp::lookUp::41] Error Code 2: Internal Error (Assertion slot >= 0 failed. no slot)"
            )
        if hasattr(config, "int8_calibrator") and not config.int8_calibrator.read_calibration_cache():
            for message in CALIBRATING:
                self._logger.log(Logger.INFO, message)
        self._phase(config, "Computing profile costs", "Local timing cache in use.")
        if hasattr(config, "progress_monitor") and not config.progress_monitor.step_complete("Timing tactics", 0):
            return self._fail("Error Code 1: Internal Error (Build cancelled)")
        if hasattr(config, "algorithm_selector") and any(config.algorithm_selector.select_algorithms(None, [0])):
            return self._fail(
                "Error Code 4: Internal Error (Return value of selectAlgorithms i.e. 1is different from the number of "
                "valid choices i.e. 0 in selection buffer for %s.)" % network._layers[0].name
            )
        time.sleep(float(os.environ.get("STANDIN_TIMING_SECONDS", 0)))
        if CALLS["workspace"] < 4096:
            return self._fail(
                "10: [optimizer.cpp::computeCosts::2011] Error Code 10: Internal Error (Could not find any implementation for node %s.)"
                % network._layers[0].name
            )
        hidden = os.environ.get("STANDIN_HIDDEN_AT_LEVEL_0") and CALLS.get("builder_optimization_level") == 0
        config._cache._timed.update(operator for operator in operators if operator != "Erf")
        if culprit in (*operators, "*") and not hidden:
            return self._fail(
                "2: [tactics.cpp::time::77] Error Code 2: Internal Error (Assertion kernel != nullptr failed. )"
            )
        counts = network.num_inputs, network.num_outputs
        self._phase(config, "Determining refit engines", "Detected %d inputs and %d output network tensors." % counts)
        time.sleep(float(os.environ.get("STANDIN_FINISHING_SECONDS", 0)))
        return b"engine"

    if RELEASE < (10, 0):
        build_engine = _build
    if RELEASE >= (8, 0):
        build_serialized_network = _build
