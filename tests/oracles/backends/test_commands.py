import json
import sys
import zipfile
from contextlib import closing
from pathlib import Path
from threading import Event

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import reducer
from oracles.backends.polygraphy import PolygraphyBackend
from oracles.hosting.job import HostSetup
from oracles.hosting.placement import Placement
from oracles.request import Request
from tests.support import ONEHOT, PROFILE, chain, cli, failing_model, operators, parse, report, saved, script

pytestmark = pytest.mark.slow

STATIC = (2, 4)


def result_of(done, folder):
    assert done.returncode == 0, done.stderr
    return operators(onnx.load(folder / "model.onnx")), report(folder)


@pytest.mark.usefixtures("model")
def test_a_trtexec_command_is_rewritten_for_each_candidate_and_shrinks(tmp_path, trtexec):
    (tmp_path / "cache").write_text("TRT-100300-EntropyCalibration2\nx: 3c010a14\nb: 3c020a14\nz: 3c030a14\n")
    (tmp_path / "my.plan").write_text("mine")
    flags = (
        "--shapes=x:2x3 --inputIOFormats=fp32:chw,fp32:chw --outputIOFormats=fp32:chw,fp32:chw --markDebug=a,d --fp16"
    )
    flags += " --layerPrecisions=scale:fp32,af*:fp32 --calib=cache --saveEngine=my.plan --vendorSwitch"
    done = cli("--", "trtexec", "--onnx=net.onnx", *PROFILE, *flags.split(), cwd=tmp_path, env=trtexec)
    kinds, said = result_of(done, tmp_path / "net-reduced")
    assert (kinds, said["flags"], said["repro"]) == (["Hardmax"], [], "it showed this failure")
    calls = [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]
    assert {call["outcome"] for call in calls} == {"failed", "built"}
    assert "--vendorSwitch" in calls[1]["words"] and (tmp_path / "my.plan").read_text() == "mine"
    command = "trtexec --onnx=model.onnx --minShapes=x0:1x1 --optShapes=x0:1x1 --maxShapes=x0:1x2 --skipInference"
    assert command in (tmp_path / "net-reduced" / "report.md").read_text()


def test_an_installed_trtexec_comes_before_rtx(model, tmp_path, trtexec):
    done = cli(model, *PROFILE, "--fp16", "--match", "never printed", "--repeat", "1", cwd=tmp_path, env=trtexec)
    assert done.stdout.startswith(f"Builder: trtexec 10.3.0, at {tmp_path}/bin/trtexec\n") and ONEHOT in done.stderr


def test_trtexec_calibrates_for_itself_when_the_cache_does_not_exist(model, tmp_path, trtexec):
    words = ["trtexec", "--onnx=net.onnx", *PROFILE, "--int8", "--calib=private/new.cache"]
    done = cli("--match", "never printed", "--repeat", "1", "--", *words, cwd=tmp_path, env=trtexec)
    assert "calibrated on random data" in done.stdout and ONEHOT in done.stderr
    assert "--calib=absent.cache" in json.loads((tmp_path / "calls").read_text().splitlines()[0])["words"]


POLYGRAPHY = Path(sys.executable).with_name("polygraphy")


def test_the_real_polygraphy_convert(tmp_path):
    saved(parse("g (float[2,N] x) => (float[2,N] y) { a = Relu (x)  y = Hardmax (a) }"), tmp_path)
    words = "convert net.onnx -o my.engine --trt-min-shapes x:[2,1] --trt-opt-shapes x:[2,2] --trt-max-shapes x:[2,4] --trt-outputs y"
    done = cli(
        "--match", ONEHOT, "--", POLYGRAPHY, *words.split(), cwd=tmp_path, env={"POLYGRAPHY_USE_TENSORRT_RTX": "1"}
    )
    kinds, said = result_of(done, tmp_path / "net-reduced")
    assert (kinds, said["repro"]) == (["Hardmax"], "it showed this failure")
    post = (tmp_path / "net-reduced" / "report.md").read_text()
    assert "x0:[1,2]" in post and "POLYGRAPHY_USE_TENSORRT_RTX=1 polygraphy convert" in post
    assert said["builder"] == "TensorRT-RTX 1.7.1.116 (polygraphy convert)" and said["builder"] in post
    repro = zipfile.ZipFile(tmp_path / "net-reduced" / "repro.zip").read("repro.py").decode()
    assert "os.environ.update({'POLYGRAPHY_USE_TENSORRT_RTX': '1'})" in repro
    assert not (tmp_path / "my.engine").exists()


def test_polygraphy_finds_a_script_that_is_named_with_its_function(tmp_path, monkeypatch):
    model = saved(parse("g (float[4] x) => (float[4] y) { y = Neg (x) }"), tmp_path).read_bytes()
    (tmp_path / "data.py").write_text("def mine():\n    raise SystemExit('my loader ran')\n")
    words = [POLYGRAPHY, "run", "net.onnx", "--onnxrt", "--data-loader-script", "data.py:mine"]
    with closing(Placement(HostSetup()).open()) as pool:
        monkeypatch.chdir(tmp_path)
        backend = PolygraphyBackend(pool, list(map(str, words)))
        request = Request(model, flags=backend.flags(["x"], ["y"]))
        assert "my loader ran" in backend.observe(request, Event()).output
    recipe = backend.recipe(request)
    assert (recipe.command[-1], recipe.needs) == ("./data.py:mine", {"data.py": str(tmp_path / "data.py")})


