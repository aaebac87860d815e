import json
import os
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest

if sys.platform != "linux" or not find_spec("tensorrt_rtx"):
    pytest.skip("the zoo needs Linux, and these tests TensorRT-RTX", allow_module_level=True)

from benchmarks.zoo.__main__ import names_in
from benchmarks.zoo.builder import Build, Builder, Ending
from benchmarks.zoo.case import Case, Recipe, cases_in
from benchmarks.zoo.cause import cause_of
from benchmarks.zoo.child import ChildFailed, in_child
from benchmarks.zoo.collect import Batch, copied
from benchmarks.zoo.judge.hidden import is_magnified_level
from benchmarks.zoo.judge.results import Judge
from benchmarks.zoo.judge.verdict import Objection, Verdict

ROOT = Path(__file__).parents[2]
RTX = Builder("tensorrt_rtx", "any")
SPAN = {"min": [1, 4], "opt": [8, 4], "max": [16, 4]}
WEIGHTS = """<float[4,4] w = {1,2,3,4,-1,0,1,2,3,1,-2,0,2,2,1,-3}, float step = {0.1}, int8 zero = {0}, float half = {0.5},
    float[4] mask = {0,0,0,-1e9}, float hair = {1.000001}, float more = {1.02},
    int8[4,1] big = {127,127,127,127}, uint8[4,1] shifted = {255,255,255,255}, uint8 middle = {128}>"""
REFUSED = "h = MatMul(x, w)  y = Hardmax<axis = 0>(h)"
QUANTIZED = """q = QuantizeLinear(x, step, zero)  d = DequantizeLinear(q, step, zero)
    wq = QuantizeLinear(w, step, zero)  wd = DequantizeLinear(wq, step, zero)  y = MatMul(d, wd)"""
TIES = "t = Mul(x, step)  s = Div(t, step)  r = Round(s)  e = Add(r, half)  tie = Mul(e, step)"
INTEGERS = "q, s, z = DynamicQuantizeLinear(x)  p = MatMulInteger(q, {})  y = Cast<to = 1>(p)"
SAMPLED = "c = Multinomial<dtype = 7>(x)  y = Cast<to = 1>(c)"
NO_CHANCES = "nought = Sub(x, x)  none = Log(nought)  "
GUMBEL = "u = RandomUniformLike(x)  a = Log(u)  b = Neg(a)  g = Log(b)  v = {}(x, g)  c = ArgMax<axis = 1>(v)  y = Cast<to = 1>(c)"


def saved(path, body, inputs="float[n,4] x", outputs="float[n,m] y"):
    text = f'<ir_version: 9, opset_import: ["": 17]> g ({inputs}) => ({outputs}) {WEIGHTS} {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def case_of(folder, body):
    folder.mkdir(parents=True)
    case = Case(folder, Recipe("pipeline", folder.name, "text", 17, "all", "nothing", 0), {"x": SPAN})
    saved(case.model, body)
    random = np.random.default_rng(0)
    case.save_feeds({f"{point}-0": {"x": random.standard_normal(shape, np.float32)} for point, shape in SPAN.items()})
    case.save()
    return case


