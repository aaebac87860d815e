"""A split from end to end, with predicates and programs for builders."""

import dataclasses
import zipfile

import numpy as np
import onnx
import pytest

import reducer
from reducer.rewrites import EXACT, rule
from reducer.rewrites.rules import barriers, selection
from reducer.stages import culprits, shrink
from reducer.stages.fix import delivery, saving, stage
from reducer.stages.fix.engine_runs import EngineRuns
from reducer.stages.fix.split import layout, search
from reducer.stages.fix.split.arrangement import Arrangement
from tests.reducer.rewrites.support import run
from tests.reducer.stages.compare.support import faulty
from tests.reducer.stages.fix.split.support import assert_folder_agrees, entries, noise, with_weights
from tests.support import cli, flags_for, holds, operators, parse, report, saved, script

pytestmark = pytest.mark.slow

FLAGS = flags_for(["x:1x8", "x:4x8", "x:9x8"])
FEED = {"x": noise(5, 8)}
TEXT = "g (float[n, 8] x) => (float[n, 8] y) {{ a = MatMul(x, v)  {}  y = MatMul(b, w) }}"


def between_products(nodes="[wave] b = Sin(a)"):
    return with_weights(TEXT.format(nodes), v=(8, 8), w=(8, 8))


def refusing(*kinds):
    return lambda model: next((f"[E] cannot build {kind}" for kind in kinds if kind in operators(model)), None)


def outline(folder):
    return [(one["runs_in"], operators(onnx.load(folder / one["model"]))) for one in entries(folder)]


AROUND_SIN = [("tensorrt", ["MatMul"]), ("onnxruntime", ["Sin"]), ("tensorrt", ["MatMul"])]


def program(folder, on_sin):
    source = f"import os, sys, time\nif b'Sin' in open(sys.argv[1], 'rb').read():\n    {on_sin}"
    return [script(folder / "build", source), "{}"]


def test_the_command_writes_a_split_which_counts_only_when_allowed(tmp_path):
    model, command = between_products(), program(tmp_path, "sys.exit('[E] no sines')")
    words = [saved(model, tmp_path), *FLAGS, "--fix", "-o", "out"]
    done = cli(*words, "--", *command, cwd=tmp_path)
    assert done.returncode == 4, done.stderr
    for said in (
        "Split: out/split/run.py runs your model in 3 parts, with 94% of the arithmetic in TensorRT",
        "between them: 2 tensors, 256 bytes at opt",
        "Sin, at `wave`: no sines",
        "trtexec --onnx=part-3.onnx --minShapes=b:1x8 --optShapes=b:4x8 --maxShapes=b:9x8",
        "trt_op_types_to_exclude=Sin",
        "add `--allow split`",
    ):
        assert said in done.stdout
    assert outline(tmp_path / "out" / "split") == AROUND_SIN
    assert_folder_agrees(model, tmp_path / "out" / "split", FEED)
    with zipfile.ZipFile(tmp_path / "out" / "repro.zip") as archive:
        assert not any("part" in name for name in archive.namelist()) and b"wave" not in archive.read("report.md")

    assert cli(*words, "--allow", "split", "--", *command, cwd=tmp_path).returncode == 0
    assert report(tmp_path / "out")["fix"]["status"] == "split"


@pytest.mark.parametrize(("on_sin", "options"), [("os.abort()", {}), ("time.sleep(60)", {"timeout": 0.5})])
def test_a_crash_and_a_hang(tmp_path, monkeypatch, on_sin, options):
    monkeypatch.setattr(stage, "RULES", ())
    result = reducer.reduce(
        saved(between_products(), tmp_path), command=program(tmp_path, on_sin), flags=FLAGS, fix=True, **options
    )
    assert outline(result.split) == AROUND_SIN


def test_a_pool_that_runs_nowhere_is_not_left_to_onnxruntime(monkeypatch):
    monkeypatch.setattr(stage, "RULES", ())
    text = "g (float[2, 8, 8] x) => (float[2, 7, 7] y) { a = MatMul(x, v)  y = MaxPool<kernel_shape = [2, 2]>(a) }"
    result = reducer.reduce(with_weights(text, v=(8, 8)), fix=True, allow="split")
    assert (result.split, result.report["fix"]["status"]) == (None, "none")


