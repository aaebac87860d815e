"""Tasks for onnxruntime as the builder under test."""

from typing import Any, Dict, List

import onnxruntime

from .inputs import feed_of
from .sessions import fail_on_fall_back, open_session
from .task import Task


def list_providers(task: Task) -> None:
    task.note(providers=onnxruntime.get_available_providers())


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