def zoo(*arguments):
    command = [sys.executable, "-m", "benchmarks.zoo", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def judged(check, *arguments):
    try:
        return check(*arguments)
    except Objection as objection:
        return objection.judgement


@pytest.mark.slow
def test_a_failing_model_is_kept_fixed_and_judged(tmp_path):
    case_of(tmp_path / "exports" / "healthy", "y = MatMul(x, w)")
    case_of(tmp_path / "exports" / "refused", REFUSED)
    batch, out = tmp_path / "batch", tmp_path / "out"

    collected = zoo("collect", batch, "--from", tmp_path / "exports", "--size=1", "--builder=tensorrt_rtx", "--level=0")
    assert collected.returncode == 0, collected.stderr
    (case,) = cases_in(batch)
    assert case.recipe.architecture == "refused" and "must be a build time constant" in case.cause
    assert case.flags == ("--builderOptimizationLevel=0",)

    tried = zoo("try", batch, out, "--tools=reduce", "--builder=tensorrt_rtx")
    assert tried.returncode == 0, tried.stderr
    assert json.loads((out / "results.json").read_text())["pipeline-refused"]["reduce"]["verdict"] == "cured"
    assert "| reduce | 1 | 0 | 0 | 0 | 0 |" in (out / "results.md").read_text("utf-8")


class Refusing(Builder):
    def build(self, model, shapes, flags, seconds):
        return Build(
            Ending.FAILED, 12, f"[TRT] [E] {onnx.load(model).graph.node[0].op_type} has {len(model.parts)} faults"
        )


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_batch_has_three_of_a_cause_and_no_earlier_architecture_and_resumes(tmp_path, jobs):
    for name, operator in zip("abcdef", ["Abs"] * 5 + ["Neg"]):
        case_of(tmp_path / "exports" / name, f"y = {operator}(x)")
    for size in (2, 25, 25):
        batch = Batch(tmp_path / "batch", size, Refusing("tensorrt_rtx", "any"), frozenset({"pipeline-a"}), jobs=jobs)
        kept = batch.fill(copied([tmp_path / "exports"]))
    assert [case.recipe.architecture for case in kept] == list("bcdf")
    assert len(batch.journal.read_text().splitlines()) == 5


def test_a_file_names_earlier_architectures_however_it_was_saved(tmp_path):
    (tmp_path / "seen.txt").write_bytes("Pipeline-Yolo\r\n\r\ntimm-resnet".encode("utf-8-sig"))
    assert names_in(str(tmp_path / "seen.txt")) == ["pipeline-yolo", "timm-resnet"]


def test_a_plugin_without_a_driver_is_no_failure_of_the_model(tmp_path):
    inputs = "float[1,1,4,4] x, float[1,4] box, int64[1] at"
    model = saved(tmp_path / "model.onnx", "y = RoiAlign(x, box, at)", inputs=inputs, outputs="float[1,1,1,1] y")
    assert RTX.build(model, {}, ()).ending in (Ending.NO_DRIVER, Ending.BUILT)


def test_a_cause_keeps_the_operator_and_drops_names_and_numbers(tmp_path):
    model = onnx.load(saved(tmp_path / "model.onnx", "[node_7] hidden_1 = Relu(x)  y = Neg(hidden_1)"))
    log = "[TRT] [W] slow\n[TRT] [E] Error Code 4: node_7: hidden_1 has shape [2,3,4] in {ForeignNode[a...b]}.\n[TRT] [E] so"
    assert cause_of(Build(Ending.FAILED, 12, log), model) == "Error Code #: Relu: _ has shape [#] in ForeignNode."


@pytest.mark.parametrize(
    ("function", "reason"),
    [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: os._exit(3), "status 3"), (lambda: time.sleep(60), "no answer")],
)
def test_a_child_that_fails_says_how(tmp_path, function, reason):
    with pytest.raises(ChildFailed, match=reason):
        in_child(function, 0.1 if reason == "no answer" else 30, tmp_path / "log")