def test_a_wrong_result():
    model = between_products()
    result = reducer.reduce(model, oracle=faulty(Sin=np.cos), compare=True, flags=FLAGS, fix=True)
    assert (result.fixed, outline(result.split)) == (None, AROUND_SIN)


def test_the_library_hands_back_the_folder_and_saves_it(tmp_path):
    result = reducer.reduce(between_products(), oracle=refusing("Sin"), flags=FLAGS, fix=True, allow="split")
    assert result.fixed is None and "Split" in result._repr_html_()
    assert outline(result.save(tmp_path / "copy") / "split") == outline(result.split) == AROUND_SIN
    assert (
        reducer.reduce(between_products("b = Hardmax(a)"), oracle=refusing("Hardmax"), flags=FLAGS, fix=True).split
        is None
    )


def test_two_nodes_that_fail_together_get_only_a_cut():
    result = reducer.reduce(
        between_products("s = Sin(a)  b = Cos(s)"), oracle=holds("Sin", "Cos"), flags=FLAGS, fix=True
    )
    assert outline(result.split) == [("tensorrt", ["MatMul", "Sin"]), ("tensorrt", ["Cos", "MatMul"])]
    split = result.report["fix"]["split"]
    assert ([one["kind"] for one in split["reasons"]], split["provider_option"]) == (["apart"], "")


def test_a_node_in_a_body_takes_its_loop_along(monkeypatch):
    monkeypatch.setattr(stage, "RULES", ())
    model = between_products("""turns = Constant<value = int64 {20}>()  yes = Constant<value = bool {1}>()
        [repeat] b = Loop(turns, yes, a) <body = l (int64 i, bool go, float[n, 8] h) => (bool on, float[n, 8] more) {
            on = Identity(go)  p = MatMul(h, w)  [wave] more = Sin(p) }>""")
    result = reducer.reduce(model, oracle=refusing("Sin"), flags=FLAGS, fix=True)
    (reason,) = result.report["fix"]["split"]["reasons"]
    assert (reason["nodes"], reason["inner"]) == (["repeat"], ["wave"])
    assert "takes its Loop along, and that holds 92% of the arithmetic" in result._repr_html_()
    assert_folder_agrees(model, result.split, FEED)


def test_a_share_is_called_rough_where_nothing_bounds_a_loop(monkeypatch):
    monkeypatch.setattr(stage, "RULES", ())
    model = between_products("""yes = Constant<value = bool {1}>()  [repeat] b = Loop("", yes, a) <
        body = l (int64 i, bool go, float[n, 8] h) => (bool on, float[n, 8] more) {
            three = Constant<value = int64 {3}>()  on = Less(i, three)  p = MatMul(h, w)  more = Sin(p) }>""")
    result = reducer.reduce(model, oracle=refusing("Sin"), flags=FLAGS, fix=True)
    assert result.report["fix"]["split"]["guessed"] == ["repeat"] and "with roughly" in result._repr_html_()


def test_rules_cure_what_they_can_on_both_sides_of_a_failure_that_they_cannot():
    model = with_weights(
        """g (float[n, 8] x) => (float[n, 8] y) <float two = {2}> { [square] p = Pow(x, two)  a = MatMul(p, w)  [wave] s = Sin(a)
            c = MatMul(s, w)  [pick] h = Hardmax(c)  y = MatMul(h, w) }""",
        w=(8, 8),
    )
    result = reducer.reduce(model, oracle=refusing("Pow", "Sin", "Hardmax"), flags=FLAGS, fix=True)
    fix = result.report["fix"]
    assert [kinds for place, kinds in outline(result.split) if place == "onnxruntime"] == [["Sin"]]
    assert [one["nodes"] for one in fix["split"]["changes"]] == [["square"], ["pick"]]
    assert [one["nodes"] for one in fix["blockers"]] == [["wave"]]
    partial = onnx.load(result.folder / fix["partial"])
    assert {"Pow", "Sin", "Hardmax"} & set(operators(partial)) == {"Sin"}
    np.testing.assert_allclose(run(partial, FEED), run(model, FEED), rtol=1e-5)


