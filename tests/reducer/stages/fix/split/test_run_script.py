"""run.py, as its reader would use it. TensorRT-RTX builds its engines, and the stand-in runs them."""

import os
import subprocess
import sys

import numpy as np
import pytest

import reducer
from reducer.stages.fix import stage
from tests.reducer.rewrites.support import run
from tests.reducer.stages.fix.split.support import assert_folder_agrees, entries, noise, with_weights
from tests.support import STANDINS, WITHOUT_RULES, flags_for, parse, report, saved, script

pytestmark = pytest.mark.slow

# A trtexec of another release than the Python API builds everything itself.
ENGINE = {"PYTHONPATH": str(STANDINS / "engine"), "STANDIN_TRTEXEC": "10.12.0"}
FLAGS = flags_for(["x:1x8", "x:400x8", "x:450x8"])
# A shape tensor and a scalar cross, too.
PICKING = """g (float[n, 8] x) => (float[?, 8] y) <int64[1] first = {0}> {
    twice = Concat<axis = 0>(x, x)  [one] a = MatMul(twice, v)  s = Shape(a)  peak = ReduceMax<keepdims = 0>(a)
    sum = ReduceSum(a, first)  [pick] b = Hardmax(sum)  [two] c = MatMul(b, w)  d = Mul(c, peak)  y = Expand(d, s) }"""
# The squares overflow in float16, which no build shows.
OVERFLOWING = """g (float[n, 8] x) => (float[n, 8] y) <float large = {3000}, float two = {2}> {
    [pick] h = Hardmax(x)  a = MatMul(h, v)  b = Mul(a, large)  [square] s = Pow(b, two)  [root] r = Sqrt(s)  y = Div(r, large) }"""


def python(*words, cwd, env=None):
    environment = {**os.environ, **(env or {})}
    return subprocess.run([sys.executable, *map(str, words)], cwd=cwd, env=environment, capture_output=True, text=True)


def split_without_rules(folder, *words):
    done = python(WITHOUT_RULES, "--fix", "--allow", "split", "-o", "out", *words, cwd=folder, env=ENGINE)
    assert done.returncode == 0, done.stdout + done.stderr
    return report(folder / "out")["fix"]["split"]


def outputs_of(folder, feed, env=ENGINE):
    np.savez(folder / "in.npz", **feed)
    done = python(folder / "out" / "split" / "run.py", "in.npz", "out.npz", cwd=folder, env=env)
    assert done.returncode == 0 and "DeprecationWarning" not in done.stderr, done.stdout + done.stderr
    return list(np.load(folder / "out.npz").values())


def test_the_real_builder_takes_each_part_from_run_py(tmp_path, monkeypatch):
    monkeypatch.setattr(stage, "RULES", ())
    model = with_weights(
        """g (float[n, 8] x) => (float[n, 8] y) { a = MatMul(x, v)  [draw] at = Multinomial<sample_size = 8, seed = 1.0>(a)
            b = Cast<to = 1>(at)  y = MatMul(b, w) }""",
        v=(8, 8),
        w=(8, 8),
    )
    result = reducer.reduce(model, flags=FLAGS, fix=True)
    assert [one["runs_in"] for one in entries(result.split)] == ["tensorrt", "onnxruntime", "tensorrt"]
    assert result.report["fix"]["split"]["provider_option"] == "nv_op_types_to_exclude=Multinomial"
    assert_folder_agrees(model, result.split, {"x": noise(3, 8)})
    built = "import json, run; print(*(len(run.build(x)) > 0 for x in json.load(open('parts.json'))['parts'][::2]))"
    assert python("-c", built, cwd=result.split).stdout.split()[-2:] == ["True", "True"]


