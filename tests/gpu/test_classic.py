"""Every job on classic TensorRT 8.6 and a GPU, and the repro.py of each, run as its reader would."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from reducer.graph.spellings import SMALLEST, SPELLINGS
from reducer.stages.misreadings import Misreadings
from tests.reducer.rewrites.support import run
from tests.reducer.stages.fix.split.support import entries, noise, with_weights
from tests.support import WITHOUT_RULES, cli, flags_for, loaded_runner, operators, parse, records_of, report, saved

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

# Its parser refuses the second output.
INDICES = """g (float[1,2,4,4] x) => (float[1,2,2,2] y, int64[1,2,2,2] at) {
    a = Tanh (x) b, at = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (a) y = Neg (b) }"""
# Its shape analyser refuses branches of unequal rank.
BRANCHES = """g (float[N,1] x, bool c) => (float[N,1] y) <int64[1] one = {1}, int64[2] column = {-1, 1}> {
    a = Tanh (x)
    b = If (c) <then_branch = t () => (float[N] s) { s = Squeeze (a, one) },
                else_branch = e () => (float[N,1] n) { n = Neg (a) }>
    r = Reshape (b, column) y = Exp (r) }"""
ZERO_POINT = """g (float[1,2,4,4] x) => (float[1,2,4,4] y) <float s = {0.1}, int8 z = {-7}> {
    a = Relu (x) q = QuantizeLinear (a, s, z) d = DequantizeLinear (q, s, z) y = Neg (d) }"""
# Its parser ignores `reduction`.
SCATTER = """g (float[4,2] x, float[2,2] u) => (float[4,2] y) <int64[2,1] at = {0, 2}> {
    s = ScatterND <reduction = "add"> (x, at, u) y = Neg (s) }"""
# It fails after calibrating.
LARGE_K = """g (float[1,2,64,64] x) => (float[1,4000] y, int64[1,4000] at) <int64[1] k = {4000}> {
    a = Relu (x) f = Flatten (a) y, at = TopK (f, k) }"""
DYNAMIC = """g (float[8,2] x) => (float[8,2] y) <int8[2,2] w = {3, -120, 77, 9}> {
    q, s, z = DynamicQuantizeLinear (x) p = MatMulInteger (q, w, z) f = Cast <to = 1> (p) y = Mul (f, s) }"""
HEALTHY = """g (float[2,4] x, double[2] d) => (uint8[2,4] u, int64[2,M] where, double[2] e) <float hundred = {100}> {
    a = Abs (x) f = Floor (a) m = Mul (f, hundred) u = Cast <to = 2> (m) where = NonZero (f) e = Neg (d) }"""
# It has no DFT, and no rule has one of a dynamic length. A shape tensor and a scalar cross the cuts, and an output is int64.
MIXED = """g (float[n,8] x) => (float[?,8] y, int64[2] s) <int64[2] ends = {0, 3}, int64[2] others = {1, 3}> {
    twice = Concat <axis = 0> (x, x) a = MatMul (twice, v) s = Shape (twice) t = Shape (a) peak = ReduceMax <keepdims = 0> (a)
    m = Mul (x, peak) signal = Unsqueeze (m, ends) spectrum = DFT <axis = 1> (signal) b = ReduceSum <keepdims = 0> (spectrum, others)
    c = MatMul (b, w) d = Div (c, peak) y = Expand (d, t) }"""
NEWER = """g (float[n,2,4] x) => (float[n,2,2] y) <int64[1] last = {-1}, int64[1] four = {4}> {
    mean = ReduceMean (x, last) lead = Shape <end = 2> (x) s = Concat <axis = 0> (lead, four) e = Expand (mean, s)
    y = Einsum <equation = "...ac,...bc->...ab"> (e, x) }"""
# The misread Shape gives Range a vector, and the parser crashes.
CRASHING = """g (float[n,m] x) => (float[n,m] y) <int64 zero = {0}, int64 one = {1}> {
    a = Tanh (x) b = Neg (a) s = Shape <start = 1> (b) count = Squeeze (s) r = Range (zero, count, one)
    f = Cast <to = 1> (r) c = Add (b, f) y = Exp (c) }"""


def reduced(folder, text, *words):
    saved(parse(text, opset=17), folder)
    done = cli("--debug", "-o", "out", *words, cwd=folder)
    (folder / "said.txt").write_text(done.stdout + done.stderr)
    assert done.returncode == 0, done.stdout + done.stderr
    said = report(folder / "out")
    assert (said["status"], said["repro"]) == ("minimal", "it showed this failure")
    assert "disagree" not in done.stdout
    return operators(onnx.load(folder / "out" / "model.onnx")), said


def script_says(python, folder):
    shown = subprocess.run([python, folder / "out" / "repro.py"], capture_output=True, text=True)
    assert shown.returncode != 0
    return shown.stdout + shown.stderr


def builds_with_a_start(folder):
    records = records_of(folder / "out")
    builds = [value for key, value in records.items() if key.startswith(("build:", "original:", "again:"))]
    return sum(not build["notes"].get("reused") for build in builds)


def test_a_refusal_is_reduced_by_one_builder_and_fixed(python, tmp_path):
    kinds, said = reduced(tmp_path, INDICES, "net.onnx", "--fix")
    assert (kinds, said["blame"]["on"], said["fix"]["engine_ran"]) == (["MaxPool"], "unsupported", True)
    assert builds_with_a_start(tmp_path) == 1
    assert "indices output in MaxPool" in script_says(python, tmp_path)


@pytest.mark.parametrize("through", ["the API", "trtexec"])
def test_a_fix_is_run_at_every_point_and_its_engine_measured(python, through, request, tmp_path):
    flags = flags_for([f"x:{batch}x2x4x4" for batch in (1, 2, 9)])
    command = ["--", request.getfixturevalue("trtexec"), "--onnx=net.onnx"] if through == "trtexec" else ["net.onnx"]
    fix = reduced(tmp_path, INDICES.replace("[1,2,", "[N,2,"), "--fix", *command, *flags)[1]["fix"]
    assert fix["engine_points"] == ["opt", "min", "max"]
    assert [fix["cost"][what]["after"]["how"] for what in ("bytes", "seconds")] == ["engine", "engine"]


def test_dynamic_quantization_stays_in_int8(python, tmp_path):
    fix = reduced(tmp_path, DYNAMIC, "net.onnx", "--int8", "--fix")[1]["fix"]
    assert (fix["engine_points"], fix["cost"]["quantized_products"]["after"]["value"]) == (["opt"], 1)


def test_check_runs_the_engine(python, tmp_path):
    model = saved(parse(SCATTER, opset=17), tmp_path)
    done = cli("check", model, model, cwd=tmp_path)
    assert done.returncode == 1 and "its engine runs wrongly" in done.stdout, done.stdout + done.stderr


def test_a_crash_of_the_parser_is_reduced_by_one_builder(python, tmp_path):
    kinds, said = reduced(tmp_path, CRASHING, "net.onnx", *flags_for(["x:1x2", "x:2x3", "x:4x8"]))
    assert "Range" in kinds and "the parser ignores" in said["blame"]["why"]
    assert builds_with_a_start(tmp_path) <= 2


def test_two_builders_at_once(python, tmp_path):
    kinds, _ = reduced(tmp_path, BRANCHES, "net.onnx", "-j2", *flags_for(["x:1x1", "x:2x1", "x:4x1"]))
    assert "If" in kinds and len(kinds) <= 3
    assert "must have the same shape" in script_says(python, tmp_path)


def test_int8(python, tmp_path):
    kinds, _ = reduced(tmp_path, ZERO_POINT, "net.onnx", "--int8", "--fp16")
    assert kinds in (["QuantizeLinear"], ["DequantizeLinear"])
    assert "symmetric quantization" in script_says(python, tmp_path)


def test_int8_with_calibration(python, tmp_path):
    kinds, _ = reduced(tmp_path, LARGE_K, "net.onnx", "--int8", "--calib=absent.cache")
    assert kinds == ["TopK"]


def test_trtexec(python, trtexec, tmp_path):
    kinds, said = reduced(tmp_path, INDICES, "--", trtexec, "--onnx=net.onnx", "--fp16", "--saveEngine=net.plan")
    assert (kinds, said["flags"], builds_with_a_start(tmp_path)) == (["MaxPool"], [], 1)
    assert "&&&& FAILED" in script_says(python, tmp_path)


def test_polygraphy(python, polygraphy, tmp_path):
    command = [polygraphy, "convert", "net.onnx", "--convert-to", "trt", "-o", "net.plan", "--fp16"]
    kinds, _ = reduced(tmp_path, INDICES, "--", *command)
    assert (kinds, builds_with_a_start(tmp_path)) == (["MaxPool"], 1)
    assert "indices output in MaxPool" in script_says(python, tmp_path)


def test_a_wrong_result_is_reduced_and_fixed(python, tmp_path):
    kinds, said = reduced(tmp_path, SCATTER, "net.onnx", "--compare", "--fix")
    assert (kinds, said["fix"]["changes"][0]["rule"]) == (["ScatterND"], "scatter-reduction")
    assert "Difference exceeds tolerance" in script_says(python, tmp_path)


def test_a_wrong_result_of_trtexec(python, trtexec, tmp_path):
    assert reduced(tmp_path, SCATTER, "--compare", "--", trtexec, "--onnx=net.onnx")[0] == ["ScatterND"]


def test_a_wrong_result_of_polygraphy(python, polygraphy, tmp_path):
    command = [polygraphy, "run", "net.onnx", "--trt", "--onnxrt"]
    assert reduced(tmp_path, SCATTER, "--compare", "--", *command)[0] == ["ScatterND"]


@pytest.mark.parametrize("through", ["the API", "trtexec"])
def test_a_healthy_model_with_odd_types_and_sizes_is_right(python, through, request, tmp_path):
    saved(parse(HEALTHY, opset=17), tmp_path)
    np.savez(tmp_path / "real.npz", x=np.float32([[0, 1, 2, 0], [0.5, 1, 0, 2]]), d=np.float64([3, -4]))
    builder = ["--", request.getfixturevalue("trtexec"), "--onnx=net.onnx"] if through == "trtexec" else ["net.onnx"]
    done = cli("--compare", "--inputs", "real.npz", *builder, cwd=tmp_path)
    assert done.returncode == 1 and "net.onnx is right" in done.stderr, done.stdout + done.stderr


def test_a_split_runs_as_engines_and_from_its_script(python, tmp_path):
    model = with_weights(MIXED, opset=17, v=(8, 8), w=(8, 8))
    words = [saved(model, tmp_path), *flags_for(["x:1x8", "x:400x8", "x:450x8"]), "--fix", "--allow=split", "-o", "out"]
    done = subprocess.run([sys.executable, WITHOUT_RULES, *words], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert report(tmp_path / "out")["fix"]["split"]["engine_points"] == ["opt", "min", "max"]
    assert entries(tmp_path / "out" / "split")[-1]["shape_values"]
    feed = {"x": noise(7, 8)}
    np.savez(tmp_path / "in.npz", **feed)
    subprocess.run([python, tmp_path / "out" / "split" / "run.py", "in.npz", "out.npz"], cwd=tmp_path, check=True)
    for found, expected in zip(np.load(tmp_path / "out.npz").values(), run(model, feed), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-2, atol=1e-2, strict=True)


def test_the_builder_tells_what_it_misreads(python, tmp_path, monkeypatch):
    monkeypatch.setattr(Misreadings, "_by_its_release", lambda *_: pytest.fail("the release decided"))
    with loaded_runner(tmp_path) as runner:
        assert [spelling for spelling in SPELLINGS if spelling not in Misreadings(runner)] == [SMALLEST]


def test_what_the_parser_misreads_or_refuses_is_respelled(python, tmp_path):
    saved(parse(NEWER, opset=18), tmp_path)
    done = cli("net.onnx", *flags_for(["x:1x2x4", "x:2x2x4", "x:3x2x4"]), "--fix", "-o", "out", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    fix = report(tmp_path / "out")["fix"]
    assert [change["rule"] for change in fix["changes"]] == ["whole-shape", "reduction-as-sum", "einsum-ellipsis"]
    assert fix["engine_points"] == ["opt", "min", "max"]
    assert "the parser ignores" in report(tmp_path / "out")["blame"]["why"]