def test_a_rule_is_used_at_some_nodes_where_it_is_wrong_at_others(monkeypatch):
    """Each Hardmax fails by itself, in the same words. At the second, the rule does not compute the same."""

    def wrong_at_second(op, site):
        return op.Neg(site.input(0)) if site.key == "y" else selection.hardmax.rewrite(op, site)

    monkeypatch.setattr(stage, "RULES", [dataclasses.replace(selection.hardmax, rewrite=wrong_at_second)])
    monkeypatch.setattr(culprits, "RADII", ())  # so that neither is known to fail like the other
    model = with_weights(
        """g (float[n, 8] x) => (float[n, 8] y) {
            a = MatMul(x, w)  [first] b = Hardmax(a)  c = MatMul(b, w)  [second] y = Hardmax(c) }""",
        w=(8, 8),
    )
    result = reducer.reduce(model, oracle=refusing("Hardmax"), flags=FLAGS, fix=True)
    assert [place for place, _ in outline(result.split)] == ["tensorrt", "onnxruntime"]
    assert_folder_agrees(model, result.split, FEED)


def test_nodes_with_the_same_attributes_are_rewritten_in_one_step(monkeypatch):
    def wrong_along_rows(op, site):
        return op.Neg(site.input(0)) if site.attribute("axis") == 0 else selection.hardmax.rewrite(op, site)

    monkeypatch.setattr(stage, "RULES", [dataclasses.replace(selection.hardmax, rewrite=wrong_along_rows)])
    monkeypatch.setattr(culprits, "RADII", ())
    model = with_weights(
        """g (float[n, 8] x) => (float[n, 8] y) {
            a = MatMul(x, w)  [first] b = Hardmax<axis = 1>(a)  c = MatMul(b, w)  [second] d = Hardmax<axis = 1>(c)
            e = MatMul(d, w)  [third] y = Hardmax<axis = 0>(e) }""",
        w=(8, 8),
    )
    tried, after = [], Arrangement.after
    monkeypatch.setattr(Arrangement, "after", lambda now, step: tried.append(set(step.keys)) or after(now, step))
    split = reducer.reduce(model, oracle=refusing("Hardmax"), flags=FLAGS, fix=True).report["fix"]["split"]
    assert {"b", "d"} in tried and {"b"} not in tried and {"d"} not in tried
    assert [one["nodes"] for one in split["changes"]] == [["first", "second"]] and len(split["parts"]) == 2


def test_a_failure_that_stays_after_a_rewrite_of_what_feeds_it_is_not_looked_for_again(monkeypatch):
    """The failure needs either form of the first node. Finding its nodes costs dozens of builds each time."""
    monkeypatch.setattr(stage, "RULES", [selection.hardmax])
    located = []
    monkeypatch.setattr(search, "locate", lambda *arguments: located.append(1) or shrink.locate(*arguments))

    def fails(model):
        kinds = operators(model)
        if kinds.count("ArgMax") > 1:
            return "[E] too many maxima"
        made_by = {name: node for node in model.graph.node for name in node.output}
        reaching = [name for node in model.graph.node if node.op_type == "Sin" for name in node.input]
        for name in reaching:
            reaching += made_by[name].input if name in made_by else []
        return (
            "[E] no sines" if {made_by[x].op_type for x in reaching if x in made_by} & {"Hardmax", "ArgMax"} else None
        )

    model = between_products("h = Hardmax(a)  s = Sin(h)  c = MatMul(s, w)  b = Hardmax<axis = 0>(c)")
    assert reducer.reduce(model, oracle=fails, flags=FLAGS, fix=True).split
    assert len(located) == 1  # for the other failure, which rewriting both nodes makes


