import sys

import pytest

from oracles.errors import UsageError
from oracles.observation import Observation
from oracles.targets.same_failure import SameFailure
from reducer.settings import Settings, in_seconds, split_options, split_words


def test_a_signal_selects_the_crash_that_windows_reports_as_a_status():
    violation = Observation(0xC0000005)
    target = SameFailure.select(Settings(signal="SIGSEGV").wanted, violation, (), opaque=False)
    assert target.signature.kind == "crash" and target.judge(violation, ()).failure == target.signature
    assert SameFailure.select(Settings(signal="SIGFPE").wanted, violation, (), opaque=False) is None


def test_words_on_windows_lose_their_quotes_and_keep_their_backslashes(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        words = split_words(r""""C:\Program Files\trtexec.exe" --onnx="a b\c.onnx" --shapes='x:0':1""")
    assert words == (r"C:\Program Files\trtexec.exe", r"--onnx=a b\c.onnx", "--shapes='x:0':1")


def test_provider_options_as_words_or_a_mapping():
    assert split_options(["trt_fp16_enable=True"]) == split_options({"trt_fp16_enable": True})
    with pytest.raises(UsageError, match="write it like"):
        split_options(["trt_fp16_enable"])
    with pytest.raises(UsageError, match="--provider-option is for --builder onnxruntime"):
        Settings(provider_options=(("trt_fp16_enable", "True"),))


@pytest.mark.parametrize(
    ("given", "seconds"), [(7, 7), ("1e3", 1000), ("90s", 90), ("4m", 240), (" 1.5H", 5400), ("1h 30min", 5400)]
)
def test_a_duration(given, seconds):
    assert in_seconds("--budget", given) == seconds


@pytest.mark.parametrize("given", ["", "m", "4ms", "4d", "1h30"])
def test_what_is_no_duration_is_refused(given):
    with pytest.raises(UsageError, match="such as 90s, 4m or 2h"):
        in_seconds("--budget", given)


def test_a_build_may_be_repeated_a_thousand_times():
    assert Settings(repeat=1000).repeat == 1000
