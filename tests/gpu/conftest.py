import shutil
import subprocess

import pytest

PROBE = "import ctypes, tensorrt; assert ctypes.CDLL('libcuda.so.1').cuInit(0) == 0; print(tensorrt.__version__)"


@pytest.fixture(scope="session")
def python():
    """The interpreter on PATH, if it has classic TensorRT 8.6 and a GPU. The tests assert that release's failures."""
    found = shutil.which("python")
    said = subprocess.run([found, "-c", PROBE], capture_output=True, text=True).stdout if found else ""
    if not said.startswith("8.6."):
        pytest.skip("the python on PATH has no TensorRT 8.6, or there is no GPU")
    return found


@pytest.fixture
def trtexec(python):
    return shutil.which("trtexec") or pytest.skip("there is no trtexec on PATH")


@pytest.fixture
def polygraphy(python):
    return shutil.which("polygraphy") or pytest.skip("there is no polygraphy on PATH")
