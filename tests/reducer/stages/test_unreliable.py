import errno
import random
import time

import pytest

import reducer
from reducer.output.folder import Folder
from reducer.runner import runner
from tests.support import chain, holds, operators, report, script

STATIC = (2, 4)
MODEL = chain(40, {11: "Tanh", 30: "Sin"}, STATIC)
OUT_OF_MEMORY = "[E] Error Code 1: Cuda Runtime (out of memory)"


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(runner, "RETRY_PAUSES", (0, 0, 0))


@pytest.mark.slow
def test_a_failure_that_shows_half_the_time():
    def attempt(seed):
        rng = random.Random(seed)
        try:
            result = reducer.reduce(MODEL, oracle=lambda model: holds("Tanh", "Sin")(model) and rng.random() < 0.5)
        except reducer.NotReproduced:
            return False
        return (
            operators(result.model) == ["Sin", "Tanh"]
            and 0 < result.report.get("failure_rate", {}).get("failures", 0) < 20
        )

    assert sum(map(attempt, range(20))) >= 19


def test_a_passing_fault_of_the_machine_costs_a_retry():
    calls = iter(range(10**6))
    result = reducer.reduce(
        MODEL, oracle=lambda model: OUT_OF_MEMORY if next(calls) % 3 == 1 else holds("Tanh", "Sin")(model)
    )
    assert (operators(result.model), result.status) == (["Sin", "Tanh"], "minimal")


def test_an_edit_without_a_verdict_rules_out_minimal():
    result = reducer.reduce(MODEL, oracle=lambda model: holds("Tanh", "Sin")(model) or OUT_OF_MEMORY)
    assert (operators(result.model), result.status, result.report["needs"]) == (["Sin", "Tanh"], "stopped", [])


def test_a_machine_that_stays_broken_ends_the_run_with_the_best_result(tmp_path):
    calls = iter(range(10**6))
    with pytest.raises(reducer.MachineError, match="out of memory"):
        reducer.reduce(MODEL, oracle=lambda m: holds("Tanh")(m) if next(calls) < 3 else OUT_OF_MEMORY, output=tmp_path)
    assert report(tmp_path)["status"] == "stopped" and report(tmp_path)["nodes"] < 40


def test_a_full_disk_is_the_machines_fault(tmp_path, monkeypatch):
    write, calls = Folder.write, iter(range(10**6))

    def failing(*arguments):
        if next(calls) > 4:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(*arguments)

    monkeypatch.setattr(Folder, "write", failing)
    with pytest.raises(reducer.MachineError, match="No space"):
        reducer.reduce(MODEL, oracle=holds("Tanh"), output=tmp_path)
    assert report(tmp_path)["nodes"] < 40


def test_a_result_that_cannot_be_confirmed_gives_way_to_one_that_can():
    seen = set()

    def oracle(model):
        first_time = model.SerializeToString() not in seen
        seen.add(model.SerializeToString())
        return holds("Tanh", "Sin")(model) or (holds("Tanh")(model) and first_time)

    result = reducer.reduce(MODEL, oracle=oracle)
    assert holds("Tanh", "Sin")(result.model) and result.report["confirmed"] and result.status == "stopped"


@pytest.mark.slow
def test_a_slow_build_is_not_taken_for_the_hang(tmp_path):
    source = """import sys, time
data = open(sys.argv[1], "rb").read()
time.sleep(0 if b"Tanh" not in data else 99 if b"Sin" in data else 0.8)"""
    model = chain(3, {0: "Tanh", 2: "Sin"}, (1,))
    result = reducer.reduce(model, command=[script(tmp_path / "app", source), "{}"], timeout=0.5)
    assert (result.signature.kind, operators(result.model), result.report["confirmed"]) == (
        "hang",
        ["Sin", "Tanh"],
        True,
    )


@pytest.mark.slow
def test_the_budget_keeps_time_for_making_the_result_safe(monkeypatch):
    """The clock moves only when the oracle is called."""
    now, real = [0], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: real() + now[0])

    def oracle(model):
        now[0] += 1000
        return operators(model).count("Relu") > 60

    result = reducer.reduce(chain(100, dims=STATIC), oracle=oracle, budget=30_000)
    assert "budget" in result.report["reason"] and result.report["confirmed"]
    assert result.report["zip"] and b"link" not in result.model.SerializeToString()
    short = reducer.reduce(chain(100, dims=STATIC), oracle=oracle, budget=900)
    assert "not safe to share" in short.report["no_zip"] and not (short.folder / "repro.zip").exists()
