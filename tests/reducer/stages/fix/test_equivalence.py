from contextlib import closing
from dataclasses import replace

import numpy as np
import onnx
import pytest

from oracles.profile import Profile, Range
from reducer.graph.case import Case
from reducer.graph.generating import points
from reducer.graph.weights import Store
from reducer.runner.journal import Journal
from reducer.runner.reference import HostedReference
from reducer.stages.fix.equivalence.check import compare
from reducer.stages.fix.equivalence.question import Question
from tests.support import parse

SHAPES = {"x": Range((1, 4), (4, 4), (8, 4))}


@pytest.fixture
def check(reference):
    def run(original, fixed, shapes=SHAPES, reference=reference, **settings):
        question = Question(Case(original), Case(fixed), tuple(points(Case(original), Profile(shapes))))
        return compare(replace(question, **settings), reference)

    return run


def model(nodes, result="float[n, 4]", given="float[n, 4]"):
    return parse(
        f"g ({given} x) => ({result} y) <float two = {{2}}, float huge = {{1000}}, int64 zero = {{0}}> {{ {nodes} }}"
    )


DOUBLED = model("y = Mul(x, two)")


@pytest.mark.slow
def test_the_same_function_passes_at_every_point(check):
    found = check(DOUBLED, model("y = Add(x, x)"))
    assert (found.verdict, found.largest_difference, found.runtimes) == ("same", 0, ("onnxruntime",))
    assert found.points == ("min", "min+1", "opt", "opt+1", "max")


def test_an_argmax_does_not_hide_a_wrong_tensor(check):
    original, wrong = (
        model(f"t = {step}  y = ArgMax<axis=1>(t)", "int64[n, 1]") for step in ("Mul(x, two)", "Identity(x)")
    )
    assert check(original, wrong).why == "at the profile's min point, t differs by 0.5 of its magnitude"


def test_a_masks_huge_values_do_not_hide_an_error(check):
    masked = "m = Constant<value = float[4] {{0, 0, 0, -3e38}}>()  t = {}  y = Add(t, m)"
    assert (
        check(
            model(masked.format("Neg(x)")), model(masked.format("Abs(x)").replace("t ", "u ").replace("(t", "(u"))
        ).verdict
        == "differs"
    )


@pytest.mark.slow
def test_a_branch_that_the_inputs_never_take_is_driven(check):
    def branching(rare):
        return model(
            f"""m = ReduceMax<keepdims=0>(x)  c = Greater(m, huge)
            y = If(c) <then_branch = t () => (float[n, 4] a) {{ a = {rare} }}, else_branch = e () => (float[n, 4] b) {{ b = Abs(x) }}>"""
        )

    assert check(branching("Mul(x, two)"), branching("Neg(x)")).verdict == "differs"
    assert check(branching("Mul(x, two)"), branching("Add(x, x)")).forced_ifs == 1


def test_a_model_that_fails_between_the_points_differs(check):
    fussy = model("s = Constant<value = int64[1] {0}>()  q = Squeeze(x, s)  r = Unsqueeze(q, s)  y = Mul(r, two)")
    assert "min+1 point the original runs and it does not" in check(DOUBLED, fussy).why
    assert check(DOUBLED, fussy, feeds=({"x": np.ones((1, 4), np.float32)},)).verdict == "differs"


def test_the_users_values_decide_when_given(check):
    positive = {"x": np.ones((2, 4), np.float32)}
    original, fixed = model("y = Relu(x)"), model("y = Identity(x)")
    assert check(original, fixed, feeds=(positive,)).points == ("given",)
    assert check(original, fixed, feeds=(positive, {"x": -positive["x"]})).why.startswith("on your inputs, y differs")


def test_token_ids_fit_their_table_and_reach_its_end(check):
    def lookup(last):
        return model(f"w = Constant<value = float[40] {{{'1, ' * 39}{last}}}>()  y = Gather(w, x)", given="int64[n, 4]")

    assert check(lookup(5), lookup(5)).runs == 14
    assert check(lookup(5), lookup(6)).verdict == "differs"


@pytest.mark.slow
def test_random_draws_are_the_same_on_both_sides(check):
    noisy = "r = RandomNormalLike(x)  y = {}"
    assert check(model(noisy.format("Mul(r, two)")), model(noisy.format("Add(r, r)"))).verdict == "same"
    assert check(model(noisy.format("Mul(r, two)")), model(noisy.format("Neg(r)"))).verdict == "differs"


@pytest.mark.slow
def test_the_reference_serves_where_onnxruntime_has_no_kernel(check):
    original, fixed = (
        model(step, "bfloat16[n, 4]", "bfloat16[n, 4]") for step in ("y = Abs(x)", "m = Neg(x)  y = Max(x, m)")
    )
    found = check(original, fixed)
    assert (found.verdict, found.runtimes) == ("same", ("onnx.reference",))


def test_what_nothing_can_run_is_unchecked(check):
    plugin = model("y = Secret(x)")
    found = check(plugin, plugin)
    assert found.verdict == "unchecked" and "Secret" in found.why


@pytest.mark.slow
def test_external_data_is_read_in_place(check, tmp_path):
    def stored(step, name):
        one = model(f"y = {step}")
        one.graph.initializer.append(onnx.numpy_helper.from_array(np.full(4, 2, np.float32), "w"))
        onnx.save(one, tmp_path / name, save_as_external_data=True, size_threshold=0, location=f"{name}.bin")
        return onnx.load(tmp_path / name, load_external_data=False)

    with closing(HostedReference(1, Store(tmp_path), Journal(tmp_path / "journal", ""))) as reference:
        found = check(stored("Mul(x, w)", "a"), stored("Mul(w, x)", "b"), reference=reference)
    assert (found.verdict, found.runtimes) == ("same", ("onnxruntime",))


def test_height_and_width_are_told_apart(check):
    size = "s = Shape(x)  at{0} = Constant<value = int64 {{{0}}}>()  y = Gather(s, at{0})"
    height, width = (model(size.format(axis), "int64", "float[h, w]") for axis in (0, 1))
    assert "uneven point" in check(height, width, {"x": Range((2, 2), (4, 4), (8, 8))}).why
