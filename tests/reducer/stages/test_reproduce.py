"""A user's own command: only the model's failure is reduced, and it stays the same failure."""

import os
import sys
import zipfile

import onnx
import pytest

import reducer
from tests.standins.scripted import FAILURE
from tests.support import chain, operators, saved

MODEL = chain(5, {2: "Erf"}, (2,))


def shell(folder, body, name="app.sh"):
    (folder / name).write_text(f"#!/bin/sh\n{body}\n")
    (folder / name).chmod(0o755)
    return folder / name


def with_input_named(name):
    model = chain(5, {2: "Erf"}, (2,))
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    return model


@pytest.mark.slow
def test_the_programs_own_exception_is_not_the_failure(tmp_path):
    (tmp_path / "build.py").write_text(
        "import sys\ndata = open(sys.argv[1], 'rb').read()\n"
        "if b'Relu' not in data and b'control' not in data:\n    raise RuntimeError('no engine')\n"
        "if b'Erf' in data:\n    raise RuntimeError('no engine')\n"
    )
    result = reducer.reduce(MODEL, command=[sys.executable, "-S", tmp_path / "build.py", "{}"])
    assert (operators(result.model), result.status) == (["Erf", "Relu"], "minimal")


@pytest.mark.parametrize("progress", ["echo building", ":"])
def test_a_null_binding_is_not_the_crash_and_the_interface_is_kept(tmp_path, progress):
    app = shell(
        tmp_path, f'grep -qa images "$1" || kill -SEGV $$\n{progress}\ngrep -qa Erf "$1" && kill -SEGV $$\nexit 0'
    )
    result = reducer.reduce(with_input_named("images"), command=[app, "{}"])
    assert operators(result.model) == ["Erf"] and [value.name for value in result.model.graph.input] == ["images"]


def test_text_that_a_traceback_only_quotes_is_no_match(tmp_path):
    (tmp_path / "build.py").write_text("{}['x'] or print('symbol is not concrete')\n")
    with pytest.raises(reducer.NotReproduced, match="KeyError"):
        reducer.reduce(MODEL, "symbol is not concrete", command=[sys.executable, "-S", tmp_path / "build.py", "{}"])


@pytest.mark.parametrize(
    ("said", "error"), [("bad option -q", reducer.UsageError), ("[E] there is no DLA core 0", reducer.MachineError)]
)
def test_a_failure_that_no_model_causes_stops_the_run(tmp_path, said, error):
    with pytest.raises(error, match=said[-9:]):
        reducer.reduce(MODEL, command=[shell(tmp_path, f"echo '{said}'; exit 1"), "{}"], output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("otherwise", "claims"), [("echo 'build failed'", False), ("echo '0 errors'", True)])
def test_a_program_that_always_exits_0_builds_only_when_it_does_not_complain(tmp_path, otherwise, claims):
    app = shell(tmp_path, f'if grep -qa Erf "$1" && grep -qa Relu "$1"; then echo \'{FAILURE}\'; else {otherwise}; fi')
    result = reducer.reduce(MODEL, "it broke", command=[app, "{}"])
    assert operators(result.model) == ["Erf", "Relu"]
    assert bool(result.report["needs"]) == ("passing.onnx" in result.report["zip"]) == claims


def test_saved_outputs_are_refused_by_name(tmp_path):
    tool = os.path.join(os.path.dirname(sys.executable), "polygraphy")
    with pytest.raises(reducer.UsageError, match="--load-outputs"):
        reducer.reduce(command=[tool, "run", saved(MODEL, tmp_path), "--onnxrt", "--load-outputs", "ref.json"])


def test_a_script_with_windows_line_endings_is_named(tmp_path):
    app = shell(tmp_path, "exit 1")
    app.write_bytes(app.read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(reducer.UsageError, match="CRLF"):
        reducer.reduce(MODEL, command=[app, "{}"])


@pytest.mark.slow
@pytest.mark.parametrize(("absolute", "large"), [(False, False), (True, False), (True, True)])
def test_a_data_file_in_the_command_is_never_written_to(tmp_path, monkeypatch, absolute, large):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("oracles.backends.program_files.LARGEST_SENT", 1 if large else 99)
    engine = tmp_path / "good.engine"
    engine.write_text("mine")
    engine.chmod(0o755)
    app = shell(tmp_path, '[ "$(cat "$2")" = mine ] || exit 9\necho trial > "$2"\n! grep -qa Erf "$1"')
    result = reducer.reduce(MODEL, command=[app, "{}", engine if absolute else engine.name])
    assert (operators(result.model), result.report["repro"]) == (["Erf"], "it showed this failure")
    assert engine.read_text() == "mine"


@pytest.mark.slow
def test_a_passing_command_is_ended_at_the_first_landmark(tmp_path):
    app = shell(
        tmp_path,
        f'grep -qa Erf "$1" && grep -qa Relu "$1" && {{ echo \'{FAILURE}\'; exit 1; }}\n'
        f"echo '[I] [TRT] Local timing cache in use.'; sleep 0.7; cksum < \"$1\" >> {tmp_path}/whole",
    )
    result = reducer.reduce(chain(60, {40: "Erf"}, (2,)), command=[app, "{}"])
    whole = (tmp_path / "whole").read_text().splitlines()
    assert (operators(result.model), result.status) == (["Erf", "Relu"], "minimal")
    assert 1 <= len(result.report["needs"]) <= len(whole) <= 6 < result.report["builds"] / 2
    passing = onnx.load_from_string(zipfile.ZipFile(result.folder / "repro.zip").read("passing.onnx"))
    assert str(passing.ByteSize()) in [line.split()[1] for line in whole]
