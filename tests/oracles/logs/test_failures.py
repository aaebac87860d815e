import io
import json
import tracemalloc
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oracles.logs.failures import find_failures
from oracles.logs.text import read_lines
from reducer import signature
from tests.support import SHARED, needs_shared

NOISE = "\n[E] Error[2]: [builder.cpp::build::9] Error Code 2: Internal Error (Assertion engine != nullptr failed. )\nAborted"
SEVEN = (
    '[01/02/2021-10:00:00] [E] [TRT] ../builder/plan.cpp (77) - Assertion Error in pack: 0 (width > 0 && "too narrow")'
)


@pytest.mark.parametrize(
    ("log", "kind", "location", "text"),
    [
        (SEVEN, "assertion", "plan.cpp:77", "too narrow"),
        ("[F] [TRT] Assertion failed: width > 0\nplan.cpp:77\nAborting...", "assertion", "plan.cpp:77", "width > 0"),
        (
            "E:2: [plan.cpp::a::b::12] Error Code 2: Internal Error (Assertion f(x) failed. )",
            "assertion",
            "plan.cpp:12",
            "f(x)",
        ),
        (
            "Internal Error: MyelinCheckException: ir.cpp:5: CHECK(ok()) failed. Bad",
            "assertion",
            "ir.cpp:5",
            "CHECK(ok())",
        ),
        (
            "[E] IBuilder::build: Error Code 4: API Usage Error\n(Odd axis.\n In f at /_src/a.cpp:3)",
            "builder-error",
            "a.cpp:3",
            "Odd axis",
        ),
        (
            "ERROR: ops.cpp:8 In function importPad:\n[8] Assertion failed: pads.is_weights()",
            "parser-error",
            "ops.cpp:8",
            "pads",
        ),
        ("app: /src/gemm.cpp:4: void run(int): Assertion `n > 0' failed.", "crash", "gemm.cpp:4", "n > 0"),
        (
            "ERROR: image:0:18 In function importInput:\n[8] Assertion failed: convert(type)",
            "parser-error",
            "",
            "convert",
        ),
        ("[1]    4711 segmentation fault (core dumped)  ./app", "crash", "", "segmentation fault"),
        ("double free or corruption (out)", "crash", "", "double free"),
        ("[E] 2: [mem.cpp::grow::1] Error Code 2: OutOfMemory (no details)", "environment", "mem.cpp:1", "OutOfMemory"),
        ("[TensorRT] ERROR: Layer sizes do not agree", "builder-error", "", "sizes do not agree"),
        (
            "[W] Skipping tactic 0x1 due to exception CUDA error 2: out of memory\n"
            "[E] 10: [o.cpp::cost::1] Error Code 10: Internal Error (Could not find any implementation for node Conv_1.)",
            *("environment", "", "out of memory"),
        ),
    ],
)
def test_each_dialect_gives_the_root_and_not_the_noise(log, kind, location, text):
    found = signature("[W] [TRT] Your model has INT64 weights\n" + log + NOISE)
    assert (found.kind, found.location) == (kind, location)
    assert text in found.message and "nullptr" not in found.message


@pytest.mark.parametrize(
    "paste",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: f"\x1b[1;31m{text}\x1b[0m".encode(),
        lambda text: text.replace('"too', "“too").replace('narrow"', "narrow”").replace("../", "…/").encode(),
        lambda text: text.replace('"too', "“too").replace('narrow"', "narrow”").encode("cp1252"),
        lambda text: text.replace(" ", "\u00a0").encode(),
        lambda text: text.replace("&", "&amp;").replace(">", "&gt;").encode(),
        lambda text: ("> " + text.replace("\n", "\n> ")).encode(),
    ],
)
def test_a_paste_reads_like_clean_text(paste):
    assert signature(paste(SEVEN + NOISE)) == signature(SEVEN + NOISE)


def coded(message, line=10):
    return signature(f"[E] [a.cpp::f::{line}] Error Code 4: Internal Error ({message})")


def test_within_a_run_the_line_matters_but_names_and_sizes_do_not():
    first = coded("/net/Add_3: cannot broadcast [2,7] of tensor left")
    assert first.same_as(coded("t0: cannot broadcast [1] of tensor right"), {"left", "right"})
    assert not first.same_as(coded("/net/Add_3: cannot reshape [2,7] of tensor left"))
    moved = coded("/net/Add_3: cannot broadcast [2,7] of tensor left", line=11)
    assert not first.same_as(moved) and first.id == moved.id


def refused(operator):
    return f"In node 0 with name: my_{operator} and operator: {operator} (check{operator}): UNSUPPORTED_NODE: false"