@pytest.mark.parametrize("builder", ["api", "trtexec"])
def test_it_runs_the_parts_and_builds_each_engine_once(tmp_path, builder):
    model, feed = with_weights(PICKING, v=(8, 8), w=(8, 8)), {"x": noise(7, 8)}
    path = saved(model, tmp_path)
    trtexec = script(
        tmp_path / "trtexec",
        f"import runpy; runpy.run_path({str(STANDINS / 'engine' / 'trtexec.py')!r}, run_name='__main__')",
    )
    split = split_without_rules(tmp_path, *([path] if builder == "api" else ["--", trtexec, f"--onnx={path}"]), *FLAGS)
    assert split["engine_points"] == ["opt", "min", "max"]
    assert entries(tmp_path / "out" / "split")[-1]["shape_values"] == {
        "a/shape": {"min": [2, 8], "opt": [800, 8], "max": [900, 8]}
    }
    np.testing.assert_allclose(outputs_of(tmp_path, feed), run(model, feed), rtol=1e-4)
    plans = {plan: plan.stat().st_mtime_ns for plan in (tmp_path / "out" / "split").glob("*.plan")}
    assert "One run takes" in python(tmp_path / "out" / "split" / "run.py", cwd=tmp_path, env=ENGINE).stdout
    assert len(plans) == 2 and all(plan.stat().st_mtime_ns == made for plan, made in plans.items())


def test_each_engine_gets_its_own_flags(tmp_path):
    model, feed = with_weights(PICKING, v=(8, 8), w=(8, 8)), {"x": np.eye(2, 8, dtype=np.float32)}
    flags = ["--fp16", "--precisionConstraints=obey", "--layerPrecisions=two:fp32"]
    split = split_without_rules(tmp_path, saved(model, tmp_path), *FLAGS, *flags)
    commands = [part["command"] for part in split["parts"] if part["command"]]
    assert [[flag in command for flag in flags] for command in commands] == [[True, True, False], [True, True, True]]
    (found,), (exact,) = outputs_of(tmp_path, feed), run(model, feed)
    assert 0 < np.abs(found - exact).max() < 1e-2  # it has rounded to float16


def test_engines_that_build_and_run_wrongly_lose_further_nodes(tmp_path):
    model = with_weights(OVERFLOWING, v=(8, 8))
    split, feed = split_without_rules(tmp_path, saved(model, tmp_path), *FLAGS, "--fp16"), {"x": noise(9, 8)}
    assert [one["nodes"] for one in split["reasons"] if one["kind"] == "outside"] == [["pick"], ["square"]]
    np.testing.assert_allclose(outputs_of(tmp_path, feed), run(model, feed), atol=1e-2)


def test_with_onnxruntime_for_a_builder_it_runs_sessions(tmp_path):
    """The bug is real: its optimizer turns (1 / a) * b into b / a for integers too."""
    model = parse(
        "g (int32[4] a, int32[4] b) => (int32[4] y) <int32 one = {1}> { t = Div(one, a)  p = Mul(t, b)  y = Abs(p) }"
    )
    feed = {"a": np.array([2, 3, 4, 5], np.int32), "b": np.array([80, 95, 70, 65], np.int32)}
    np.savez(tmp_path / "real.npz", **feed)
    split_without_rules(
        tmp_path, saved(model, tmp_path), "--builder", "onnxruntime", "--compare", "--inputs", "real.npz"
    )
    assert outputs_of(tmp_path, feed, env={})[0].tolist() == [0, 0, 0, 0]


def test_the_script_for_a_program_of_the_users_runs_too(tmp_path):
    model, feed = with_weights(PICKING, v=(8, 8), w=(8, 8)), {"x": noise(2, 8)}
    program = script(
        tmp_path / "build", "import sys\nif b'Hardmax' in open(sys.argv[1], 'rb').read(): sys.exit('[E] no')"
    )
    assert not split_without_rules(tmp_path, saved(model, tmp_path), *FLAGS, "--", program, "{}")["has_settings"]
    np.testing.assert_allclose(outputs_of(tmp_path, feed), run(model, feed), rtol=1e-4)