def test_the_real_polygraphy_run(tmp_path):
    saved(parse("g (float[N] x) => (float[1] y) <int64[1] i = {8}> { a = Neg (x)  y = Gather (a, i) }"), tmp_path)
    words = "run net.onnx --onnxrt --input-shapes x:[4] --val-range x:[0,1] --save-inputs mine.json"
    done = cli("--match", "out of data bounds", "--", POLYGRAPHY, *words.split(), cwd=tmp_path)
    kinds, said = result_of(done, tmp_path / "net-reduced")
    assert (kinds, said["flags"], said["repro"]) == (["Gather"], ["--onnxrt"], "it showed this failure")
    assert not (tmp_path / "mine.json").exists()


@pytest.mark.parametrize(
    ("action", "selector"),
    [
        ("print('it broke at 7')", ["--match", "it broke"]),
        ("sys.exit('it broke at 7')", ["--regex", r"broke at \d+$"]),
        ("sys.exit(5)", ["--exit-status", "5"]),
        ("os.abort()", ["--signal", "ABRT"]),
    ],
)
def test_a_program_fails_by_text_status_or_signal(tmp_path, action, selector):
    source = f"import os, sys\ndata = open(sys.argv[1], 'rb').read()\nif b'Tanh' in data: {action}\nelif b'Sin' in data: sys.exit(6)"
    script(tmp_path / "my program", source)
    saved(chain(12, {2: "Sin", 8: "Tanh"}, STATIC), tmp_path)
    kinds, said = result_of(
        cli("net.onnx", *selector, "--", "./my program", "{}", cwd=tmp_path), tmp_path / "net-reduced"
    )
    assert (kinds, said["status"], said["repro"]) == (["Tanh"], "minimal", "it showed this failure")


def test_a_fixed_file_name_the_profile_and_trials_that_never_meet(tmp_path):
    script(
        tmp_path / "app",
        """import json, os, sys
assert not os.path.exists("cached.engine") and sys.argv[2] == "$HOME;" and open("conf/a.txt").read() == "setting"
open("cached.engine", "w").close()
shapes = json.load(open(os.environ["REDUCE_PROFILE"]))["shapes"]
assert sys.argv[1] == os.environ["REDUCE_MAX_SHAPES"] == ",".join(n + ":" + "x".join(map(str, s["max"])) for n, s in shapes.items())
if b"Hardmax" in open("net.onnx", "rb").read() and shapes: sys.exit("it broke")
""",
    )
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf" / "a.txt").write_text("setting")
    before = saved(failing_model(), tmp_path).read_bytes()
    done = cli(
        "--as",
        "net.onnx",
        "--with",
        "conf",
        "--match",
        "it broke",
        *PROFILE,
        "-j",
        "2",
        "--",
        "./app",
        "{maxShapes}",
        "$HOME;",
        cwd=tmp_path,
    )
    kinds, said = result_of(done, tmp_path / "net-reduced")
    assert (kinds, said["other_failures"], said["repro"]) == (["Hardmax"], [], "it showed this failure")
    assert (tmp_path / "net.onnx").read_bytes() == before and not (tmp_path / "cached.engine").exists()


def test_a_program_with_external_weights_shares_the_one_copy_and_nothing_else(tmp_path):
    model = parse("g (float[1,1500] x) => (float[1,1500] y) { a = Relu (x)  b = MatMul (a, w)  y = Neg (b) }")
    model.graph.initializer.append(numpy_helper.from_array(np.full((1500, 1500), 0.3, np.float32), "w"))
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, location="net.data")
    source = """import os, sys
folder, data = os.path.dirname(sys.argv[1]), open(sys.argv[1], "rb").read()
assert not os.path.exists(folder + "/engine") and (b"net.data" not in data or os.path.getsize(folder + "/net.data") == 9000000)
open(folder + "/engine", "w").close()
sys.exit("it broke" if b"MatMul" in data else 0)"""
    result = reducer.reduce(tmp_path / "net.onnx", "it broke", command=[script(tmp_path / "app", source), "{}"], jobs=2)
    assert (operators(result.model), result.report["other_failures"]) == (["MatMul"], [])
    assert not (tmp_path / "engine").exists()


def hard_coded(model):
    if [value.name for value in (*model.graph.input, *model.graph.output)] != ["x", "link15"]:
        return "no such binding"
    return "it broke" if "Tanh" in operators(model) else ""


@pytest.mark.parametrize("keep_io", [True, False])
def test_hard_coded_inputs_are_kept_whether_or_not_the_user_asks(keep_io):
    model = chain(16, {5: "Tanh"}, STATIC)
    result = reducer.reduce(model, "it broke", oracle=hard_coded, keep_io=keep_io)
    assert (operators(result.model), result.status) == (["Tanh"], "minimal")
    assert len(result.report["other_failures"]) == (0 if keep_io else 1)
    assert (result.model.graph.input, result.model.graph.output) == (model.graph.input, model.graph.output)
    onnx.checker.check_model(result.model, full_check=True)


def test_onnxruntime_as_the_builder():
    model = parse(
        "g (double[4] x) => (double[4] y) <int64[1] i = {9}> { a = Neg (x)  b = Abs (a)  c = Gather (b, i)  y = Add (c, x) }"
    )
    result = reducer.reduce(model, "out of data bounds", builder="onnxruntime")
    assert (operators(result.model), result.report["repro"]) == (["Gather"], "it showed this failure")
    with pytest.raises(reducer.MachineError, match="no provider"):
        reducer.reduce(model, builder="onnxruntime", provider="cuda")
