"""Every way of naming a builder. onnxruntime's bug is real: it turns (1 / a) * b into b / a for integers too."""

import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support import STANDINS, chain, cli, flags_for, operators, parse, report, saved, script

pytestmark = pytest.mark.slow

FUSED = """g (int32[4] a, int32[4] b) => (int32[4] y) <int32 one = {1}> {
    [negate] n = Neg (b) [invert] t = Div (one, a) [scale] p = Mul (t, n) [last] y = Abs (p)
}"""
INTEGERS = {"a": np.array([2, 3, 4, 5], np.int32), "b": np.array([80, 95, 70, 65], np.int32)}
# The squares overflow in float16. A shape tensor, a dynamic size and one that depends on data go with them.
OVERFLOWING = """g (float[N,4] x, int64[2] shape) => (float[A,B] y, int64[2,M] where) <float two = {2}> {
    [negate] n = Neg (x) [square] s = Pow (n, two) [root] r = Sqrt (s) [again] a = Neg (r)
    [reshape] y = Reshape (a, shape) [find] where = NonZero (x)
}"""
LARGE = {"x": np.linspace(300, 900, 12, dtype=np.float32).reshape(3, 4), "shape": np.array([2, 6])}
ENGINE = {"PYTHONPATH": str(STANDINS / "engine")}


def prepared(folder, text, values):
    np.savez(folder / "real.npz", **values)
    return saved(parse(text), folder)


def result_of(done, folder):
    assert done.returncode == 0, done.stdout + done.stderr
    said = report(folder / "net-reduced")
    assert said["repro"] == "it showed this failure"
    return operators(onnx.load(folder / "net-reduced" / "model.onnx")), said


def test_onnxruntime_is_reduced_and_its_fusion_broken(tmp_path):
    model = prepared(tmp_path, FUSED, INTEGERS)
    done = cli(model, "--builder", "onnxruntime", "--compare", "--inputs", "real.npz", "--fix", cwd=tmp_path)
    kinds, said = result_of(done, tmp_path)
    assert (kinds, said["blame"]["on"], said["fix"]["changes"][0]["nodes"]) == (["Div", "Mul"], "builder", ["scale"])
    assert "Expected against found" in done.stdout and "`DivMulFusion` off" in done.stdout
    fixed = onnxruntime.InferenceSession(tmp_path / "net-reduced" / "fixed" / "model.onnx")
    assert fixed.run(None, INTEGERS)[0].tolist() == [0, 0, 0, 0]
    shown = subprocess.run([sys.executable, tmp_path / "net-reduced" / "repro.py"], capture_output=True, text=True)
    assert shown.returncode == 1 and "Difference exceeds tolerance" in shown.stdout


def test_an_engine_that_overflows_is_reduced_and_cured_in_fp32(tmp_path):
    model = prepared(tmp_path, OVERFLOWING, LARGE)
    done = cli(model, "--compare", "--fp16", "--inputs", "real.npz", "--fix", cwd=tmp_path, env=ENGINE)
    kinds, said = result_of(done, tmp_path)
    assert (kinds, said["flags"], said["blame"]["on"]) == (["Pow"], ["--fp16"], "unsupported")
    fix = said["fix"]
    assert (fix["changes"][0]["nodes"], fix["flags"]) == (["square", "root"], ["--stronglyTyped"])
    assert "--precisionConstraints=obey --layerPrecisions=square:fp32,root:fp32" in fix["other_ways"][0]["how"]
    fixed = onnx.shape_inference.infer_shapes(onnx.load(tmp_path / "net-reduced" / "fixed" / "model.onnx"), True, True)
    types = {value.name: value.type.tensor_type.elem_type for value in fixed.graph.value_info}
    made = {node.name: types.get(node.output[0]) for node in fixed.graph.node}
    assert [made[name] for name in ("negate", "square", "root", "again")] == [10, 1, 1, 10]  # float16 and float


