"""Run this package's functions in a process that the host made for them."""

import ctypes
import importlib
import json
import os
import sys
import tempfile
import traceback
from typing import Any, Dict, List

from .crash_site import watch_for_crashes

JOB_ENDED = b"\0reduce: the job has ended\0"  # follows a job's output, where its process lives on


class Task:
    """What a task's function gets as its first argument."""

    def __init__(self) -> None:
        self.model = ""  # the path of the model
        self.restart_seconds = 0.0  # what ending the process would cost; 0 when it is to end anyway
        self.notes_file = ""
        self.parser_crashes: List[Dict[str, Any]] = []  # that ended earlier processes, if a copy may meet them
        watch_for_crashes(self.note)

    def note(self, **facts: Any) -> None:
        """Report facts at once, so that they outlive a crash."""
        with open(self.notes_file, "a") as file:
            file.write(json.dumps(facts) + "\n")

    def end(self, status: int) -> None:
        """End the process, even from inside one of the builder's callbacks."""
        flush()
        os._exit(status)

    def run(self, job: Dict[str, Any]) -> int:
        """Returns the status with which a program would have exited."""
        self.model, self.notes_file, self.restart_seconds = job["model"], job["notes"], job.get("restart_seconds", 0)
        self.parser_crashes = job.get("parser_crashes", [])
        try:
            os.chdir(job["cwd"])
            os.environ.update(job["env"])
            tempfile.tempdir = None
            find_function(job["task"])(self, **job["arguments"])
        except SystemExit as stop:
            if isinstance(stop.code, str):
                print(stop.code, file=sys.stderr)
            return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        except BaseException as error:
            traceback.print_exc()
            self.note(exception="%s: %s" % (type(error).__name__, error))
            return 1
        return 0


def flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    ctypes.CDLL("msvcrt" if os.name == "nt" else None).fflush(None)


def find_function(name: str) -> Any:
    """`module:function`, where a module that starts with a dot is in this package."""
    module, _, function = name.partition(":")
    return getattr(importlib.import_module(module, __package__), function)


def serve() -> None:
    """Run the jobs that arrive on standard input, until one is the last."""
    task, home, jobs = Task(), os.getcwd(), os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for line in jobs:
        job = json.loads(line)
        status = task.run(job)
        if job["last"]:
            task.end(status)
        task.note(status=status)
        if job["tidy"]:
            find_function(job["tidy"])(task)
        os.chdir(home)
        flush()
        os.write(1, JOB_ENDED)
    task.end(0)


def read_notes(path: str) -> Dict[str, Any]:
    notes: Dict[str, Any] = {}
    if os.path.exists(path):
        with open(path) as file:
            for line in file:
                if line.endswith("\n"):  # else the process died while writing it
                    notes.update(json.loads(line))
    return notes
