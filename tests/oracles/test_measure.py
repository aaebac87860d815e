import json

import numpy as np
import pytest

from oracles.backends.scripts import worker_source
from oracles.comparison import Tolerance
from oracles.logs.failures import find_failures
from oracles.measure import gap_between, measure
from oracles.observation import Observation
from oracles.targets.verdict import Verdict
from oracles.targets.wrong_result import WrongResult, signature_of

TOLERANCE = Tolerance(0.01, 0.01)
INF, NAN = float("inf"), float("nan")


def compared(expected, found):
    return measure({"y": np.array(expected)}, {"y": np.array(found)}, TOLERANCE)


@pytest.mark.parametrize(
    ("expected", "found", "kind"),
    [
        ([1.0, 100.0], [1.015, 101.0], ""),
        ([1.0, 100.0], [1.03, 100.0], "values"),
        ([1.0, 2.0], [9.0, NAN], "non-finite"),
        ([1.0, 2.0], [[1.0, 2.0]], "shape"),
        (3.0, [3.0], ""),
        ([-INF, 1.0], [-INF, 1.0], ""),
        ([-3.4e38, 1.0], [-65504.0, 1.0], ""),
        ([-3.4e38, 1.0], [0.0, 1.0], "values"),
        ([True, False], [True, True], "values"),
        (["a", "b"], ["a", "c"], "values"),
        ([], [], ""),
    ],
)
def test_the_kind_of_a_difference(expected, found, kind):
    assert compared(expected, found).worst.kind == kind


def test_the_worst_element_is_the_one_furthest_out_of_tolerance():
    worst = compared([[1000.0, 0.0], [1.0, 2.0]], [[1020.0, 0.0], [1.5, 2.0]]).worst
    assert (worst.index, worst.expected, worst.found) == ((1, 0), (1, 2), (1.5, 2))
    assert (worst.times, worst.largest, worst.wrong) == (25, 20, 2)


def test_a_comparison_survives_the_journal():
    seen = Observation(0, comparison=compared([1e6, 1.0], [INF, 1.0]), optimizers=("A",))
    assert seen.comparison.worst.overflow
    assert Observation.from_record(json.loads(json.dumps(seen.to_record()))) == seen


@pytest.mark.parametrize(
    ("expected", "found", "verdict"),
    [
        ([1.0], [1.0], Verdict.BUILDS),
        ([1.0], [1.5], Verdict.WANTED),
        ([1.0], [1.1], Verdict.OTHER),  # out of tolerance, but under the floor of 10 times
        ([1e4, 0.0], [1e4, 0.5], Verdict.OTHER),  # the rounding of a large tensor
        ([1.0], [NAN], Verdict.OTHER),
    ],
)
def test_the_target_holds_the_kind_and_a_floor(expected, found, verdict):
    target = WrongResult.of(compared([1.0], [3.0]).worst, TOLERANCE, opaque=False)
    assert target.judge(Observation(0, comparison=compared(expected, found)), ()).verdict is verdict


def test_a_wrong_result_has_the_id_that_it_has_in_a_log():
    (logged,) = find_failures(
        ["[E]         FAILED | Output: 'y' | Difference exceeds tolerance (rel=1e-05, abs=1e-05)"]
    )
    assert signature_of(compared([1.0], [3.0]).worst).id == logged.id


@pytest.mark.parametrize(
    ("expected", "found", "share", "is_rounding"),
    [
        ([100.0, 0.5], [100.005, 0.5005], 5e-5, True),
        ([100.0, 0.5], [100.0, 0.505], 5e-5, False),
        ([1e-4, 2e-4], [0.0, 0.0], 1, False),
        ([NAN, INF, 2.0], [NAN, INF, 2.0], 0, True),
        ([INF, 2.0], [3.0, 2.0], INF, False),
        ([1.0, 2.0], [NAN, 2.0], INF, False),
        ([-1.7e308, 2.0], [-1.7e308, 1.0], 0.5, False),  # a mask hides nothing
        ([-1e9, -1e4, 2.0], [-1e9, -1e4, 2.01], 0.005, False),
        ([-1e9, -1e9, 0.0], [-1e9, -1e9, 0.01], INF, False),
        ([1, 2**62], [1, 2**62 + 1], INF, False),
        (3.0, [3.0], INF, False),
    ],
)
def test_a_rewrite_is_judged_value_by_value(expected, found, share, is_rounding):
    gap = gap_between(np.array(expected), np.array(found), Tolerance(1e-4, 1e-5))
    assert (gap.share, gap.is_rounding) == (pytest.approx(share), is_rounding)


@pytest.mark.parametrize(("found", "is_same"), [([NAN, 1.0], True), ([NAN, 1 + 1e-15], False), ([0.0, 1.0], False)])
def test_exact_has_no_tolerance(found, is_same):
    assert gap_between(np.array([NAN, 1.0]), np.array(found), None).is_rounding == is_same


@pytest.mark.parametrize("found", [[1.0, 100.0], [1.015, 101.0], [1.03, 100.0], [NAN, 100.0], [[1.0, 100.0]]])
def test_the_copy_in_a_repro_script_gives_the_same_verdict(found):
    helpers, script = worker_source(["measure"], "judge_tensor"), {}
    exec(f"{helpers.imports}\n{helpers.definitions}", script)
    problem, *_ = script["judge_tensor"](np.array([1.0, 100.0]), np.array(found), TOLERANCE.rtol, TOLERANCE.atol)
    assert problem == compared([1.0, 100.0], found).worst.kind
