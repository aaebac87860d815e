"""Run an engine with nothing but numpy and the GPU's driver. It is for repro.py, whose reader may have no more."""

import ctypes
import os
import sys
from typing import Any, Dict

import numpy

TYPE_NAMES = {"FLOAT": "float32", "HALF": "float16"}


def cuda(function: str, *arguments: Any) -> None:
    driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    status = getattr(driver, function)(*arguments)
    if status:
        sys.exit("[E] Cuda failure: %s returned %d" % (function, status))


def allocate(size: int) -> int:
    address = ctypes.c_uint64()
    cuda("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(max(size, 1)))
    return address.value


def upload(array: Any) -> int:
    address = allocate(array.nbytes)
    cuda("cuMemcpyHtoD_v2", ctypes.c_uint64(address), ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes))
    return address


def download(address: int, shape: Any, dtype: str) -> Any:
    array = numpy.empty(tuple(shape), dtype)
    cuda("cuMemcpyDtoH_v2", ctypes.c_void_p(array.ctypes.data), ctypes.c_uint64(address), ctypes.c_size_t(array.nbytes))
    return array


def type_name(dtype: Any) -> str:
    """As numpy spells it."""
    return TYPE_NAMES.get(dtype.name, dtype.name.lower())


def context_of(engine: Any, profile: int) -> Any:
    primary = ctypes.c_void_p()
    cuda("cuInit", 0)
    cuda("cuDevicePrimaryCtxRetain", ctypes.byref(primary), 0)
    cuda("cuCtxSetCurrent", primary)
    context = engine.create_execution_context()
    if context is None or (profile and not context.set_optimization_profile_async(profile, 0)):
        sys.exit("[E] Invalid Context")
    return context


def run_by_names(trt: Any, engine: Any, feed: Dict[str, Any], profile: int) -> Dict[str, Any]:
    """From release 8.5 on."""
    addresses, shapes = {}, {}

    class Allocator(trt.IOutputAllocator):
        def reallocate_output(self, name: str, memory: int, size: int, alignment: int) -> int:
            addresses[name] = allocate(size)
            return addresses[name]

        def notify_shape(self, name: str, shape: Any) -> None:
            shapes[name] = tuple(shape)

    context, allocator, inputs, outputs = context_of(engine, profile), Allocator(), {}, {}
    for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
        dtype = type_name(engine.get_tensor_dtype(name))
        if engine.get_tensor_mode(name) == trt.TensorIOMode.OUTPUT:
            outputs[name] = dtype
            context.set_output_allocator(name, allocator)
            continue
        array = inputs[name] = numpy.array(feed[name], dtype, order="C")
        if -1 in tuple(engine.get_tensor_shape(name)):
            context.set_input_shape(name, array.shape)
        context.set_tensor_address(name, array.ctypes.data if engine.is_shape_inference_io(name) else upload(array))
    if not context.execute_async_v3(0):
        sys.exit("[E] `execute_async_v3()` failed")
    cuda("cuCtxSynchronize")
    return {name: download(addresses.get(name, 0), shapes[name], dtype) for name, dtype in outputs.items()}


def run_by_bindings(trt: Any, engine: Any, feed: Dict[str, Any], profile: int) -> Dict[str, Any]:
    """Before release 8.5, where each profile has bindings of its own."""
    context, addresses, outputs = context_of(engine, profile), [0] * engine.num_bindings, {}
    count = engine.num_bindings // engine.num_optimization_profiles
    places = {engine.get_binding_name(at): profile * count + at for at in range(count)}
    for name, at in places.items():
        if not engine.binding_is_input(at):
            outputs[name] = type_name(engine.get_binding_dtype(at))
            continue
        array = numpy.array(feed[name], type_name(engine.get_binding_dtype(at)), order="C")
        if engine.is_shape_binding(at):
            context.set_shape_input(at, array.ravel().tolist())
        elif -1 in tuple(engine.get_binding_shape(at)):
            context.set_binding_shape(at, array.shape)
        addresses[at] = upload(array)
    shapes = {name: tuple(context.get_binding_shape(places[name])) for name in outputs}
    for name, dtype in outputs.items():
        addresses[places[name]] = upload(numpy.zeros(shapes[name], dtype))
    if not context.execute_v2(addresses):
        sys.exit("[E] Error occurred during inference")
    return {name: download(addresses[places[name]], shapes[name], dtype) for name, dtype in outputs.items()}
