"""A process that the host started, in a process group of its own: a command, or one that runs tasks."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
import traceback
from typing import Any, Dict, Optional, Sequence, Set

from . import processes
from .capture import Capture
from .task import find_function, serve

LAUNCH = "import sys; sys.path.insert(0, sys.argv[1]); import {0}.task as t; t.serve()"


class Child:
    living: Set[int] = set()  # noqa: RUF012

    def __init__(self, job: Dict[str, Any], can_fork: bool, private: Sequence[int]) -> None:
        """It is given no job yet. `private` lists the descriptors that a forked child must not keep open."""
        self.born, self.is_command = time.monotonic(), bool(job["argv"])
        self.process: Optional[subprocess.Popen] = None
        self.status: Optional[int] = None
        self.strangers = set(processes.children(os.getpid()))  # what importing the builder may have started
        (self.output, written), (read, self.jobs) = os.pipe(), os.pipe()
        try:
            if can_fork and not self.is_command:
                self.pid = _fork(job["task"], read, written, (*private, self.output, self.jobs))
            else:
                self.process = _spawn(job, read, written)
                self.pid = self.process.pid
        except OSError:
            os.close(self.output)
            os.close(self.jobs)
            raise
        finally:
            os.close(read)
            os.close(written)
        Child.living.add(self.pid)

    def begin(self, job: Dict[str, Any]) -> Capture:
        capture = Capture(os.dup(self.output), job["wanted"], job["landmarks"])
        if not self.is_command:
            # If it has died, its status tells of that.
            with contextlib.suppress(BrokenPipeError), open(self.jobs, "w", closefd=False) as jobs:
                jobs.write(json.dumps(job) + "\n")
        return capture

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
        Child.living.discard(self.pid)
        processes.kill_orphans(self.strangers | Child.living)
        os.close(self.output)
        os.close(self.jobs)


def _fork(task: str, jobs: int, output: int, private: Sequence[int]) -> int:
    with contextlib.suppress(Exception):  # imported once for all jobs; the child reports what goes wrong
        find_function(task)
    pid = os.fork()
    if pid:
        return pid
    try:
        os.setsid()
        processes.die_with_parent()
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        for descriptor in private:
            os.close(descriptor)
        for standard, descriptor in enumerate((jobs, output, output)):
            os.dup2(descriptor, standard)
        serve()
    except BaseException:
        traceback.print_exc()
    os._exit(1)  # it must never go on as the host


def _spawn(job: Dict[str, Any], jobs: int, output: int) -> subprocess.Popen:
    home = os.path.dirname(os.path.dirname(__file__))
    return subprocess.Popen(
        job["argv"] or [sys.executable, "-c", LAUNCH.format(__package__), home],
        cwd=job["cwd"],
        env=dict(os.environ, **job["env"]),
        stdin=None if job["argv"] else jobs,
        stdout=output,
        stderr=output,
        start_new_session=os.name == "posix",
        preexec_fn=processes.die_with_parent if os.name == "posix" else None,
    )
