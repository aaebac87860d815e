import json
import sys

import numpy as np
import onnx
import pytest

from tests.support import ONEHOT, PROFILE, STANDINS, assert_sound, chain, cli, operators, parse, report, saved, script

pytestmark = pytest.mark.slow

ASSERTION = (
    "[E] [myelinOneHotLayer.cpp::addOneHot::99] Error Code 2: Internal Error "
    f"(Assertion depthInterval.isSingleInt64() failed. Depth input of IOneHotLayer {ONEHOT})"
)


def test_a_real_failure_end_to_end(model, tmp_path):
    before = model.read_bytes()
    done = cli(
        "net.onnx", "--match", "must be a build\u00a0time  constant", *PROFILE, "--saveEngine=net.plan", cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Builder: TensorRT-RTX 1.7")
    for text in (
        "ignoring --saveEngine",
        "y0 = Hardmax (x0)",
        "Hardmax_0 was culprit",
        "builds once dimension 1 of `x` is static",
    ):
        assert text in done.stdout
    assert "builds once dimension 1 of `x0` is static" in (tmp_path / "net-reduced" / "report.md").read_text()
    said = report(tmp_path / "net-reduced")
    assert (said["format"], said["status"], said["confirmed"]) == (1, "minimal", True)
    assert said["shapes"] == {"x0": {"min": [1, 1], "opt": [1, 1], "max": [1, 2]}}
    assert [said["progress"][at]["nodes"] for at in (0, -1)] == [6, 1]
    assert_sound(onnx.load(tmp_path / "net-reduced" / "model.onnx"), said)
    assert model.read_bytes() == before and not (tmp_path / "net.plan").exists()


def test_a_model_that_builds_is_exit_1(tmp_path):
    done = cli(saved(chain(3), tmp_path), cwd=tmp_path)
    assert done.returncode == 1
    assert "builds with TensorRT-RTX" in done.stderr and "default, 1x4" in done.stdout
    assert not (tmp_path / "net-reduced").exists()


def test_another_failure_is_exit_1_and_leaves_an_earlier_result(model, tmp_path):
    cli(model, *PROFILE, cwd=tmp_path)
    before = {path: path.read_bytes() for path in (tmp_path / "net-reduced").glob("[!.]*")}
    done = cli(model, "--match", "symbol is not concrete", "--optShapes=x:2x3", "--minShapes=x:2x1", cwd=tmp_path)
    assert done.returncode == 1 and ONEHOT in done.stderr
    assert {path: path.read_bytes() for path in (tmp_path / "net-reduced").glob("[!.]*")} == before != {}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.onnx"], "cannot read absent.onnx"),
        ([], "no model"),
        (["net.onnx", "--fp16"], "cannot honour --fp16"),
        (["net.onnx", "--useDLACore=0"], "cannot honour --useDLACore"),
        (["net.onnx", "--safe"], "--safe is not supported"),
        (["net.onnx", "--minShape=x:2x1"], "did you mean --minShapes"),
        (["net.onnx", "--minShapes", "x:2x1"], "written --minShapes=x:2x1"),
        (["net.onnx", "--minShapes=x:2xa"], "not a shape"),
        (["net.onnx", "--minShapes=nope:2x1"], "inputs are: x, bias"),
        (["net.onnx", "--minShapes=x:3x1"], "does not fit"),
        (["net.onnx", "--minShapes=x:2x9", "--maxShapes=x:2x1"], "must grow"),
        (["net.onnx", "--profile=0", "--profile=1"], "--profile=0 is followed by no"),
        (["net.onnx", "--plugins=./absent.so"], "no file"),
        (["net.onnx", "--timeout", "soon"], "--timeout"),
        (["net.onnx", "-j", "0"], "--jobs"),
        (["net.onnx", "--regex", "("], "--regex"),
        (["net.onnx", "--", "no-such-program", "{}"], "no such program"),
    ],
)
@pytest.mark.usefixtures("model")
def test_bad_usage_gets_one_line_and_exit_2(tmp_path, words, cause):
    done = cli(*words, cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert cause in done.stderr


def test_a_broken_classic_builder_is_exit_3_and_no_fall_back(model, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "tensorrt.py").write_text(
        "raise ImportError('libnvinfer.so.10: cannot open shared object file')"
    )
    done = cli(model, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path / "site")})
    assert done.returncode == 3 and "libnvinfer.so.10" in done.stderr
    assert (
        cli(
            model, *PROFILE, "--builder", "tensorrt_rtx", cwd=tmp_path, env={"PYTHONPATH": str(tmp_path / "site")}
        ).returncode
        == 0
    )


