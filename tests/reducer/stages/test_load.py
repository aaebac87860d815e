import sys

import numpy as np
import onnx
import pytest

import reducer
from reducer.settings import one_or_more, split_devices
from tests.support import PROFILE, chain, failing_model, holds, operators, parse


def test_one_string_is_not_a_list_of_characters():
    assert split_devices("0, 1") == split_devices([0, "1"]) == ("0", "1") and split_devices(12) == ("12",)
    assert one_or_more("conf") == one_or_more(["conf"]) == ("conf",)


@pytest.mark.slow
def test_the_profile_that_the_real_builder_does_not_need_is_dropped():
    result = reducer.reduce(failing_model(), flags=["--profile=0", "--optShapes=x:2x3", "--profile=1", *PROFILE])
    assert operators(result.model) == ["Hardmax"] and "profiles" not in result.report
    assert result.report["repro"] == "it showed this failure"


@pytest.mark.slow
def test_two_profiles_that_are_both_needed_follow_the_cuts(tmp_path):
    model = parse("g (float[N] x) => (float[?] y) { a = Concat <axis = 0> (x, x)  b = Relu (a)  y = Tanh (b) }")
    source = "import json, sys\np = json.load(open(sys.argv[2])).get('profiles', [])\n"
    source += "tops = [s['max'] for one in p for s in one['shapes'].values()]\n"
    source += "sys.exit(tops == [[8], [200]] or tops == [[4], [100]] and b'Concat' in open(sys.argv[1], 'rb').read())"
    flags = "--profile=0 --minShapes=x:1 --maxShapes=x:4 --profile=1 --minShapes=x:50 --maxShapes=x:100"
    result = reducer.reduce(model, flags=flags, command=[sys.executable, "-S", "-c", source, "{}", "{profile}"])
    assert result.report["nodes"] == 1 and len(result.report["profiles"]) == 2


def test_a_link_to_a_model_finds_the_data_beside_the_model(tmp_path):
    model = parse("g (float[1,40] x) => (float[1,40] y) { a = MatMul (x, w)  y = Tanh (a) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((40, 40), 0.3, np.float32), "w"))
    (tmp_path / "real").mkdir()
    onnx.save(model, tmp_path / "real" / "net.onnx", save_as_external_data=True, location="net.data")
    (tmp_path / "link.onnx").symlink_to(tmp_path / "real" / "net.onnx")
    assert operators(reducer.reduce(tmp_path / "link.onnx", oracle=holds("MatMul")).model) == ["MatMul"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"regex": "a{99999999999}"}, "--regex"),
        ({"output": "x" * 300}, "cannot write"),
        ({"exit_status": -77}, "--exit-status"),
        ({"jobs": 10**9}, "--jobs"),
        ({"timeout": float("nan")}, "--timeout"),
        ({"repeat": "2"}, "--repeat"),
    ],
)
def test_an_option_that_no_run_could_honour(options, cause):
    with pytest.raises(reducer.UsageError, match=cause):
        reducer.reduce(chain(2, dims=(1,)), oracle=bool, **options)


def test_a_log_of_a_wrong_result_asks_for_compare(tmp_path):
    (tmp_path / "log").write_text(
        "[E]         FAILED | Output: 'y' | Difference exceeds tolerance (rel=1e-05, abs=1e-05)"
    )
    with pytest.raises(reducer.UsageError, match="add --compare"):
        reducer.reduce(chain(2, dims=(1,)), log=tmp_path / "log")


def test_an_empty_calibration_cache_is_named(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(reducer.UsageError, match="is empty"):
        reducer.reduce(chain(2, dims=(1,)), flags=[f"--calib={tmp_path / 'cache'}"])
