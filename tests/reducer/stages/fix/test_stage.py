"""`--fix` from end to end."""

import zipfile

import numpy as np
import onnx
import pytest

import reducer
from oracles.errors import UsageError
from reducer.report import cost as cost_words
from reducer.rewrites.rules import scatter
from reducer.stages.fix import building, stage
from tests.reducer.rewrites.support import run
from tests.support import PROFILE, cli, failing_model, flags_for, holds, operators, parse, report, saved, script


@pytest.mark.slow
def test_the_command_fixes_a_real_failure_and_tells_the_post_no_names(tmp_path):
    model = saved(failing_model(), tmp_path)
    plain = cli(model, *PROFILE, "-o", "out", cwd=tmp_path)
    assert "Add --fix" in plain.stdout and "fix" not in report(tmp_path / "out")

    done = cli(model, *PROFILE, "--fix", "-o", "out", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Fixed: out/fixed/model.onnx builds" in done.stdout and "at `culprit`" in done.stdout
    assert "no engine was run" in done.stdout
    fix = report(tmp_path / "out")["fix"]
    assert [(one["rule"], one["guarantee"], one["nodes"]) for one in fix["changes"]] == [
        ("hardmax", "exact", ["culprit"])
    ]
    assert (fix["check"]["verdict"], fix["check"]["largest_difference"]) == ("same", 0)

    fixed = onnx.load(tmp_path / "out" / "fixed" / "model.onnx")
    assert (fixed.graph.input, fixed.graph.output) == (failing_model().graph.input, failing_model().graph.output)
    assert {"a", "b", "c", "d"} <= {name for node in fixed.graph.node for name in node.output}
    with zipfile.ZipFile(tmp_path / "out" / "repro.zip") as archive:
        post = archive.read("report.md").decode()
        assert not any("fixed" in name for name in archive.namelist())
    assert "Workaround: the full model builds" in post and "culprit" not in post


@pytest.mark.slow
def test_without_a_cure_the_status_is_4(tmp_path):
    refusing = script(
        tmp_path / "build", "import sys\nif b'Sin' in open(sys.argv[1], 'rb').read(): sys.exit('[E] no sines')"
    )
    done = cli(saved(failing_model(), tmp_path), "--fix", "-o", "out", "--", refusing, "{}", cwd=tmp_path)
    assert done.returncode == 4, done.stderr
    assert "No fix found" in done.stdout and "Sin, at `aside`" in done.stdout and "the same failure" in done.stdout
    assert (tmp_path / "out" / "repro.zip").exists() and not (tmp_path / "out" / "fixed").exists()


TWO_FAILURES = "g (float[2, 3] x) => (float[2, 3] y) <float two = {2}> { [square] a = Pow(x, two)  b = Neg(a)  [pick] y = Hardmax(b) }"


def refuses_pow_then_hardmax(model):
    return next((f"[E] cannot build {kind}" for kind in ("Pow", "Hardmax") if kind in operators(model)), None)


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 3])
def test_a_chain_of_failures(tmp_path, jobs):

    first = reducer.reduce(parse(TWO_FAILURES), oracle=refuses_pow_then_hardmax, fix=True, jobs=jobs, output=tmp_path)
    assert [change["nodes"] for change in first.report["fix"]["changes"]] == [["square"], ["pick"]]
    feed = {"x": np.arange(6, dtype=np.float32).reshape(2, 3)}
    np.testing.assert_array_equal(run(first.fixed, feed), run(parse(TWO_FAILURES), feed))
    assert "Fixed" in first._repr_html_() and (first.save(tmp_path / "copy") / "fixed" / "model.onnx").exists()


def test_a_node_in_a_local_function_is_cured_in_each_call():
    model = parse("""g (float[2, 3] x) => (float[2, 3] y) { a = local.pick(x)  b = Neg(a)  y = local.pick(b) }
        <domain: "local", opset_import: ["": 19]> pick (p) => (q) { [inner] q = Hardmax(p) }""")
    model.opset_import.add(domain="local", version=1)
    result = reducer.reduce(model, oracle=holds("Hardmax"), fix=True)
    assert [(change["rule"], change["nodes"]) for change in result.report["fix"]["changes"]] == [("hardmax", ["inner"])]
    feed = {"x": np.arange(6, dtype=np.float32).reshape(2, 3)}
    np.testing.assert_array_equal(run(result.fixed, feed), run(model, feed))


RANGE = "g (float[3] x) => (float[?] y) <float zero = {0}, float one = {1}> { n = ReduceSum<keepdims=0>(x)  y = Range(zero, n, one) }"


