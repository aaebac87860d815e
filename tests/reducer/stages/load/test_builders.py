"""Finding the user's builder from an install of our own."""

import os
import re
import sys
import venv
from contextlib import ExitStack
from pathlib import Path

import pytest

from oracles.errors import MachineError, UsageError
from oracles.hosting.installs import overwritten_gpu_runtime
from reducer.settings import Settings
from reducer.stages.load.builders import open_builder
from reducer.stages.load.invocation import resolve
from tests.support import ROOT, STANDINS, chain, cli, report, saved, script


@pytest.fixture
def theirs(tmp_path, monkeypatch):
    """The site-packages of the user's environment, which is neither active nor on PATH yet."""
    venv.create(tmp_path / "env", symlinks=True)
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("STANDIN_RELEASE", "8.6.1")
    (tmp_path / "bin").mkdir()
    return next((tmp_path / "env").glob("lib/*/site-packages"))


def found(**given):
    settings = Settings(**given)
    with ExitStack() as stack:
        return str(open_builder(resolve("net.onnx", settings, print), settings, stack, print))


@pytest.mark.slow
def test_the_builder_of_the_python_on_path_is_used_and_its_place_stays_private(theirs, tmp_path):
    (theirs / "classic.pth").write_text(str(STANDINS))
    saved(chain(5, {2: "Tanh"}, (2, 4)), tmp_path)
    done = cli("net.onnx", "--int8", cwd=tmp_path, env={"PATH": str(tmp_path / "env" / "bin")})
    assert done.stdout.startswith(f"Builder: TensorRT 8.6.1 (Python API), in {tmp_path}/env/bin/python\n"), done.stderr
    said = report(tmp_path / "net-reduced")
    assert (said["builder"], said["repro"]) == ("TensorRT 8.6.1 (Python API)", "it showed this failure")
    assert str(tmp_path) not in (tmp_path / "net-reduced" / "report.md").read_text()


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX"])
def test_the_active_environment_comes_before_trtexec_and_that_before_rtx(theirs, tmp_path, monkeypatch, variable):
    script(tmp_path / "bin" / "trtexec", "print('[TensorRT v8601] --onnx')")
    monkeypatch.setenv(variable, str(tmp_path / "env"))
    assert found() == f"trtexec 8.6.1, at {tmp_path}/bin/trtexec"
    (theirs / "classic.pth").write_text(str(STANDINS))
    assert found() == f"TensorRT 8.6.1 (Python API), in {tmp_path}/env/bin/python"


def test_when_there_is_only_our_rtx_that_is_said(theirs, tmp_path, monkeypatch):
    (theirs / "tensorrt").mkdir()  # a mere folder
    script(tmp_path / "bin" / "python", "raise SystemExit('Python 2 cannot run that')")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
    assert found().endswith("(Python API), which comes with reduce; no tensorrt or trtexec of yours was found")
    with pytest.raises(UsageError, match=r"(?s)cannot honour --fp16.*no tensorrt or trtexec of yours was found"):
        found(flags=("--fp16",))


def test_their_own_rtx_comes_before_ours(theirs, tmp_path, monkeypatch):
    (theirs / "tensorrt_rtx.py").write_text("__version__ = '1.2.0'")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
    assert found() == f"TensorRT-RTX 1.2.0 (Python API), in {tmp_path}/env/bin/python"


def test_their_broken_builder_is_not_passed_over(theirs, tmp_path, monkeypatch):
    (theirs / "tensorrt.py").write_text("raise ImportError('libnvinfer.so.10: cannot open', name='tensorrt')")
    script(tmp_path / "bin" / "trtexec", "print('[TensorRT v8601] --onnx')")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
    with pytest.raises(MachineError, match=rf"libnvinfer.so.10: cannot open\nIt was looked for in {tmp_path}/env"):
        found()


def test_a_gpu_provider_is_looked_for_in_their_onnxruntime(theirs, tmp_path, monkeypatch):
    (theirs / "gpu.pth").write_text("\n".join([str(STANDINS / "gpu"), *filter(os.path.isdir, sys.path)]))
    with pytest.raises(MachineError, match="has no provider tensorrt"):
        found(builder="onnxruntime", provider="tensorrt")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
    assert found(builder="onnxruntime", provider="tensorrt").endswith(
        f"(TensorrtExecutionProvider), in {tmp_path}/env/bin/python"
    )


def test_an_overwritten_onnxruntime_gpu_is_noticed_and_the_cure_named(tmp_path, monkeypatch):
    library, about = (
        Path("onnxruntime", "capi", "onnxruntime_pybind11_state.so"),
        tmp_path / "onnxruntime_gpu-1.22.0.dist-info",
    )
    (tmp_path / library).parent.mkdir(parents=True)
    about.mkdir()
    (about / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.22.0\n")
    (about / "RECORD").write_text(f"{library},,12\n")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    (tmp_path / library).write_text("with the GPU")
    assert overwritten_gpu_runtime() == ""
    (tmp_path / library).write_text("without")
    assert "--force-reinstall --no-deps onnxruntime-gpu==1.22.0" in overwritten_gpu_runtime()


def test_the_documented_install_has_every_dependency_but_the_builders():
    declared = (ROOT / "pyproject.toml").read_text().partition("\ndependencies = [")[2].partition("\n]")[0]
    needed = {
        one
        for one in re.findall(r'^ *"(.*?)",', declared, re.MULTILINE)
        if not one.startswith(("onnxruntime", "tensorrt"))
    }
    line = next(line for line in (ROOT / "docs" / "install.md").read_text().splitlines() if '"onnx>=' in line)
    assert set(re.findall(r'"(.*?)"', line)) == needed
