import pytest

from oracles.logs.usage import engine_bytes, engine_seconds
from tests.support import ROOT

LOG = (ROOT / "tests" / "logs" / "trtexec-usage.log").read_text()


def test_a_real_log_of_trtexec():
    assert engine_bytes(LOG) == 2048
    assert engine_seconds(LOG) == pytest.approx(0.0237761e-3)


def test_the_largest_profile_counts_and_silence_is_no_zero():
    assert engine_bytes("Total Activation Memory: 5 bytes\nTotal Activation Memory: 70 bytes") == 70
    assert engine_bytes("") is engine_seconds("") is None
