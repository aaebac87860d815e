"""Engines whose tactics are chosen by timing, and one that the user built. The builder is the stand-in."""

import json
import os
import re
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest

from tests.support import STANDINS, cli, operators, parse, report, saved, script

pytestmark = pytest.mark.slow

SQUARES = """g (float[N,4] x) => (float[N,4] y) <float two = {2}> {
    [negate] n = Neg (x) [square] s = Pow (n, two) [root] r = Sqrt (s) [again] y = Neg (r) }"""
LAYER_NORM = """g (float[N,4] x) => (float[N,4] y) <float two = {2}, float eps = {0.00001}> {
    [first] n = Neg (x)  m = ReduceMean <axes=[-1]> (n)  d = Sub (n, m)  [square] s = Pow (d, two)
    v = ReduceMean <axes=[-1]> (s)  t = Add (v, eps)  r = Sqrt (t)  [divide] q = Div (d, r)  y = Tanh (q) }"""
LARGE = np.linspace(-9000, 9000, 12, dtype=np.float32).reshape(3, 4)
FORCING = ["--fp16", "--precisionConstraints=prefer", "--layerPrecisions"]
ENGINE = {"PYTHONPATH": str(STANDINS / "engine")}


def compare(folder, *words, text=SQUARES, x=LARGE, luck=None, opset=13, env=()):
    """`luck` has a letter for each build that is timed: with "h", float16 is the faster."""
    np.savez(folder / "real.npz", x=x)
    env = {**ENGINE, **dict(env)}
    if luck is not None:
        (folder / "luck").write_text(luck)
        env["STANDIN_LOTTERY"] = str(folder / "luck")
    return cli(saved(parse(text, opset), folder), "--compare", "--inputs", "real.npz", *words, cwd=folder, env=env)


def test_an_overflow_that_no_timed_build_shows_is_provoked_and_cured(tmp_path):
    done = compare(tmp_path, "--fp16", "--fix", luck="")
    said = report(tmp_path / "net-reduced")
    assert done.returncode == 0 and "but is wrong with every layer forced to FP16" in done.stdout
    assert (said["nodes"], said["flags"], said["repro"]) == (1, FORCING, "it showed this failure")
    assert said["comparison"]["only_when_forced"] and "timing.cache" not in str(said["kept"])
    assert (said["fix"]["changes"][0]["nodes"], said["fix"]["flags"]) == (["square", "root"], ["--stronglyTyped"])


def test_a_lucky_build_is_held_and_its_repro_is_forced(tmp_path):
    done = compare(tmp_path, "--fp16", luck="h")
    said = report(tmp_path / "net-reduced")
    assert (done.returncode, said["status"], said["nodes"], said["flags"]) == (0, "minimal", 1, FORCING)
    assert not said["comparison"]["only_when_forced"] and "failure_rate" not in said


def test_a_right_model_says_what_was_tried(tmp_path):
    done = compare(tmp_path, "--fp16", "--repeat", "3", x=LARGE / 1000, luck="")
    tried = "1 set of values on 3 builds with your flags, and on one with every layer forced to FP16"
    assert done.returncode == 1 and tried in done.stderr


def test_the_user_s_timing_cache_is_honoured_and_what_the_repro_needs_of_it_is_listed(tmp_path):
    """Its `*` leaves nothing to force, so only the cache shows the overflow."""
    cache = tmp_path / "mine.cache"
    cache.write_text(known := json.dumps({"Pow": True, "Conv": False}))
    done = compare(tmp_path, "--fp16", "--layerPrecisions=*:fp32", f"--timingCacheFile={cache}", luck="")
    said = report(tmp_path / "net-reduced")
    assert (done.returncode, said["nodes"], said["repro"]) == (0, 1, "it showed this failure")
    assert "timing.cache" in said["zip"] and "`timing.cache`" in said["kept"][-1] and cache.read_text() == known


def test_a_timing_cache_of_another_machine_is_refused(tmp_path):
    (tmp_path / "mine.cache").write_text("of another release")
    done = compare(tmp_path, "--fp16", "--timingCacheFile=mine.cache", luck="")
    assert done.returncode == 2 and "of another GPU or release" in done.stderr


def test_trtexec_is_provoked_and_held_too(tmp_path):
    trtexec = script(tmp_path / "trtexec", (STANDINS / "engine" / "trtexec.py").read_text())
    done = compare(tmp_path, "--", trtexec, "--onnx=net.onnx", "--fp16", luck="")
    said = report(tmp_path / "net-reduced")
    assert (done.returncode, said["flags"], said["repro"]) == (0, FORCING, "it showed this failure")
    assert "--timingCacheFile=timing.cache" in (tmp_path / "net-reduced" / "report.md").read_text()


