"""`--also-on` with a pip requirement. The packages come from the index that uv is set up for."""

import re

import pytest

from oracles.errors import UsageError
from oracles.hosting.environments import requirement_in
from tests.support import PROFILE, cli, report


@pytest.mark.parametrize("text", ["python3.11", "/opt/trt/bin/python", "ssh jetson python3", "tensorrt10/bin/python"])
def test_an_interpreter_is_no_requirement(text):
    assert requirement_in(text) is None


def test_a_requirement_is_read_as_pip_reads_it():
    assert str(requirement_in(" TensorRT_RTX == 1.5.0.114")) == "TensorRT_RTX==1.5.0.114"
    with pytest.raises(UsageError, match=r"write it like tensorrt-rtx==1\.5"):
        requirement_in("tensorrt=10.3")


@pytest.mark.slow
def test_a_release_is_installed_once_and_builds_the_result_and_the_model(model, tmp_path):
    env, release = {"XDG_CACHE_HOME": str(tmp_path / "cache")}, "tensorrt-rtx==1.5.0.114"
    first = cli(model, *PROFILE, "--also-on", release, cwd=tmp_path, env=env)
    assert first.returncode == 0 and re.search(r"a download of \d\d+ MB", first.stdout), first.stdout + first.stderr
    row = report(tmp_path / "net-reduced")["releases"][1]
    assert row == {
        "builder": "TensorRT-RTX 1.5.0.114 (Python API)",
        "outcome": "same failure",
        "original": "same failure",
    }
    again = cli(model, *PROFILE, "--also-on", release, cwd=tmp_path, env={**env, "UV_OFFLINE": "1"})
    assert again.returncode == 0 and "installing" not in again.stdout

    missing = cli(model, *PROFILE, "--also-on", "tensorrt-rtx==0.0.7", cwd=tmp_path, env=env)
    assert missing.returncode == 2 and "tensorrt-rtx==0.0.7 cannot be installed" in missing.stderr
    assert len(list((tmp_path / "cache" / "trt-reduce" / "releases").glob("*/ready"))) == 1
