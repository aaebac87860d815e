"""What the parser misreads. TensorRT-RTX ignores the `layout` of a recurrent layer."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import onnx
import pytest

import reducer
from oracles.backends.function import FunctionBackend
from reducer.graph import spellings, walk
from reducer.graph.spellings import SPELLINGS
from reducer.stages import misreadings
from reducer.stages.fix import stage
from reducer.stages.misreadings import Misreadings
from tests.reducer.rewrites.support import parse
from tests.reducer.stages.fix.refused import BATCH_FIRST
from tests.reducer.stages.fix.split.support import entries, with_weights
from tests.support import loaded_runner, operators


@pytest.mark.parametrize("spelling", SPELLINGS, ids=lambda spelling: spelling.operators[0])
def test_an_example_is_valid_and_has_only_its_own_spelling(spelling):
    model = spelling.example_model()
    onnx.checker.check_model(model, full_check=True)
    assert [other for other in SPELLINGS if any(map(other.is_in, model.graph.node))] == [spelling]


def test_the_builder_is_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(Misreadings, "_by_its_release", lambda *_: pytest.fail("the release decided"))
    with loaded_runner(tmp_path) as runner:
        misread = [one for one in SPELLINGS if one.shows_in_shape and one in Misreadings(runner)]
    assert misread == [spellings.BATCH_FIRST]


@pytest.mark.parametrize(
    ("release", "spelling", "is_misread"),
    [
        ("8.6.1", spellings.SHAPE_PART, True),
        ("9.3.0", spellings.REDUCED_AXES, True),
        ("10.3.0", spellings.REDUCED_AXES, False),
        ("8.4.1", spellings.SMALLEST, True),
        ("8.5.3", spellings.SMALLEST, False),
        ("1.7.1.116", spellings.SHAPE_PART, False),
        ("", spellings.SHAPE_PART, False),
    ],
)
def test_a_builder_that_cannot_be_asked_is_judged_by_its_release(runner_of, release, spelling, is_misread):
    backend = FunctionBackend(lambda _: pytest.fail("it was asked"), 1)
    backend.traits = replace(backend.traits, release=release)
    assert (spelling in Misreadings(runner_of(backend))) is is_misread


def test_the_repro_keeps_the_misread_node_and_the_blame_names_it():
    model = parse(BATCH_FIRST)
    model.graph.node[1].name = "encoder/rnn"
    result = reducer.reduce(model)
    assert any(map(spellings.BATCH_FIRST.is_in, result.model.graph.node))
    assert "ignores `layout` of a recurrent layer, at `encoder/rnn`" in result.report["blame"]["why"]
    assert "encoder/rnn" not in (result.folder / "report.md").read_text()


def test_a_cause_that_shrinking_cut_away_is_brought_back(monkeypatch):
    """This builder says the same of a Shape that it misreads, and of any Reshape whose shape is an input."""

    def oracle(model):
        nodes, given = list(walk.all_nodes(model)), {value.name for value in model.graph.input}
        is_misread = any(map(spellings.SHAPE_PART.is_in, nodes))
        return any(node.op_type == "Reshape" and (is_misread or node.input[1] in given) for node in nodes)

    text = "g (float[1, n, 4] x) => (float[n, 4] y) { a = Tanh(x) s = Shape<start=1>(a) b = Reshape(a, s) y = Neg(b) }"
    options = {"oracle": oracle, "flags": "--minShapes=x:1x1x4 --optShapes=x:1x2x4 --maxShapes=x:1x3x4"}
    assert operators(reducer.reduce(parse(text), **options).model) == ["Reshape"]
    monkeypatch.setattr(misreadings.Misreadings, "_by_its_release", lambda _, spelling: True)
    result = reducer.reduce(parse(text), **options)
    assert operators(result.model) == ["Reshape", "Shape"]
    assert "ignores `start` and `end` of Shape" in result.report["blame"]["why"]


def test_a_misread_node_that_is_not_the_cause_is_left_out_of_the_repro_and_still_respelled():
    text = """g (float[3, 3, 1] x) => (float[3, 3, 1, 1] h, float d) <float[1, 1, 1] w = {0.5}, int64[1] last = {2}> {
        h = RNN<hidden_size=1, layout=1>(x, w, w)  m = Squeeze(x, last)  d = Det(m) }"""
    result = reducer.reduce(parse(text), fix=True)
    assert operators(result.model) == ["Det"] and "ignores" not in result.report["blame"]["why"]
    assert [change["rule"] for change in result.report["fix"]["changes"]] == ["time-first", "determinant"]


def test_misread_nodes_come_before_a_failure_that_follows_parsing(monkeypatch):
    monkeypatch.setattr(Misreadings, "_by_its_engine", lambda _, spelling: spelling is spellings.SAMPLING_MODE)
    text = """g (float[1, 1, 3, 3] x, float[1, 2, 2, 2] grid, float[1, 5000] s) => (float[1, 1, 2, 2] y, float[1, 4000] b)
        <int64[1] k = {4000}> { y = GridSample<mode="linear">(x, grid)  b, at = TopK(s, k) }"""
    fix = reducer.reduce(parse(text, opset=20), fix=True).report["fix"]
    assert [change["rule"] for change in fix["changes"]] == ["grid-sample", "top-k-in-rounds"]


def test_a_model_that_builds_with_a_misread_node_is_not_yet_cured(monkeypatch):
    """No rule is just for this spelling, so the search has to find one."""
    monkeypatch.setattr(Misreadings, "_by_its_engine", lambda _, spelling: spelling is spellings.SAMPLING_MODE)
    text = """g (float[1, 1, 3, 3] x, float[1, 2, 2, 2] grid) => (float[1, 1, 2, 2] y, float[1, 1] d) {
        y = GridSample<mode="linear">(x, grid)  d = Det(x) }"""
    result = reducer.reduce(parse(text, opset=20), fix=True)
    fix = result.report["fix"]
    assert [change["rule"] for change in fix["changes"]] == ["determinant", "grid-sample"]
    assert "the parser ignores the modes" in fix["tried"][0]["outcome"]


def test_a_misread_node_is_kept_out_of_the_engines_of_a_split(monkeypatch):
    monkeypatch.setattr(stage, "RULES", [])
    monkeypatch.setattr(Misreadings, "_by_its_engine", lambda _, spelling: spelling is spellings.SAMPLING_MODE)
    text = """g (float[1, 1, 3, 3] x, float[1, 3, 3, 2] grid) => (float[1, 1] y) {
        s = GridSample<mode="linear">(x, grid)  p = MatMul(s, w)  y = Det(p) }"""
    result = reducer.reduce(with_weights(text, opset=20, w=(3, 3)), fix=True)
    parts = [(one["runs_in"], operators(onnx.load(result.split / one["model"]))) for one in entries(result.split)]
    assert parts == [("onnxruntime", ["GridSample"]), ("tensorrt", ["MatMul"]), ("onnxruntime", ["Det"])]
    assert any("the parser ignores" in one["signature"]["message"] for one in result.report["fix"]["blockers"])


def test_a_spelling_that_changes_only_values_is_not_blamed_for_a_build(monkeypatch):
    monkeypatch.setattr(Misreadings, "_by_its_engine", lambda *_: True)
    result = reducer.reduce(spellings.ANTIALIAS.example_model(), keep_weights=True)
    assert result.report["blame"]["why"] == "the builder says that it does not support this"


def comparisons_in(model):
    """Those of the layers that TensorRT-RTX parses it into."""
    import tensorrt_rtx

    logger = tensorrt_rtx.Logger(tensorrt_rtx.Logger.ERROR)
    builder = tensorrt_rtx.Builder(logger)
    network = builder.create_network(0)
    parser = tensorrt_rtx.OnnxParser(network, logger)
    assert parser.parse(model.SerializeToString())
    layers = [layer for layer in network if layer.type == tensorrt_rtx.LayerType.ELEMENTWISE]
    for layer in layers:
        layer.__class__ = tensorrt_rtx.IElementWiseLayer
    return [layer.op.name for layer in layers]


def test_a_fix_keeps_the_triangle_that_the_parser_would_turn_over():
    def triangle(upper):
        return parse(f"g (float[4, 4] x) => (float[4, 4] y) {{ y = Trilu{upper}(x) }}")

    with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # the tests' own process must hold no builder
        implied, lower, upper = pool.map(comparisons_in, map(triangle, ("", "<upper=0>", "<upper=1>")))
    assert implied == lower != upper
    fixed = reducer.reduce(parse("g (float[4, 4] x) => (float y) { t = Trilu(x)  y = Det(t) }"), fix=True).fixed
    (node,) = (node for node in fixed.graph.node if "t" in node.output)
    assert onnx.helper.get_node_attr_value(node, "upper") == 1