def test_a_mistake_in_the_profile_gets_no_split():
    model = with_weights(
        "g (float[a, 8] x, float[b, 8] z) => (float[?, 8] y) { p = MatMul(x, w)  s = Add(p, z)  y = MatMul(s, w) }",
        w=(8, 8),
    )
    flags = flags_for(["x:2x8,z:2x8", "x:4x8,z:3x8", "x:9x8,z:9x8"])
    result = reducer.reduce(model, flags=flags, fix=True, allow="split")
    fix = result.report["fix"]
    assert (result.report["blame"]["on"], result.split, fix["status"]) == ("profile", None, "none")
    assert "the mistake in your profile" in fix["no_split"]


def test_a_rewrite_that_only_onnxruntime_would_run_is_taken_back():
    model = with_weights(
        "g (float[n, 8] x) => (float[n, 8] y) { a = MatMul(x, w)  [wave] s = Sin(a)  [pick] y = Hardmax(s) }", w=(8, 8)
    )
    result = reducer.reduce(model, oracle=refusing("Hardmax", "Sin"), flags=FLAGS, fix=True)
    assert outline(result.split) == [("tensorrt", ["MatMul"]), ("onnxruntime", ["Hardmax", "Sin"])]
    fix = result.report["fix"]
    assert ([one["nodes"] for one in fix["partial_changes"]], fix["split"]["provider_option"]) == ([["pick"]], "")


def test_every_failure_is_listed_with_all_its_nodes_even_where_no_engine_would_get_them():
    model = with_weights(
        """g (float[n, 8] x) => (float[n, 8] y) { a = MatMul(x, w)
            [s1] b = Sin(a)  [c1] c = Cos(b)  [s2] d = Sin(c)  [t] e = Tan(d)  [c2] y = Cos(e) }""",
        w=(8, 8),
    )
    fix = reducer.reduce(model, oracle=refusing("Sin", "Cos", "Tan"), flags=FLAGS, fix=True).report["fix"]
    assert [one["nodes"] for one in fix["blockers"]] == [["s1", "s2"], ["c1", "c2"], ["t"]]
    assert (fix["more_blockers"], fix["partial"]) == ("", "")
    assert fix["split"]["provider_option"] == "trt_op_types_to_exclude=Cos,Sin,Tan"
    assert {"s2", "c2", "t"} <= {one["node"] for one in fix["declined"] if one["rule"] == "definition"}


def test_it_says_which_nodes_a_rule_skipped():
    model = parse(
        """g (float[2, 8] x, float e) => (float[2, 8] y) <float two = {2}> { [square] a = Pow(x, two)  [any] y = Pow(a, e) }"""
    )
    fix = reducer.reduce(model, oracle=refusing("Pow"), fix=True).report["fix"]
    assert next(one["skipped"] for one in fix["tried"] if one["rules"][-1] == "power") == ["any"]
    assert any((one["rule"], one["node"]) == ("power", "any") for one in fix["declined"])


def test_with_nothing_left_for_tensorrt_there_is_no_split():
    result = reducer.reduce(
        parse("g (float[2] x) => (float[2] y) { y = Sin(x) }"), oracle=refusing("Sin"), fix=True, allow="split"
    )
    fix = result.report["fix"]
    assert (result.split, fix["status"], fix["no_split"]) == (None, "none", "nothing would be left for TensorRT")


def test_a_node_that_neither_runtime_has_allows_no_split():
    model = between_products("[mine] b = Mystery(a)")
    fix = reducer.reduce(model, oracle=refusing("Mystery"), flags=FLAGS, fix=True).report["fix"]
    assert fix["no_split"].startswith("`mine` would have to run in onnxruntime")


def test_parts_that_cannot_be_compared_are_set_apart():
    model = between_products("p = MyPlugin(a)  c = MatMul(p, w)  b = Sin(c)")
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("p", onnx.TensorProto.FLOAT, ["n", 8]))
    result = reducer.reduce(model, oracle=refusing("Sin"), flags=FLAGS, fix=True, allow="split")
    assert (result.split, result.report["fix"]["status"]) == (None, "none")
    assert (result.folder / "unchecked" / "split" / "run.py").exists() and not (result.folder / "split").exists()


