import contextlib
import signal
import subprocess
from functools import partial

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reducer.runner.journal import Journal, read_records
from tests.support import REDUCE, chain, cli, report, saved, script, wait_until

# Logs each call, and stalls at the call whose number is in the file `stall`.
PROGRAM = """import os, sys, time
here = os.path.dirname(__file__)
with open(here + "/calls", "a") as log: log.write(".")
if os.path.exists(here + "/stall") and os.path.getsize(here + "/calls") == int(open(here + "/stall").read()):
    open(here + "/stalled", "w").close()
    time.sleep(99)
data = open(sys.argv[1], "rb").read()
sys.exit("it broke" if b"Tanh" in data and b"Sin" in data else 0)
"""
WORDS = ["net.onnx", "--match", "it broke", "-o", "out", "--", "./app", "{}"]


@pytest.fixture
def folder(tmp_path):
    script(tmp_path / "app", PROGRAM)
    saved(chain(60, dict.fromkeys((3, 7, 9), "Tanh") | dict.fromkeys((41, 50, 55), "Sin"), (2, 4)), tmp_path)
    return tmp_path


def calls(folder):
    count = (folder / "calls").stat().st_size
    (folder / "calls").unlink()
    return count


@contextlib.contextmanager
def stalled(folder, at):
    (folder / "stall").write_text(str(at))
    hear_hangups = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    command = [*REDUCE, *WORDS]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True, preexec_fn=hear_hangups) as process:
        try:
            wait_until((folder / "stalled").exists)
            (folder / "stall").unlink()
            yield process
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.parametrize("at", [1, 6, 19])
def test_kill_9_costs_one_build_and_leaves_no_process(folder, at):
    assert cli(*WORDS[:4], "whole", *WORDS[5:], cwd=folder).returncode == 0
    unbroken = calls(folder)
    with stalled(folder, at) as process:
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    wait_until(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in family), 15)
    if at > 1:
        with (folder / "out" / "journal.jsonl").open("ab") as journal:
            journal.write(b'{"crc": 1, "record": ["bui')
    assert cli(*WORDS, cwd=folder).returncode == 0
    assert calls(folder) == unbroken + 1
    assert (folder / "out" / "model.onnx").read_bytes() == (folder / "whole" / "model.onnx").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_keeps_the_best_result(folder, number):
    with stalled(folder, 12) as process:
        process.send_signal(number)
        assert "not safe to share" in process.communicate()[0] and process.returncode == 130
    assert report(folder / "out")["reason"] == "interrupted" and report(folder / "out")["nodes"] < 60


@pytest.mark.slow
def test_a_second_run_on_the_folder_is_refused(folder):
    with stalled(folder, 3):
        done = cli(*WORDS, cwd=folder)
    assert done.returncode == 2 and "another run" in done.stderr


@pytest.mark.slow
def test_a_journal_of_another_command_is_not_used_and_other_files_stay(folder):
    (folder / "out").mkdir()
    (folder / "out" / "notes.txt").write_text("mine")
    cli(*WORDS, cwd=folder)
    first = calls(folder)
    assert "resuming" not in cli(*WORDS, "--extra", cwd=folder).stdout and calls(folder) == first
    assert (folder / "out" / "notes.txt").read_text() == "mine"
    done = cli("out/model.onnx", *WORDS[1:], cwd=folder)
    assert done.returncode == 2 and "would be overwritten" in done.stderr


@pytest.mark.slow
def test_a_file_of_the_users_is_never_replaced(folder):
    (folder / "out").mkdir()
    (folder / "out" / "model.onnx").write_text("mine")
    assert cli(*WORDS, cwd=folder).returncode == 2
    assert {path.name: path.read_text() for path in (folder / "out").iterdir()} == {"model.onnx": "mine"}


FORMAT_1 = b'{"format": 1, "run": "r"}\n{"crc": 2292250604, "record": ["build:a", {"status": 12}]}\n'


def test_format_1_is_written_and_read(tmp_path):
    journal = Journal(tmp_path / "j", "r")
    journal.begin(lambda name, data: (tmp_path / name).write_bytes(data))
    journal.add("build:a", {"status": 12})
    journal.close()
    assert (tmp_path / "j").read_bytes() == FORMAT_1
    assert read_records(FORMAT_1, "r") == {"build:a": {"status": 12}}
    assert read_records(FORMAT_1, "other") == read_records(FORMAT_1.replace(b'"format": 1', b'"format": 2'), "r") == {}


@settings(max_examples=500)
@given(
    st.integers(0, len(FORMAT_1)),
    st.integers(0, 9),
    st.binary(max_size=6) | st.sampled_from([b"7", b"[", b"\n", b"null"]),
)
def test_a_damaged_journal_never_yields_a_wrong_record(at, length, damage):
    assert read_records(FORMAT_1[:at] + damage + FORMAT_1[at + length :], "r") in ({}, {"build:a": {"status": 12}})
