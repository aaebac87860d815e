"""A real scheduler and real worker processes, on loopback."""

import threading
from contextlib import closing

import distributed
import psutil
import pytest

import reducer
from oracles.errors import Cancelled, MachineError
from oracles.hosting.job import HostSetup, Start
from oracles.hosting.placement import Placement
from oracles.request import Weights
from tests.support import ONEHOT, PROFILE, STANDINS, failing_model, source_job, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as started:
        yield started


def hosts_of(cluster, jobs=None):
    return closing(Placement(HostSetup(), jobs, scheduler=cluster.scheduler_address).open())


def gone(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_the_result_is_that_of_a_local_run_even_if_a_worker_dies(cluster, tmp_path):
    local = reducer.reduce(failing_model(), ONEHOT, flags=PROFILE)
    victim = psutil.Process(cluster.workers[0].pid)
    killer = threading.Thread(target=lambda: (wait_until((tmp_path / "report.json").exists), victim.kill()))
    killer.start()
    remote = reducer.reduce(
        failing_model(), ONEHOT, flags=PROFILE, scheduler=cluster.scheduler_address, output=tmp_path
    )
    killer.join()
    assert (remote.model, remote.status) == (local.model, "minimal")


def test_weights_arrive_once_and_abandoned_builds_are_killed(cluster, tmp_path):
    (tmp_path / "w.bin").write_bytes(b"first")
    reading = "import os, sys; path = os.path.dirname(model); note(at=path, data=open(path + '/w.bin').read(), host=os.getppid())"
    job = source_job(reading, files={"model.onnx": b""}, weights=Weights(str(tmp_path), ("w.bin",)))
    file, cancel = tmp_path / "pid", threading.Event()
    with hosts_of(cluster, jobs=1) as hosts:
        first = hosts.run(job).notes
        (tmp_path / "w.bin").write_bytes(b"later")
        assert hosts.run(job).notes == first and first["data"] == "first" and first["at"] != str(tmp_path)
        threading.Thread(target=lambda: (wait_until(lambda: file.exists() and file.read_text()), cancel.set())).start()
        with pytest.raises(Cancelled):
            hosts.run(
                source_job(f"import os, time; open({str(file)!r}, 'w').write(str(os.getpid())); time.sleep(99)"), cancel
            )
        wait_until(lambda: gone(int(file.read_text())), 10)
    wait_until(lambda: gone(first["host"]), 10)


def test_a_worker_keeps_a_process_until_a_job_must_be_fresh(cluster):
    job = source_job("import os; note(pid=os.getpid())", start=Start(source_job("").task, {"source": ""}))
    with hosts_of(cluster, jobs=1) as hosts:
        first, second, fresh = (hosts.run(job, fresh=fresh).notes["pid"] for fresh in (False, False, True))
    assert first == second != fresh
    wait_until(lambda: gone(fresh), 10)


def test_workers_with_different_builders_are_refused(cluster):
    with distributed.Client(cluster) as client:
        settings = {"PYTHONPATH": str(STANDINS), "STANDIN_RELEASE": "10.3.0"}
        client.run(lambda: __import__("os").environ.update(settings), workers=sorted(client.nthreads())[:1])
    with pytest.raises(MachineError, match="different builders"):
        reducer.reduce(failing_model(), scheduler=cluster.scheduler_address)
