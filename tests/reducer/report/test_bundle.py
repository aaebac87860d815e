import ast
import json
import socket
import subprocess
import sys
import zipfile
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from markdown_it import MarkdownIt
from onnx import helper

import reducer
from reducer.graph.names import rename_tensors
from tests.support import ONEHOT, PROFILE, STANDINS, chain, failing_model, holds, parse, saved, script

MARKED = np.float32(0.73172)
NASTY = "a'\"`` ```\n# <script>alert(1)</script> $(touch hacked) \\ |"


def unpacked(result):
    with zipfile.ZipFile(result.folder / "repro.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def assert_absent(files, *marks):
    for name, data in files.items():
        assert not [mark for mark in marks if mark in data], name


def marked_model():
    model = parse(
        f"""MARKgraph (float[MARKdim,1,2,2] MARKin, bool MARKc) => (float[?,?,?,?] MARKout)
            <float[1,1,2,2] MARKw = {{{MARKED},{MARKED},2,3}}> {{
            [MARKconst] MARKk = Constant <value_float = {MARKED}> ()
            [MARKmul] MARKt = Mul (MARKin, MARKk)
            [MARKnode] MARKout = ConvTranspose <strides = [2,2], dilations = [2,2]> (MARKt, MARKw) }}"""
    )
    model.producer_name = model.domain = model.doc_string = model.graph.doc_string = "MARK"
    for item in (*model.graph.node, *model.graph.input, *model.graph.initializer, model.graph.node[2].attribute[0]):
        item.doc_string = "MARK"
    model.graph.node[2].metadata_props.add(key="stack", value="MARK")
    helper.set_model_props(model, {"author": "MARK"})
    return model


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:input .* is dynamic")
def test_nothing_of_the_user_is_in_the_zip_and_it_works_elsewhere(tmp_path):
    (tmp_path / "MARK dir").mkdir()
    result = reducer.reduce(
        saved(marked_model(), tmp_path / "MARK dir", "MARK.onnx"), output=tmp_path / "MARK dir" / "out"
    )
    files = unpacked(result)
    assert set(files) == {
        "model.onnx",
        "model.onnxtxt",
        "repro.py",
        "build.log",
        "graph.svg",
        "passing.onnx",
        "report.md",
    }
    assert_absent(
        files,
        b"MARK",
        MARKED.tobytes(),
        b"0.7317",
        tmp_path.name.encode(),
        sys.prefix.encode(),
    )
    assert json.loads((result.folder / "names.json").read_text()) == {"ConvTranspose_0": "MARKnode"}
    assert b"[V]" in files["build.log"] and result.report["kept"] == []
    assert "builds with `dilations` 1 on `MARKnode`" in result.report["needs"]
    assert b"It builds with `dilations` 1 on `ConvTranspose_0`." in files["report.md"]
    assert [line for line in files["report.md"].decode().splitlines() if line.startswith("## ")] == [
        *("## Description", "## Environment", "## Relevant Files", "## Steps To Reproduce")
    ]
    for model, status, text in (("model.onnx", 12, "Strided & Dilated"), ("passing.onnx", 0, "was built")):
        (tmp_path / "model.onnx").write_bytes(files[model])
        (tmp_path / "repro.py").write_bytes(files["repro.py"])
        done = subprocess.run([sys.executable, tmp_path / "repro.py"], capture_output=True, text=True)
        assert done.returncode == status and text in done.stdout


@pytest.mark.filterwarnings("ignore:input .* is dynamic")
def test_what_the_failure_needs_is_kept_and_named():
    def oracle(model):
        return (
            b"MARKnode" in (data := model.SerializeToString())
            and any(MARKED in onnx.numpy_helper.to_array(t) for t in model.graph.initializer)
            and b"ConvT" in data
        )

    result = reducer.reduce(marked_model(), oracle=oracle)
    (weight,) = (t.name for t in result.model.graph.initializer if MARKED in onnx.numpy_helper.to_array(t))
    assert [line.split(":")[0] for line in result.report["kept"]] == [
        "the names `MARKnode`",
        f"the values of `{weight}`",
    ]
    assert f"the values of `{weight}`".encode() in unpacked(result)["report.md"]


@pytest.mark.filterwarnings("ignore:input .* is dynamic")
def test_opting_out():
    result = reducer.reduce(marked_model(), oracle=holds("ConvTranspose"), keep_names=True, keep_weights=True)
    assert result.model.graph.node[0].name == "MARKnode" and MARKED in onnx.numpy_helper.to_array(
        result.model.graph.initializer[0]
    )
    assert all(line.endswith("as asked") for line in result.report["kept"]) and len(result.report["kept"]) == 2


@pytest.mark.slow
def test_a_programs_output_and_command_lose_their_paths_and_host(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "MARKhost")
    home = tmp_path / "MARK home"
    home.mkdir()
    (home / "settings.ini").write_text("")
    source = "import sys\nprint(sys.argv, 'on MARKhost')\nsys.exit(f'{__file__}: it broke' if b'Tanh' in open(sys.argv[1], 'rb').read() else 0)"
    command = [script(home / "app", source), "{}", f"--settings={home / 'settings.ini'}"]
    result = reducer.reduce(chain(4, {1: "Tanh"}, (2,)), "it broke", command=command)
    assert result.report["repro"] == "it showed this failure"
    assert_absent(unpacked(result), b"MARK", b"home", tmp_path.name.encode())


@pytest.mark.slow
def test_a_calibration_cache_is_renamed_and_made_plain(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(STANDINS))
    monkeypatch.syspath_prepend(STANDINS)
    monkeypatch.setenv("STANDIN_RELEASE", "8.6.1")
    (tmp_path / "cache").write_text("TRT-8601-EntropyCalibration2\nlink0: 3c01abcd\nlink1: 3c02abcd\nlink3: 3c03abcd\n")
    flags = ["--int8", "--fp16", f"--calib={tmp_path / 'cache'}"]
    result = reducer.reduce(chain(4, {1: "Tanh"}, (2,)), "no slot", regex='"calibration": "TRT', flags=flags)
    files = unpacked(result)
    assert files["calibration.cache"] == b"TRT-8601-EntropyCalibration2\nx0: 3c000000\ny0: 3c000000\n"
    assert_absent(files, b"abcd", b"link")
    assert result.report["needs"][0] == "builds without `--int8`" and result.report["repro"] == "it showed this failure"


@pytest.mark.slow
def test_names_stay_text_everywhere(tmp_path):
    model = failing_model()
    rename_tensors(model.graph, lambda name: NASTY + name)
    for node in model.graph.node:
        node.name += NASTY
    result = reducer.reduce(model, ONEHOT, flags=[flag.replace("x:", "*x:") for flag in PROFILE], keep_names=True)
    files = unpacked(result)
    assert result.report["repro"] == "it showed this failure"
    constants = [node.value for node in ast.walk(ast.parse(files["repro.py"])) if isinstance(node, ast.Constant)]
    assert result.model.graph.input[0].name in constants and NASTY in result.model.graph.input[0].name
    page = MarkdownIt("commonmark").enable("table").render(files["report.md"].decode())
    assert "<script" not in page + result._repr_html_() and page.count("<h1>") == 1 and page.count("<h2>") == 4
    assert {item.tag.split("}")[1] for item in ElementTree.fromstring(files["graph.svg"]).iter()} == {
        "svg",
        "marker",
        "path",
        "rect",
        "text",
    }
    line = next(token.content for token in MarkdownIt().parse(files["report.md"].decode()) if "--onnx" in token.content)
    shown = subprocess.run(
        ["sh", "-c", line.replace("tensorrt_rtx", "printf %s", 1)], cwd=tmp_path, capture_output=True, text=True
    )
    assert NASTY in shown.stdout and not (tmp_path / "hacked").exists()


@pytest.mark.slow
def test_other_releases_are_tabled():
    classic = f"env PYTHONPATH={STANDINS} STANDIN_RELEASE=10.3.0 {sys.executable}"
    result = reducer.reduce(failing_model(), flags=PROFILE, also_on=[sys.executable, classic])
    assert [row["outcome"] for row in result.report["releases"]] == ["this failure", "same failure", "builds"]
    assert b"| TensorRT 10.3.0 (Python API) | builds |" in unpacked(result)["report.md"]
