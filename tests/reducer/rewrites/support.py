"""Apply a rule, and compare the result with the original."""

import os

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from reducer.graph import order, walk
from reducer.graph.case import Case
from reducer.graph.walk import operator_of
from reducer.rewrites.analysis import Analysis
from reducer.rewrites.apply import apply, check_site
from reducer.rewrites.contract import Guarantee
from reducer.rewrites.declining import Declined
from tests.support import case_of, shared_reference, surroundings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

NEWEST_OPSET = 24  # later ones go to onnx.reference
INFINITIES = (np.inf, -np.inf)


def parse(text, opset=17):
    """A model from the ONNX text of a graph."""
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>\n{text}'
    )


def single(operator, feed, constants=None, *, inputs=None, outputs=1, opset=17, dynamic=False, **attributes):
    """A model of one node. It reads `inputs`, or else `feed` and then `constants`, in their order."""
    constants = constants or {}
    domain, _, op_type = operator.rpartition(".")
    names = [f"y{at}" for at in range(outputs)]
    node = helper.make_node(op_type, inputs or [*feed, *constants], names, domain=domain, **attributes)
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim if dynamic else array.shape)
        for name, array in feed.items()
    ]  # fmt: skip
    stored = [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()]
    graph = helper.make_graph([node], "g", ports, [onnx.ValueInfoProto(name=name) for name in names], stored)
    imports = [helper.make_opsetid("", opset), *([helper.make_opsetid(domain, 1)] if domain else [])]
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def draw(rng, *shape, dtype=np.float32, specials=()):
    """Few distinct values, so that there are ties, with `specials` among them."""
    return rng.choice([-2, -1, 0, 1, 2, 3, *specials], shape).astype(dtype)


def noise(rng, *shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def run(model, feed, reference=False):
    if reference or walk.opset(model) > NEWEST_OPSET:
        return ReferenceEvaluator(model).run(None, feed)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def analysis_of(model, profile=None):
    """`profile` is {input: (min, opt, max)}."""
    case = case_of(model, profile) if profile else Case(model)
    return Analysis(case, surroundings(profile or ()))


def verdicts(rule, analysis):
    """For each node of the rule's operators, why it is declined; empty for a site."""
    found = {}
    for key, node in analysis.index.by_key.items():
        if rule.is_for(operator_of(node)):
            try:
                check_site(rule, analysis, key)
                found[key] = ""
            except Declined as why:
                found[key] = str(why)
                assert found[key]
    return found


def sites(rule, analysis):
    return [key for key, why in verdicts(rule, analysis).items() if not why]


def whole(case):
    """Its model, with the weights that a rule stored."""
    return onnx.load_from_string(shared_reference().store.serialize(case.model, 1 << 30)[0])


def rewritten(rule, model, profile=None):
    """The model with the rule applied at all its sites, of which there must be some."""
    before = model.SerializeToString()
    analysis = analysis_of(model, profile)
    keys = sites(rule, analysis)
    assert keys, verdicts(rule, analysis)
    result = whole(apply(rule, analysis, keys).case)
    assert model.SerializeToString() == before
    assert order.is_tidy(result)
    onnx.shape_inference.infer_shapes(result, check_type=True, strict_mode=True)
    return result


def declines(rule, model, profile=None):
    return not sites(rule, analysis_of(model, profile))


def assert_same(rule, model, *feeds, reference=False, tolerance=1e-5, profile=None):
    """Compare on each feed, exactly if the rule says so. `reference` runs the original in onnx.reference."""
    result = rewritten(rule, model, profile)
    assert feeds
    for feed in feeds:
        for got, want in zip(run(result, feed), run(model, feed, reference), strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            if rule.guarantee is Guarantee.EXACT or want.dtype.kind != "f":
                np.testing.assert_array_equal(got, want)
            else:
                largest = np.abs(want[np.isfinite(want)]).max(initial=0)
                np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * largest)
    return result