def test_a_missing_driver_is_exit_3(model, tmp_path):
    done = cli(
        model, cwd=tmp_path, env={"PYTHONPATH": str(STANDINS), "STANDIN_RELEASE": "10.3.0", "STANDIN_NO_DRIVER": "1"}
    )
    assert done.returncode == 3 and "CUDA initialization failure" in done.stderr


def test_a_trigger_after_a_plugin_node(tmp_path):
    """ONNX has no schema for ScaledTanh, but TensorRT parses it."""
    model = parse(
        """g (float[2,N] x) => (float[2,N] y) {
            a = Relu (x)  b = ScaledTanh <alpha = 1.0, beta = 1.0> (a)  c = Neg (b)  d = Hardmax (c)  y = Exp (d) }"""
    )
    assert cli(saved(model, tmp_path), *PROFILE, "-o", "out", cwd=tmp_path).returncode == 0
    result = onnx.load(tmp_path / "out" / "model.onnx")
    assert operators(result) == ["Hardmax"]
    assert_sound(result, report(tmp_path / "out"))


def test_all_gives_a_repro_for_each_failure(tmp_path):
    model = parse(
        """g (float[2,N] x, float[1,1,2,2] v) => (float[2,N] y, float[2,N] u, float[?,?,?,?] z) <float[1,1,2,2] W = {1,2,3,4}> {
            a = Relu (x)  y = Hardmax (a)  u = Hardmax (x)  z = ConvTranspose <strides = [2,2], dilations = [2,2]> (v, W) }"""
    )
    assert cli(saved(model, tmp_path), *PROFILE, "--all", "-o", "out", cwd=tmp_path).returncode == 0
    found = [operators(onnx.load(path.with_name("model.onnx"))) for path in tmp_path.glob("out/**/repro.zip")]
    assert sorted(found) == [["ConvTranspose"], ["Hardmax"]]


def test_a_failure_in_every_block_does_not_hide_the_others(tmp_path):
    """The parser refuses each Det, so it never gets to the build in which Hardmax fails."""
    kinds = ["Abs", "Neg", "Sin", "Cos", "Tanh", "Erf", "Exp", "Relu"]
    blocks = "".join(
        f"a{at} = {kinds[at % 8]} (s{at})  d{at} = Det (a{at})  s{at + 1} = Add (a{at}, d{at}) " for at in range(40)
    )
    model = parse(f"g (float[2,2] s0, float[2,N] x) => (float[2,2] s40, float[2,N] y) {{ {blocks} y = Hardmax (x) }}")
    done = cli(saved(model, tmp_path), *PROFILE, "--all", "-o", "out", cwd=tmp_path)
    assert done.returncode == 0 and "stopped looking" not in done.stdout
    found = [operators(onnx.load(path.with_name("model.onnx"))) for path in tmp_path.glob("out/**/repro.zip")]
    assert sorted(found) == [["Det"], ["Hardmax"]]


def test_a_shape_tensor_that_only_the_builder_recognises_gets_its_values_into_the_repro(tmp_path):
    model = parse("g (float[5] x, int32 axis) => (float[5] y) { y = CumSum (x, axis) }")
    done = cli(saved(model, tmp_path), "-o", "out", cwd=tmp_path)
    assert "input axis is a shape tensor" in done.stdout + done.stderr
    found = report(tmp_path / "out")
    assert list(found["shape_values"].values()) == [{"min": [1], "opt": [1], "max": [1]}]
    assert found["repro"] == "it showed this failure"


def test_one_missing_plugin_is_not_taken_for_another(tmp_path):
    model = parse(
        """g (float[2] x, bool c) => (float[2] y) {
            a = If (c) <then_branch = t () => (float[2] p) { p = Foo (x) }, else_branch = e () => (float[2] q) { q = Neg (x) }>
            b = Relu (a)  y = Bar (b) }"""
    )
    assert cli(saved(model, tmp_path), "--all", "-o", "out", cwd=tmp_path).returncode == 0
    found = [operators(onnx.load(tmp_path / folder / "model.onnx")) for folder in ("out", "out/failure-2")]
    assert found == [["Foo"], ["Bar"]]


@pytest.mark.parametrize(("condition", "blameless"), [("True", True), ("b'Hardmax' in data", False)])
def test_a_failure_that_any_model_gives_is_not_reduced(model, tmp_path, condition, blameless):
    source = f"import sys\ndata = open(sys.argv[1], 'rb').read()\nsys.exit('it broke' if {condition} else 0)"
    done = cli(model, *PROFILE, "--match", "it broke", "--", script(tmp_path / "app", source), "{}", cwd=tmp_path)
    assert done.returncode == (2 if blameless else 0)
    assert ("the model is not the cause" in done.stderr) == blameless
    assert (tmp_path / "net-reduced" / "repro.zip").exists() != blameless


