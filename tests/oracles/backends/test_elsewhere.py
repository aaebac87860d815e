"""Commands on another machine. A shell stands in for ssh: it has a home folder and a PATH of its own."""

import json
import os
import sys
import zipfile
from contextlib import closing
from threading import Event

import onnx
import pytest

from oracles.backends import command, elsewhere
from oracles.backends.program import ProgramBackend
from oracles.errors import UsageError
from oracles.hosting.job import HostSetup
from oracles.hosting.placement import Placement
from oracles.request import Request
from tests.support import ONEHOT, PROFILE, chain, cli, operators, report, saved, script

pytestmark = pytest.mark.slow

PYTHON = os.environ.get("REDUCE_OLD_PYTHON") or sys.executable


@pytest.fixture
def ssh(tmp_path, trtexec):
    (tmp_path / "home").mkdir()
    login = f"cd {tmp_path}/home; export PATH={tmp_path}/bin:/usr/bin:/bin STANDIN_LOG={trtexec['STANDIN_LOG']}"
    (tmp_path / "ssh").write_text(f'#!/bin/sh\n{login}; shift; echo Welcome; exec sh -c "$*"\n')
    (tmp_path / "ssh").chmod(0o755)
    return f"{tmp_path}/ssh jetson {PYTHON}"


def test_trtexec_on_a_jetson(model, tmp_path, ssh):
    (tmp_path / "home" / "libmine.so").write_text("only there")
    words = ["trtexec", "--onnx=net.onnx", *PROFILE, "--plugins=libmine.so", "--inputIOFormats=fp32:chw,fp32:chw"]
    done = cli("--python", ssh, "--", *words, cwd=tmp_path, env={"STANDIN_TRTEXEC": "8.2.1"})
    assert done.stdout.startswith(f"Builder: trtexec 8.2.1, at {tmp_path}/bin/trtexec through `{ssh}`\n"), done.stderr
    folder = tmp_path / "net-reduced"
    assert operators(onnx.load(folder / "model.onnx")) == ["Hardmax"]
    assert (report(folder)["builder"], report(folder)["repro"]) == ("trtexec 8.2.1", "it showed this failure")
    calls = [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]
    assert {call["outcome"] for call in calls} == {"failed", "built"} and "--buildOnly" in calls[-1]["words"]
    assert f"--plugins={tmp_path}/home/libmine.so" in calls[0]["words"]
    assert str(tmp_path) not in (folder / "report.md").read_text()


@pytest.mark.parametrize("choice", [[], ["--builder", "trtexec"]])
def test_trtexec_is_found_there_when_its_python_has_no_classic_builder(model, tmp_path, ssh, choice):
    done = cli(model, *PROFILE, *choice, "--python", ssh, "--match", "never printed", "--repeat", "1", cwd=tmp_path)
    assert done.stdout.startswith("Builder: trtexec 10.3.0, at ") and ONEHOT in done.stderr


def test_a_program_there_with_its_own_script_and_a_file_that_it_writes(tmp_path, ssh):
    (tmp_path / "home" / "check.sh").write_text('echo new >"$2"; if grep -q Tanh "$1"; then echo it broke; exit 1; fi')
    (tmp_path / "home" / "my.plan").write_text("mine")
    saved(chain(6, {4: "Tanh"}, (2, 4)), tmp_path)
    done = cli(
        "net.onnx", "--python", ssh, "--match", "it broke", "--", "sh", "check.sh", "{}", "my.plan", cwd=tmp_path
    )
    folder = tmp_path / "net-reduced"
    assert done.returncode == 0 and report(folder)["repro"] == "it showed this failure", done.stderr
    assert operators(onnx.load(folder / "model.onnx")) == ["Tanh"]
    assert (tmp_path / "home" / "my.plan").read_text() == "mine"
    archive = zipfile.ZipFile(folder / "repro.zip")
    assert not any(str(tmp_path).encode() in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--", "absent", "{}"], "cannot run absent: no such program on the machine that builds"),
        (["--", "trtexec", "--onnx=net.onnx", "--calib=theirs.cache"], "copy theirs.cache to this machine"),
    ],
)
def test_what_is_on_the_wrong_machine_is_named(model, tmp_path, ssh, words, message):
    (tmp_path / "home" / "theirs.cache").write_text("TRT-8201-EntropyCalibration2\n")
    done = cli(model, "--python", ssh, *words, cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr


def test_a_script_that_only_this_machine_has_is_sent_along(tmp_path, ssh, monkeypatch):
    def without_our_files(pool, paths=(), programs=()):
        return elsewhere.find_there(pool, [path for path in paths if "laptop" not in path], programs)

    (tmp_path / "laptop").mkdir()
    script(tmp_path / "laptop" / "check.sh", 'echo "run as $0"')
    monkeypatch.chdir(tmp_path / "laptop")
    monkeypatch.setattr(command, "find_there", without_our_files)
    with closing(Placement(HostSetup(tuple(ssh.split()))).open()) as pool:
        backend, request = ProgramBackend(pool, ["sh", "check.sh", "{}"], None, "", ()), Request(b"")
        assert backend.observe(request, Event()).output == "run as sent/0/check.sh\n"
        assert backend.rehearse(backend.recipe(request), request).output == "run as check.sh\n"
        monkeypatch.setattr(elsewhere, "LARGEST_SENT", 4)
        with pytest.raises(UsageError, match="copy it to the machine that builds"):
            backend.observe(request, Event())