def test_operators_that_the_parser_refuses_in_the_same_words_are_different_failures():
    first, second = find_failures([refused("Det"), refused("Hardmax"), refused("Det")])
    assert (first.nodes, second.nodes) == (("my_Det",), ("my_Hardmax",))
    assert not first.same_as(second)
    assert first.id != second.id


def test_the_error_object_of_an_unnamed_node_is_read():
    (found,) = find_failures([refused("Det").replace("my_Det", "")])
    assert (found.kind, found.function, found.nodes) == ("parser-error", "checkDet", ())


def test_a_bare_false_from_the_parser_is_shown_with_its_function():
    log = ["[TRT] [E] ModelImporter.cpp:151: ERROR: onnxOpCheckers.cpp:12 In function checkDet:", "[8] false"]
    assert [one.message for one in find_failures([*log, refused("Det")])] == ["In function checkDet: [8] false"]


def test_a_cut_message_is_compared_by_what_both_show():
    def myelin(name, error):
        body = f"[shape.cpp:175: f] \nError during shape inference of\n{name} = resize(v)\nError is:\n{error} In g at /_src/c.cpp:2"
        return signature(f"[E] IBuilder::build: Error Code 1: Myelin ({body[:540]})")

    cut = myelin("w_" * 215, "Sizes must be positive, as they always were")
    assert cut.cut and cut.same_as(myelin("w0", "Sizes must be positive, as they always were"))
    assert not cut.same_as(myelin("w0", "Types must agree"))


ASSERTION = "[E] Error[2]: [g.cpp::find::35] Error Code 2: Internal Error (Assertion at >= 0 failed. no such symbol)\n"
NO_MEMORY = "[E] 2: [virtualMemoryBuffer.cpp::grow::1] Error Code 2: OutOfMemory (no further information)\n"
SKIP = "[W] Skipping tactic 8 due to insufficient memory on requested size of 99\n"
REFUSED = "[E] IBuilderConfig::setFlag: Error Code 3: API Usage Error (Parameter check failed, condition: a != b)\n"
STALE = "[E] 1: [r.cpp::plan::3] Error Code 1: Serialization (Serialization assertion tag == kTAG failed.)\n"
GAVE_UP = "[E] Engine could not be created from network\n"
SURVIVABLE = {
    "memory for one tactic": (NO_MEMORY + SKIP) * 200,
    "too little memory": "[E] [TRT] Device memory is insufficient to use tactic.\n",
    "a warning": "[W] [TRT] Requested amount of GPU memory (99 bytes) could not be allocated.\n",
    "a refused setting": REFUSED,
    "an old engine": STALE + "INFO: Trying to create engine from model files\n",
}


@pytest.mark.parametrize("ending", [ASSERTION, "Segmentation fault\n"])
@pytest.mark.parametrize("before", SURVIVABLE)
def test_an_error_that_the_build_survived_is_not_the_root(before, ending):
    root, *others = find_failures((SURVIVABLE[before] + ending).splitlines())
    assert root == signature(ending) and not root.survived
    assert others and all(one.survived for one in others)


@pytest.mark.parametrize("before", [NO_MEMORY, STALE, "Could not open file labels.txt\n"])
def test_a_builder_that_got_as_far_as_an_assertion_survived_what_came_before(before):
    assert signature(before + ASSERTION) == signature(ASSERTION)


@pytest.mark.parametrize("error", [NO_MEMORY, NO_MEMORY + SKIP, REFUSED])
def test_it_is_the_root_when_the_build_gives_up_for_no_other_reason(error):
    found = signature(error + GAVE_UP + "Segmentation fault")
    assert found.id == signature(error).id and not found.survived


def test_an_engine_that_ran_survived_the_errors_of_its_build():
    differs = "[E] FAILED | Output: 'y' | Difference exceeds tolerance"
    assert signature(ASSERTION + differs).kind == "mismatch"
    assert signature(ASSERTION + GAVE_UP + "With another release:\n" + differs).kind == "assertion"


@pytest.mark.parametrize(
    "log",
    [
        '[E] Error[4]: {}\n[E] [TRT] ModelImporter.cpp:7: While parsing node number 3 [If -> "y"]:',
        "[E] Error[4]: {}\n[E] Failed to parse onnx file",
        "In node 3 (parseGraph): INVALID_NODE: Invalid Node - pick\n{}",
        "Invalid Node - pick\n{}",
    ],
)
def test_an_error_that_the_parser_passes_on_is_a_parser_error_with_the_same_id(log):
    text = "pick: both branches need one rank"
    found, alone = signature(log.format(text)), signature(f"[E] Error[4]: {text}")
    assert (found.kind, found.message, alone.kind) == ("parser-error", text, "builder-error")
    assert found.id == alone.id and found.same_as(alone)
    assert found.nodes == (("pick",) if "Invalid" in log else ())


