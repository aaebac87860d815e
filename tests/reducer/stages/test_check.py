"""`reduce check`, from end to end."""

import json

import numpy as np
import onnx
import pytest

import reducer
from tests.support import PROFILE, cli, failing_model, flags_for, parse, saved, script

pytestmark = pytest.mark.slow
ROWS = flags_for(["x:1x4", "x:4x4", "x:8x4"])
NUMBERS = "float two = {2}, float huge = {1000}, int64[1] one = {1}"


def model(nodes, result="float[n, 4]", given="float[n, 4] x"):
    return parse(f"g ({given}) => ({result} y) <{NUMBERS}> {{ {nodes} }}")


def judged(original, other, flags=ROWS, **options):
    """With a builder that takes anything."""
    return reducer.check(original, other, flags=flags, oracle=lambda _: None, **options).report["check"]


def test_the_command_passes_a_fix_and_fails_the_original(tmp_path):
    original = saved(failing_model(), tmp_path)
    mine = saved(reducer.reduce(original, flags=PROFILE, fix=True).fixed, tmp_path, "mine.onnx")
    done = cli("check", original, mine, *PROFILE, cwd=tmp_path)
    assert done.returncode == 0 and "Passed: " in done.stdout and "memory at max: before" in done.stdout, done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine.onnx", "net.onnx"]

    done = cli("check", original, original, *PROFILE, "--json", cwd=tmp_path)
    said = json.loads(done.stdout)
    assert (done.returncode, said["builds"], said["check"]["verdict"]) == (1, False, "same")
    assert "build time constant" in said["failure"]["message"]


def test_one_model_is_a_mistake(tmp_path):
    done = cli("check", saved(failing_model(), tmp_path), cwd=tmp_path)
    assert done.returncode == 2 and "needs two models" in done.stderr


def test_a_pasted_command_builds_the_other_model(tmp_path):
    build = script(
        tmp_path / "build", "import sys\nif b'Mul' in open(sys.argv[1], 'rb').read(): sys.exit('[E] no products')"
    )
    original, mine = (
        saved(model(nodes), tmp_path, name)
        for nodes, name in (("y = Mul(x, two)", "a.onnx"), ("y = Add(x, x)", "b.onnx"))
    )
    result = reducer.check(original, mine, flags=ROWS, command=[build, original])
    assert result and result.passed and "Passed" in result._repr_html_()
    assert not reducer.check(mine, original, flags=ROWS, command=[build, mine])


@pytest.mark.parametrize(
    ("other", "why"),
    [
        (model("y = Neg(z)", given="float[n, 4] z"), "it lacks the input `x`, and has `z`"),
        (model("y = Add(x, z)", given="float[n, 4] x, float z"), "it has the further input `z`"),
        (model("y = Cast<to=10>(x)", "float16[n, 4]"), "its output `y` is float16, and not float32"),
    ],
)
def test_the_inputs_and_outputs_must_be_the_same(other, why):
    assert judged(model("y = Neg(x)"), other)["why"] == why


def test_an_input_with_a_default_must_stay_and_count():
    both = "float[n, 4] x, float two"
    original = model("y = Mul(x, two)", given=both)
    assert "has a default value" in judged(original, model("y = Mul(x, two)"))["why"]
    assert judged(original, model("y = Add(x, x)", given=both))["verdict"] == "differs"


@pytest.mark.parametrize(
    ("original", "other", "verdict"),
    [
        (
            "h = Tanh(x)  y = Hardmax(h)",
            "h = Tanh(x)  m = ReduceMax(h, one)  e = Equal(h, m)  y = Cast<to=1>(e)",
            "differs",
        ),
        ("y = Softplus(x)", "e = Exp(x)  o = Div(two, two)  s = Add(e, o)  y = Log(s)", "differs"),
        ("h = Relu(x)  y = Abs(h)", "h = Relu(x)  y = Identity(h)", "same"),
        ("h = Mul(x, two)  y = Neg(h)", "h = Neg(x)  y = Mul(h, two)", "same"),
    ],
    ids=["wrong on ties", "overflows", "relies on what comes before", "one name for two tensors"],
)
def test_a_change_by_hand(original, other, verdict):
    assert judged(model(original), model(other))["verdict"] == verdict


def test_the_users_values_weaken_nothing():
    assert (
        judged(model("y = Relu(x)"), model("y = Identity(x)"), inputs={"x": np.ones((2, 4), np.float32)})["verdict"]
        == "differs"
    )


def branching(rare, condition="c"):
    return model(f"""m = ReduceMax<keepdims=0>(x)  n = Neg(m)  r = Add(m, n)  {condition} = Greater(r, huge)
        y = If({condition}) <then_branch = t () => (float[n, 4] a) {{ a = {rare} }}, else_branch = e () => (float[n, 4] b) {{ b = Abs(x) }}>""")


def test_a_branch_that_no_input_takes_is_driven_or_else_unchecked():
    assert judged(branching("Mul(x, two)"), branching("Neg(x)"))["verdict"] == "differs"
    assert judged(branching("Mul(x, two)"), branching("Add(x, x)"))["forced_ifs"] == 1
    found = judged(branching("Mul(x, two)"), branching("Neg(x)", "renamed"))
    assert found["verdict"] == "unchecked" and "no run made the condition c true" in found["why"]


def test_token_ids_fit_their_table_and_reach_its_end():
    def lookup(last):
        return model(
            f"w = Constant<value = float[40] {{{'1, ' * 39}{last}}}>()  y = Gather(w, x)", given="int64[n, 4] x"
        )

    assert judged(lookup(5), lookup(6))["verdict"] == "differs"


def test_height_and_width_are_told_apart():
    size = "s = Shape(x)  at = Constant<value = int64 {{{}}}>()  y = Gather(s, at)"
    height, width = (model(size.format(axis), "int64", "float[h, w] x") for axis in (0, 1))
    assert judged(height, width, flags_for(["x:2x2", "x:4x4", "x:8x8"]))["verdict"] == "differs"


@pytest.mark.parametrize(("factor", "verdict"), [(2, "same"), (3, "differs")])
def test_each_model_keeps_its_own_external_data(tmp_path, factor, verdict):
    def stored(number, folder):
        one = model("r = ReduceMean<keepdims=0>(w)  y = Mul(x, r)")
        one.graph.initializer.append(onnx.numpy_helper.from_array(np.full(999, number, np.float32), "w"))
        (tmp_path / folder).mkdir()
        onnx.save(one, tmp_path / folder / "model.onnx", save_as_external_data=True, location="model.onnx.data")
        return tmp_path / folder / "model.onnx"

    assert judged(stored(2, "a"), stored(factor, "b"))["verdict"] == verdict
