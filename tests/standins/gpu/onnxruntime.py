"""The real onnxruntime, with a stand-in for its TensorRT provider, which needs a GPU.

The CPU computes, and the session's profile says that TensorRT did, except for the operators that it leaves to others:
Sin and Cos, and with `trt_fp16_enable` also Tanh. It checks its options as the real one does, and
splits `name:shape` at the first colon. The provider of TensorRT-RTX exists only once its package has been registered.
"""

import importlib
import json
import os
import sys
import types

sys.path.remove(os.path.dirname(__file__))
del sys.modules[__name__]
real = importlib.import_module(__name__)  # which takes this module's place
sys.path.append(os.path.dirname(__file__))

TENSORRT, CPU = "TensorrtExecutionProvider", "CPUExecutionProvider"
RTX, DEVICES = "NvTensorRTRTXExecutionProvider", []
SHAPES = [f"trt_profile_{point}_shapes" for point in ("min", "opt", "max")]
OPTIONS = {"trt_fp16_enable", "trt_max_workspace_size", "trt_engine_cache_enable", "trt_engine_cache_path", *SHAPES}


class InferenceSession(real.InferenceSession):
    def __init__(self, path, settings=None, providers=(CPU,), **more):
        super().__init__(path, settings, [CPU], **more)
        if not providers:
            providers = [settings.chosen]
        elif RTX in providers[0]:  # which cannot be asked for by name
            providers = [CPU]
        self.asked, self.options = providers[0] if isinstance(providers[0], tuple) else (providers[0], {})
        for name in set(self.options) - OPTIONS:
            raise ValueError(f"Invalid TensorRT EP option: {name}")
        dynamic = {one.name for one in self.get_inputs() if not all(isinstance(size, int) for size in one.shape)}
        for option in SHAPES if set(SHAPES) & set(self.options) else ():
            if {item.partition(":")[0] for item in self.options[option].split(",")} != dynamic:
                raise RuntimeError("User needs to provide all the dynamic shape inputs with associated profiles")
        if self.options.get("trt_engine_cache_enable") == "True":
            with open(os.path.join(self.options.get("trt_engine_cache_path", ""), "cached.engine"), "w"):
                pass

    def get_providers(self):
        return [self.asked, CPU]

    def end_profiling(self):
        path = super().end_profiling()
        with open(path) as file:
            events = json.load(file)
        left = ["Sin", "Cos", "Tanh"] if self.options.get("trt_fp16_enable") == "True" else ["Sin", "Cos"]
        for node in (event["args"] for event in events if "provider" in event["args"]):
            if node["op_name"] not in left:
                node.update(provider=self.asked, op_name="TRTKernel_graph_0")
        with open(path, "w") as file:
            json.dump(events, file)
        return path


class SessionOptions(real.SessionOptions):
    def add_provider_for_devices(self, devices, options):
        self.chosen = devices[0].ep_name, options


real.InferenceSession, real.SessionOptions = InferenceSession, SessionOptions
real.register_execution_provider_library = lambda name, path: DEVICES.append(types.SimpleNamespace(ep_name=name))
real.get_ep_devices = lambda: DEVICES
real.get_available_providers = lambda: [TENSORRT, "CUDAExecutionProvider", CPU]
