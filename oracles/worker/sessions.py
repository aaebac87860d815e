"""A session of onnxruntime that must run on one provider. Left alone, onnxruntime falls back to others in silence."""

import json
import os
import sys
from importlib import import_module, util
from typing import Any, Dict, List

COPIES = ("MemcpyFromHost", "MemcpyToHost")
PLUGIN_PROVIDERS = {"NvTensorRTRTXExecutionProvider": "onnxruntime_ep_nv_tensorrt_rtx"}
FELL_BACK = "ERROR: onnxruntime fell back from %s for the operator %s"


def register_provider(runtime: Any, provider: str) -> bool:
    """Whether it comes from a package of its own, which onnxruntime does not know until it is told."""
    package = PLUGIN_PROVIDERS.get(provider)
    if not package or provider in runtime.get_available_providers() or not util.find_spec(package):
        return False
    runtime.register_execution_provider_library(provider, import_module(package).get_library_path())
    return True


def open_session(runtime: Any, path: str, provider: str, options: Dict[str, str], settings: Any, **more: Any) -> Any:
    class Session(runtime.InferenceSession):
        def _create_inference_session(self, *arguments: Any, **keywords: Any) -> None:
            self.disable_fallback()  # older releases ignore the keyword, and would hide the provider's error
            super()._create_inference_session(*arguments, **keywords)

    providers: Any = [(provider, options)]
    if register_provider(runtime, provider):
        devices = [device for device in runtime.get_ep_devices() if device.ep_name == provider]
        if not devices:
            sys.exit("ERROR: no CUDA-capable device is detected by " + provider)
        settings.add_provider_for_devices(devices[:1], options)
        providers = None
    session = Session(path, settings, providers, enable_fallback=False, **more)
    if session.get_providers()[0] != provider:
        sys.exit("ERROR: unable to load library of " + provider)
    return session


def operators_left_out(session: Any, provider: str) -> List[str]:
    """Those that other providers ran, as the session's profile shows."""
    path = session.end_profiling()
    with open(path, encoding="utf-8", errors="replace") as file:
        ran = [event["args"] for event in json.load(file, strict=False) if "provider" in event.get("args", {})]
    os.remove(path)
    return sorted({node["op_name"] for node in ran if node["provider"] != provider}.difference(COPIES))


def tell_of_fall_back(session: Any, provider: str) -> bool:
    """After the runs of a session that was opened with profiling."""
    left_out = operators_left_out(session, provider)
    for operator in left_out:
        print(FELL_BACK % (provider, operator))
    return bool(left_out)


def fail_on_fall_back(session: Any, provider: str) -> None:
    if tell_of_fall_back(session, provider):
        sys.exit(1)
