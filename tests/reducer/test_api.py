import os
import shutil
import subprocess
import sys

import nbclient
import nbformat
import onnx
import onnx_graphsurgeon
import pytest

import reducer
from tests.support import ONEHOT, PROFILE, ROOT, chain, failing_model, holds, operators, report

STATIC = (2, 4)


@pytest.mark.slow
@pytest.mark.parametrize("form", [lambda m: m, onnx.ModelProto.SerializeToString, onnx_graphsurgeon.import_onnx])
def test_each_form_of_model(form, tmp_path):
    model = failing_model()
    result = reducer.reduce(form(model), match=ONEHOT, flags=PROFILE)
    assert operators(result.model) == [node.op for node in result.graph.nodes] == ["Hardmax"]
    assert (result.signature.kind, model) == ("assertion", failing_model())
    assert report(result.save(tmp_path / "out")) == result.report


@pytest.mark.slow
def test_an_oracle_that_raises_keeps_its_own_error():
    def oracle(model):
        if holds("Tanh")(model):
            raise ValueError("bad tanh" if holds("Sin")(model) else "something else entirely")

    result = reducer.reduce(chain(12, {3: "Tanh", 9: "Sin"}, STATIC), oracle=oracle)
    assert operators(result.model) == ["Sin", "Tanh"]
    assert [other["message"] for other in result.report["other_failures"]] == ["ValueError: something else entirely"]
    assert holds("Tanh")(onnx.load(result.folder / result.report["other_failures"][0]["example"]))


def test_an_interrupt_returns_the_best_result():
    def oracle(model):
        if len(model.graph.node) < 10 and best:
            raise KeyboardInterrupt
        failing = sum(node.op_type == "Relu" for node in model.graph.node) > 5
        best.extend([model] if failing and len(model.graph.node) < 100 else [])
        return failing

    best = []
    result = reducer.reduce(chain(100, dims=STATIC), oracle=oracle)
    assert result.interrupted and result.status == "stopped" and result.model == best[-1]
    assert "not safe to share" in result.report["no_zip"] and not (result.folder / "repro.zip").exists()


def test_a_default_profile_is_a_warning():
    with pytest.warns(UserWarning, match="default, 1x4"):
        reducer.reduce(chain(3), oracle=holds("Relu"))


@pytest.mark.slow
def test_the_library_example(tmp_path):
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / "reduce_longt5.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "Operators: ['OneHot']" in done.stdout, done.stderr
    assert report(tmp_path / "longt5-reduced")["status"] == "minimal"


@pytest.mark.slow
def test_the_notebook_example(tmp_path, monkeypatch):
    shutil.copy(ROOT / "examples" / "longt5.onnx", tmp_path)
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}")
    notebook = nbformat.read(ROOT / "examples" / "notebook.ipynb", 4)
    updates = []
    client = nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}})
    process = client.process_message
    client.process_message = lambda message, *rest: updates.append(str(message["content"])) or process(message, *rest)
    client.execute()
    shown = notebook.cells[1].outputs[-1].data["text/html"]
    assert "551 nodes to 1" in shown and "data:image/svg+xml" in shown
    assert any("551 nodes  building the original" in update for update in updates)
    assert (tmp_path / "longt5-reduced" / "repro.zip").is_file()