def test_without_a_gpu_it_says_so_before_it_builds_the_model(model, tmp_path):
    done = cli(model, "--builder", "tensorrt_rtx", "--compare", cwd=tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 3 and "needs an NVIDIA GPU" in done.stderr
    assert "running the original" not in done.stdout and not (tmp_path / "net-reduced").exists()


def test_a_fix_of_a_failure_to_build_is_run_where_an_engine_can_be(tmp_path):
    model = prepared(tmp_path, "g (float[3,4] x) => (float[3,4] y) { y = Hardmax (x) }", {"x": LARGE["x"]})
    done = cli(model, "--compare", "--inputs", "real.npz", "--fix", cwd=tmp_path, env=ENGINE)
    assert done.returncode == 0 and "the model does not build" in done.stdout
    fix = report(tmp_path / "net-reduced")["fix"]
    assert fix["engine_ran"] and "the largest difference is 0," in fix["comparison"]


@pytest.mark.parametrize(("most", "status"), [(8, 0), (70_000, 4)])
def test_the_engine_is_run_at_every_point_of_the_profile(tmp_path, most, status):
    """A long sum overflows in float16."""
    text = "g (float[n] x) => (float[n] y, float[1] z) { y = Hardmax (x) e = Equal (x, x) f = Cast <to=1> (e) z = ReduceSum (f) }"
    done = cli(
        saved(parse(text), tmp_path),
        "--fp16",
        "--fix",
        *flags_for(["x:1", "x:2", f"x:{most}"]),
        cwd=tmp_path,
        env=ENGINE,
    )
    fix = report(tmp_path / "net-reduced")["fix"]
    assert (done.returncode, fix["engine_points"]) == (status, ["opt", "min", *([] if status else ["max"])])
    assert fix["cost"]["seconds"]["after"]["how"] == "engine"
    assert fix["comparison"].startswith("at max") == bool(status)


def test_the_engine_that_confirms_a_fix_is_the_one_that_is_run(tmp_path):
    text = "g (float[n] x) => (float[n] y, float[n] z) { y = Hardmax (x) z = Neg (x) }"
    words = [saved(parse(text), tmp_path), *flags_for(["x:1", "x:2", "x:8"]), "--fix"]
    cli(*words, cwd=tmp_path, env={**ENGINE, "STANDIN_BUILT": str(tmp_path / "built")})
    assert report(tmp_path / "net-reduced")["fix"]["engine_points"] == ["opt", "min", "max"]
    assert (tmp_path / "built").read_text().splitlines().count("y z") == 2  # by the search, and from the saved file


def test_a_fix_says_why_its_engine_was_not_compared(tmp_path):
    text = "g (float[3,4] x) => (float[3,4] y, float[3,4] z) { y = Hardmax (x) z = RandomNormalLike (x) }"
    done = cli(saved(parse(text), tmp_path), "--fix", cwd=tmp_path, env=ENGINE)
    assert done.returncode == 0 and "because its RandomNormalLike node gives other numbers" in " ".join(
        done.stdout.split()
    )
    assert "RandomNormalLike" in report(tmp_path / "net-reduced")["fix"]["not_compared"]


def test_a_fix_that_runs_wrongly_is_not_called_one(tmp_path):
    text = "g (float[3,4] x) => (float[3,4] y, float[3,4] z) { y = Hardmax (x) z = Mul (x, x) }"
    done = cli(
        prepared(tmp_path, text, {"x": LARGE["x"]}), "--fp16", "--inputs", "real.npz", "--fix", cwd=tmp_path, env=ENGINE
    )
    assert done.returncode == 4 and "builds, but runs wrongly" in done.stdout
    assert [path.parent.name for path in (tmp_path / "net-reduced").glob("*/model.onnx")] == ["unchecked"]


CHECK = """
import sys, numpy
model, values = open(sys.argv[1], "rb").read(), dict(numpy.load(sys.argv[2]))
assert all(name.encode() in model for name in values)
if b"Div" in model and all((abs(array) > 1).all() for array in values.values()):
    sys.exit("the quotient is wrong")
"""


def test_a_program_gets_the_values_of_each_candidate(tmp_path):
    text = "g (int32[1] a) => (int32[1] y) { n = Neg (a) y = Div (n, n) }"
    model, program = prepared(tmp_path, text, {"a": INTEGERS["b"][:1]}), script(tmp_path / "check.py", CHECK)
    done = cli(model, "--compare", "--inputs", "real.npz", "--", program, "{}", "{inputs}", cwd=tmp_path)
    assert result_of(done, tmp_path)[0] == ["Div"]


def test_a_program_that_fails_on_any_values_is_not_reduced(tmp_path):
    model, program = saved(chain(2, dims=(2, 4)), tmp_path), script(tmp_path / "check.py", "raise SystemExit('wrong')")
    done = cli(model, "--compare", "--", program, "{}", "{inputs}", cwd=tmp_path)
    assert done.returncode == 2 and "the model is not the cause" in done.stderr


def test_polygraphy_runs_each_candidate_on_its_own_values(tmp_path):
    """`--pluginref` is a second real runner that needs no GPU."""
    saved(parse("g (float[2,4] x) => (float[2,4] y) { y = Relu (x) }"), tmp_path)
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "if sys.argv[0].endswith('polygraphy') or 'polygraphy' in ' '.join(sys.orig_argv[:2]):\n"
        "    from polygraphy.backend.pluginref import references\n"
        "    references.register('Relu')(lambda attrs, x: [x + 1])\n"
    )
    polygraphy = os.path.join(os.path.dirname(sys.executable), "polygraphy")
    command = [polygraphy, "run", "net.onnx", "--pluginref", "--onnxrt", "--atol", "0.01", "--val-range", "[5,6]"]
    done = cli("--compare", "--", *command, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})
    kinds, said = result_of(done, tmp_path)
    assert (kinds, said["comparison"]["atol"]) == (["Relu"], 0.01) and 5 <= said["comparison"]["original"]["expected"][
        0
    ] <= 6