@pytest.mark.parametrize(
    "source", ["import no_such_builder", "exit(\"[!] Module: 'tensorrt' is required but could not be imported.\")"]
)
def test_a_program_that_lacks_a_python_module_is_a_fault_of_the_machine(model, tmp_path, source):
    done = cli(model, *PROFILE, "--", script(tmp_path / "app", source), "{}", cwd=tmp_path)
    assert done.returncode == 3 and "stopped by the machine" in done.stderr


def test_all_says_when_it_could_not_look_further(tmp_path):
    source = """import sys
data = open(sys.argv[1], "rb").read()
sys.exit("it broke" if b"Tanh" in data else "[TRT] [E] out of memory" if data.count(b"Relu") == 9 else 0)"""
    model = saved(chain(10, {4: "Tanh"}, dims=(1, 4)), tmp_path)
    done = cli(model, "--all", "--match", "it broke", "--", script(tmp_path / "app", source), "{}", cwd=tmp_path)
    assert done.returncode == 0
    assert "could not build the rest (out of memory), so the model may hold further failures" in done.stdout


def test_a_log_gives_the_model_the_flags_and_the_failure(model, tmp_path):
    command = "PS C:\\me> .\\trtexec.exe —onnx=“C:\\me\\net.onnx” `\r\n  --minShapes=x:[2,1] --maxShapes=x:[2, 4] --saveEngine=a.trt"
    (tmp_path / "post.txt").write_bytes(f"TensorRT Version: 10.3\r\n{command}\r\n{ASSERTION}\r\n".encode("utf-16"))
    done = cli("--log", "post.txt", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "--minShapes=x:2x1 --maxShapes=x:2x4" in done.stdout and "the log is from TensorRT 10.3" in done.stdout
    named = json.loads(cli("signature", "post.txt", "--json", cwd=tmp_path).stdout)
    assert report(tmp_path / "net-reduced")["signature"]["id"] == named["id"]


def test_nothing_in_a_log_is_run_or_loaded(model, tmp_path):
    program = tmp_path / "trtexec"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    (tmp_path / "a.txt").write_text(f"{program} --onnx=net.onnx {' '.join(PROFILE)}; {program}\n{ASSERTION}")
    assert cli("--log", "a.txt", cwd=tmp_path).returncode == 0
    (tmp_path / "b.txt").write_text(f"trtexec --onnx=net.onnx --plugins=libtheirs.so\n{ASSERTION}")
    done = cli("--log", "b.txt", cwd=tmp_path)
    assert done.returncode == 2 and "add --plugins=libtheirs.so" in done.stderr
    assert not (tmp_path / "ran").exists()


def test_signature_reads_standard_input(tmp_path):
    assert "kind:     assertion" in cli("signature", "-", cwd=tmp_path, input=ASSERTION).stdout
    assert cli("signature", "-", cwd=tmp_path, input="all is well").returncode == 1


def test_the_real_builder_under_another_interpreter_gets_the_weights_once(tmp_path):
    model = parse(
        "g (float[N,600] x) => (float[N,600] y) { a = MatMul (x, w)  b = Hardmax <axis = 0> (a)  y = Neg (b) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((600, 600), 0.3, np.float32), "w"))
    size = saved(model, tmp_path).stat().st_size
    python = f"sh -c 'cd /; tee -a {tmp_path}/sent | {sys.executable} \"$@\"' -"
    done = cli("net.onnx", "--python", python, "--minShapes=x:1x600", "--maxShapes=x:4x600", cwd=tmp_path)
    assert done.returncode == 0 and "y0 = Hardmax" in done.stdout, done.stderr
    assert size < (tmp_path / "sent").stat().st_size < 2.2 * size


@pytest.mark.parametrize("words", [[], ["check"], ["signature"]])
def test_help_fits_80_columns_and_opens_with_the_three_jobs(words, tmp_path):
    lines = cli(*words, "--help", cwd=tmp_path, env={"COLUMNS": "200"}).stdout.splitlines()
    assert max(map(len, lines)) <= 80
    if not words:
        assert "--fix" in lines[5] and "--compare" in lines[6] and {"Reducing:", "Fixing:", "Comparing:"} <= set(lines)


@pytest.mark.slow
def test_the_summary_opens_with_what_to_do_next(model, tmp_path):
    done = cli(model, *PROFILE, "--fix", "--budget", "10m", "--timeout=90s", cwd=tmp_path)
    assert done.stdout.split("\n\n")[1] == "Next: Build net-reduced/fixed/model.onnx in place of your model."
