"""What the user has installed, which may be in another environment than this program."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import metadata, resources

from oracles.worker.installed import origins

MODULES = ["tensorrt", "tensorrt_rtx", "onnxruntime"]
ACTIVE_ENVIRONMENTS = ("VIRTUAL_ENV", "CONDA_PREFIX")
PROBE_SECONDS = 60


@dataclass(frozen=True)
class Install:
    """An interpreter, and where each builder that it has is."""

    python: str
    modules: dict[str, str]

    @property
    def is_ours(self) -> bool:
        return self.python == sys.executable


def our_install() -> Install:
    return Install(sys.executable, origins(MODULES))


def install_beside(program: str) -> Install | None:
    python = shutil.which("python", path=os.path.dirname(program))
    return _examined(os.path.abspath(python)) if python else None


def users_installs() -> list[Install]:
    """The active environment's interpreter, then the one on PATH. Either may be our own."""
    found = []
    for variable in filter(os.environ.get, ACTIVE_ENVIRONMENTS):
        folders = (os.path.join(os.environ[variable], inner) for inner in ("bin", "Scripts", ""))
        found.append(shutil.which("python", path=os.pathsep.join(folders)))
    found += [shutil.which("python"), shutil.which("python3")]
    # Not resolved alone, since the interpreters of two virtual environments are links to one file.
    distinct = {_identity(os.path.abspath(python)): os.path.abspath(python) for python in reversed(found) if python}
    in_order = dict.fromkeys(distinct[_identity(os.path.abspath(python))] for python in found if python)
    with ThreadPoolExecutor() as together:
        return [install for install in together.map(_examined, in_order) if install]


def _identity(python: str) -> tuple[str, str]:
    return os.path.realpath(os.path.dirname(python)), os.path.realpath(python)


def _examined(python: str) -> Install | None:
    """None for one that cannot say, such as Python 2."""
    if _identity(python) == _identity(sys.executable):
        return our_install()
    source = resources.files("oracles.worker").joinpath("installed.py").read_text("utf-8")
    try:
        command = [python, "-c", source, *MODULES]
        said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=PROBE_SECONDS).stdout
        return Install(python, dict(json.loads(said.splitlines()[-1])))
    except (OSError, subprocess.TimeoutExpired, ValueError, IndexError):
        return None


def overwritten_gpu_runtime() -> str:
    """A warning if onnxruntime-gpu is installed here, but its library has been replaced by that of onnxruntime."""
    try:
        gpu = metadata.distribution("onnxruntime-gpu")
        metadata.distribution("onnxruntime")
    except metadata.PackageNotFoundError:
        return ""
    libraries = [file for file in gpu.files or () if "onnxruntime_pybind11_state" in file.name and file.size]
    if not any(os.path.isfile(file.locate()) and os.path.getsize(file.locate()) != file.size for file in libraries):
        return ""
    pip = f"{sys.executable} -m pip"
    return (
        "the package onnxruntime has overwritten your onnxruntime-gpu, which has lost its CUDA and TensorRT providers. "
        f"To mend it: {pip} uninstall -y onnxruntime && "
        f"{pip} install --force-reinstall --no-deps onnxruntime-gpu=={gpu.version}"
    )