@pytest.mark.slow
def test_a_concession_is_named_and_used_only_when_allowed():
    def unbounded(model):
        return bool({"Range", "Loop"} & set(operators(model))) and "Min" not in operators(model)

    withheld = reducer.reduce(parse(RANGE), oracle=unbounded, fix=True)
    assert withheld.fixed is None
    assert [way["allow"] for way in withheld.report["fix"]["other_ways"]] == [["bounded-size"]]
    allowed = reducer.reduce(parse(RANGE), oracle=unbounded, fix=True, allow="Bounded-Size")
    assert [change["guarantee"] for change in allowed.report["fix"]["changes"]] == ["bounded-size"]


PICKY_PROGRAM = """import json, sys
shapes = json.load(open(sys.argv[2]))["shapes"]
if b"Sin" in open(sys.argv[1], "rb").read() and any(max(span["max"]) > 40 for span in shapes.values()):
    sys.exit("[E] too long for Sin")
"""


@pytest.mark.slow
def test_a_narrower_profile_is_as_wide_as_it_can_be(tmp_path):
    command = [script(tmp_path / "build", PICKY_PROGRAM), "{}", "{profile}"]
    model = saved(parse("g (float[n] x) => (float[n] y) { y = Sin(x) }"), tmp_path)
    flags = "--minShapes=x:1 --optShapes=x:8 --maxShapes=x:72"
    fix = reducer.reduce(model, command=command, flags=flags, fix=True, allow=["narrower-profile"]).report["fix"]
    assert (fix["status"], fix["profile"]) == ("fixed", ["--minShapes=x:1", "--optShapes=x:8", "--maxShapes=x:40"])


def test_what_cannot_be_compared_is_not_called_a_fix():
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { a = Hardmax(x)  y = MyPlugin(a) }")
    result = reducer.reduce(model, oracle=holds("Hardmax"), fix=True)
    assert (result.fixed, result.report["fix"]["status"]) == (None, "unchecked")
    assert (result.folder / "unchecked" / "model.onnx").exists() and not (result.folder / "fixed").exists()


def test_external_data_stays_external_and_is_the_fixed_models_own(tmp_path):
    model = parse("g (float[2, 600] x) => (float[2, 600] y) { a = Mul(x, w)  y = Hardmax(a) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.linspace(-1, 1, 600, dtype=np.float32), "w"))
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, location="net.bin")
    feed = {"x": np.ones((2, 600), np.float32)}
    result = reducer.reduce(tmp_path / "net.onnx", oracle=holds("Hardmax"), fix=True, inputs=feed)
    assert sorted(path.name for path in (result.folder / "fixed").iterdir()) == ["model.onnx", "model.onnx.data"]
    assert run(result.fixed, feed)[0].argmax(1).tolist() == [599, 599]
    assert result.report["fix"]["check"]["points"] == ["given", "min"]


def test_an_interrupt_keeps_the_repro():
    def interrupting(model):
        if "ArgMax" in operators(model):
            raise KeyboardInterrupt
        return "Hardmax" in operators(model)

    result = reducer.reduce(parse(TWO_FAILURES), oracle=interrupting, fix=True)
    assert (result.interrupted, result.status, result.fixed) == (True, "minimal", None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fix": True, "allow": "anything"}, "choose among narrower-profile, bounded-size, precision"),
        ({"allow": "precision"}, "--allow is for --fix"),
        (
            {"fix": True, "inputs": {"z": np.ones(1)}},
            r"lacks x and has the unknown z; the model takes x \(float32 2x3\)",
        ),
    ],
)
def test_bad_options_are_refused_before_any_build(options, message):
    with pytest.raises(UsageError, match=message):
        reducer.reduce(parse(TWO_FAILURES), oracle=lambda _: pytest.fail("built"), **options)


TRTEXEC = """import sys
if "--help" in sys.argv:
    sys.exit(print("[TensorRT v100300] --onnx --int8 --fp16 --noTF32 --builderOptimizationLevel"))
model = next(word[len("--onnx="):] for word in sys.argv if word.startswith("--onnx="))
if b"Sin" in open(model, "rb").read() and "--int8" in sys.argv and "--builderOptimizationLevel=0" not in sys.argv:
    sys.exit("[E] Error[2]: Assertion tactic failed.")
"""


@pytest.mark.slow
def test_flags_that_get_round_it_are_listed(tmp_path):
    model = saved(parse("g (float[2] x) => (float[2] y) { y = Sin(x) }"), tmp_path)
    command = [script(tmp_path / "trtexec", TRTEXEC), f"--onnx={model}", "--int8", "--fp16"]
    result = reducer.reduce(command=command, fix=True)
    ways = [way["how"] for way in result.report["fix"]["other_ways"]]
    assert (result.fixed, ways) == (None, ["without `--int8`", "with `--builderOptimizationLevel=0`"])


