"""The search, with a runtime in this process whose faults each test plants."""

import json
import zipfile

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import reducer
from reducer.passes.values import STYLES, synthetic
from tests.reducer.stages.compare.support import faulty
from tests.support import chain, operators, parse


def inputs_of(result):
    return dict(np.load(result.folder / "inputs.npz"))


REAL = {"x": np.linspace(-7.3, 9.1, 12, dtype=np.float32).reshape(3, 4)}
LONG = chain(60, dict.fromkeys(range(60), "Neg") | {41: "Abs"})


def test_a_wrong_node_is_found_in_few_runs_and_gets_synthetic_values():
    result = reducer.reduce(LONG, oracle=faulty(Abs=lambda x: 2 * abs(x)), compare=True, inputs=REAL)
    report, comparison = result.report, result.report["comparison"]
    assert (operators(result.model), report["origins"]["nodes"]) == (["Abs"], {"Abs_0": "step41"})
    assert report["builds"] <= 12 and report["kept"] == [] and result.signature.kind == "mismatch"
    (value,) = inputs_of(result)["x0"].ravel()
    assert abs(value) not in abs(REAL["x"]) and comparison["result"]["found"] == [2 * abs(value)]
    assert [mark["wrong"] for mark in comparison["along_the_model"]] == [
        mark["place"] > 41 for mark in comparison["along_the_model"]
    ]
    assert "First seen wrong after step4" in (result.folder / "error.svg").read_text()
    shared = zipfile.ZipFile(result.folder / "repro.zip")
    assert "inputs.npz" in shared.namelist() and not any(b"step4" in shared.read(name) for name in shared.namelist())
    json.loads((result.folder / "report.json").read_text(), parse_constant=pytest.fail)


@pytest.mark.slow
def test_values_that_the_error_needs_travel_through_cuts_and_are_listed():
    model = parse("g (float[3,4] x) => (float[3,4] y) { a = Neg (x) b = Abs (a) y = Neg (b) }")
    runtime = faulty(Abs=lambda x: np.where(x == np.float32(-9.1), np.nan, abs(x)))
    result = reducer.reduce(model, oracle=runtime, compare=True, inputs=REAL)
    ((name, array),) = inputs_of(result).items()
    assert (operators(result.model), array.tolist()) == (["Abs"], [[np.float32(-9.1)]])
    assert result.report["kept"] == [f"the input values of `{name}`: the error was not seen with synthetic ones"]
    assert result.signature.kind == "non-finite"


@pytest.mark.slow
def test_other_synthetic_values_are_tried_on_the_same_model():
    """Random values of that spread are all small, and only a later style reaches the outlier."""
    values = np.zeros((30, 40), np.float32)
    values[7, 7] = 913
    runtime = faulty(Abs=lambda x: np.where((x > 800).any() and x.size == 1200, np.inf, abs(x)))
    result = reducer.reduce(chain(1, {0: "Abs"}, (30, 40)), oracle=runtime, compare=True, inputs={"x": values})
    assert result.report["kept"] == [] and 800 < inputs_of(result)["x0"].max() <= 900


@pytest.mark.slow
def test_the_search_does_not_drift_to_a_smaller_error():
    def runtime(model, inputs):
        outputs = ReferenceEvaluator(model).run(None, inputs)
        scale = 2 if {"Abs", "Neg"} <= set(operators(model)) else 1.004
        return [array * scale for array in outputs]

    model = parse("g (float[3,4] x) => (float[3,4] y) { a = Neg (x) b = Abs (a) y = Exp (b) }")
    assert operators(reducer.reduce(model, oracle=runtime, compare=True, inputs=REAL).model) == ["Abs", "Neg"]


