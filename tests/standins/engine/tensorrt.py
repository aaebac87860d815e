"""A stand-in for TensorRT 10.3 that runs its engines, which the real one does only on a GPU.

It computes with onnx.reference. Under the FP16 flag each node's operands and results are rounded to float16, unless
its layer is held in FP32. Polygraphy's real runner drives it, over a stand-in for the CUDA runtime. It refuses what
TensorRT refuses: shapes and values outside the profile, a shape tensor on the device, and an input that is not set.
With STANDIN_TF32, the operands of MatMul lose their last bits unless the TF32 flag is cleared, as on an Ampere GPU.
With STANDIN_WRONG, an operator, the results of its nodes are a tenth too large in every precision.
With STANDIN_FLAKY, a file, every other build of a model with a MatMul runs out of memory.
With STANDIN_BUILT, a file, each engine adds a line there with the names of its outputs.
With STANDIN_LOTTERY, a file of one letter for each build, tactics are timed: the FP16 flag only allows float16, which a
layer gets if it is forced to, if the timing cache says so, or if the build's letter is "h" and the model has over two
layers. The file loses that letter.
"""

import ctypes
import enum
import json
import os
import pickle
import sys
import types

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from polygraphy.cuda import cuda

__version__ = "10.3.0"
LARGEST_HALF = 65504
SIZE_OPERANDS = {"Reshape": 1, "Expand": 1, "Tile": 1, "ConstantOfShape": 0}


def _enum(name, words):
    return enum.Enum(name, words, start=0)


BuilderFlag = enum.IntEnum("BuilderFlag", "FP16 TF32 OBEY_PRECISION_CONSTRAINTS PREFER_PRECISION_CONSTRAINTS", start=0)
NetworkDefinitionCreationFlag = enum.IntEnum("Creation", "EXPLICIT_BATCH STRONGLY_TYPED", start=0)
DataType = _enum("DataType", "FLOAT HALF INT8 INT32 BOOL UINT8 INT64")
float32, float16, int8, int32, bool, uint8, int64 = DataType
NUMPY_TYPES = dict(zip(DataType, map(np.dtype, ["float32", "float16", "int8", "int32", "bool", "uint8", "int64"])))
LayerType = _enum("LayerType", "ELEMENTWISE CONSTANT SHAPE CONCATENATION SLICE IDENTITY SHUFFLE")
TensorIOMode = _enum("TensorIOMode", "NONE INPUT OUTPUT")
TensorFormat = _enum("TensorFormat", "LINEAR HWC CHW16")


class Cuda:
    """Device memory is known by its address, and is never host memory."""

    def __init__(self):
        self.device = {}

    def create_stream(self):
        return 1

    def stream_synchronize(self, ptr):
        pass

    destroy_stream = stream_synchronize

    def malloc(self, nbytes):
        block = ctypes.create_string_buffer(max(nbytes, 1))
        self.device[ctypes.addressof(block)] = block
        return ctypes.addressof(block)

    def free(self, ptr):
        self.device.pop(ptr, None)

    def memcpy(self, dst, src, nbytes, kind, stream_ptr=None):
        on_device = dst if kind == cuda.MemcpyKind.HostToDevice else src
        assert not nbytes or nbytes <= len(self.device[on_device]), "CUDA Error: 1"
        ctypes.memmove(dst, src, nbytes)


class Driver:
    """libcuda, over the same memory. It needs a current context."""

    has_context = False

    def cuInit(self, flags):
        return 0

    def cuDevicePrimaryCtxRetain(self, context, device):
        context._obj.value = 1
        return 0

    def cuCtxSetCurrent(self, context):
        Driver.has_context = context.value == 1
        return 0

    def cuCtxSynchronize(self):
        return 0 if self.has_context else 201

    def cuMemAlloc_v2(self, address, size):
        address._obj.value = CUDA.malloc(size.value)
        return self.cuCtxSynchronize() or int(not size.value)

    def cuMemcpyHtoD_v2(self, device, host, size):
        CUDA.memcpy(device.value, host.value, size.value, cuda.MemcpyKind.HostToDevice)
        return 0

    def cuMemcpyDtoH_v2(self, host, device, size):
        CUDA.memcpy(host.value, device.value, size.value, cuda.MemcpyKind.DeviceToHost)
        return 0


cuda.G_CUDA = CUDA = Cuda()
_load_library = ctypes.CDLL
ctypes.CDLL = lambda name, *rest, **more: Driver() if name == "libcuda.so.1" else _load_library(name, *rest, **more)