OLD_TRTEXEC = """import sys
if "--help" in sys.argv:
    sys.exit(print("[TensorRT v{release}] --onnx --int8 --workspace --tacticSources"))
model = next(word[len("--onnx="):] for word in sys.argv if word.startswith("--onnx="))
if b"Sin" in open(model, "rb").read() and not any(word.startswith(("--int8", "--workspace", "--tactic")) for word in sys.argv):
    sys.exit("[E] Error[2]: Assertion tactic failed.")
"""
FEWER_TACTICS = "--tacticSources=-CUBLAS,-CUBLAS_LT,-CUDNN"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "first", "flags"),
    [
        (8201, "Neg(x)", ["--workspace=2048", FEWER_TACTICS]),
        (8601, "DequantizeLinear(w, s)", ["--int8", FEWER_TACTICS]),
        (100300, "Neg(x)", []),
    ],
)
def test_flags_are_added_in_the_releases_where_they_can_help(tmp_path, release, first, flags):
    graph = f"g (float[2] x) => (float[2] y) <int8[2] w = {{1, 2}}, float s = {{2}}> {{ a = {first}  b = Add(a, x)  y = Sin(b) }}"
    trtexec = script(tmp_path / "trtexec", OLD_TRTEXEC.format(release=release))
    result = reducer.reduce(command=[trtexec, f"--onnx={saved(parse(graph), tmp_path)}"], fix=True)
    assert [way["how"] for way in result.report["fix"]["other_ways"]] == [f"with `{flag}`" for flag in flags]


COUNTING_PROGRAM = """import sys, time
data = open(sys.argv[1], "rb").read()
if b"ArgMax" in data:
    open(sys.argv[0] + ".calls", "a").write("x")
    time.sleep({seconds})
if b"Hardmax" in data:
    sys.exit("[E] cannot build it")
"""
PICK = "g (float[2, 3] x) => (float[2, 3] y) { y = Hardmax(x) }"


@pytest.mark.slow
def test_a_second_run_only_confirms(tmp_path):
    command = [script(tmp_path / "build", COUNTING_PROGRAM.format(seconds=0)), "{}"]
    model = saved(parse(PICK), tmp_path)
    for calls in (2, 3):
        assert reducer.reduce(model, command=command, fix=True, output=tmp_path / "out").fixed is not None
        assert len((tmp_path / "build.calls").read_text()) == calls


@pytest.mark.slow
def test_a_cure_is_handed_over_when_time_runs_out_in_undoing(tmp_path):
    source = """import sys, time
data = open(sys.argv[1], "rb").read()
time.sleep(600 if b"ArgMax" in data and b"Hardmax" in data else 0)
sys.exit("[E] no maxima" if b"Hardmax" in data else 0)"""
    model = saved(parse("g (float[2, 3] x) => (float[2, 3] y) { a = Hardmax(x)  y = Hardmax(a) }"), tmp_path)
    result = reducer.reduce(model, command=[script(tmp_path / "build", source), "{}"], fix=True, budget=8)
    assert (result.report["fix"]["status"], result.report["fix"]["stopped"]) == ("fixed", "the budget of 8 s ran out")


@pytest.mark.slow
def test_the_budget_ends_the_search(tmp_path):
    command = [script(tmp_path / "build", COUNTING_PROGRAM.format(seconds=600)), "{}"]
    result = reducer.reduce(saved(parse(PICK), tmp_path), command=command, fix=True, budget=6)
    assert (result.fixed, result.report["fix"]["stopped"]) == (None, "the budget of 6 s ran out")


@pytest.mark.slow
def test_the_cost_is_measured_and_told(tmp_path):
    done = cli(saved(failing_model(), tmp_path), *PROFILE, "--fix", "-o", "out", cwd=tmp_path)
    cost = report(tmp_path / "out")["fix"]["cost"]
    hows = {what: (cost[what]["before"]["how"], cost[what]["after"]["how"]) for what in ("bytes", "seconds")}
    assert hows == {"bytes": ("onnxruntime", "engine"), "seconds": ("onnxruntime", "onnxruntime")}
    assert cost["bytes"]["after"]["value"] > 0 and cost["seconds"]["after"]["value"] > 0
    assert all(
        words in done.stdout for words in ("memory at max: before", "as an engine", "time at opt", "products in INT8")
    )


