"""What the first release wrote and offered. `run/` is its output folder for `net.onnx`, less the files of the zip."""

import inspect
import shutil
from pathlib import Path

import onnx
import pytest

import reducer
from oracles.backends.hosted import HostedBackend
from tests.support import PROFILE, cli, report

HERE = Path(__file__).parent / "plain"
OPTIONS = """--match --regex --exit-status --signal --log -o --output --builder --provider --python --as --with --keep-io
    --keep-names --keep-weights --all --also-on --timeout --budget --max-memory --repeat -j --jobs --devices --scheduler
    --version -h --help"""
KEYWORDS = """flags regex exit_status signal log command oracle builder provider python output jobs devices scheduler
    timeout budget max_memory repeat model_as with_files keep_io keep_names keep_weights all_failures also_on progress"""


@pytest.fixture
def folder(tmp_path):
    shutil.copy(HERE / "net.onnx", tmp_path)
    return Path(shutil.copytree(HERE / "run", tmp_path / "net-reduced"))


@pytest.mark.slow
def test_its_folder_resumes_to_the_same_result_with_every_key(folder):
    old = report(folder)
    done = cli("net.onnx", *PROFILE, cwd=folder.parent)
    assert done.returncode == 0 and "resuming from the journal" in done.stdout, done.stderr
    new = report(folder)
    assert {key: type(new.get(key)) for key in old} == {key: type(value) for key, value in old.items()}
    for key in ("format", "status", "builder", "signature", "nodes", "shapes", "shape_values", "flags", "zip", "repro"):
        assert new[key] == old[key], key
    assert set(old["passing"]) <= set(new["passing"]) and set(old["progress"][0]) <= set(new["progress"][0])
    assert onnx.load(folder / "model.onnx") == onnx.load(HERE / "run" / "model.onnx")


@pytest.mark.slow
def test_what_its_journal_holds_is_not_built_again(folder, monkeypatch):
    built, observe = [], HostedBackend.observe
    monkeypatch.setattr(
        HostedBackend, "observe", lambda self, one, *rest: built.append(one) or observe(self, one, *rest)
    )
    result = reducer.reduce(folder.parent / "net.onnx", flags=PROFILE, output=folder)
    assert not any(request.original for request in built)
    assert len(built) <= result.report["builds"] - 2


def test_its_options_keywords_and_names(tmp_path):
    assert set(OPTIONS.split()) <= set(cli("--help", cwd=tmp_path).stdout.replace(",", " ").split())
    parameters = list(inspect.signature(reducer.reduce).parameters)
    assert parameters[:2] == ["model", "match"] and set(KEYWORDS.split()) <= set(parameters)
    for name in ("MachineError", "NotReproduced", "ReduceError", "Result", "Signature", "UsageError", "signature"):
        assert getattr(reducer, name).__name__ == name
    for member in ("model", "graph", "signature", "status", "interrupted", "report", "others", "save"):
        assert hasattr(reducer.Result, member)
