"""What classic TensorRT really wrote."""

import pytest

from oracles.landmarks import Landmark, for_the_worker
from oracles.worker.exported import read_exported
from oracles.worker.trail import Trail
from reducer import signature
from tests.support import ROOT

LOGS = ROOT / "tests" / "logs"
PARSED, OPTIMIZED, TIMED = Landmark


def failure_in(name):
    return signature((LOGS / f"{name}.log").read_text())


@pytest.mark.parametrize(
    ("name", "kind", "location", "nodes"),
    [
        ("trtexec-parser", "parser-error", "builtin_op_importers.cpp:2953", ()),
        ("trtexec-relayed", "parser-error", "", ("node_of_b",)),
        ("trtexec-shape-analyser", "builder-error", "graphShapeAnalyzer.cpp:862", ()),
    ],
)
def test_a_failure_and_no_attribute_taken_for_a_node(name, kind, location, nodes):
    failure = failure_in(name)
    assert (failure.kind, failure.location, failure.nodes) == (kind, location, nodes)


def test_two_tools_show_one_failure():
    assert failure_in("trtexec-parser").same_as(failure_in("polygraphy-parser"))


def test_a_build_that_passes_shows_none():
    assert failure_in("trtexec-calibration") is None


@pytest.mark.parametrize(
    ("after_calibration", "last_line"), [(True, "Local timing cache in use"), (False, "Constructing optimization")]
)
def test_the_engine_that_calibration_builds_is_not_the_one_waited_for(after_calibration, last_line):
    trail = Trail(for_the_worker((OPTIMIZED, TIMED), after_calibration))
    for line in (LOGS / "trtexec-calibration.log").read_text().splitlines():
        trail.hear(line)
        if trail.is_far_enough():
            break
    assert last_line in line and trail.notes() == {"reached": [PARSED, OPTIMIZED], "calibrated": after_calibration}


def test_exported_outputs_with_raw_bytes_and_a_size_that_depends_on_data():
    outputs = read_exported((LOGS / "trtexec-outputs.json").read_bytes(), ["u"])
    assert {name: array.tolist() for name, array in outputs.items()} == {
        "u": [[0, 100, 200, 0], [0, 100, 0, 200]],
        "where": [[0, 0, 1, 1], [1, 2, 1, 3]],
        "e": [-3, 4],
    }