@pytest.mark.parametrize(
    ("original", "fixed", "verdict", "why"),
    [
        ("y = Add(x, x)", "y = Div(x, half)", Verdict.CURED, ""),
        ("y = Add(x, x)", "y = Mul(x, x)", Verdict.WRONG, "y differs"),
        ("y = Relu(x)", "y = ReduceMax<axes = [1]>(x)", Verdict.WRONG, "y is float32"),
        ("y = Relu(x)", "y = Add(x, zero)", Verdict.WRONG, "invalid"),
        ("h = Abs(x)  y = Sign(h)", "h = Mul(x, x)  y = Sign(h)", Verdict.WRONG, "h differs"),
        ("y = Add(x, mask)", "h = Mul(x, more)  y = Add(h, mask)", Verdict.WRONG, "y differs"),
        ("y = Relu(x)", "h = Sqrt(x)  y = Mul(h, h)", Verdict.WRONG, "y differs"),
        (QUANTIZED, QUANTIZED, Verdict.CURED, ""),
        (QUANTIZED, QUANTIZED.replace("(d, wd)", "(d, w)"), Verdict.NONE, "0 of 1 products"),
        (QUANTIZED, "h = Sub(x, step)" + QUANTIZED.replace("(x,", "(h,"), Verdict.WRONG, "q differs"),
        (TIES + QUANTIZED.replace("(x,", "(tie,"), TIES.replace("tie =", "near =") + "tie = Mul(near, hair)" + QUANTIZED.replace("(x,", "(tie,"), Verdict.CURED, ""),
        (INTEGERS.format("big, z, zero"), INTEGERS.format("shifted, z, middle"), Verdict.CURED, ""),
        (SAMPLED, GUMBEL.format("Sub"), Verdict.CURED, ""),
        (NO_CHANCES + SAMPLED.replace("(x)", "(none)"), NO_CHANCES + GUMBEL.format("Sub").replace("(x", "(none"), Verdict.CURED, ""),
        (SAMPLED, GUMBEL.format("Add"), Verdict.WRONG, "another distribution"),
        (SAMPLED, "c = ArgMax<axis = 1>(x)  y = Cast<to = 1>(c)", Verdict.WRONG, "another distribution"),
        ("y = RandomNormalLike(x)", "y = RandomUniformLike(x)", Verdict.WRONG, "another distribution"),
        ("r = RandomNormalLike(x)  y = Neg(r)", "y = RandomNormalLike(x)", Verdict.NOT_JUDGED, "cannot be matched"),
    ],
)  # fmt: skip
def test_the_judge_tells_right_fixes_from_wrong_ones(tmp_path, original, fixed, verdict, why):
    judge = Judge(case_of(tmp_path / "case", original), RTX, tmp_path / "log")
    judgement = judged(judge.check_fix, saved(tmp_path / "fixed.onnx", fixed), 0)
    assert judgement.verdict is verdict and why in judgement.why


@pytest.mark.parametrize(
    ("levels", "count", "verdict"), [(1, 1, Verdict.CURED), (3, 1, Verdict.WRONG), (1, 40, Verdict.WRONG)]
)
def test_one_level_of_a_tensor_that_is_gone_may_grow_in_a_few_values(tmp_path, levels, count, verdict):
    wide = "times = Constant<value = int64[2] {1, 100}>()  t = Tile(x, times)  four = Constant<value = float {4}>()"
    tail = "m = Mul({}, four)  p = QuantizeLinear(m, half, zero)  y = DequantizeLinear(p, half, zero)"
    original = f"{wide}  q = QuantizeLinear(t, half, zero)  d = DequantizeLinear(q, half, zero)  {tail.format('d')}"
    nudge = ",".join([str(levels)] * count + ["0"] * (400 - count))
    fixed = f"""{wide}  nudge = Constant<value = float[400] {{{nudge}}}>()  s = Div(t, half)  r = Round(s)
        n = Add(r, nudge)  e = Mul(n, half)  {tail.format("e")}"""
    judge = Judge(case_of(tmp_path / "case", original), RTX, tmp_path / "log")
    assert judged(judge.check_fix, saved(tmp_path / "fixed.onnx", fixed), 0).verdict is verdict


@pytest.mark.parametrize(("stepped", "is_explained"), [(40, True), (300, False)])
def test_a_grown_level_excuses_no_bias_in_the_other_values(tmp_path, stepped, is_explained):
    nodes = "q = QuantizeLinear(x, half, zero)  d = DequantizeLinear(q, half, zero)  s = Add(d, d)  y = Add(s, s)"
    original = onnx.load(saved(tmp_path / "model.onnx", nodes))
    x = np.zeros((100, 4), np.float32)
    got = x.copy()
    got.flat[:stepped], got.flat[-1] = -0.5, 2
    want = {"x": x, "q": x.astype(np.int8), "y": x}
    assert is_magnified_level(original, "y", got, want, {}, 0.5) is is_explained


