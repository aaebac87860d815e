"""The process that runs jobs: Python 3.6, the standard library only, sent over standard input.

A message is a line of JSON, followed by the bytes of the files that it lists. The host imports
the builder once and forks for each job. When its input closes, however the reducer died, it kills
the job's whole process group and removes its files.
"""

import ctypes
import importlib
import json
import os
import queue
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from typing import Any, Callable, Dict, List, Optional, Set

Message = Dict[str, Any]
KEPT_BYTES = 256 * 1024  # of each of the start, the errors in the middle, and the end of the output
SHARED_PREFIX = ".trial-"  # models that sit beside the weights while their job runs
ERROR_WORDS = rb"(?i)error|fail|assert|exception|\[[EF!]\]"


class Capture:
    """A job's output, in bounded memory."""

    def __init__(self, pipe: int, wanted: str) -> None:
        self.head, self.middle, self.tail = bytearray(), bytearray(), bytearray()
        self.clipped = False
        self.worth = re.compile(ERROR_WORDS + (b"|" + re.escape(wanted.encode()) if wanted else b""))
        self.thread = threading.Thread(target=self.drain, args=(pipe,), daemon=True)
        self.thread.start()

    def drain(self, pipe: int) -> None:
        for chunk in iter(lambda: os.read(pipe, 65536), b""):
            (self.head if len(self.head) < KEPT_BYTES else self.tail).extend(chunk)
            if len(self.tail) > 2 * KEPT_BYTES:
                end = self.tail.rfind(b"\n", 0, KEPT_BYTES) + 1 or KEPT_BYTES
                for line in filter(self.worth.search, self.tail[:end].splitlines(True)):
                    self.middle += line[:4096]
                del self.tail[:end], self.middle[:-KEPT_BYTES]
                self.clipped = True
        os.close(pipe)

    def text(self) -> str:
        self.thread.join(2)
        gap = b"\n[lines left out]\n" if self.clipped else b""
        return (self.head + gap + self.middle + self.tail).decode("utf-8", "replace")


def resident_bytes(pid: int) -> int:
    """Memory of a process and its descendants; 0 where there is no /proc."""
    try:
        with open("/proc/%d/statm" % pid) as file:
            total = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except (OSError, IndexError):
        return 0
    try:
        for thread in os.listdir("/proc/%d/task" % pid):
            with open("/proc/%d/task/%s/children" % (pid, thread)) as file:
                total += sum(resident_bytes(int(child)) for child in file.read().split())
    except OSError:
        pass
    return total


def die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(1, int(signal.SIGKILL))  # PR_SET_PDEATHSIG


def execute(job: Message, watch: Callable[..., None]) -> None:
    """Run a job's script in this process, and end the process."""

    def note(**facts: Any) -> None:
        with open(job["notes"], "a") as file:
            file.write(json.dumps(facts) + "\n")

    status = 0
    try:
        os.chdir(job["cwd"])
        os.environ.update(job["env"])
        sys.argv = ["repro.py", job["model"]]
        watch(note)
        exec(
            compile(job["script"], "repro.py", "exec"),
            {"__name__": "__main__", "__file__": "repro.py", "note": note},
        )
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except BaseException as error:
        traceback.print_exc()
        note(exception="%s: %s" % (type(error).__name__, error))
        status = 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        ctypes.CDLL("msvcrt" if os.name == "nt" else None).fflush(None)
        os._exit(status)


