import sys
import types
import zipfile

import onnx
import onnxruntime
import pytest

import reducer
from oracles.backends.provider_options import option_profiles, profile_options
from oracles.observation import Observation
from oracles.profile import Profile, Range
from oracles.targets.same_failure import SameFailure
from oracles.targets.verdict import Verdict
from oracles.targets.wanted import Wanted
from oracles.worker.sessions import open_session, operators_left_out
from tests.support import STANDINS, chain, cli, flags_for, operators, parse, report, saved

WITH_GPU = f"env PYTHONPATH={STANDINS / 'gpu'} {sys.executable}"


@pytest.mark.slow
def test_a_fall_back_is_the_failure_and_only_the_options_that_it_needs_stay(tmp_path):
    saved(chain(8, {5: "Tanh"}), tmp_path)
    (tmp_path / "engines").mkdir()
    options = ["trt_fp16_enable=True", "trt_engine_cache_enable=True", f"trt_engine_cache_path={tmp_path}/engines"]
    options += ["trt_profile_min_shapes=x:1x4", "trt_profile_opt_shapes=x:2x4", "trt_profile_max_shapes=x:8x4"]
    words = [f"--provider-option={option}" for option in options]
    done = cli("net.onnx", "--builder=onnxruntime", "--provider=tensorrt", "--python", WITH_GPU, *words, cwd=tmp_path)
    assert "fell back from TensorrtExecutionProvider for the operator Tanh" in done.stdout, done.stderr
    folder = tmp_path / "net-reduced"
    assert operators(onnx.load(folder / "model.onnx")) == ["Tanh"]
    assert (report(folder)["flags"], report(folder)["repro"]) == (["trt_fp16_enable=True"], "it showed this failure")
    assert b"{'trt_fp16_enable': 'True'}" in zipfile.ZipFile(folder / "repro.zip").read("repro.py")
    assert not list((tmp_path / "engines").iterdir())


@pytest.mark.slow
def test_one_operator_s_fall_back_is_not_taken_for_another_s():
    model = chain(6, {1: "Cos", 4: "Sin"}, (2, 4))
    result = reducer.reduce(model, "operator Sin", builder="onnxruntime", provider="tensorrt", python=WITH_GPU)
    assert operators(result.model) == ["Sin"]


def test_a_mistyped_option_is_not_reduced():
    with pytest.raises(reducer.UsageError, match="Invalid TensorRT EP option: trt_fp61_enable"):
        options = {"trt_fp61_enable": True}
        reducer.reduce(chain(2), builder="onnxruntime", provider="tensorrt", provider_options=options, python=WITH_GPU)


def test_the_real_profile_shows_which_provider_ran_each_node(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for provider, left_out in (("TensorrtExecutionProvider", ["Relu", "Sin"]), ("CPUExecutionProvider", [])):
        settings = onnxruntime.SessionOptions()
        settings.enable_profiling = True
        session = onnxruntime.InferenceSession(chain(2, {0: "Sin"}, (1,)).SerializeToString(), settings)
        session.run(None, {"x": [1.0]})
        assert operators_left_out(session, provider) == left_out


def test_several_profiles_are_repeats_of_a_name():
    options = {
        f"trt_profile_{point}_shapes": f"x:{size},y:1,x:{size + 8},y:1"
        for size, point in enumerate(("min", "opt", "max"), 1)
    }
    profiles = option_profiles(options)
    assert [one["x"] for one in profiles] == [Range((1,), (2,), (3,)), Range((9,), (10,), (11,))]
    assert profile_options("TensorrtExecutionProvider", list(map(Profile, profiles))) == options


@pytest.mark.parametrize(
    "output",
    [
        "EP Error: [ONNXRuntimeError] : 11 : EP_FAIL : TensorRT EP failed to create engine from network.\nFalling back\n",
        "[W:onnxruntime:Default, provider.cc:20 GetCapability] [TensorRT EP] No graph will run on TensorRT execution provider\n",
    ],
)
def test_a_program_that_falls_back_and_exits_with_0_fails(output):
    target = SameFailure.select(Wanted(), Observation(0, output + "done\n"), (), opaque=True)
    assert target.judge(Observation(0, output + "done\n"), ()).verdict is Verdict.WANTED
    assert target.judge(Observation(0, "done\n"), ()).verdict is Verdict.BUILDS
    assert SameFailure.select(Wanted(), Observation(0, "done\n"), (), opaque=True) is None


@pytest.mark.slow
def test_a_provider_with_a_package_of_its_own_is_registered():
    model = chain(4, {1: "Sin"}, (2, 4))
    result = reducer.reduce(model, builder="onnxruntime", provider="NvTensorRTRTX", python=WITH_GPU)
    assert "fell back from NvTensorRTRTXExecutionProvider" in result.report["signature"]["message"]
    assert (operators(result.model), result.report["repro"]) == (["Sin"], "it showed this failure")


@pytest.mark.slow
def test_a_name_with_a_colon_is_never_given_to_the_provider():
    model = chain(2)
    model.graph.input[0].name = model.graph.node[0].input[0] = "x:0"
    given = {"builder": "onnxruntime", "provider": "tensorrt", "python": WITH_GPU, "repeat": 1}
    with pytest.raises(reducer.NotReproduced):
        reducer.reduce(model, flags=flags_for(["x:0:1x4", "x:0:2x4", "x:0:3x4"]), **given)
    with pytest.raises(reducer.UsageError, match="splits x:0:1x4 at its first colon"):
        reducer.reduce(model, provider_options={"trt_profile_min_shapes": "x:0:1x4"}, **given)


@pytest.mark.slow
def test_a_comparison_knows_the_provider_s_precision_and_takes_no_fall_back_for_right():
    given = {"builder": "onnxruntime", "provider": "tensorrt", "python": WITH_GPU, "compare": True}
    given["provider_options"] = {"trt_fp16_enable": True}
    with pytest.raises(reducer.NotReproduced, match=r"0\.05"):
        reducer.reduce(parse("g (float[4] x) => (float[4] y) { y = Neg (x) }"), **given)
    result = reducer.reduce(parse("g (float[4] x) => (float[4] y) { a = Neg (x) y = Tanh (a) }"), **given)
    assert operators(result.model) == ["Tanh"] and "fell back" in result.report["signature"]["message"]


def test_a_release_that_ignores_the_keyword_does_not_fall_back_either():
    class Older(onnxruntime.InferenceSession):
        def __init__(self, *arguments, enable_fallback):
            super().__init__(*arguments)

        def _create_inference_session(self, providers, *others):
            if providers != ["CPUExecutionProvider"]:
                raise RuntimeError("the provider's own words")
            super()._create_inference_session(providers, *others)

    runtime, model = types.SimpleNamespace(InferenceSession=Older), chain(1).SerializeToString()
    with pytest.raises(RuntimeError, match="own words"):
        open_session(runtime, model, "TensorrtExecutionProvider", {}, None)
