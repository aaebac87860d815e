"""`--compare` on real engines: forced precision, timing caches, the user's own engine, and repro.py's runner."""

import json
import os
import subprocess

import numpy as np
import onnx
import pytest

from tests.support import ROOT, cli, operators, parse, report, saved

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

LAYER_NORM = """g (float[64,256] x) => (float[64,256] y) <float two = {2}, float eps = {0.00001}> {
    n = Neg (x)  m = ReduceMean <axes=[-1]> (n)  d = Sub (n, m)  s = Pow (d, two)
    v = ReduceMean <axes=[-1]> (s)  t = Add (v, eps)  r = Sqrt (t)  q = Div (d, r)  y = Tanh (q) }"""
SHAPED = """g (float[n,4] x, int64[2] shape) => (float[a,b] y, int64[n] best) {
    t = Neg (x)  y = Reshape (t, shape)  best = ArgMax <axis = 1, keepdims = 0> (x) }"""
VALUES = {"x": np.float32([[0, 3, 1, 2], [7, 5, 6, 4], [8, 9, 11, 10]]), "shape": np.int64([2, 6])}
BUILD = """
import json, numpy, tensorrt as trt
from oracles.worker import bare_engine, engine_ports

logger = trt.Logger()
builder = trt.Builder(logger)
network, config, profile = builder.create_network(1), builder.create_builder_config(), builder.create_optimization_profile()
parser = trt.OnnxParser(network, logger)
assert parser.parse_from_file("net.onnx")
profile.set_shape("x", [1, 4], [2, 4], [8, 4])
profile.set_shape_input("shape", [1, 4], [2, 4], [4, 8])
config.add_optimization_profile(profile)
cache = config.create_timing_cache(b"")
config.set_timing_cache(cache, False)
plan = builder.build_serialized_network(network, config)
open("mine.plan", "wb").write(plan)
open("mine.cache", "wb").write(cache.serialize())
runtime = trt.Runtime(logger)
engine, feed = runtime.deserialize_cuda_engine(plan), dict(numpy.load("real.npz"))
runs = [run(trt, engine, feed, 0) for run in (bare_engine.run_by_names, bare_engine.run_by_bindings)]
outputs = [{name: array.tolist() for name, array in one.items()} for one in runs]
json.dump({"outputs": outputs, "ports": [engine_ports._by_names(engine), engine_ports._by_bindings(engine)]}, open("seen.json", "w"))
"""


@pytest.fixture
def built(python, tmp_path):
    """A folder with a model, values for it, and an engine and a timing cache of the user's."""
    saved(parse(SHAPED, opset=17), tmp_path)
    np.savez(tmp_path / "real.npz", **VALUES)
    subprocess.run([python, "-c", BUILD], cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(ROOT)}, check=True)
    return tmp_path


def test_an_engine_is_read_and_run_alike_by_names_and_by_bindings(built):
    seen = json.loads((built / "seen.json").read_text())
    assert seen["outputs"] == [{"y": (-VALUES["x"]).reshape(2, 6).tolist(), "best": [1, 0, 2]}] * 2
    assert seen["ports"][0] == seen["ports"][1]


def test_the_user_s_engine_is_right_and_tells_how_to_call_it(built):
    done = cli("net.onnx", "--compare", "--inputs", "real.npz", "--loadEngine=mine.plan", cwd=built)
    assert done.returncode == 1 and "mine.plan is right on your inputs" in done.stderr, done.stdout + done.stderr
    assert "1x4 / 2x4 / 8x4" in done.stderr and "shape is int32 in the engine, and int64 in" in done.stderr


@pytest.mark.parametrize(("cache", "status"), [("mine.cache", 1), ("mine.plan", 2)])
def test_a_timing_cache_is_taken_or_refused(built, cache, status):
    done = cli("net.onnx", "--compare", "--inputs", "real.npz", f"--timingCacheFile={cache}", cwd=built)
    assert done.returncode == status, done.stdout + done.stderr
    assert ("is right with" if status == 1 else "the builder refuses it") in done.stderr


def test_a_layer_norm_that_overflows_is_shown_by_repro_py_and_becomes_the_operator(python, tmp_path):
    np.savez(tmp_path / "real.npz", x=np.random.default_rng(0).normal(0, 500, (64, 256)).astype(np.float32))
    model = saved(parse(LAYER_NORM, opset=13), tmp_path)
    done = cli(model, "--compare", "--inputs", "real.npz", "--fp16", "--fix", "--debug", cwd=tmp_path)
    (tmp_path / "said.txt").write_text(done.stdout + done.stderr)
    assert done.returncode == 0, done.stdout + done.stderr
    folder = tmp_path / "net-reduced"
    assert report(folder)["repro"] == "it showed this failure" and "--layerPrecisions" in report(folder)["flags"]
    assert operators(onnx.load(folder / "fixed" / "model.onnx")) == ["LayerNormalization", "Neg", "Tanh"]
