"""A job's process, in a process group of its own."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from typing import Any, Dict, List, Optional, Sequence

from . import processes
from .task import execute, find_function

LAUNCH = (
    "import json, sys; sys.path.insert(0, sys.argv[1]); import {0}.task as t; t.execute(json.load(open(sys.argv[2])))"
)


class Child:
    def __init__(self, job: Dict[str, Any], output: int, can_fork: bool, private: Sequence[int]) -> None:
        """`private` lists the descriptors that a forked child must not keep open."""
        self.process: Optional[subprocess.Popen] = None
        self.status: Optional[int] = None
        self.strangers = set(processes.children(os.getpid()))  # what importing the builder may have started
        if job["task"] and can_fork:
            self.pid = _fork(job, output, private)
            return
        self.process = subprocess.Popen(
            job["argv"] or _launcher(job),
            cwd=job["cwd"],
            env=dict(os.environ, **job["env"]),
            stdout=output,
            stderr=output,
            start_new_session=os.name == "posix",
            preexec_fn=processes.die_with_parent if os.name == "posix" else None,
        )
        self.pid = self.process.pid

    def ended(self, wait: bool = False) -> bool:
        if self.process:
            self.status = self.process.wait() if wait else self.process.poll()
        elif self.status is None:
            pid, code = os.waitpid(self.pid, 0 if wait else os.WNOHANG)
            if pid:
                self.status = -os.WTERMSIG(code) if os.WIFSIGNALED(code) else os.WEXITSTATUS(code)
        return self.status is not None

    def kill(self) -> None:
        """End the process and all that it started."""
        if os.name == "nt":
            subprocess.call(["taskkill", "/F", "/T", "/PID", str(self.pid)], stdout=subprocess.DEVNULL)
        else:
            with contextlib.suppress(OSError):
                if not self.ended():
                    os.kill(self.pid, signal.SIGKILL)  # it may not have made its group yet
                os.killpg(self.pid, signal.SIGKILL)
        self.ended(wait=True)
        processes.kill_orphans(self.strangers)


def _fork(job: Dict[str, Any], output: int, private: Sequence[int]) -> int:
    with contextlib.suppress(Exception):  # imported once for all jobs; the child reports what goes wrong
        find_function(job["task"])
    pid = os.fork()
    if pid == 0:
        os.setsid()
        processes.die_with_parent()
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        for descriptor in private:
            os.close(descriptor)
        os.dup2(output, 1)
        os.dup2(output, 2)
        execute(job)
    return pid


def _launcher(job: Dict[str, Any]) -> List[str]:
    path = os.path.join(job["env"]["TMPDIR"], "job.json")
    with open(path, "w") as file:
        json.dump(job, file)
    home = os.path.dirname(os.path.dirname(__file__))
    return [sys.executable, "-c", LAUNCH.format(__package__), home, path]