def test_a_program_that_needs_the_models_interface_is_told_so():
    def program(model):
        if [value.name for value in (*model.graph.input, *model.graph.output)] != ["x", "y"]:
            return "[E] no such binding"
        return refusing("Sin")(model)

    result = reducer.reduce(between_products(), oracle=program, flags=FLAGS, fix=True, keep_io=True)
    assert result.split is None and "needs the model's own inputs and outputs" in result.report["fix"]["no_split"]
    assert [one["nodes"] for one in result.report["fix"]["blockers"]] == [["wave"]]


def test_a_fix_with_a_concession_gets_a_split_beside_it():
    model = with_weights(
        """g (float[1, 8] x) => (float[?] y) <float zero = {0}, float one = {1}> {
            a = MatMul(x, w)  n = ReduceSum<keepdims = 0>(a)  y = Range(zero, n, one) }""",
        w=(8, 8),
    )

    def unbounded(model):
        return bool({"Range", "Loop"} & set(operators(model))) and "Min" not in operators(model)

    result = reducer.reduce(model, oracle=unbounded, fix=True, allow="bounded-size")
    assert result.fixed is not None and result.report["fix"]["split"]["changes"] == []
    assert outline(result.split)[-1] == ("onnxruntime", ["Range"])


def test_a_cap_is_named_and_with_leave_keeps_products_in_tensorrt():
    model = with_weights(
        """g (float[1, 8] x) => (float[?, 8] y) <int64 zero = {0}, int64 one = {1}, int64[1] last = {1}, float four = {4}> {
            a = MatMul(x, w)  e = Abs(a)  sum = ReduceSum<keepdims = 0>(e)  more = Add(sum, four)  n = Cast<to = 7>(more)  steps = Range(zero, n, one)
            column = Unsqueeze(steps, last)  f = Cast<to = 1>(column)  b = Sin(f)  rows = Mul(b, a)  y = MatMul(rows, w) }""",
        w=(8, 8),
    )
    plain, allowed = (
        reducer.reduce(model, oracle=refusing("Sin"), fix=True, allow=kinds).report["fix"]["split"]
        for kinds in ("", "bounded-size")
    )
    assert plain["share"] < 0.5 < plain["share_if_capped"]
    assert allowed["share"] > 0.5 and [one["guarantee"] for one in allowed["changes"]] == ["bounded-size"]


def tied():
    return with_weights(
        "g (float[1, 600] x) => (float[1, 600] y) { a = MatMul(x, w)  b = Sin(a)  y = MatMul(b, w) }", w=(600, 600)
    )


def test_a_weight_that_two_parts_read_is_stored_once():
    model = tied()
    result = reducer.reduce(model, oracle=refusing("Sin"), fix=True)
    assert sum(path.stat().st_size for path in result.split.iterdir()) < 1.1 * 600 * 600 * 4
    assert_folder_agrees(model, result.split, {"x": noise(1, 600)})


def test_parts_that_no_file_can_hold_get_external_weights(monkeypatch):
    """On a smaller scale than 2 GB, so that any machine can run it."""
    monkeypatch.setattr(saving, "WHOLE_FILE", 3000)
    model = with_weights(TEXT.format("b = Sin(a)").replace("8", "32"), v=(32, 32), w=(32, 32))
    result = reducer.reduce(model, oracle=refusing("Sin"), flags="--optShapes=x:2x32", fix=True)
    assert max(path.stat().st_size for path in result.split.glob("*.onnx")) < 3000
    assert_folder_agrees(model, result.split, {"x": noise(2, 32)})


COUNTING = """import sys, time
data = open(sys.argv[1], "rb").read()
open(sys.argv[0] + ".calls", "a").write("x")
if b"Sin" in data:
    time.sleep({seconds} if b"TopK" in data else 0)
    sys.exit("[E] no sines")
"""


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_second_run_only_confirms(tmp_path, jobs):
    command, model = [script(tmp_path / "build", COUNTING.format(seconds=0)), "{}"], saved(between_products(), tmp_path)
    calls = []
    for _ in range(2):
        result = reducer.reduce(model, command=command, flags=FLAGS, fix=True, jobs=jobs, output=tmp_path / "out")
        calls.append(len((tmp_path / "build.calls").read_text()))
        assert outline(result.split) == AROUND_SIN
    assert calls[1] - calls[0] <= 6 < calls[0] / 2


