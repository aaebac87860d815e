"""Whole runs with a builder that is kept alive, and with the Python API in a command's place."""

import sys

import numpy as np
import onnx
import pytest

import reducer
from oracles.backends.tensorrt import api
from tests.support import (
    ONEHOT,
    PROFILE,
    STANDINS,
    chain,
    cli,
    failing_model,
    operators,
    parse,
    real_failure,
    records_of,
    report,
    saved,
    script,
)

pytestmark = pytest.mark.slow

MODEL = chain(9, {2: "Sin", 5: "Erf"}, (2, 4))


@pytest.fixture
def always_kept(monkeypatch):
    monkeypatch.setattr(api, "WORTH_KEEPING", 0)


def classic(folder, release="8.6.1", **settings):
    """The stand-in, as `python=` takes it."""
    given = {"RELEASE": release, "STARTS": folder / "starts", "START_SECONDS": 0.1, **settings}
    return " ".join([f"env PYTHONPATH={STANDINS}", *(f"STANDIN_{k}='{v}'" for k, v in given.items()), sys.executable])


def reused_builds(folder):
    return sum(
        isinstance(seen, dict) and seen.get("notes", {}).get("reused", 0) for seen in records_of(folder).values()
    )


def starts(folder):
    return len((folder / "starts").read_text().split())


@pytest.mark.usefixtures("always_kept")
@pytest.mark.parametrize("release", ["7.1.3", "8.6.1", "10.3.0"])
def test_a_whole_run_makes_few_builders(tmp_path, release):
    model = chain(9, {2: "Sin", 5: "Tanh"}, (2, 4))
    result = reducer.reduce(model, python=classic(tmp_path, release), flags=["--int8"])
    assert (operators(result.model), result.status) == (["Tanh"], "minimal")
    assert result.report["repro"] == "it showed this failure" and "fresh-only" not in records_of(result.folder)
    assert starts(tmp_path) <= 5 < reused_builds(result.folder)


@pytest.mark.usefixtures("always_kept")
@pytest.mark.skipif(sys.platform != "linux", reason="it needs fork")
def test_a_parser_that_crashes_does_not_cost_a_start_for_each_candidate(tmp_path):
    result = reducer.reduce(chain(40, {25: "Acos"}, (2, 4)), python=classic(tmp_path))
    assert (operators(result.model), result.status) == (["Acos"], "minimal")
    assert result.report["repro"] == "it showed this failure" and "fresh-only" not in records_of(result.folder)
    crashes = [
        seen for seen in records_of(result.folder).values() if isinstance(seen, dict) and seen.get("status") == -11
    ]
    assert starts(tmp_path) <= 5 < len(crashes)
    assert all(seen["output"].count("FillLayer") == 1 for seen in crashes)


@pytest.mark.usefixtures("always_kept")
@pytest.mark.skipif(sys.platform != "linux", reason="it needs fork")
def test_a_crash_that_only_the_copy_has_is_no_failure(tmp_path):
    result = reducer.reduce(chain(12, {2: "Asin", 4: "Asin", 6: "Acos", 9: "Asin"}, (2, 4)), python=classic(tmp_path))
    statuses = {seen.get("status") for seen in records_of(result.folder).values() if isinstance(seen, dict)}
    assert operators(result.model) == ["Acos"] and -6 not in statuses


@pytest.mark.usefixtures("always_kept")
@pytest.mark.parametrize(
    "later",
    ["Nothing", "*", "Sin"],
    ids=["it fails only on its first build", "every later build fails", "a later build fails on another node"],
)
def test_state_in_a_builder_does_not_reach_the_result(tmp_path, later):
    python, out = classic(tmp_path, LATER=later), tmp_path / "out"
    result = reducer.reduce(MODEL, python=python, output=out)
    assert (operators(result.model), result.status) == (["Erf"], "minimal")
    assert result.report["repro"] == "it showed this failure" and records_of(out)["fresh-only"]
    before = starts(tmp_path)
    assert reducer.reduce(MODEL, python=python, output=out).model == result.model
    assert starts(tmp_path) - before < before / 2


@pytest.mark.usefixtures("always_kept")
def test_a_healthy_model_is_not_failed_by_a_builder_that_fails_only_on_its_second_build(tmp_path):
    with pytest.raises(reducer.NotReproduced):
        reducer.reduce(chain(3, dims=(2, 4)), python=classic(tmp_path, LATER="*"), repeat=3)


@pytest.mark.parametrize("name", ["hardmax-dynamic-axis", "attention-q-is-k-segv"])
def test_the_real_builder_gives_the_same_result_kept_or_forked(monkeypatch, name):
    model, flags, _ = real_failure(name)
    forked = reducer.reduce(model, flags=flags, fix=True)
    monkeypatch.setattr(api, "WORTH_KEEPING", 0)
    kept = reducer.reduce(model, flags=flags, fix=True)
    assert (kept.model, kept.fixed, kept.report["repro"]) == (forked.model, forked.fixed, "it showed this failure")
    assert reused_builds(kept.folder) and not reused_builds(forked.folder)


@pytest.mark.usefixtures("always_kept")
def test_a_wrong_result_is_reduced_and_fixed_by_a_kept_builder(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(STANDINS / "engine"))
    model = parse("g (float[4] x) => (float[4] y) { n = Neg (x) [square] s = Mul (n, n) y = Sqrt (s) }")
    values = {"x": np.float32([300, 400, 500, 600])}
    python = f"env {sys.executable}"
    result = reducer.reduce(model, compare=True, inputs=values, flags=["--fp16"], fix=True, python=python)
    assert (operators(result.model), result.report["repro"]) == (["Mul"], "it showed this failure")
    assert result.fixed is not None and reused_builds(result.folder) and "fresh-only" not in records_of(result.folder)


def trtexec_calls(tmp_path, source):
    """A run on the stand-in for trtexec, which claims the release of the real Python API."""
    saved(failing_model(), tmp_path)
    script(tmp_path / "trtexec", source)
    env = {"STANDIN_TRTEXEC": "1.7.1", "STANDIN_LOG": str(tmp_path / "calls")}
    done = cli("--", "./trtexec", "--onnx=net.onnx", *PROFILE, "--noTF32", cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr
    said = report(tmp_path / "net-reduced")
    assert operators(onnx.load(tmp_path / "net-reduced" / "model.onnx")) == ["Hardmax"]
    assert (said["flags"], said["repro"]) == ([], "it showed this failure")
    return len((tmp_path / "calls").read_text().splitlines()), said["builds"], done.stdout


def test_the_api_builds_the_candidates_and_trtexec_the_original_and_the_result(tmp_path):
    calls, builds, printed = trtexec_calls(tmp_path, (STANDINS / "trtexec.py").read_text())
    assert calls <= 4 < builds and "your command confirms the result" in printed and "disagree" not in printed


def test_trtexec_builds_them_all_if_the_api_fails_otherwise(tmp_path):
    source = (STANDINS / "trtexec.py").read_text().replace("trt.Logger.WARNING", "trt.Logger.INTERNAL_ERROR")
    calls, builds, printed = trtexec_calls(tmp_path, source.replace("Engine set up failed", "Error[9]: Its own words"))
    assert calls >= builds - 2 and "your command builds every candidate" in printed and ONEHOT not in printed
