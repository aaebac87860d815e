import signal

import pytest

from oracles.observation import Observation
from oracles.targets.failures import failures_of, is_bare_exit, machine_fault

SURVIVED = [
    "[W] [TRT] Requested amount of GPU memory (4096 bytes) could not be allocated.",
    "[E] 2: [buffer.cpp::grow::9] Error Code 2: OutOfMemory (4096 bytes)\n[W] Skipping tactic 3 due to lack of memory",
    "[E] Error Code: 9: Skipping tactic 0x0 due to exception Assertion rank > 0 failed.",
    "[E] [TRT] Could not register plugin creator - ::Box version 1",
]


@pytest.mark.parametrize("output", SURVIVED)
@pytest.mark.parametrize("stage", ["", "build"])
def test_a_crash_outranks_what_the_build_survived(output, stage):
    seen = Observation(-signal.SIGSEGV, output, stage=stage)
    assert failures_of(seen, opaque=not stage)[0].expression == "SIGSEGV"


@pytest.mark.parametrize("output", SURVIVED)
def test_a_program_that_exits_after_what_it_survived_has_its_own_reason(output):
    root, survived = failures_of(Observation(1, output + "\nthe boxes differ"), opaque=True)
    assert is_bare_exit(root) and survived.survived


@pytest.mark.parametrize("status", [1, -signal.SIGSEGV])
@pytest.mark.parametrize(
    "output",
    [
        "[E] 2: [buffer.cpp::grow::9] Error Code 2: OutOfMemory (4096 bytes)",
        "cudaMalloc gave up: out of memory",
        SURVIVED[1] + "\n[E] Engine could not be created from network",
    ],
)
def test_a_lack_of_memory_that_ends_the_run_is_the_machines_fault(output, status):
    assert machine_fault(Observation(status, output), opaque=True)
