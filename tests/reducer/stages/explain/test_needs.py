import onnx
import pytest
from onnx import TensorProto

import reducer
from reducer.graph import walk
from reducer.stages.explain import experiments
from tests.support import chain, holds, operators, parse

ERROR = "[E] Error[4]: [shapes.cpp::analyze::18] Error Code 4: Miscellaneous (%s)"


def first_input(model):
    value = model.graph.input[0]
    return value.type.tensor_type.elem_type, walk.dimensions(value)


def with_tanh(fails):
    """An oracle that looks at the type and the sizes of the first input."""
    return lambda model: holds("Tanh")(model) and bool(model.graph.input) and fails(*first_input(model))


def test_another_type_comes_first_and_is_the_passing_model():
    result = reducer.reduce(chain(3, {1: "Tanh"}, (4,)), oracle=with_tanh(lambda kind, _: kind == TensorProto.FLOAT))
    assert result.report["needs"] == ["builds with float16 in place of float32"]
    assert first_input(onnx.load(result.folder / "passing.onnx")) == (TensorProto.FLOAT16, (1,))


@pytest.mark.slow
def test_shrinking_adds_no_second_cause():
    oracle = with_tanh(lambda kind, dims: kind == TensorProto.FLOAT or dims[1] < 8)
    result = reducer.reduce(chain(5, {2: "Tanh"}, (4, 64)), oracle=oracle)
    assert (operators(result.model), first_input(result.model)[1], result.status) == (["Tanh"], (1, 8), "minimal")
    assert result.report["needs"] == ["builds with float16 in place of float32"] and result.report["kept"] == []


def test_the_size_at_which_it_starts():
    oracle = with_tanh(lambda _, dims: dims[0] > 600 and ERROR % "The length exceeds the maximum (600).")
    result = reducer.reduce(chain(2, {1: "Tanh"}, (1000,)), oracle=oracle)
    assert result.report["needs"] == ["builds with size 600 in place of 1000, and fails with 601"]


@pytest.mark.slow
def test_an_input_as_a_constant_on_the_real_builder():
    model = parse(
        "g (int64[2] ids, int64 classes) => (float[2,?] y) <float[2] v = {0, 1}> { y = OneHot (ids, classes, v) }"
    )
    result = reducer.reduce(model, flags=["--minShapes=classes:2", "--optShapes=classes:3", "--maxShapes=classes:4"])
    assert result.report["needs"][0] == "builds when `classes` is a constant"
    assert "It builds when `x1` is a constant." in (result.folder / "report.md").read_text()


def test_a_variant_with_another_failure_is_no_cure():
    oracle = with_tanh(lambda kind, _: ERROR % ("It is wrong." if kind == TensorProto.FLOAT else "Half is missing."))
    assert reducer.reduce(chain(2, {1: "Tanh"}, (4,)), oracle=oracle).report["needs"] == []


@pytest.mark.slow
def test_the_experiments_are_few(monkeypatch):
    def builds():
        return reducer.reduce(chain(2, {1: "Tanh"}, (1000,)), oracle=with_tanh(lambda _, dims: dims[0] > 600)).report

    report = builds()
    monkeypatch.setattr(experiments, "MOST_BUILDS", 0)
    assert 0 < report["builds"] - builds()["builds"] <= 4
    assert report["needs"] == ["builds with size 562 in place of 1000, and fails with 625"]