def test_names_stay_text(tmp_path):
    model = with_weights(PICKING, v=(8, 8), w=(8, 8))
    odd = 'b"; import os\n$(rm)'
    for node in model.graph.node:
        node.input[:], node.output[:] = (
            [odd if name == "b" else name for name in names] for names in (node.input, node.output)
        )
    split_without_rules(tmp_path, saved(model, tmp_path), *FLAGS)
    feed = {"x": noise(2, 8)}
    np.testing.assert_allclose(outputs_of(tmp_path, feed), run(model, feed), rtol=1e-4)


def test_a_fix_whose_engine_is_wrong_gives_way_to_a_split(tmp_path):
    model = with_weights(OVERFLOWING, v=(8, 8))
    words = ["-m", "reducer", saved(model, tmp_path), *FLAGS, "--fp16", "--fix", "-o", "out"]
    done = python(*words, cwd=tmp_path, env=ENGINE)
    assert done.returncode == 4 and "Not called a fix" in done.stdout, done.stdout + done.stderr
    split = report(tmp_path / "out")["fix"]["split"]
    assert (split["is_checked"], split["changes"][0]["rule"]) == (True, "hardmax")
    feed = {"x": noise(9, 8)}
    np.testing.assert_allclose(outputs_of(tmp_path, feed), run(model, feed), atol=1e-2)


@pytest.mark.parametrize("start", [("-m", "reducer"), (WITHOUT_RULES,)])
def test_the_rounding_of_tf32_refuses_neither_a_fix_nor_a_split(tmp_path, start):
    """Some sums nearly cancel, so their errors pass the tolerance, though they are small beside the other sums."""
    model = with_weights(
        """g (float[n, 8] x) => (float[n, 8] y) <float large = {1000}> {
            h = Hardmax(x)  a = Add(h, x)  b = Mul(a, large)  y = MatMul(b, v) }""",
        v=(8, 8),
    )
    words = [*start, saved(model, tmp_path), *FLAGS, "--fix", "--allow=split", "-o", "out"]
    done = python(*words, cwd=tmp_path, env=ENGINE | {"STANDIN_TF32": "1"})
    assert done.returncode == 0 and "with `--noTF32`; TF32's rounding" in done.stdout, done.stdout + done.stderr


def test_a_fix_that_is_far_off_with_tf32_comes_with_the_flag(tmp_path):
    model = with_weights(
        """g (float[n, 8] x) => (float[n, 8] y) <float large = {1000}> {
            h = Hardmax(x)  a = Add(h, x)  b = Mul(a, large)  c = MatMul(b, v)  y = Sin(c) }""",
        v=(8, 8),
    )
    words = ["-m", "reducer", saved(model, tmp_path), *FLAGS, "--fix", "-o", "out"]
    done = python(*words, cwd=tmp_path, env=ENGINE | {"STANDIN_TF32": "1"})
    assert done.returncode == 0 and "Without that flag it is wrong" in done.stdout, done.stdout + done.stderr
    fix = report(tmp_path / "out")["fix"]
    assert (fix["status"], fix["flags"], fix["engine_points"]) == ("fixed", ["--noTF32"], ["opt", "min", "max"])


@pytest.mark.parametrize("start", [("-m", "reducer"), (WITHOUT_RULES,)])
def test_a_fix_or_a_split_that_builds_only_at_times_says_so(tmp_path, start):
    model = with_weights("g (float[2, 8] x) => (float[2, 8] y) { h = Hardmax(x)  y = MatMul(h, v) }", v=(8, 8))
    words = [*start, saved(model, tmp_path), "--fix", "--allow=split", "-o", "out"]
    steady = python(*words, cwd=tmp_path, env=ENGINE)
    assert steady.returncode == 0 and "every time" not in steady.stdout
    flaky = python(*words, cwd=tmp_path, env=ENGINE | {"STANDIN_FLAKY": str(tmp_path / "builds")})
    assert flaky.returncode == 0 and "It did not build every time" in flaky.stdout, flaky.stdout + flaky.stderr
    fix = report(tmp_path / "out")["fix"]
    assert "OutOfMemory" in (fix["split"] or fix)["retried"][0]