def test_a_spelled_out_layer_norm_becomes_the_operator_and_its_repro_needs_only_numpy(tmp_path):
    done = compare(tmp_path, "--fp16", "--fix", text=LAYER_NORM)
    fix = report(tmp_path / "net-reduced")["fix"]
    assert done.returncode == 0 and "export with opset 17 or later" in done.stdout
    assert ([change["rule"] for change in fix["changes"]], fix["opset"]) == (["layer-norm-operator"], 17)
    fixed = onnx.load(tmp_path / "net-reduced" / "fixed" / "model.onnx")
    assert operators(fixed) == ["LayerNormalization", "Neg", "Tanh"]

    with zipfile.ZipFile(tmp_path / "net-reduced" / "repro.zip") as archive:
        archive.extractall(tmp_path / "unpacked")
    source = (tmp_path / "unpacked" / "repro.py").read_text()
    imported = {line.split()[1] for line in source.splitlines() if line.lstrip().startswith(("import ", "from "))}
    assert imported - set(sys.stdlib_module_names) == {"numpy", "tensorrt"}
    command = [sys.executable, tmp_path / "unpacked" / "repro.py"]
    shown = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **ENGINE})
    assert shown.returncode == 1 and "FAILED" in shown.stdout


def engine_of(folder, text, *flags):
    trtexec = script(folder / "trtexec", (STANDINS / "engine" / "trtexec.py").read_text())
    model, shapes = saved(parse(text, 13), folder, "built.onnx"), ("minShapes=x:1", "optShapes=x:2", "maxShapes=x:8")
    command = [trtexec, f"--onnx={model}", "--saveEngine=mine.plan", "--skipInference", *flags]
    subprocess.run(
        [*command, *(f"--{shape}x4" for shape in shapes)], cwd=folder, env={**os.environ, **ENGINE}, check=True
    )
    return folder / "mine.plan"


@pytest.mark.parametrize("header", [b"", b'\x0b\0\0\0{"task": 1}'], ids=["plain", "ultralytics"])
def test_an_engine_that_is_right_tells_how_to_call_it(tmp_path, header):
    plan = engine_of(tmp_path, SQUARES)
    plan.write_bytes(header + plan.read_bytes())
    done = compare(tmp_path, "--loadEngine=mine.plan")
    rows = [line.split() for line in done.stderr.splitlines() if line.startswith(("  0", "  1"))]
    assert done.returncode == 1 and "mine.plan is right on your inputs" in done.stderr
    assert rows == [
        ["0", "input", "x", "float32", "linear", "?x4", "1x4", "/", "2x4", "/", "8x4"],
        ["1", "output", "y", "float32", "linear", "?x4"],
    ]
    assert "Set each input's shape before a run" in done.stderr and not (tmp_path / "net-reduced").exists()


def test_an_engine_that_is_wrong_is_reduced_if_a_new_one_is_too(tmp_path):
    engine_of(tmp_path, SQUARES, "--fp16")
    done = compare(tmp_path, "--loadEngine", "mine.plan")
    assert done.returncode == 5 and "mine.plan is wrong" in done.stderr and "Build yours again" in done.stderr
    done = compare(tmp_path, "--loadEngine=mine.plan", "--fp16")
    assert done.returncode == 0 and operators(onnx.load(tmp_path / "net-reduced" / "model.onnx")) == ["Pow"]


@pytest.mark.parametrize(
    ("built", "x", "said"),
    [
        (SQUARES.replace(" y", " z"), LARGE, "it lacks the output y, and has z"),
        (SQUARES, np.ones((9, 4), np.float32), "does not take --inputs: x has shape 9x4"),
        (None, LARGE, "cannot load it: .*Magic tag does not match"),
    ],
    ids=["other model", "outside", "no engine"],
)
def test_an_engine_that_does_not_fit_is_refused(tmp_path, built, x, said):
    engine_of(tmp_path, built) if built else (tmp_path / "mine.plan").write_text("no engine")
    done = compare(tmp_path, "--loadEngine=mine.plan", x=x)
    assert done.returncode == 2 and re.search(said, done.stderr), done.stderr


def test_a_model_that_does_not_build_is_reduced_at_the_shapes_of_its_inputs(tmp_path):
    done = compare(tmp_path, "--keep-io", text="g (float[N,4] x) => (float[N,4] y) { y = Hardmax (x) }")
    assert done.returncode == 0 and "the model does not build" in done.stdout
    assert report(tmp_path / "net-reduced")["shapes"] == {"x": {"min": [3, 4], "opt": [3, 4], "max": [3, 4]}}
