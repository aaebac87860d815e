import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from oracles.backends.tensorrt.backend import TensorRTBackend
from oracles.hosting.job import HostSetup
from oracles.hosting.placement import Placement
from tests.support import STANDINS, script


@pytest.fixture
def api_of(monkeypatch):
    """Opens the stand-in of a classic release, or with none the real TensorRT-RTX."""

    def opened(release=None, **env):
        if release:
            env = {"PYTHONPATH": str(STANDINS), "STANDIN_RELEASE": release, **env}
        for name, value in env.items():
            monkeypatch.setenv(name, str(value))
        pool = Placement(HostSetup()).open("tensorrt", "tensorrt_rtx")
        stack.callback(pool.close)
        return TensorRTBackend(pool, ())

    with ExitStack() as stack:
        yield opened


@pytest.fixture
def trtexec(tmp_path):
    """The environment in which the stand-in is on PATH."""
    (tmp_path / "bin").mkdir()
    script(tmp_path / "bin" / "trtexec", (STANDINS / "trtexec.py").read_text())
    return {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}", "STANDIN_LOG": str(tmp_path / "calls")}


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Makes a shared library from C source."""
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")

    def library(name, source):
        path = tmp_path_factory.mktemp("library") / name
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-Wl,-z,lazy", "-xc", "-", "-o", path], input=source.encode(), check=True
        )
        return path

    return library


@pytest.fixture(scope="session")
def cuda_folder(compiled):
    return compiled("libcuda.so.1", (STANDINS / "cuda.c").read_text()).parent