def test_trtexec_gets_raw_inputs_and_exports_its_outputs(tmp_path):
    model = prepared(tmp_path, "g (float[N,4] x) => (float[N,4] y) { y = Mul (x, x) }", {"x": LARGE["x"]})
    trtexec = script(tmp_path / "trtexec", (STANDINS / "engine" / "trtexec.py").read_text())
    command = [trtexec, f"--onnx={model}", "--fp16", "--skipInference"]
    done = cli("--compare", "--inputs", "real.npz", "--", *command, cwd=tmp_path, env=ENGINE)
    kinds, said = result_of(done, tmp_path)
    assert (kinds, said["signature"]["kind"]) == (["Mul"], "non-finite")
    assert said["comparison"]["cure"] == "in FP32, without `--fp16`"


ODD = """g (float[2,4] x, double[2] d, int64[2] n) => (uint8[2,4] u, int64[2,M] where, double[2] e, int64[2] m) {
    u = Cast <to = 2> (x) where = NonZero (x) e = Neg (d) m = Neg (n) }"""


@pytest.mark.parametrize("release", ["8.2.1", "10.4.0", "10.16.0"])
def test_a_healthy_model_is_right_however_trtexec_binds_and_prints_it(tmp_path, release):
    """The bytes are those of a comma, a quote, a line's end and a bracket."""
    values = {"x": np.float32([[0, 44, 34, 10], [93, 0, 32, 200]]), "d": np.float64([3, -4]), "n": np.int64([5, -6])}
    model = prepared(tmp_path, ODD, values)
    trtexec = script(tmp_path / "trtexec", (STANDINS / "engine" / "trtexec.py").read_text())
    env = {**ENGINE, "STANDIN_TRTEXEC": release}
    done = cli("--compare", "--inputs", "real.npz", "--", trtexec, f"--onnx={model}", cwd=tmp_path, env=env)
    assert done.returncode == 1 and "net.onnx is right" in done.stderr, done.stdout + done.stderr


def test_outputs_that_cannot_be_read_are_not_the_model_s_failure(tmp_path):
    model = prepared(tmp_path, "g (float[3,4] x) => (float[3,4] y) { y = Neg (x) }", {"x": LARGE["x"]})
    source = (STANDINS / "engine" / "trtexec.py").read_text().replace("{remark}{values}", "surprise")
    done = cli("--compare", "--", script(tmp_path / "trtexec", source), f"--onnx={model}", cwd=tmp_path, env=ENGINE)
    assert done.returncode == 3 and "what trtexec exported cannot be read" in done.stderr


def test_trtexec_that_halves_a_shape_tensor_is_refused(tmp_path):
    model = prepared(tmp_path, OVERFLOWING, LARGE)
    trtexec = script(tmp_path / "trtexec", (STANDINS / "engine" / "trtexec.py").read_text())
    done = cli("--compare", "--inputs", "real.npz", "--", trtexec, f"--onnx={model}", cwd=tmp_path, env=ENGINE)
    assert done.returncode == 2 and "half the bytes of the int64 shape tensor shape" in done.stderr
