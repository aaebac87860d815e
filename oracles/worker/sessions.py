"""A session of onnxruntime that must run on one provider. Left alone, onnxruntime falls back to others in silence."""

import json
import os
import sys
from typing import Any, Dict, List

COPIES = ("MemcpyFromHost", "MemcpyToHost")


def open_session(runtime: Any, path: str, provider: str, options: Dict[str, str], settings: Any, **more: Any) -> Any:
    session = runtime.InferenceSession(path, settings, [(provider, options)], enable_fallback=False, **more)
    session.disable_fallback()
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


def fail_on_fall_back(session: Any, provider: str) -> None:
    """After the runs of a session that was opened with profiling."""
    left_out = operators_left_out(session, provider)
    for operator in left_out:
        print("ERROR: onnxruntime fell back from %s for the operator %s" % (provider, operator))
    if left_out:
        sys.exit(1)