def test_the_judge_refuses_other_outputs_and_a_huge_engine(tmp_path):
    judge = Judge(case_of(tmp_path / "case", "y = Relu(x)"), RTX, tmp_path / "log")
    renamed = saved(tmp_path / "fixed.onnx", "z = Relu(x)", outputs="float[n,4] z")
    assert judged(judge.check_fix, renamed, 0).verdict is Verdict.WRONG
    assert judged(judge.check_fix, judge.case.model, 10**9).verdict is Verdict.NONE


def split_of(folder, last="y = Hardmax<axis = 0>(h)", reads="h", span=SPAN, last_runs_in="onnxruntime"):
    saved(folder / "1.onnx", "h = MatMul(x, w)", outputs="float[n,4] h")
    saved(folder / "2.onnx", last, inputs=f"float[n,4] {reads}")
    parts = [
        {"model": "1.onnx", "runs_in": "tensorrt", "shapes": {"x": span}, "shape_values": {}},
        {"model": "2.onnx", "runs_in": last_runs_in, "shapes": {reads: SPAN}, "shape_values": {}},
    ]
    (folder / "parts.json").write_text(json.dumps({"parts": parts}))
    return parts


@pytest.mark.parametrize(
    ("fault", "verdict", "why"),
    [
        ({}, Verdict.SPLIT, "1 of 1 products"),
        ({"last": "y = Softmax(h)"}, Verdict.WRONG, "y differs"),
        ({"last": "y = Hardmax(k)", "reads": "k"}, Verdict.WRONG, "nothing supplies k"),
        ({"span": SPAN | {"max": [8, 4]}}, Verdict.WRONG, "outside 1.onnx's profile"),
    ],
)
def test_the_judge_tells_right_splits_from_wrong_ones(tmp_path, fault, verdict, why):
    judge = Judge(case_of(tmp_path / "case", REFUSED), RTX, tmp_path / "log")
    judgement = judged(judge.check_split, tmp_path, split_of(tmp_path, **fault), 0)
    assert judgement.verdict is verdict and why in judgement.why


@pytest.mark.slow
def test_the_judge_builds_what_is_meant_for_tensorrt(tmp_path):
    judge = Judge(case_of(tmp_path / "case", REFUSED), RTX, tmp_path / "log")
    split_of(tmp_path, last_runs_in="tensorrt")
    for judgement in (judge.fix(judge.case.model), judge.split(tmp_path)):
        assert judgement.verdict is Verdict.WRONG and "fails to build" in judgement.why


@pytest.mark.slow
@pytest.mark.skipif(not all(map(find_spec, ("torch", "timm"))), reason="needs the zoo extra")
@pytest.mark.parametrize(
    "recipe",
    [
        Recipe("pipeline", "edge-conv", "dynamo", 18, "all", "float16", 1),
        Recipe("transformers", "bert", "torchscript", 17, "all", "qdq-int8", 1),
        Recipe("timm", "resnet", "torchscript", 13, "batch", "qoperator", 1),
        Recipe("sklearn", "ridge", "skl2onnx", 17, "batch", "nothing", 1),
    ],
    ids=lambda recipe: recipe.name,
)
def test_a_recipe_gives_the_same_dynamic_model_each_time(tmp_path_factory, recipe):
    from benchmarks.zoo.export import export

    one, other = (export(recipe, tmp_path_factory.mktemp("case")) for _ in range(2))
    assert one.profile and onnx.load(one.model).graph.input[0].type.tensor_type.shape.dim[0].dim_value == 0
    assert one.model.read_bytes() == other.model.read_bytes()
    np.testing.assert_equal(one.feeds(), other.feeds())