def _error(text):
    print(f"[TRT] [E] {text}", file=sys.stderr)


class ILogger:
    pass


class Logger(ILogger):
    WARNING, INFO, VERBOSE = 2, 3, 4

    def __init__(self, level=WARNING):
        self.level = level


class IProgressMonitor:
    pass


class IOutputAllocator:
    pass


def init_libnvinfer_plugins(logger, namespace):
    return True


def _data_type(element_type):
    is_double = element_type == onnx.TensorProto.DOUBLE  # which the parser narrows
    dtype = np.float32 if is_double else onnx.helper.tensor_dtype_to_np_dtype(element_type)
    return next((kind for kind, known in NUMPY_TYPES.items() if known == dtype), None)


def _dims(value):
    return tuple(dim.dim_value if dim.HasField("dim_value") else -1 for dim in value.type.tensor_type.shape.dim)


class ILayer:
    __slots__ = ("inputs", "name", "operator", "output_types", "outputs", "set_precision", "type")

    def __init__(self, node, tensor):
        self.name, self.operator, self.set_precision, self.output_types = node.name, node.op_type, None, {}
        self.type = LayerType.CONSTANT if node.op_type == "Constant" else LayerType.ELEMENTWISE
        self.inputs, self.outputs = list(map(tensor, node.input)), list(map(tensor, node.output))

    precision = property(
        lambda self: self.set_precision or float32, lambda self, dtype: setattr(self, "set_precision", dtype)
    )
    num_inputs = property(lambda self: len(self.inputs))
    num_outputs = property(lambda self: len(self.outputs))

    def get_input(self, index):
        return self.inputs[index]

    def get_output(self, index):
        return self.outputs[index]

    def set_output_type(self, index, dtype):
        self.output_types[index] = dtype


class Network:
    def __init__(self, flags):
        self.strongly_typed = flags & 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED

    def fill(self, model):
        graph = onnx.shape_inference.infer_shapes(model).graph
        kinds = {one.name: one.type.tensor_type.elem_type for one in (*graph.input, *graph.value_info, *graph.output)}
        kinds |= {one.name: one.data_type for one in graph.initializer}
        sizing = {node.input[SIZE_OPERANDS[node.op_type]] for node in graph.node if node.op_type in SIZE_OPERANDS}
        for node in reversed(graph.node):
            if node.op_type != "Shape" and not sizing.isdisjoint(node.output):
                sizing.update(node.input)

        def tensor(name):
            dtype = _data_type(kinds.get(name) or onnx.TensorProto.FLOAT)
            return types.SimpleNamespace(
                name=name, dtype=dtype, is_shape_tensor=name in sizing, is_execution_tensor=True
            )

        weights = {one.name for one in graph.initializer}
        self.model, self.layers = model, [ILayer(node, tensor) for node in graph.node]
        self.inputs = [tensor(one.name) for one in graph.input if one.name not in weights]
        self.outputs = [tensor(one.name) for one in graph.output]
        self.num_layers, self.num_inputs, self.num_outputs = len(self.layers), len(self.inputs), len(self.outputs)
        self.get_layer, self.get_input = self.layers.__getitem__, self.inputs.__getitem__
        self.get_output = self.outputs.__getitem__


class OnnxParser:
    def __init__(self, network, logger):
        self.network, self.errors = network, []

    num_errors = property(lambda self: len(self.errors))

    def get_error(self, index):
        return self.errors[index]

    def parse_from_file(self, path):
        try:
            model = onnx.load(path)
            onnx.checker.check_model(model, full_check=True)
            assert all(node.op_type != "Hardmax" for node in model.graph.node), "No importer registered for op: Hardmax"
            self.network.fill(model)
        except Exception as error:
            self.errors.append(f"In node 0 (parseGraph): INVALID_GRAPH: {error}")
        return not self.errors


class TimingCache(dict):
    """For each operator, whether float16 was the faster."""

    def serialize(self):
        return json.dumps(self).encode()


class IBuilderConfig:
    __slots__ = ("builder_optimization_level", "flags", "profiles", "progress_monitor", "timings")

    def __init__(self):
        self.flags, self.profiles, self.timings = {BuilderFlag.TF32}, [], {}

    if "STANDIN_LOTTERY" in os.environ:

        def create_timing_cache(self, data):
            return TimingCache(json.loads(data) if data[:1] == b"{" else {})

        def set_timing_cache(self, cache, ignore_mismatch):
            self.timings = cache
            return True

    def set_flag(self, flag):
        self.flags.add(flag)

    def clear_flag(self, flag):
        self.flags.discard(flag)

    def add_optimization_profile(self, profile):
        self.profiles.append(profile.ranges)