class Child:
    """A job's process, in a process group of its own."""

    def __init__(self, job: Message, output: int, host: "Host") -> None:
        self.process: Optional[subprocess.Popen] = None
        self.status: Optional[int] = None
        argv = job["argv"]
        if not argv and host.can_fork:
            self.pid = os.fork()
            if self.pid == 0:
                os.setsid()
                die_with_parent()
                for number in (signal.SIGTERM, signal.SIGHUP):
                    signal.signal(number, signal.SIG_DFL)
                for descriptor in (host.input, host.output):
                    os.close(descriptor)
                os.dup2(output, 1)
                os.dup2(output, 2)
                execute(job, host.watch)
            return
        if not argv:
            argv = [sys.executable, host.write_launcher(job)]
        self.process = subprocess.Popen(
            argv,
            cwd=job["cwd"],
            env=dict(os.environ, **job["env"]),
            stdout=output,
            stderr=output,
            start_new_session=os.name == "posix",
            preexec_fn=die_with_parent if os.name == "posix" else None,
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
        if os.name == "nt":
            subprocess.call(["taskkill", "/F", "/T", "/PID", str(self.pid)], stdout=subprocess.DEVNULL)
        else:
            try:
                if not self.ended():
                    os.kill(self.pid, signal.SIGKILL)  # it may not have made its group yet
                os.killpg(self.pid, signal.SIGKILL)
            except OSError:
                pass
        self.ended(wait=True)


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.lexists(path):
        os.remove(path)


def entries(folder: str) -> Set[str]:
    found = (os.path.join(at, name) for at, folders, files in os.walk(folder) for name in folders + files)
    return {path for path in found if not os.path.basename(path).startswith(SHARED_PREFIX)}


class Host:
    def __init__(self, source: str, watch: Callable[..., None]) -> None:
        self.source, self.watch = source, watch
        self.can_fork = sys.platform == "linux"
        self.input, self.output = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # what an import prints must not enter the protocol
        self.root = tempfile.mkdtemp(prefix="reduce-")
        self.inbox: "queue.Queue[Optional[Message]]" = queue.Queue()
        self.abandoned = -1  # the newest job that is no longer wanted
        self.closed = False

    def listen(self) -> None:
        try:
            stream = os.fdopen(self.input, "rb", closefd=False)
            for line in stream:
                message = json.loads(line.decode())
                if "abandon" in message:
                    self.abandoned = message["abandon"]
                    continue
                for name, size in message.get("sent", ()):
                    self.receive(stream, os.path.join(self.root, name), size, message)
                self.inbox.put(message)
        finally:
            self.closed = True
            self.inbox.put(None)

    def receive(self, stream: Any, path: str, size: int, message: Message) -> None:
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                while size:
                    chunk = stream.read(min(size, 1 << 20))
                    size = size - len(chunk) if chunk else 0
                    file.write(chunk)
        except OSError as error:
            message["fault"] = str(error)
            while size and not self.closed:  # skip the rest, to stay in step with the sender
                size -= len(stream.read(min(size, 1 << 20))) or size

    def reply(self, message: Message) -> None:
        data = (json.dumps(message) + "\n").encode()
        while data:
            data = data[os.write(self.output, data) :]

    def write_launcher(self, job: Message) -> str:
        path = os.path.join(self.root, "launch.py")
        with open(path, "w", encoding="utf-8") as file:
            file.write("%s\nexecute(%r, watch_for_crashes)\n" % (self.source, job))
        return path

    def warm(self, message: Message) -> Message:
        os.environ.update(message["env"])
        self.can_fork = self.can_fork and message["fork"]
        for name in message["modules"]:  # the first one that is installed
            try:
                return {"module": name, "version": str(importlib.import_module(name).__version__)}
            except Exception as error:
                if not isinstance(error, ImportError) or error.name != name:
                    return {"module": name, "broken": "%s: %s" % (type(error).__name__, error)}
        return {"module": ""}

    def run(self, job: Message) -> Message:
        trial = os.path.join(self.root, "trial-%d" % job["id"])
        store = job["store"] or os.path.join(self.root, "weights")
        leftovers: List[str] = [trial, trial + ".notes", trial + ".tmp"]
        before = entries(store) if job["placement"] == "inside" else None
        try:
            if "fault" in job:
                raise OSError(job["fault"])
            job.update(cwd=trial, notes=trial + ".notes")
            if before is not None:  # the weights' folder is the trial's folder, and is swept afterwards
                for name in os.listdir(trial):
                    shutil.move(os.path.join(trial, name), os.path.join(store, name))
                job["cwd"] = store
            elif job["placement"] == "beside":
                shared = os.path.join(store, "%s%s-%d.onnx" % (SHARED_PREFIX, os.path.basename(self.root), job["id"]))
                leftovers.append(shared)
                job["model"] = shutil.move(os.path.join(trial, job["model"]), shared)
            self.furnish(job, trial + ".tmp")
            return self.supervise(job)
        except OSError as error:
            return {"status": None, "output": "", "seconds": 0.0, "fault": str(error), "notes": {}}
        finally:
            for path in leftovers + sorted(entries(store) - before if before is not None else ()):
                remove(path)

    def furnish(self, job: Message, temporary: str) -> None:
        os.makedirs(temporary)
        for name, path in job["links"].items():
            (os.symlink if os.name == "posix" else shutil.copy)(os.path.abspath(path), os.path.join(job["cwd"], name))

        def resolved(text: str) -> str:
            return text.replace("\0trial", job["cwd"]).replace("\0python", sys.executable)

        job["argv"] = [resolved(word) for word in job["argv"]]
        job["env"] = {name: resolved(value) for name, value in job["env"].items()}
        job["env"].update(TMPDIR=temporary, TMP=temporary, TEMP=temporary)

    def supervise(self, job: Message) -> Message:
        read_end, write_end = os.pipe()
        started, fault, stopped = time.monotonic(), "", False
        try:
            child = Child(job, write_end, self)
        except OSError:
            os.close(read_end)
            raise
        finally:
            os.close(write_end)
        capture = Capture(read_end, job["wanted"])
        try:
            while not stopped and not child.ended():
                elapsed = time.monotonic() - started
                if job["memory"] and resident_bytes(child.pid) > job["memory"]:
                    fault = "out of memory: the build passed its cap of %d MiB" % (job["memory"] >> 20)
                late = job["timeout"] is not None and elapsed > job["timeout"]
                stopped = bool(fault) or late or self.closed or self.abandoned >= job["id"]
                time.sleep(min(0.02, 0.001 + elapsed / 50))
        finally:
            child.kill()
        seconds = time.monotonic() - started
        notes: Message = {}
        if os.path.exists(job["notes"]):
            with open(job["notes"]) as file:
                for line in file:
                    notes.update(json.loads(line) if line.endswith("\n") else {})
        status = None if stopped else -notes["signal"] if "signal" in notes else child.status
        return {
            "status": status,
            "output": capture.text(),
            "seconds": seconds,
            "fault": fault,
            "notes": notes,
        }

    def serve(self) -> None:
        if os.name == "posix":
            import resource

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            for number in (signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, lambda *_: sys.exit(1))
        try:
            threading.Thread(target=self.listen, daemon=True).start()
            for message in iter(self.inbox.get, None):
                self.reply(self.warm(message) if "modules" in message else self.run(message))
        finally:
            remove(self.root)