@pytest.mark.slow
def test_much_memory_needs_a_concession(monkeypatch):
    """On a smaller scale than 2 GB, so that any machine can run it."""
    monkeypatch.setattr(cost_words, "MOST_BYTES", 30e6)
    monkeypatch.setattr(stage, "RULES", [scatter.scatter_reduced])
    model = parse(
        """g (float[9] x, int64[n] i, float[n] u) => (float[9] y) { y = ScatterElements<reduction="max">(x, i, u) }"""
    )
    options = {"flags": flags_for([f"i:{n},u:{n}" for n in (1, 9, 4000)]), "fix": True, "oracle": has_a_reduction}
    withheld = reducer.reduce(model, **options)
    (way,) = withheld.report["fix"]["other_ways"]
    assert (withheld.fixed, way["allow"]) == (None, ["cost"]) and " MB at max" in way["how"]
    assert reducer.reduce(model, allow="cost", **options).fixed is not None


def has_a_reduction(model):
    return any(attribute.name == "reduction" for node in model.graph.node for attribute in node.attribute)


@pytest.mark.slow
def test_a_barrier_that_costs_a_product_its_int8_needs_a_concession():
    model = parse("""g (float[2, 2] x) => (float[2, 2] y) <int8[2, 2] w = {3, -20, 7, 9}, float s = {0.5}, int8 z = {0}> {
        q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)  b = DequantizeLinear(w, s, z)  [product] y = MatMul(a, b) }""")
    options = {"fix": True, "oracle": lambda model: "MatMul" in operators(model) and "TopK" not in operators(model)}
    assert [way["allow"] for way in reducer.reduce(model, **options).report["fix"]["other_ways"]] == [["precision"]]
    cost = reducer.reduce(model, allow="precision", **options).report["fix"]["cost"]
    assert ([one["value"] for one in cost["quantized_products"].values()], cost["unquantized"]) == ([1, 0], ["product"])


@pytest.mark.slow
def test_a_size_that_was_made_up_decides_no_branch():
    """Only x has a range. The other input gets trtexec's default of 1, and may have any size."""
    model = parse("""g (float[n] x, float[m] z) => (float[?] y) <int64[1] one = {1}> { s = Shape(z)  c = Equal(s, one)
        y = If(c) <then_branch = t () => (float[?] a) { a = Neg(x) }, else_branch = e () => (float[?] b) { b = Abs(x) }> }""")
    with pytest.warns(UserWarning, match="input z is dynamic"):
        fix = reducer.reduce(model, flags=flags_for(["x:1", "x:2", "x:4"]), oracle=holds("If"), fix=True).report["fix"]
    assert [change["rule"] for change in fix["changes"]] == ["if-select"]


@pytest.mark.slow
def test_a_model_that_has_grown_huge_is_built_only_with_a_timeout(monkeypatch):
    monkeypatch.setattr(building, "MOST_NODES", 2)
    monkeypatch.setattr(building, "MOST_GROWTH", 2)
    fix = reducer.reduce(parse(PICK), oracle=holds("Hardmax"), fix=True).report["fix"]
    assert fix["status"] == "none" and "is built only with a --timeout" in fix["tried"][0]["outcome"]
    assert reducer.reduce(parse(PICK), oracle=holds("Hardmax"), fix=True, timeout=60).fixed is not None


@pytest.mark.slow
def test_the_search_gets_past_a_plugin_that_needs_a_driver():
    model = parse("""g (float[1, 2, 4, 4] x, float[1, 4] box) => (float[1, 2] y, float[1, 2, 1, 1] z) <int64[1] at = {0}> {
        y = Det(x)  z = RoiAlign<sampling_ratio = 1>(x, box, at) }""")
    fix = reducer.reduce(model, fix=True).report["fix"]
    needs_a_driver = not fix["engine_ran"]
    assert [one["rule"] for one in fix["changes"]] == ["determinant", *["roi-align"] * needs_a_driver]


@pytest.mark.slow
def test_a_size_that_was_quantized_is_cured():
    """onnxruntime's quantizer takes the floats of a detector's resizing for activations."""
    model = parse("""g (float[1, 1, n, 4] x) => (float[1, ?, ?] y)
        <float step = {0.5}, int8 zero = {-128}, int64[2] front = {1, 1}, int64 first = {0}> {
        s = Shape<start = 2>(x)  f = Cast<to = 1>(s)  q = QuantizeLinear(f, step, zero)  d = DequantizeLinear(q, step, zero)
        twice = Add(d, d)  i = Cast<to = 7>(twice)  to = Concat<axis = 0>(front, i)  r = Resize(x, "", "", to)
        y = Gather(r, first) }""")
    result = reducer.reduce(model, fix=True, flags=" ".join(flags_for(["x:1x1x2x4", "x:1x1x4x4", "x:1x1x8x4"])))
    assert [one["rule"] for one in result.report["fix"]["changes"]] == ["quantize-as-arithmetic"]