class Profile:
    def __init__(self):
        self.ranges = {}

    def set_shape(self, name, *points):
        self.ranges[name] = points

    set_shape_input = set_shape


class Builder:
    def __init__(self, logger):
        pass

    create_network = staticmethod(Network)
    create_builder_config = staticmethod(IBuilderConfig)
    create_optimization_profile = staticmethod(Profile)

    def build_serialized_network(self, network, config):
        half, declared = BuilderFlag.FP16 in config.flags, {one.name: _dims(one) for one in network.model.graph.input}
        if half and network.strongly_typed:
            return _error("IBuilder::buildSerializedNetwork: Error Code 3: API Usage Error (kFP16 with strong typing)")
        for one in network.inputs:
            is_given = config.profiles and all(one.name in ranges for ranges in config.profiles)
            if (one.is_shape_tensor or -1 in declared[one.name]) and not is_given:
                return _error("Error Code 4: API Usage Error (no optimization profile has been defined.)")
        if _is_flaky_now(network.model):
            return _error(
                "2: [localCheckMacros.cpp::getErrorStr::64] Error Code 2: OutOfMemory (no further information)"
            )
        held = _in_full(network.layers, config)
        ports = {one.name: (TensorIOMode.INPUT.name, one.dtype.name, one.is_shape_tensor) for one in network.inputs}
        ports |= {one.name: (TensorIOMode.OUTPUT.name, one.dtype.name, False) for one in network.outputs}
        tf32 = BuilderFlag.TF32 in config.flags and "STANDIN_TF32" in os.environ
        if "STANDIN_BUILT" in os.environ:
            with open(os.environ["STANDIN_BUILT"], "a") as built:
                print(*(one.name for one in network.outputs), file=built)
        return pickle.dumps((network.model, ports, config.profiles, half, held, tf32))


class Runtime:
    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, plan):
        if os.environ.get("STANDIN_NO_GPU"):
            return _error("IRuntime::deserializeCudaEngine: Error Code 1: Cuda Runtime (CUDA error 35)")
        if not bytes(plan).startswith(pickle.PROTO):
            return _error(
                "1: [stdArchiveReader.cpp::StdArchiveReader::30] Error Code 1: Serialization (Magic tag does not match)"
            )
        return ICudaEngine(*pickle.loads(plan))


def _in_full(layers, config):
    """For each layer, whether it computes in float32 though float16 is allowed, and whether its result stays so."""
    constraints = {BuilderFlag.OBEY_PRECISION_CONSTRAINTS, BuilderFlag.PREFER_PRECISION_CONSTRAINTS}
    obeys, half_wins = not constraints.isdisjoint(config.flags), True
    if (lottery := os.environ.get("STANDIN_LOTTERY")) and BuilderFlag.FP16 in config.flags:
        with open(lottery, "r+") as file:
            letters = file.read()
            file.seek(0)
            file.truncate()
            file.write(letters[1:] if len(layers) > 2 else letters)
        half_wins = len(layers) > 2 and letters[:1] == "h"
    held = []
    for one in layers:
        if obeys and one.set_precision:
            held.append((one.set_precision is float32, one.output_types.get(0) is float32))
        else:
            held.append((not config.timings.setdefault(one.operator, half_wins),) * 2)
    return held


def _is_flaky_now(model):
    if "STANDIN_FLAKY" not in os.environ or all(node.op_type != "MatMul" for node in model.graph.node):
        return False
    with open(os.environ["STANDIN_FLAKY"], "a") as builds:
        builds.write("x")
        return builds.tell() % 2 == 1


def _as_half(array):
    return array.astype(np.float16).astype(np.float32) if getattr(array, "dtype", None) == np.float32 else array


