"""Facts about the machine that builds, for the Environment section of a report."""

import os
import platform
import re
import shutil
import subprocess
from typing import List

from .task import Task


def _output(*command: str) -> str:
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=20).decode().strip()
    except (OSError, ValueError, subprocess.SubprocessError):
        return ""


def _system() -> str:
    try:
        with open("/etc/os-release") as file:
            return re.findall(r'PRETTY_NAME="(.*)"', file.read())[0]
    except (OSError, IndexError):
        return platform.system() + " " + platform.release()


def describe(task: Task) -> None:
    gpus = _output("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
    gpu, _, driver = gpus.split("\n")[0].partition(", ")
    cuda = re.search(r"CUDA Version: (\S+)", _output("nvidia-smi"))
    task.note(
        environment={
            "GPU Type": gpu or "none found by nvidia-smi",
            "Nvidia Driver Version": driver or "none found",
            "CUDA Version": cuda.group(1) + " (driver)" if cuda else "none found",
            "Operating System": _system() + ", " + platform.machine(),
            "Python Version": platform.python_version(),
        }
    )


def find(task: Task, start: str, paths: List[str], programs: List[str]) -> None:
    """Note the absolute path, size, time and kind of each that exists."""
    os.chdir(start)
    found = {}
    for asked in paths + programs:
        path = shutil.which(asked) if asked in programs else asked
        if path and os.path.exists(path):
            status = os.stat(path)
            found[asked] = [os.path.abspath(path), status.st_size, status.st_mtime_ns, os.path.isfile(path)]
    task.note(found=found)
