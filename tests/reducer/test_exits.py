"""However the command is ended or read, it keeps its result and shows no traceback."""

import re
import signal
import socket
import subprocess
import time

import psutil
import pytest

import reducer
from tests.support import REDUCE, chain, cli, report, saved, wait_until

WORDS = ["net.onnx", "-o", "out", "--", "./app.sh", "{}"]


@pytest.fixture
def folder(tmp_path):
    saved(chain(20, {9: "Erf"}, (2,)), tmp_path)
    (tmp_path / "app.sh").write_text('#!/bin/sh\n! grep -qa Erf "$1"\n')
    (tmp_path / "app.sh").chmod(0o755)
    return tmp_path


@pytest.mark.slow
def test_a_closed_output_does_not_cost_the_result(folder):
    with subprocess.Popen([*REDUCE, *WORDS], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert (folder / "out" / "repro.zip").exists()


def test_an_interrupt_during_the_imports(folder):
    with subprocess.Popen([*REDUCE, *WORDS], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        wait_until(lambda: any("numpy" in one.path for one in psutil.Process(process.pid).memory_maps()))
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1] and process.returncode == 130


@pytest.mark.slow
def test_debug_logs_each_candidate_and_sums_up_and_seconds_fit_the_wall(folder):
    started = time.monotonic()
    done = cli("--debug", *WORDS, cwd=folder)
    assert report(folder / "out")["seconds"] < time.monotonic() - started
    tried = re.findall(r"(?m)^debug: .+ \(\d+ nodes\): .+, [\d.]+ s$", done.stderr)
    assert len(tried) == sum(map(int, re.findall(r"(?m)^[\w-]+ +(\d+) +\d+ +[\d.]+$", done.stderr))) > 2
    assert "Traceback" in cli("--debug", "absent.onnx", cwd=folder).stderr


def test_a_scheduler_that_is_down_is_named(monkeypatch):
    monkeypatch.setattr("oracles.hosting.cluster.CONNECT_SECONDS", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(reducer.MachineError, match="cannot reach the Dask scheduler"):
            reducer.reduce(chain(2), scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
