"""onnxruntime, made to run a model as it is written."""

import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as native

NoKernel = native.NotImplemented
# Its exceptions share no base class.
RUNTIME_ERRORS = (
    native.Fail,
    native.InvalidArgument,
    native.InvalidGraph,
    NoKernel,
    native.RuntimeException,
)


def session_of(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
