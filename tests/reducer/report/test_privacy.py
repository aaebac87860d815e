"""Marked values are planted in weights and inputs. None may be in any file of the zip, unless `kept` lists it."""

import io
import zipfile

import numpy as np
import onnx
import pytest

from tests.support import STANDINS, cli, flags_for, parse, report, saved, script

pytestmark = pytest.mark.slow

WHOLE, REAL = 7312345, 731.72
ENGINE = {"PYTHONPATH": str(STANDINS / "engine")}
TRTEXEC = (STANDINS / "engine" / "trtexec.py").read_text()
HAS_ADD = "import sys\nsys.exit('it broke' if b'Add' in open(sys.argv[1], 'rb').read() else 0)"
TABLE = f"int64[2,4] table = {{{', '.join(str(WHOLE) for _ in range(8))}}}"
# A row of the table is recorded where the search cuts before the failing node.
LOOKED_UP = f"g (int64 id, int64[n] other) => (int64[4] y) <{TABLE}> {{ a = Gather (table, id)  y = Add (a, other) }}"
ONE_HOT = f"""g (int64 id, int64[n] other) => (int64[4,d] y) <{TABLE}, int64[2] on = {{0, 1}}, int64 zero = {{0}}> {{
    a = Gather (table, id)  s = Shape (other)  depth = Gather (s, zero)  y = OneHot (a, depth, on) }}"""
# `offsets` decides a size, but only in a node that the result does not need.
FUSED = """g (float[1,8] audio, int64[2] offsets, int64[2] rate) => (float[1,m] clip, int64[2] y)
    <int64 one = {1}, int64[2] axes = {0, 1}, int64[2] far = {99999999, 99999999}> {
    clip = Slice (audio, offsets, far, axes)  d = Div (one, rate)  y = Mul (d, offsets) }"""
FUSED_VALUES = {"audio": np.full((1, 8), REAL, np.float32), "offsets": np.int64([0, WHOLE]), "rate": np.int64([3, 7])}
SQUARED = f"g (float[2,4] x) => (float[2,4] y) <float[1] w = {{{REAL}}}> {{ a = Add (x, w)  y = Mul (a, a) }}"
SQUARED_VALUES = {"x": np.full((2, 4), REAL, np.float32)}
OTHER = flags_for(["other:1", "other:2", "other:3"])
JOBS = {
    "python api": (ONE_HOT, None, OTHER, {}),
    "python api, fix": (ONE_HOT, None, [*OTHER, "--fix"], {}),
    "onnxruntime": (LOOKED_UP, None, [*OTHER, "--builder", "onnxruntime", "--match", "to broadcast"], {}),
    "program": (LOOKED_UP, None, [*OTHER, "--", "./app", "{}", "{profile}"], {}),
    "onnxruntime, compare": (FUSED, FUSED_VALUES, ["--builder", "onnxruntime"], {}),
    "python api, compare": (SQUARED, SQUARED_VALUES, ["--fp16", "--fix"], ENGINE),
    "trtexec, compare": (SQUARED, SQUARED_VALUES, ["--", "./trtexec", "--onnx=net.onnx", "--fp16"], ENGINE),
    "program, compare": (SQUARED, SQUARED_VALUES, ["--", "./app", "{}", "{inputs}"], {}),
}


def contents(data):
    """A zip's files, with those of the zips in it, and each model's tensors as raw bytes."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for name in archive.namelist():
            inner = archive.read(name)
            yield name, inner
            if name.endswith(".npz"):
                yield from ((name, array) for _, array in contents(inner))
            elif name.endswith(".onnx"):
                tensors = onnx.load_from_string(inner).graph.initializer
                yield from ((name, onnx.numpy_helper.to_array(tensor).tobytes()) for tensor in tensors)


def marked_files(folder):
    marks = [
        b"7312345",
        b"731.7",
        b"1463.4",
        np.int32(WHOLE).tobytes(),
        *(np.float32(x * REAL).tobytes() for x in (1, 2)),
    ]
    return {name for name, data in contents((folder / "repro.zip").read_bytes()) if any(x in data for x in marks)}


def reduced(folder, text, values, words, env):
    script(folder / "app", HAS_ADD)
    script(folder / "trtexec", TRTEXEC)
    if values:
        np.savez(folder / "real.npz", **values)
        words = ["--compare", "--inputs", "real.npz", *words]
    done = cli(saved(parse(text), folder), *words, cwd=folder, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder / "net-reduced"


@pytest.mark.parametrize("job", JOBS)
def test_no_value_of_the_user_s_is_in_the_zip(job, tmp_path):
    assert marked_files(reduced(tmp_path, *JOBS[job])) == set()


def test_a_recorded_value_that_the_failure_needs_is_listed(tmp_path):
    text = LOOKED_UP.replace("Add (a, other)", "Gather (other, a)")
    folder = reduced(tmp_path, text, None, [*OTHER, "--builder", "onnxruntime", "--match", f"idx={WHOLE}"], {})
    assert marked_files(folder) and [line for line in report(folder)["kept"] if line.startswith("the values")]
