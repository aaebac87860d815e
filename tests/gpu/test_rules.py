"""What each rule writes, as an engine of classic TensorRT 8.6. One builder lives for all of them."""

import subprocess

import numpy as np
import onnx
import pytest
from onnx.shape_inference import infer_shapes

from oracles.targets.failures import failures_of
from reducer.rewrites.rules import draws
from reducer.rewrites.rules.int8 import with_flag
from reducer.stages.compare.inputs import tolerance_for, why_not_comparable, with_each
from reducer.stages.fix.engine_runs import how_it_compares
from tests.reducer.rewrites.differential import NODE_RULES, instances
from tests.reducer.rewrites.support import single, whole
from tests.reducer.stages.fix.support import fixed_by
from tests.support import case_of, loaded_runner, saved

pytestmark = [pytest.mark.gpu, pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
RUN_TWICE = """import numpy
from polygraphy.backend.trt import EngineFromNetwork, NetworkFromOnnxPath, TrtRunner
with TrtRunner(EngineFromNetwork(NetworkFromOnnxPath("net.onnx"))) as runner:
    numpy.save("out.npy", [runner.infer(dict(numpy.load("in.npz")))["y0"][0].copy() for _ in range(2)])"""


@pytest.fixture(scope="module")
def runner(python, tmp_path_factory):
    with loaded_runner(tmp_path_factory.mktemp("runner")) as runner:
        yield runner


def case_for(rule, model, profile, feed, runner):
    variant = fixed_by(rule, model, profile, release="8.6")
    case = case_of(infer_shapes(whole(variant.case)), profile, flags=with_flag(variant.analysis, ()).flags)
    return next(with_each(case, [feed], tolerance_for(case, runner)))


@pytest.mark.parametrize("name", NODE_RULES)
def test_a_replacement_runs_rightly_if_it_builds(name, runner):
    if name == "log1p-expm1" and not onnx.defs.has("Log1p"):
        pytest.skip("this onnx predates the operator")
    ((instance, _),) = instances(NODE_RULES[name], 1)
    case = case_for(NODE_RULES[name], instance.model, instance.profile, instance.feeds[-1], runner)
    if why := why_not_comparable(case):
        pytest.skip(why)
    seen = runner.build_once(runner.request(case, 60))
    if not seen.comparison:
        pytest.skip(f"{seen.stage}: {failures_of(seen, opaque=False)[0].message}")
    if seen.comparison.no_reference:
        pytest.skip(f"onnxruntime: {seen.comparison.no_reference}")
    assert seen.is_right, how_it_compares(seen, case.sample)


def test_an_engine_draws_each_class_as_often_as_it_is_likely_and_anew_at_each_run(python, tmp_path):
    feed = {"x": np.float32([[0, 1, -np.inf, 2.5, -2]])}
    variant = fixed_by(draws.multinomial, single("Multinomial", feed, sample_size=40_000), release="8.6")
    saved(infer_shapes(whole(variant.case)), tmp_path)
    np.savez(tmp_path / "in.npz", **feed)
    subprocess.run([python, "-c", RUN_TWICE], cwd=tmp_path, check=True)
    first, second = np.load(tmp_path / "out.npy")
    weights = np.exp(feed["x"][0])
    np.testing.assert_allclose(np.bincount(first, minlength=5) / len(first), weights / weights.sum(), atol=0.01)
    assert (first != second).mean() > 0.2