def test_a_healthy_model_tells_its_largest_difference():
    with pytest.raises(reducer.NotReproduced, match=r"within rtol 0.001, atol 0.001(.|\n)*difference is 0.0005"):
        reducer.reduce(chain(3, {1: "Abs"}, (2, 4)), oracle=faulty(Abs=lambda x: abs(x) + 0.0005), compare=True)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"compare": True, "oracle": lambda model: True}, r"oracle\(model, inputs\)"),
        ({"compare": True, "rtol": -1}, "--rtol must be a number from 0 up"),
        ({"compare": True, "atol": float("nan")}, "--atol must be a number from 0 up"),
        ({"rtol": 0.1}, "--rtol is for --compare"),
        ({"compare": True, "all_failures": True}, "cannot be used together"),
        ({"compare": True, "command": ["true", "{}"]}, "put {inputs} in the place"),
        ({"command": ["true", "{}", "{inputs}"]}, "is for --compare"),
    ],
)
def test_bad_usage_is_named(options, said):
    with pytest.raises(reducer.UsageError, match=said):
        reducer.reduce(chain(2, dims=(2, 4)), **options)


def test_a_model_with_noise_of_its_own_is_refused():
    model = parse("g (float[2] x) => (float[2] y) { y = RandomNormalLike (x) }")
    with pytest.raises(reducer.UsageError, match="RandomNormalLike node gives other numbers"):
        reducer.reduce(model, oracle=lambda model, inputs: None, compare=True)


@pytest.mark.slow
def test_a_finished_run_is_replayed_from_its_journal_only_for_the_same_values(tmp_path):
    model = parse("g (int32[2] a, int32[2] b) => (int32[2] y) <int32 one = {1}> { t = Div (one, a) y = Mul (t, b) }")
    onnx.save(model, tmp_path / "net.onnx")

    def reduced(b):
        values = {"a": np.array([2, 3], np.int32), "b": np.array(b, np.int32)}
        return reducer.reduce(
            tmp_path / "net.onnx", builder="onnxruntime", compare=True, inputs=values, output=tmp_path / "out"
        )

    first, journal = reduced([8, 9]), (tmp_path / "out" / "journal.jsonl").read_text()
    assert first.report["comparison"]["cure"] == "with the optimizer `DivMulFusion` off"
    assert reduced([8, 9]).model == first.model
    assert (tmp_path / "out" / "journal.jsonl").read_text().count('["build:') == journal.count('["build:')
    with pytest.raises(reducer.NotReproduced):
        reduced([1, 1])


@pytest.mark.slow
def test_another_bug_that_comes_first_is_left_for_the_one_that_shows():
    """Both are onnxruntime's own. Nothing of the wrong quotient reaches the output."""
    model = parse(
        """g (int32[4] a, int32[4] b, float[4] x) => (float[4] y)
        <int32 one = {1}, float zero = {0}, float coarse = {1}, float fine = {0.125}, int8 point = {0}> {
            n = Neg (b) t = Div (one, a) p = Mul (t, n) f = Cast <to = 1> (p)
            m = Abs (f) unseen = Min (m, zero) s = Add (x, unseen)
            q = QuantizeLinear (s, coarse, point) d = DequantizeLinear (q, coarse, point)
            r = QuantizeLinear (d, fine, point) y = DequantizeLinear (r, fine, point)
        }"""
    )
    values = {"a": np.int32([2, 3, 4, 5]), "b": np.int32([80, 95, 70, 65]), "x": np.float32([1.4, 2.6, 3.3, 4.4])}
    result = reducer.reduce(model, builder="onnxruntime", compare=True, inputs=values, rtol=1e-3, atol=1e-3)
    assert set(operators(result.model)) == {"QuantizeLinear", "DequantizeLinear"}
    assert result.report["comparison"]["cure"] == "with the optimizer `DoubleQDQPairsRemover` off"
    sizes = [moment["nodes"] for moment in result.report["progress"]]
    assert sizes == sorted(sizes, reverse=True)  # it never took the other, and so never started over


@pytest.mark.filterwarnings("error")
def test_synthetic_values_in_place_of_a_mask_are_finite():
    mask = np.float32([0, np.finfo(np.float32).min] * 50)
    assert all(np.isfinite(synthetic(mask, style, 0)).all() for style in STYLES)
