"""Tasks for onnxruntime as the builder under test."""

from typing import Any, Dict, List

import onnxruntime

from .inputs import feed_of
from .sessions import PLUGIN_PROVIDERS, fail_on_fall_back, open_session, register_provider
from .task import Task


def list_providers(task: Task, asked: str = "") -> None:
    """A provider with a package of its own is loaded only if it is the one asked for, whose name is in lower case."""
    own = onnxruntime.get_available_providers()
    added = [name for name in PLUGIN_PROVIDERS if name.lower() == asked and register_provider(onnxruntime, name)]
    task.note(providers=own + added)


def load_and_run(task: Task, provider: str, options: Dict[str, str], exclusive: bool, points: List[Any]) -> None:
    """With `exclusive`, it fails if another provider runs any node."""
    task.note(stage="load")
    settings = onnxruntime.SessionOptions()
    settings.enable_profiling = exclusive
    session = open_session(onnxruntime, task.model, provider, options, settings)
    task.note(stage="run")
    for inputs in points:
        session.run(None, feed_of(inputs))
    if exclusive:
        fail_on_fall_back(session, provider)
    print("The model ran.")
