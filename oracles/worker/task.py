"""Run one of this package's functions in a job's own process."""

import ctypes
import importlib
import json
import os
import sys
import traceback
from typing import Any, Dict

from .crash_site import watch_for_crashes


class Task:
    """What a task's function gets as its first argument."""

    def __init__(self, model: str, notes: str) -> None:
        self.model = model  # the path of the model
        self._notes = notes

    def note(self, **facts: Any) -> None:
        """Report facts at once, so that they outlive a crash."""
        with open(self._notes, "a") as file:
            file.write(json.dumps(facts) + "\n")

    def end(self, status: int) -> None:
        """End the process, even from inside one of the builder's callbacks."""
        sys.stdout.flush()
        sys.stderr.flush()
        ctypes.CDLL("msvcrt" if os.name == "nt" else None).fflush(None)
        os._exit(status)


def find_function(name: str) -> Any:
    """`module:function`, where a module that starts with a dot is in this package."""
    module, _, function = name.partition(":")
    return getattr(importlib.import_module(module, __package__), function)


def execute(job: Dict[str, Any]) -> None:
    """Run a job's task in this process, and end the process."""
    task, status = Task(job["model"], job["notes"]), 0
    try:
        os.chdir(job["cwd"])
        os.environ.update(job["env"])
        watch_for_crashes(task.note)
        find_function(job["task"])(task, **job["arguments"])
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except BaseException as error:
        traceback.print_exc()
        task.note(exception="%s: %s" % (type(error).__name__, error))
        status = 1
    finally:
        task.end(status)


def read_notes(path: str) -> Dict[str, Any]:
    notes: Dict[str, Any] = {}
    if os.path.exists(path):
        with open(path) as file:
            for line in file:
                if line.endswith("\n"):  # else the process died while writing it
                    notes.update(json.loads(line))
    return notes