def test_the_budget_leaves_time_for_a_split(tmp_path):
    command = [script(tmp_path / "build", COUNTING.format(seconds=600)), "{}"]
    result = reducer.reduce(saved(between_products(), tmp_path), command=command, flags=FLAGS, fix=True, budget=16)
    assert (outline(result.split), result.report["fix"]["stopped"]) == (AROUND_SIN, "the budget of 16 s ran out")


def test_a_rewrite_that_builds_slowly_does_not_take_the_time_of_the_cuts(tmp_path, monkeypatch):
    monkeypatch.setattr(stage, "RULES", [selection.hardmax])
    source = """import sys, time
data = open(sys.argv[1], "rb").read()
time.sleep(600 if b"ArgMax" in data else 0)
sys.exit("[E] no maxima" if b"Hardmax" in data else 0)"""
    model, command = saved(between_products("b = Hardmax(a)"), tmp_path), [script(tmp_path / "build", source), "{}"]
    result = reducer.reduce(model, command=command, flags=FLAGS, fix=True, budget=32)
    assert outline(result.split)[1] == ("onnxruntime", ["Hardmax"])


def test_a_cure_that_the_check_refused_does_not_take_the_time_of_the_cuts(tmp_path, monkeypatch):
    wrong = rule("wrong", "writes Sin as Cos", EXACT, "Sin")(lambda op, site: op.Cos(site.input(0)))
    monkeypatch.setattr(stage, "RULES", [wrong, barriers.on_first_activation])
    command = [script(tmp_path / "build", COUNTING.format(seconds=600)), "{}"]
    result = reducer.reduce(saved(between_products(), tmp_path), command=command, flags=FLAGS, fix=True, budget=16)
    assert any(attempt["differs"] for attempt in result.report["fix"]["tried"])
    assert outline(result.split) == AROUND_SIN


@pytest.mark.parametrize(("seconds", "is_split"), [(0.002, False), (2, True)])
def test_a_fix_whose_engine_is_slow_gets_a_split_beside_it(monkeypatch, seconds, is_split):
    monkeypatch.setattr(stage, "RULES", [dataclasses.replace(selection.hardmax, cost="a pass for each row")])
    monkeypatch.setattr(delivery, "run_engines", lambda *_, **__: EngineRuns(points=("opt",), seconds=seconds))
    result = reducer.reduce(between_products("b = Hardmax(a)"), oracle=refusing("Hardmax"), flags=FLAGS, fix=True)
    assert result.fixed is not None
    assert (result.split and outline(result.split)[1]) == (("onnxruntime", ["Hardmax"]) if is_split else None)


def test_an_interrupt_leaves_no_parts(tmp_path):
    built = []

    def interrupting(model):
        built.append([value.name for value in model.graph.input] == ["b"] and operators(model) == ["MatMul"])
        if sum(built) == 2:  # the saved part
            raise KeyboardInterrupt
        return refusing("Sin")(model)

    result = reducer.reduce(between_products(), oracle=interrupting, flags=FLAGS, fix=True)
    assert (result.interrupted, result.split, list(result.folder.rglob("part-*"))) == (True, None, [])


def test_a_fault_of_our_own_costs_only_the_split(monkeypatch):
    monkeypatch.delenv("REDUCE_STRICT")
    monkeypatch.setattr(layout, "divide", lambda problem: 1 / 0)
    with pytest.warns(UserWarning, match="a fault of reduce itself"):
        fix = reducer.reduce(between_products(), oracle=refusing("Sin"), flags=FLAGS, fix=True).report["fix"]
    assert fix["no_split"].startswith("splitting raised ZeroDivisionError") and fix["blockers"][0]["nodes"] == ["wave"]
