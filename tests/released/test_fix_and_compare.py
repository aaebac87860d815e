"""Folders that release 9eb5303 wrote with `--fix`, and with `--compare --fix`, less the files of the zip."""

import json
import shutil
from pathlib import Path

import onnx
import onnxruntime
import pytest

from oracles.observation import Observation
from tests.support import PROFILE, cli, records_of, report

HERE = Path(__file__).parent
COMMANDS = {
    "fix": ["--fix", *PROFILE],
    "compare": ["--builder", "onnxruntime", "--compare", "--inputs", "real.npz", "--fix"],
}
NOT_BUILDS = ("probe:", "equivalence:", "check:", "usage:")
same_builder = pytest.mark.skipif(onnxruntime.__version__ != "1.32.0", reason="the journal is of onnxruntime 1.32.0")


def keys_in(data, path=""):
    """Every key at any depth, as a path."""
    if isinstance(data, list):
        return {key for item in data for key in keys_in(item, path)}
    if isinstance(data, dict):
        return {key for name, item in data.items() for key in (f"{path}/{name}", *keys_in(item, f"{path}/{name}"))}
    return set()


@pytest.mark.slow
@pytest.mark.parametrize("job", ["fix", pytest.param("compare", marks=same_builder)])
def test_the_folder_resumes_to_the_same_repro_and_fix(job, tmp_path):
    released = HERE / job / "run"
    shutil.copytree(HERE / job, tmp_path, dirs_exist_ok=True)
    folder = (tmp_path / "run").rename(tmp_path / "net-reduced")
    done = cli("net.onnx", *COMMANDS[job], cwd=tmp_path)
    assert done.returncode == 0 and "resuming from the journal" in done.stdout, done.stdout + done.stderr

    old, new = report(released), report(folder)
    assert keys_in(old) <= keys_in(new)
    for key in ("format", "status", "signature", "nodes", "shapes", "flags"):
        assert new[key] == old[key], key
    for key in ("status", "model", "changes", "of_wrong_result", "other_ways"):
        assert new["fix"][key] == old["fix"][key], key
    for name in ("model.onnx", "fixed/model.onnx"):
        assert onnx.load(folder / name) == onnx.load(released / name), name

    before, after = records_of(released), records_of(folder)
    assert {key: after[key] for key in before} == before
    assert len([key for key in after.keys() - before.keys() if not key.startswith(NOT_BUILDS)]) <= 2


@pytest.mark.parametrize("job", ["plain", *COMMANDS])
def test_every_record_of_the_journal_is_read_whole(job):
    records = records_of(HERE / job / "run")
    assert len(records) == len((HERE / job / "run" / "journal.jsonl").read_bytes().splitlines()) - 1
    builds = [value for key, value in records.items() if not key.startswith(NOT_BUILDS)]
    assert builds and json.loads(json.dumps([Observation.from_record(one).to_record() for one in builds])) == builds