@pytest.mark.parametrize(
    ("log", "released"),
    [
        (
            "[E] Error[2]: [g.cpp::find::35] Error Code 2: Internal Error (Assertion at >= 0 failed. no such symbol)",
            "020e3f1de67c",
        ),
        ("[E] [TRT] ../builder/plan.cpp (77) - Assertion Error in pack: 0 (ok &&not_empty(&params))", "e6de115b39fe"),
        ("Internal Error: MyelinCheckException: ir.cpp:5: CHECK(false) failed. Odd strides", "c45b1e093b1e"),
        (
            "[E] IBuilder::build: Error Code 4: API Usage Error (/a/Add: ranks differ. In f at /_src/a.cpp:3)",
            "223d084ea98d",
        ),
        ("[E] ITensor::getDimensions: Error Code 4: Shape Error (odd axis)\n[6] Invalid Node - add", "82e12b4482b3"),
        ("ERROR: ops.cpp:8 In function importPad:\n[8] Assertion failed: pads.is_weights()", "d4bcf8a54a1f"),
        (
            'In node 0 with name: a and operator: Foo (check): INVALID_NODE: creator && "Plugin not found"',
            "2c47a08e05b4",
        ),
        (
            "[W] Skipping tactic 0x1 due to exception no kernel fits\n[E] Could not find any implementation for node a.",
            "756871dc4914",
        ),
        ("[E] IExecutionContext::enqueueV3: Error Code 1: Cask (Cask convolution execution)", "dcf8a227b8e7"),
        ("Segmentation fault (core dumped)", "81240bb8ebf7"),
        ("[E] 2: [mem.cpp::grow::1] Error Code 2: OutOfMemory (no details)", "ba9fca8dea59"),
    ],
)
def test_released_ids_stay(log, released):
    assert signature(log).id == released


@pytest.mark.slow
def test_a_long_log_is_read_in_bounded_memory():
    chatter = b"[V] [TRT] Tactic: 0x1 Time: 0.1\n" * 200_000 + b"y" * 8_000_000 + b"\n"
    errors = b"".join(b"[E] [TRT] error number %d\n" % number for number in range(3000))
    stream = io.BytesIO(chatter + SEVEN.encode() + b"\n" + errors)
    signature(SEVEN)  # imports are not counted
    tracemalloc.start()
    found = find_failures(read_lines(stream))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found[0].location == "plan.cpp:77" and peak < 3_000_000


PIECES = [
    *SEVEN.split(),
    *NOISE.split(" "),
    "\n",
    "CHECK(",
    "In node 1 (f):",
    "[8]",
    "Myelin",
    "{ForeignNode[",
    "Skipping tactic due to",
]


@pytest.mark.slow
@settings(max_examples=300)
@given(st.binary(max_size=200) | st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=40).map(" ".join))
def test_fuzzed_logs_give_a_whole_signature_or_none(log):
    try:
        found = signature(log)
    except UnicodeError:
        pytest.fail("undecodable text must not raise")
    assert found is None or (found.same_as(found) and json.dumps(found.to_json()))


@needs_shared
def test_public_logs():
    rows = [json.loads(line) for line in (SHARED / "logs" / "failures.jsonl").read_text().splitlines()]
    ids, groups = defaultdict(set), defaultdict(set)
    for row in rows:
        found = signature(row["log"])
        assert row["root"] in found.message and found.kind == row["kind"], row["id"]
        assert not any(noise in found.message for noise in row["noise"]), row["id"]
        groups[found.id].add(row["group"])
        ids[row["group"]].update([] if row["loose_group"] else [found.id])
    assert max(map(len, [*ids.values(), *groups.values()])) == 1


@needs_shared
@pytest.mark.parametrize(
    ("thread", "location"),
    [
        ("dynamic-shapes", "symbolicDims.cpp:649"),
        ("jetson-dla", "tacticOptimizer.cpp:2626"),
        ("large-encoder", "graph.cpp:817"),
        ("lstm-int8", "graph.cpp:356"),
        ("plugin-cpp", "engineTacticSupplyHelpers.cpp:55"),
    ],
)
def test_forum_threads(thread, location):
    found = signature(SHARED / "threads" / f"{thread}.txt")
    assert (found.kind, found.location) == ("assertion", location)
