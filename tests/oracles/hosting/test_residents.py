"""A process that is kept from job to job, and the spare that starts beside it."""

import threading
from contextlib import closing
from dataclasses import replace

import psutil
import pytest

from oracles.errors import Cancelled
from oracles.hosting.job import HostSetup, Start
from oracles.hosting.placement import Placement
from oracles.worker import processes, residents
from tests.support import source_job, wait_until

COUNTING = "import os, sys; sys.jobs = getattr(sys, 'jobs', 0) + 1; note(jobs=sys.jobs, pid=os.getpid())"
has_room_for_a_spare = pytest.mark.skipif(
    (processes.available_bytes() or 0) < 2 * residents.USUAL_SIZE, reason="too little memory is free"
)


def start_of(source="pass", keep_from=0):
    return Start(source_job("").task, {"source": source}, keep_from)


def counted(more="", start=None, **options):
    return source_job(f"{COUNTING}\n{more}", start=start or start_of(), **options)


@pytest.fixture(params=["forked", "spawned"])
def hosts(request):
    with closing(Placement(HostSetup(fork=request.param == "forked")).open()) as pool:
        yield pool


def jobs_so_far(hosts, **options):
    return hosts.run(counted(**options)).notes["jobs"]


def test_jobs_share_a_process_but_not_their_output_or_status(hosts):
    start = start_of("print('starting')")
    first = hosts.run(counted("print('one'); raise SystemExit(3)", start))
    second = hosts.run(counted("print('two')", start))
    assert (first.status, first.output, first.notes["reused"]) == (3, "starting\none\n", False)
    assert (second.status, second.output, second.notes["reused"], second.notes["jobs"]) == (0, "two\n", True, 2)


def test_a_process_that_starts_quickly_is_not_kept(hosts):
    assert [jobs_so_far(hosts, start=start_of(keep_from=600)) for _ in range(2)] == [1, 1]


@pytest.mark.parametrize(
    ("ending", "timeout", "status"),
    [
        ("import ctypes; ctypes.string_at(8)", None, -11),
        ("import time; time.sleep(99)", 0.3, None),
        ("os._exit(5)", None, 5),
        ("note(spoiled=True)", None, 0),
    ],
)
def test_whatever_ends_a_process_the_next_job_gets_a_new_one(hosts, ending, timeout, status):
    hosts.run(counted())
    assert hosts.run(counted(ending, timeout=timeout)).status == status
    assert [jobs_so_far(hosts) for _ in range(2)] == [1, 2]


def test_a_fresh_job_and_one_with_another_residue_get_a_new_process(hosts):
    counts = [jobs_so_far(hosts, **options) for options in ({}, {}, {"fresh": True}, {}, {"residue": "a plugin"})]
    assert counts == [1, 2, 1, 2, 1]


@has_room_for_a_spare
def test_a_fresh_job_that_is_its_process_s_last_leaves_the_kept_one_alone(hosts):
    assert [jobs_so_far(hosts, **options) for options in ({}, {"fresh": True, "last": True}, {})] == [1, 1, 2]


@has_room_for_a_spare
def test_a_spare_has_started_before_it_is_needed_and_ends_with_the_host(hosts, tmp_path):
    log = tmp_path / "starts"
    start = start_of(f"import os; open({str(log)!r}, 'a').write('%d ' % os.getpid())")
    first = hosts.run(counted("os._exit(1)", start)).notes["pid"]
    wait_until(lambda: len(log.read_text().split()) == 2)
    started = list(map(int, log.read_text().split()))
    assert sorted([first, hosts.run(counted(start=start)).notes["pid"]]) == sorted(started)
    wait_until(lambda: len(log.read_text().split()) == 3)
    hosts.close()
    assert not any(map(psutil.pid_exists, map(int, log.read_text().split())))


def test_there_is_no_spare_while_the_gpu_is_nearly_full(hosts):
    job = counted("note(host=os.getppid())", start_of("note(free_on_gpu=1 << 20)", keep_from=600))
    host = hosts.run(job).notes["host"]
    assert psutil.Process(host).children() == []


def test_a_start_that_fails_is_the_job_s_failure(hosts):
    seen = hosts.run(counted(start=start_of("raise SystemExit('no driver')")))
    assert (seen.status, seen.output, "jobs" in seen.notes) == (1, "no driver\n", False)


def test_the_wait_for_a_start_is_not_the_job_s_time(hosts):
    assert hosts.run(counted(start=start_of("import time; time.sleep(1.2)"), timeout=1)).status == 0


@pytest.mark.parametrize(("seconds_left", "jobs_after"), [(0.1, 2), (99, 1)])
def test_a_job_that_is_called_off_may_end_unless_a_start_is_cheaper(hosts, tmp_path, seconds_left, jobs_after):
    start, cancel, begun = start_of("import time; time.sleep(1)"), threading.Event(), tmp_path / "begun"
    threading.Thread(target=lambda: (wait_until(begun.exists), cancel.set())).start()
    with pytest.raises(Cancelled):
        hosts.run(counted(f"import time; open({str(begun)!r}, 'w'); time.sleep({seconds_left})", start), cancel)
    assert jobs_so_far(hosts, start=start) == jobs_after


def test_a_process_that_has_grown_too_much_is_not_kept(hosts):
    growing = counted("sys.leak = b'x' * (300 << 20)", memory=500 << 20)
    assert hosts.run(growing).status == 0
    assert hosts.run(replace(counted(), memory=500 << 20)).notes["jobs"] == 1
