import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import reducer
from reducer.graph import load
from tests.support import SHARED, chain, cli, holds, needs_shared, operators, parse, saved

WHOLE = chain(30).SerializeToString()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (WHOLE[: len(WHOLE) // 2], "truncated"),
        (WHOLE[:-6], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS"),
        (b"ftrt" + bytes(60), "engine"),
        (b"PK\x03\x04" + bytes(60), "checkpoint"),
        (b'\x10\0\0\0\0\0\0\0{"weight":{}}', "safetensors"),
        (parse("g (float x) => (float y) { [p] a = Add (x, y)  [q] y = Neg (a) }").SerializeToString(), "cycle"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line_and_exit_2(tmp_path, data, cause):
    (tmp_path / "net.onnx").write_bytes(data)
    done = cli("net.onnx", cwd=tmp_path)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert cause in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["net.onnx"]


def with_external_data(folder):
    model = parse("g (float[1,1500] x) => (float[1,1500] y) { a = MatMul (x, w)  b = Tanh (a)  y = Add (b, bias) }")
    rng = np.random.default_rng(0)
    for name, shape in (("w", (1500, 1500)), ("bias", (1500,))):
        model.graph.initializer.append(numpy_helper.from_array(rng.random(shape, np.float32), name))
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "net.onnx", save_as_external_data=True, location="net.data")
    return folder / "net.onnx"


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("absent.data", "missing"),
        ("../net.data", "outside"),
        ("/etc/hostname", "outside"),
        ("link", "outside"),
        ("short", "truncated"),
    ],
)
def test_bad_external_data_is_refused(tmp_path, location, cause):
    path = with_external_data(tmp_path / "in")
    (tmp_path / "net.data").write_bytes(b"x")
    (tmp_path / "in" / "link").symlink_to(tmp_path / "net.data")
    (tmp_path / "in" / "short").write_bytes(b"x")
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())
    with pytest.raises(reducer.UsageError, match=cause):
        reducer.reduce(path, oracle=bool)


def test_external_data_in_a_read_only_folder_with_an_awkward_name(tmp_path):
    path = with_external_data(tmp_path / "mein Modell é 模型")
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    path.parent.chmod(0o555)
    result = reducer.reduce(path, oracle=holds("MatMul"), output=tmp_path / "aus gabe ü")
    assert operators(result.model) == ["MatMul"] and result.report["bytes"] < 200
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before
    assert not (result.folder / "weights").exists()


def test_a_result_that_still_needs_its_large_weights_loads(tmp_path):
    def interrupt_the_search(model, calls=[]):  # noqa: B006
        calls.append(1)
        if len(calls) > 1:
            raise KeyboardInterrupt
        return True

    result = reducer.reduce(with_external_data(tmp_path / "in"), oracle=interrupt_the_search)
    copy = onnx.load(result.save(tmp_path / "copy") / "model.onnx")
    assert copy.graph.initializer[0].raw_data == onnx.load(tmp_path / "in" / "net.onnx").graph.initializer[0].raw_data


@pytest.mark.parametrize("depth", [load.DEEPEST + 1, 60])
def test_deep_nesting_is_refused(depth):
    model = chain(1)
    graph = model.graph
    for _ in range(depth):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.name = "b"
    with pytest.raises(reducer.UsageError, match="nests"):
        reducer.reduce(model, oracle=bool)


def test_too_many_nodes_are_refused(monkeypatch):
    monkeypatch.setattr(load, "MOST_NODES", 10)
    with pytest.raises(reducer.UsageError, match="11 nodes"):
        reducer.reduce(chain(11), oracle=bool)


def test_a_function_that_calls_itself_is_refused():
    model = chain(1)
    model.functions.append(
        helper.make_function("d", "F", ["a"], ["b"], [helper.make_node("F", ["a"], ["b"], domain="d")], [])
    )
    with pytest.raises(reducer.UsageError, match="calls itself"):
        reducer.reduce(model, oracle=bool)


@pytest.mark.filterwarnings("ignore:input .* is dynamic")
def test_an_unsorted_model_reduces(tmp_path):
    model = chain(20, {7: "Tanh"})
    model.graph.node.reverse()
    result = reducer.reduce(saved(model, tmp_path), oracle=holds("Tanh"))
    assert operators(result.model) == ["Tanh"]
    onnx.checker.check_model(result.model, full_check=True)


@pytest.mark.slow
@needs_shared
@pytest.mark.filterwarnings("ignore:input .* is dynamic")
@pytest.mark.parametrize("path", sorted(SHARED.glob("odd-models/*.onnx")), ids=lambda path: path.stem)
def test_odd_models(path):
    original, seen = onnx.load(path), []
    kind = original.graph.node[-1].op_type

    def oracle(model):
        seen.append(model)
        return any(node.op_type == kind for node in model.graph.node)

    result = reducer.reduce(path, oracle=oracle)
    assert seen[0] == original
    assert result.status == "minimal" and result.report["zip"]
    assert len(operators(result.model)) <= (2 if original.functions else 1)
    try:
        onnx.checker.check_model(original, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return
    onnx.checker.check_model(result.model, full_check=True)
