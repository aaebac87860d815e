from dataclasses import replace

import pytest

from oracles.observation import Observation
from oracles.targets.same_failure import SameFailure
from oracles.targets.verdict import Verdict
from oracles.targets.wanted import Wanted


def failed(message, line=1, stage="build"):
    return Observation(12, f"[E] [a.cpp::f::{line}] Error Code 4: Internal Error ({message})", stage=stage)


@pytest.mark.parametrize(
    ("seen", "verdict"),
    [
        (failed("t0: axis 7 is out of range"), Verdict.WANTED),
        (failed("t0: axis 7 is out of range", line=2), Verdict.OTHER),
        (failed("t0: axis 7 is out of range", stage="parse"), Verdict.OTHER),
        (failed("t0: index 7 is out of range"), Verdict.OTHER),
        (Observation(0, failed("t0: axis 7 is out of range").output), Verdict.BUILDS),
        (replace(failed("t0: axis 7 is out of range"), status=-11), Verdict.OTHER),
        (Observation(None), Verdict.UNRESOLVED),
        (Observation(-9), Verdict.UNRESOLVED),
        (Observation(None, fault="No space left on device"), Verdict.UNRESOLVED),
        (
            Observation(
                12, "[E] Error Code 1: Cuda Runtime (out of memory)\n" + failed("t0: axis 7 is out of range").output
            ),
            Verdict.UNRESOLVED,
        ),
    ],
)
def test_verdicts(seen, verdict):
    target = SameFailure.select(
        Wanted("/net/Gather: axis 3 is out"), failed("/net/Gather: axis 3 is out of range"), {"/net/Gather"}, False
    )
    assert target.judge(seen, {"t0"})[0] is verdict


def test_match_selects_one_of_several_failures():
    seen = Observation(12, failed("first thing").output + "\n" + failed("second thing", line=2).output)
    assert SameFailure.select(Wanted("second"), seen, (), False).signature.line == 2
    assert SameFailure.select(Wanted(), seen, (), False).signature.line == 1
    assert SameFailure.select(Wanted("third"), seen, (), False) is None


def test_a_command_that_crashes_after_an_error_failed_with_that_error():
    def root(output):
        return SameFailure.select(Wanted(), Observation(-11, output), (), False).signature

    assert root(failed("first thing").output).message == "first thing"
    assert root("[E] Engine set up failed").message == "SIGSEGV"


def test_a_warning_is_not_a_failure():
    seen = Observation(12, "[W] weights were cast down\n" + failed("first thing").output)
    assert SameFailure.select(Wanted("cast down"), seen, (), False) is None


def test_the_rest_of_a_cut_message_is_pinned_once_seen():
    def myelin(name, error):
        body = f"[shape.cpp:175: f] \nError during shape inference of\n{name} = resize(v), {name}\nError is:\n{error} In g at /c.cpp:2"
        return Observation(12, f"[E] IBuilder::build: Error Code 1: Myelin ({body[:540]})")

    target = SameFailure.select(Wanted(), myelin("w_" * 150, "Too small"), (), False)
    assert target.judge(myelin("t0", "Too large"), ())[0] is Verdict.WANTED
    target = target.pinned(target.judge(myelin("t0", "Too small"), ())[1], ())
    assert target.judge(myelin("t0", "Too large"), ())[0] is Verdict.OTHER


def test_onnxruntimes_name_for_a_node_is_no_part_of_the_failure():
    def ran(name):
        return Observation(1, f"[ONNXRuntimeError] : 2 : INVALID_ARGUMENT : bad Gather node. Name:'{name}' Status: no")

    assert (
        SameFailure.select(Wanted(), ran(""), (), False).judge(ran("Gather_0"), {"Gather_0"}).verdict is Verdict.WANTED
    )