def _as_tf32(array):
    return (array.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


class ICudaEngine:
    streamable_weights_size = 0

    def __init__(self, model, ports, profiles, half, held, tf32):
        self.tf32 = tf32
        self.model, self.ports, self.profiles, self.half, self.held = model, ports, profiles, half, held
        self.num_io_tensors, self.get_tensor_name = len(ports), list(ports).__getitem__
        self.dims = {one.name: _dims(one) for one in (*model.graph.input, *model.graph.output)}

    def get_tensor_mode(self, name):
        return TensorIOMode[self.ports[name][0]]

    def get_tensor_dtype(self, name):
        return DataType[self.ports[name][1]]

    def is_shape_inference_io(self, name):
        return self.ports[name][2]

    def get_tensor_shape(self, name):
        return self.dims[name]

    def get_tensor_format(self, name, profile=0):
        return TensorFormat.LINEAR

    num_optimization_profiles = property(lambda self: len(self.profiles) or 1)

    def get_tensor_profile_shape(self, name, profile):
        assert not self.is_shape_inference_io(name)
        return self.profiles[profile][name]

    def get_tensor_profile_values(self, profile, name):
        assert self.is_shape_inference_io(name)
        return self.profiles[profile][name]

    def create_execution_context(self):
        return IExecutionContext(self)

    def compute(self, feed):
        evaluator = ReferenceEvaluator(self.model)
        known = {"": None, **evaluator.rt_inits_, **feed}
        weights = set(evaluator.rt_inits_) | {
            one.output[0] for one in self.model.graph.node if one.op_type == "Constant"
        }

        def operand(name):
            """TensorRT turns a weight that is too large into the largest finite value."""
            is_float_weight = name in weights and known[name].dtype == np.float32
            return _as_half(known[name].clip(-LARGEST_HALF, LARGEST_HALF) if is_float_weight else known[name])

        for node, (computes_in_full, results_in_full) in zip(evaluator.rt_nodes_, self.held):
            rounds = self.half and node.op_type != "Constant"
            operands = [operand(name) if rounds and not computes_in_full else known[name] for name in node.input]
            operands = list(map(_as_tf32, operands)) if self.tf32 and node.op_type == "MatMul" else operands
            results = node.run(*operands, context=known) if node.need_context() else node.run(*operands)
            results = [one * 1.1 for one in results] if node.op_type == os.environ.get("STANDIN_WRONG") else results
            known.update(zip(node.output, map(_as_half, results) if rounds and not results_in_full else results))
        return {one.name: known[one.name] for one in self.model.graph.output}


class IExecutionContext:
    def __init__(self, engine):
        self.engine, self.active_optimization_profile = engine, 0
        self.shapes, self.addresses, self.allocators = dict(engine.dims), {}, {}

    def set_optimization_profile_async(self, index, stream):
        self.active_optimization_profile = index
        return index < len(self.engine.profiles)

    def get_tensor_shape(self, name):
        return self.shapes[name]

    def _within(self, name, point):
        low, _, high = self.engine.profiles[self.active_optimization_profile][name]
        return len(point) == len(low) and all(a <= b <= c for a, b, c in zip(low, point, high))

    def set_input_shape(self, name, shape):
        if -1 not in self.engine.dims[name] or not self._within(name, shape):
            return _error(f"IExecutionContext::setInputShape: Error Code 3: API Usage Error ({name} is not satisfied)")
        self.shapes[name] = tuple(shape)
        return True

    def get_tensor_address(self, name):
        return self.addresses.get(name, 0)

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return True

    def set_output_allocator(self, name, allocator):
        self.allocators[name] = allocator
        return True

    def execute_async_v3(self, stream):
        engine, feed = self.engine, {}
        for name in (name for name in engine.ports if engine.get_tensor_mode(name) is TensorIOMode.INPUT):
            dtype, is_shape = NUMPY_TYPES[engine.get_tensor_dtype(name)], engine.is_shape_inference_io(name)
            if (
                name not in self.addresses
                or -1 in self.shapes[name]
                or is_shape == (self.addresses[name] in CUDA.device)
            ):
                return _error(
                    f"IExecutionContext::enqueueV3: Error Code 3: API Usage Error ({name} is not set rightly)"
                )
            size = int(np.prod(self.shapes[name])) * dtype.itemsize
            feed[name] = np.frombuffer(ctypes.string_at(self.addresses[name], size), dtype).reshape(self.shapes[name])
            if is_shape and not self._within(name, feed[name].ravel()):
                return _error(f"IExecutionContext::enqueueV3: Error Code 7: Internal Error ({name} is out of range)")
        with np.errstate(all="ignore"):
            outputs = engine.compute(feed)
        for name, array in outputs.items():
            data = np.asarray(array, NUMPY_TYPES[engine.get_tensor_dtype(name)]).tobytes()
            ctypes.memmove(self.allocators[name].reallocate_output(name, 0, max(len(data), 1), 256), data, len(data))
            self.allocators[name].notify_shape(name, np.shape(array))
        return True
