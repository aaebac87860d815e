"""A wrong result gets the whole search of `--fix`: every rule, chains, `-j`, and undoing by groups."""

import numpy as np
import onnxruntime
import pytest

import reducer
from tests.reducer.rewrites.support import run
from tests.reducer.stages.compare.support import faulty
from tests.support import operators, parse

pytestmark = pytest.mark.slow

FEED = {"x": np.float32([[-3, 0.5, 2], [4, -1, 0.25]])}


def rules_of(result):
    return [(change["rule"], *change["nodes"]) for change in result.report["fix"]["changes"]]


def test_a_wrong_kernel_is_cured_by_the_rule_for_its_operator():
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { a = Neg(x)  [soft] b = Softplus(a)  y = Sqrt(b) }")
    runtime = faulty(Softplus=np.exp)
    result = reducer.reduce(model, oracle=runtime, compare=True, inputs=FEED, fix=True)
    assert rules_of(result) == [("softplus", "soft")] and result.report["fix"]["check"]["verdict"] == "same"
    np.testing.assert_allclose(runtime(result.fixed, FEED), run(model, FEED), rtol=1e-5)


@pytest.mark.parametrize("jobs", [1, 3])
def test_two_wrong_kernels_are_cured_by_a_chain(jobs):
    model = parse(
        "g (float[2, 3] x) => (float[2, 3] y, float[2, 3] z) { [soft] y = Softplus(x)  [pick] z = Hardmax(x) }"
    )
    runtime = faulty(Softplus=np.exp, Hardmax=np.zeros_like)
    result = reducer.reduce(model, oracle=runtime, compare=True, inputs=FEED, fix=True, jobs=jobs)
    assert sorted(rules_of(result)) == [("hardmax", "pick"), ("softplus", "soft")]
    np.testing.assert_allclose(runtime(result.fixed, FEED), run(model, FEED), rtol=1e-5)


def test_a_rewrite_that_does_not_build_is_no_cure():
    def runtime(model, inputs):
        if "ArgMax" in operators(model):
            raise RuntimeError("[E] cannot build ArgMax")
        return faulty(Hardmax=np.zeros_like)(model, inputs)

    model = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Hardmax(x) }")
    result = reducer.reduce(model, oracle=runtime, compare=True, inputs=FEED, fix=True)
    assert result.fixed is None and result.report["fix"]["tried"][0]["outcome"].startswith("another failure")


def test_forty_wrong_fusions_cost_few_runs():
    """onnxruntime's own bug: it turns (1 / a) * b into b / a for integers too."""
    blocks = "".join(f"a{at} = Add(a, k{at})  t{at} = Div(one, a{at})  p{at} = Mul(t{at}, b)\n" for at in range(40))
    constants = ", ".join(f"int64 k{at} = {{{at}}}" for at in range(40))
    joined = f"y = Concat<axis=0>({', '.join(f'p{at}' for at in range(40))})"
    model = parse(
        f"g (int64[2] a, int64[2] b) => (int64[80] y) <int64 one = {{1}}, {constants}> {{ {blocks} {joined} }}"
    )
    feed = {"a": np.array([7, 8]), "b": np.array([90000, 70000])}
    result = reducer.reduce(model, builder="onnxruntime", compare=True, inputs=feed, fix=True)
    assert result.report["fix"]["builds"] <= 10
    assert not onnxruntime.InferenceSession(result.fixed.SerializeToString()).run(None, feed)[0].any()
