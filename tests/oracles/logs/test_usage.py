import pytest

from oracles.logs.usage import engine_bytes, engine_seconds
from tests.support import ROOT

HEALTHY = (ROOT / "tests" / "logs" / "trtexec-healthy.log").read_text()


def test_a_real_log_of_trtexec():
    assert engine_bytes(HEALTHY) == BYTES
    assert engine_seconds(HEALTHY) == pytest.approx(SECONDS)


def test_the_largest_profile_counts_and_silence_is_no_zero():
    assert engine_bytes("Total Activation Memory: 5 bytes\nTotal Activation Memory: 70 bytes") == 70
    assert engine_bytes("") is engine_seconds("") is None
