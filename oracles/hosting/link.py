"""Our end of the pipe to one host process."""

import contextlib
import json
import os
import queue
import shlex
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import asdict
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from oracles.errors import Cancelled, MachineError
from oracles.hosting.job import HostSetup, Imported, Job, JobResult
from oracles.worker.boot import READY
from oracles.worker.host import LONGEST_START

START_SECONDS = 300


@cache
def _package() -> tuple[bytes, bytes]:
    """A line for `python -i`, the only way in that needs no quoting through ssh or docker, and the rest of the worker.

    The line is short, since the interpreter reads it a byte at a time.
    """
    files = [file for file in resources.files("oracles.worker").iterdir() if file.name.endswith(".py")]
    sources = {file.name: file.read_text("utf-8") for file in files}
    rest = json.dumps(sources).encode()
    return f"exec({sources['boot.py']!a}); boot({len(rest)})\n".encode(), rest


class Link:
    """Runs one job at a time, and starts a new host if the last one died."""

    def __init__(self, setup: HostSetup) -> None:
        self.setup = setup
        self._process: subprocess.Popen[bytes] | None = None
        self._imported = Imported()
        self._serial = 0
        self._starting: threading.Thread | None = None

    def start_in_background(self) -> None:
        def attempt() -> None:
            with contextlib.suppress(MachineError):  # `start` raises it again
                self._start()

        self._starting = threading.Thread(target=attempt)
        self._starting.start()

    def start(self) -> Imported:
        """Which module the host imported, and its version."""
        if self._starting:
            self._starting.join()
        if not self._process or self._process.poll() is not None:
            self._start()
        return self._imported

    def _start(self) -> None:
        self._close()
        argv = [*(self.setup.python or [sys.executable]), "-u", "-q", "-i"]
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONSTARTUP"}
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._replies: queue.Queue[bytes | None] = queue.Queue()
        self._sent: set[tuple[str, str]] = set()
        try:
            self._process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                env={**inherited, **self.setup.env},
                start_new_session=True,  # Ctrl-C is ours to handle
            )
            threading.Thread(target=self._listen, args=(self._process, self._replies), daemon=True).start()
            boot_line, sources = _package()
            self._write(boot_line)
            while READY not in self._next(START_SECONDS):  # a login may print a greeting first
                pass
            self._write(sources)
            self._send({"modules": self.setup.modules, "env": dict(self.setup.env), "fork": self.setup.fork})
            self._imported = Imported(**json.loads(self._next(START_SECONDS)))
        except (OSError, EOFError, queue.Empty) as error:
            self._errors.seek(0)
            said = self._errors.read().decode(errors="replace").replace(">>>", "").strip().splitlines()
            self._close()
            cause = said[-1] if said else str(error) or "it did not answer"
            raise MachineError(f"cannot start a build worker with `{shlex.join(argv[:-3])}`: {cause}") from None

    def run(self, job: Job, cancel: threading.Event) -> JobResult:
        self.start()
        try:
            self._submit(job)
            while True:
                with contextlib.suppress(queue.Empty):
                    seen = JobResult(**json.loads(self._next(0.05)))
                    if seen.fault:  # a file may not have arrived whole
                        self._sent.clear()
                    return seen
                if cancel.is_set():
                    self._send({"abandon": self._serial})
                    self._next(LONGEST_START)
                    raise Cancelled
        except (OSError, EOFError, queue.Empty) as error:
            self.close()
            return JobResult(None, fault=f"the build worker was lost: {error}")
        except KeyboardInterrupt:
            self.close()
            raise

    def close(self) -> None:
        if self._starting:
            self._starting.join()
        self._close()

    def _close(self) -> None:
        if process := self._process:
            self._process = None
            with contextlib.suppress(OSError):
                assert process.stdin
                process.stdin.close()  # the host then kills its job and cleans up
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            self._errors.close()

    def _submit(self, job: Job) -> None:
        self._serial += 1
        remote, folder = self.setup.remote, job.weights.folder
        due = [name for name in job.weights.files if remote and (folder, name) not in self._sent]
        sent = [(f"trial-{self._serial}/{name}", len(data)) for name, data in job.files.items()]
        sent += [(f"weights/{name}", Path(folder, name).stat().st_size) for name in due]
        self._send(
            {
                "id": self._serial,
                "task": job.task,
                "arguments": dict(job.arguments),
                "argv": job.argv,
                "model": job.model,
                "links": dict(job.links),
                "copies": dict(job.copies),
                "env": dict(job.env),
                "landmarks": dict(job.landmarks),
                "fetch": job.fetch,
                "timeout": job.timeout,
                "memory": job.memory or self.setup.memory,
                "wanted": self.setup.wanted,
                "store": "" if remote else folder,
                "has_weights": bool(job.weights.files),
                "sent": sent,
                "start": job.start and asdict(job.start),
                "residue": job.residue,
                "fresh": job.fresh,
                "last": job.last,
            }
        )
        for data in job.files.values():
            self._write(data)
        for name in due:
            for chunk in file_chunks(Path(folder, name)):
                self._write(chunk)
            self._sent.add((folder, name))

    def _send(self, message: dict[str, Any]) -> None:
        self._write(json.dumps(message).encode() + b"\n")

    def _write(self, data: bytes) -> None:
        process = self._process
        if process is None or process.stdin is None or process.stdin.closed:
            raise EOFError("it was closed")
        process.stdin.write(data)
        process.stdin.flush()

    def _next(self, seconds: float) -> bytes:
        line = self._replies.get(timeout=seconds)
        if line is None:
            raise EOFError("its process ended")
        return line

    @staticmethod
    def _listen(process: subprocess.Popen[bytes], replies: queue.Queue[bytes | None]) -> None:
        assert process.stdout
        with process.stdout:
            for line in process.stdout:
                replies.put(line)
        replies.put(None)


def file_chunks(path: Path, size: int = 1 << 24) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(size):
            yield chunk
