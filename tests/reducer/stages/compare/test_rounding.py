"""Healthy models that amplify their rounding. They are no bug of the builder, and must hide none."""

import numpy as np
import onnx
import pytest

from tests.support import STANDINS, cli, operators, parse, report, saved

pytestmark = pytest.mark.slow

TF32 = {"PYTHONPATH": str(STANDINS / "engine"), "STANDIN_TF32": "1"}
AMPLIFIES = "the model amplifies its rounding, in onnxruntime too"


def amplifier(depth):
    """Each layer multiplies the error before it, and none is wrong by itself."""
    layers = " ".join(
        f"m{at} = MatMul (t{at}, w)  a{at} = Div (m{at}, three)  b{at} = Neg (a{at})  c{at} = Neg (b{at})  "
        f"t{at + 1} = Sin (c{at})"
        for at in range(depth)
    )
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    stored = f"float[4,4] w = {{{', '.join(f'{6 * value:f}' for value in rotation.flat)}}}, float three = {{3}}"
    return f"g (float[N,4] x) => (float[N,4] y) <{stored}> {{ t0 = Sin (x)  {layers}  y = Cos (t{depth}) }}"


def compared(folder, depth, *words, env=None):
    np.savez(folder / "real.npz", x=np.random.default_rng(1).normal(size=(16, 4)).astype(np.float32))
    model = saved(parse(amplifier(depth), 13), folder)
    done = cli(model, "--compare", "--inputs", "real.npz", *words, cwd=folder, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout, report(folder / "net-reduced")


def test_rounding_that_builds_up_is_reduced_to_a_part_that_adds_to_it(tmp_path):
    """With `--noTF32` it is still twice the tolerance off, by the rounding of float32."""
    _, said = compared(tmp_path, 48, env=TF32)
    assert (said["repro"], said["blame"]["on"]) == ("it showed this failure", "unsupported")
    assert said["nodes"] <= 8 and said["builds"] < 60 and said["comparison"]["cure"] == "with `--noTF32`"
    assert said["comparison"]["rtol"] <= said["comparison"]["builds_up_beyond"]["rtol"] == 0.01


def test_rounding_that_no_precision_cures_is_no_bug(tmp_path):
    printed, said = compared(tmp_path, 72, env=TF32)
    assert said["nodes"] <= 8 and not said["comparison"]["cure"]
    assert f"{AMPLIFIES}\n" in printed and "Next: Judge it by your task's own measure" in printed


def test_the_rounding_of_float32_is_no_bug_of_onnxruntime(tmp_path):
    """It fuses the product with the division, and then rounds otherwise."""
    printed, said = compared(tmp_path, 48, "--builder", "onnxruntime")
    assert said["nodes"] <= 8 and said["blame"]["on"] == "unsupported" and AMPLIFIES in printed


def test_a_bug_behind_larger_rounding_is_found(tmp_path):
    printed, said = compared(tmp_path, 32, env={**TF32, "STANDIN_WRONG": "Cos"})
    assert "rounding hides another error" in printed and said["blame"]["on"] == "builder"
    assert operators(onnx.load(tmp_path / "net-reduced" / "model.onnx")) == ["Cos"]
