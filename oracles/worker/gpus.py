"""The GPUs of the machine that builds, through CUDA's driver. Only a job's own process may touch it."""

import ctypes
import os
from typing import Any, Dict, List

from .task import Task

CAPABILITY_ATTRIBUTES = (75, 76)  # major and minor
NO_CONTEXT = (3, 34, 100, 201)  # CUDA's errors for a process that has not used a GPU


def cuda_driver() -> Any:
    driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    driver.cuInit(0)
    return driver


def allotted_gpus() -> List[str]:
    return [gpu.strip() for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if gpu.strip()]


def choose_gpu(number: int) -> None:
    """As trtexec's --device, which counts within CUDA_VISIBLE_DEVICES."""
    restricted = "CUDA_VISIBLE_DEVICES" in os.environ
    os.environ["CUDA_VISIBLE_DEVICES"] = allotted_gpus()[number] if restricted else str(number)


def copy_to_gpu(data: bytes) -> int:
    """Returns the address of the copy, which lasts as long as the process."""
    driver, context, address = cuda_driver(), ctypes.c_void_p(), ctypes.c_uint64()
    size = ctypes.c_size_t(len(data))
    status = (
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        or driver.cuCtxSetCurrent(context)
        or driver.cuMemAlloc_v2(ctypes.byref(address), size)
        or driver.cuMemcpyHtoD_v2(address, data, size)
    )
    if status:
        raise MemoryError("CUDA error %d while copying calibration data to the GPU" % status)
    return address.value


def health() -> Dict[str, Any]:
    """Whether an error has `spoiled` this process's use of its GPU for good, or else the bytes `free_on_gpu`."""
    try:
        driver = cuda_driver()
    except OSError:
        return {}
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    status = driver.cuCtxSynchronize() or driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
    if status in NO_CONTEXT:
        return {}
    return {"spoiled": True} if status else {"free_on_gpu": free.value}


def survey(task: Task) -> None:
    """Note the GPUs that CUDA_VISIBLE_DEVICES allots, and the compute capability of each that the driver sees."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        task.note(allotted=allotted_gpus())
    try:
        driver = cuda_driver()
    except OSError:
        return

    def attribute(which: int, gpu: int) -> int:
        value = ctypes.c_int()
        driver.cuDeviceGetAttribute(ctypes.byref(value), which, gpu)
        return value.value

    count = ctypes.c_int()
    driver.cuDeviceGetCount(ctypes.byref(count))
    task.note(capabilities=[[attribute(which, gpu) for which in CAPABILITY_ATTRIBUTES] for gpu in range(count.value)])
