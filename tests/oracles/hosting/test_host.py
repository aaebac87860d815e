import os
import sys
import threading
from contextlib import closing
from dataclasses import replace

import onnx
import psutil
import pytest

from oracles.errors import Cancelled, MachineError
from oracles.hosting.head_start import REFERENCE, head_start
from oracles.hosting.job import HostSetup, Job
from oracles.hosting.placement import Placement
from oracles.request import Weights
from tests.support import STANDINS, chain, cli, operators, report, saved, source_job, wait_until

OLD_PYTHON = os.environ.get("REDUCE_OLD_PYTHON")


def pool(jobs=1, devices=(), **setup):
    return closing(Placement(HostSetup(**setup), jobs, devices).open())


@pytest.mark.parametrize("fork", [True, False])
def test_a_crash_or_a_hang_leaves_the_host_working(fork):
    with pool(fork=fork) as hosts:
        assert hosts.run(source_job("import ctypes; ctypes.string_at(8)")).status == -11
        assert hosts.run(source_job("import time; time.sleep(99)", timeout=0.3)).status is None
        seen = hosts.run(source_job("print('hello'); note(answer=42); raise SystemExit(7)"))
        assert (seen.status, seen.output, seen.notes) == (7, "hello\n", {"answer": 42})


def test_output_is_bounded_but_keeps_errors_and_the_match():
    flood = "print('chatter\\n' * 2_000_000)"
    with pool(wanted="needle") as hosts:
        output = hosts.run(source_job(f"{flood}; print('[E] broken'); print('a needle'); {flood}; print('end')")).output
    assert len(output) < 1_100_000 and "[E] broken\na needle\n" in output and output.endswith("end\n")


def test_the_memory_cap_is_a_fault_and_not_a_failure():
    with pool(memory=100 << 20) as hosts:
        seen = hosts.run(source_job("import time; data = b'x' * (300 << 20); time.sleep(30)"))
    assert "out of memory" in seen.fault and seen.status is None


def test_an_abandoned_job_is_killed_with_its_children(tmp_path):
    file, cancel = tmp_path / "pid", threading.Event()
    source = f"import subprocess; p = subprocess.Popen(['sleep', '99']); open({str(file)!r}, 'w').write(str(p.pid)); p.wait()"
    threading.Thread(target=lambda: (wait_until(lambda: file.exists() and file.read_text()), cancel.set())).start()
    with pool() as hosts, pytest.raises(Cancelled):
        hosts.run(source_job(source), cancel)
    pid = int(file.read_text())
    wait_until(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)


def test_a_lost_host_is_a_fault_and_is_replaced():
    with pool() as hosts:
        assert "lost" in hosts.run(source_job("import os, time; os.kill(os.getppid(), 9); time.sleep(9)")).fault
        assert hosts.run(source_job("pass")).status == 0


def test_each_device_gets_one_worker():
    with pool(jobs=None, devices=("2", "5")) as hosts:
        job = source_job("import os; note(gpu=os.environ['CUDA_VISIBLE_DEVICES'])")
        assert [slot.run(job, threading.Event()).notes["gpu"] for slot in hosts.slots] == ["2", "5"]


def test_weights_cross_the_pipe_once_and_a_login_shell_may_greet(tmp_path):
    (tmp_path / "w.bin").write_bytes(b"first")
    job = source_job(
        "import os, sys; path = os.path.dirname(model); note(at=path, data=open(path + '/w.bin').read())",
        files={"model.onnx": b""},
        weights=Weights(str(tmp_path), ("w.bin",)),
    )
    like_ssh = ("sh", "-c", 'echo Welcome; exec sh -c "$*"', "ssh", sys.executable)
    with pool(python=like_ssh) as hosts:
        first = hosts.run(job).notes
        (tmp_path / "w.bin").write_bytes(b"later")
        assert hosts.run(job).notes == first
    assert first["data"] == "first" and first["at"] != str(tmp_path) and not os.path.exists(first["at"])


def test_an_interpreter_that_does_not_start_is_named():
    with pool(python=("sh", "-c", "echo no route to host >&2")) as hosts, pytest.raises(MachineError, match="no route"):
        hosts.run(source_job("pass"))


@pytest.mark.skipif(not OLD_PYTHON, reason="REDUCE_OLD_PYTHON names no Python 3.6")
def test_python_3_6_with_only_tensorrt(tmp_path):
    python = f"env -C / PYTHONPATH={STANDINS} PYTHONDONTWRITEBYTECODE=1 STANDIN_RELEASE=7.1.3 STANDIN_DLA=1 STANDIN_START_SECONDS=0.6 {OLD_PYTHON}"
    path = saved(chain(9, {4: "Tanh"}), tmp_path)
    done = cli(path, "--python", python, "--int8", "--useDLACore=0", "--workspace=64", "-o", "out", cwd=tmp_path)
    assert done.stdout.startswith("Builder: TensorRT 7.1.3"), done.stderr
    said = report(tmp_path / "out")
    assert operators(onnx.load(tmp_path / "out" / "model.onnx")) == ["Tanh"]
    assert (said["flags"], said["repro"]) == (["--int8"], "it showed this failure")
    assert "**Python Version**: 3.6" in (tmp_path / "out" / "report.md").read_text()


def test_a_descendant_in_a_session_of_its_own_is_killed_too(tmp_path):
    line = (
        f"setsid sh -c 'echo $$ > {tmp_path}/pid; exec sleep 99' & while [ ! -s {tmp_path}/pid ]; do sleep 0.01; done"
    )
    with pool() as hosts:
        assert hosts.run(Job(argv=("sh", "-c", line))).status == 0
        assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_a_relative_search_path_still_holds_in_a_trials_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", "release")
    with pool() as hosts:
        assert hosts.run(Job(argv=("sh", "-c", "echo $PYTHONPATH"))).output == f"{tmp_path}/release\n"


def test_a_head_start_is_taken_over_once_and_what_is_unused_ends():
    before = set(psutil.Process().children())
    with head_start(), closing(Placement(replace(REFERENCE, memory=1 << 32), jobs=2).open("onnxruntime")) as hosts:
        wait_until(lambda: len(set(psutil.Process().children()) - before) >= 2)
        early = {child.pid for child in psutil.Process().children()}
        job = source_job("import os; note(host=os.getppid())")
        first, second = (slot.run(job, threading.Event()).notes["host"] for slot in hosts.slots)
        assert first in early and second not in early and hosts.slots[0].setup.memory == 1 << 32
    assert set(psutil.Process().children()) <= before
