import json
import zipfile
from dataclasses import replace
from threading import Event

import onnx
import pytest

import reducer
from oracles.binding import bind
from oracles.errors import UsageError
from oracles.flags import known_flags
from oracles.landmarks import Landmark
from oracles.profile import Profile, Range
from oracles.request import Port, Request, Shortcuts
from oracles.targets.failures import failures_of
from reducer.stages import shortcuts
from tests.support import ONEHOT, PROFILE, STANDINS, chain, failing_model, operators, parse, real_failure

GENERATIONS = ["7.1.3", "8.2.1", "8.6.1", "10.3.0", "11.0.0"]
MIB = 1 << 20
SHAPES = {"x": Range((1, 4), (2, 4), (3, 4))}
NETWORK = """g (float[N,4] x) => (float[N,4] y) {
    [pool] t = MaxPool <kernel_shape = [1]> (x)
    [size] s = Shape (x)
    [size_again] r = Abs (s)
    [act] y = Reshape (t, r)
}"""


def request_for(text, model=None):
    model = model or parse(NETWORK)
    ports = [
        tuple(Port(one.name, onnx.helper.tensor_dtype_to_np_dtype(one.type.tensor_type.elem_type).name) for one in side)
        for side in (model.graph.input, model.graph.output)
    ]
    flags = bind(known_flags(text.split()), *([port.name for port in side] for side in ports))
    return Request(
        model.SerializeToString(), inputs=ports[0], outputs=ports[1], profiles=(Profile(SHAPES),), flags=flags
    )


def calls_in(seen):
    assert seen.status == 0, seen.output
    return json.loads(seen.output.split("CALLS ")[1].splitlines()[0])


def calls(api, text, model=None):
    """What the builder was given, which must be the same from the worker and from repro.py."""
    request = request_for(text, model)
    api.check(request.flags)
    made = calls_in(api.observe(request, Event()))
    assert calls_in(api.rehearse(api.recipe(request), request)) == made
    return made


@pytest.mark.parametrize("release", GENERATIONS)
def test_every_generation_gets_the_profile_and_the_workspace(api_of, release):
    api = api_of(release)
    made = calls(api, "--workspace=64 --explicitBatch")
    assert (made["profiles"], made["workspace"]) == ([{"x": [[1, 4], [2, 4], [3, 4]]}], 64 * MIB)
    assert made["creation"] == (["EXPLICIT_BATCH"] if release[0] in "78" else [])
    assert calls(api, "")["workspace"] == (16 * MIB if release in ("7.1.3", "8.2.1") else 1 << 33)
    spelled = ("--workspace=64", "--explicitBatch") if release[0] in "78" else ("--memPoolSize=workspace:64",)
    assert api.recipe(request_for("--workspace=64 --explicitBatch")).command[5:] == spelled


@pytest.mark.parametrize(
    ("release", "size", "read", "misread"),
    [
        ("8.6.1", "2G", 2 * MIB, True),
        ("10.0.1", "2K", 2048 * MIB, True),
        ("10.0.1", "2", 2 * MIB, False),
        ("10.3.0", "8192MiB", 8192, True),
        ("10.3.0", "2G", 2048 * MIB, False),
    ],
)
def test_a_pool_has_the_size_that_its_release_of_trtexec_reads(api_of, release, size, read, misread):
    api, flags = api_of(release), f"--memPoolSize=workspace:{size},dlaSRAM:0.75"
    made = calls(api, flags)
    assert (made["workspace"], made["DLA_MANAGED_SRAM"]) == (read, MIB // 2)
    assert [f"reads {size} as {read:,} bytes" in one for one in api.check(request_for(flags).flags)] == [True] * misread


@pytest.mark.parametrize("release", GENERATIONS[:-1])
def test_int8_on_a_dla_as_trtexec_sets_it_up(api_of, release):
    made = calls(api_of(release, STANDIN_DLA=2), "--int8 --useDLACore=1 --allowGPUFallback --layerDeviceTypes=act:GPU")
    assert {"INT8", "GPU_FALLBACK"} <= set(made["flags"]) and "FP16" not in made["flags"]
    assert (made["DLA_core"], made["devices"]) == (1, {"act": "GPU"})
    assert [made["ranges"][name] for name in "xty"] == [[-2, 2], [-2, 2], [-4, 4]]


def test_strong_typing_drops_the_precision_flags(api_of):
    api, flags = api_of("10.3.0"), "--fp16 --int8 --stronglyTyped"
    made = calls(api, flags)
    assert (made["flags"], made["creation"], made["ranges"]["x"]) == ([], ["STRONGLY_TYPED"], None)
    assert api.check(request_for(flags).flags)[0] == "--fp16 has no effect with --stronglyTyped"


def test_layer_precisions_need_constraints_and_patterns_spare_shapes(api_of):
    old, new, obey = api_of("8.6.1"), api_of("10.3.0"), "--precisionConstraints=obey"
    assert calls(new, "--layerPrecisions=*:fp16")["precisions"] == {}
    assert "no effect without --precisionConstraints" in new.check(request_for("--layerPrecisions=*:fp16").flags)[0]
    assert calls(new, f"{obey} --layerPrecisions=*:fp16,act:fp32")["precisions"] == {
        "pool": "HALF",
        "size": "HALF",
        "act": "FLOAT",
    }
    assert calls(new, f"{obey} --layerPrecisions=p*l:fp16,*c*:fp16")["precisions"] == {"pool": "HALF"}
    assert calls(old, f"{obey} --layerPrecisions=p*l:fp16")["precisions"] == {}
    assert calls(new, f"{obey} --layerOutputTypes=*:fp16,act:fp32")["output_types"] == {
        "t": "HALF",
        "s": "HALF",
        "y": "FLOAT",
    }


def test_int8_ports_get_ranges_and_are_otherwise_float_up_to_10_0(api_of, tmp_path):
    api = api_of("8.6.1")
    made = calls(api, "--inputIOFormats=int8:chw4+chw32")
    assert (made["ports"]["x"], made["ranges"]["x"]) == (["INT8", 0b101000], [-2, 2])
    (tmp_path / "cache").write_text("TRT-8601-EntropyCalibration2\nx: 3f000000\n")
    made = calls(api, f"--int8 --inputIOFormats=int8:chw --calib={tmp_path / 'cache'}")
    assert made["ranges"]["x"] == [-63.5, 63.5]
    assert calls(api, "", parse("g (int8[N,4] x) => (int64[2] y) { y = Shape (x) }"))["ports"]["x"][0] == "FLOAT"


def test_release_11_takes_layouts_and_keeps_types(api_of):
    api = api_of("11.0.0")
    assert calls(api, "--inputIOFormats=hwc8 --outputIOFormats=fp32:chw2")["ports"] == {
        "x": ["FLOAT", 4],
        "y": ["FLOAT", 2],
    }
    assert api.recipe(request_for("--outputIOFormats=fp32:chw2")).command[-1] == "--outputIOFormats=chw2"
    with pytest.raises(UsageError, match=r"11\.0\.0.*--inputIOFormats: it asks for fp16, but x is fp32"):
        api.job(replace(request_for("--inputIOFormats=fp16:chw"), original=True))


def test_a_calibration_cache_replaces_the_dummy_ranges(api_of, tmp_path):
    (tmp_path / "cache").write_text("TRT-8601-EntropyCalibration2\nx: 3c010a14\n")
    api = api_of("8.6.1")
    made = calls(api, f"--int8 --calib={tmp_path / 'cache'} --optShapesCalib=x:3x4")
    assert (made["calibration"], any(made["ranges"].values())) == ((tmp_path / "cache").read_text(), False)
    assert made["calibration_profile"] == {"x": [[3, 4]] * 3}
    assert calls(api, f"--calib={tmp_path / 'cache'}")["calibration"] is None


def test_without_the_cache_one_random_batch_is_calibrated(api_of, cuda_folder, tmp_path):
    made = calls(api_of("8.6.1", LD_LIBRARY_PATH=cuda_folder), f"--int8 --calib={tmp_path / 'cache'}")
    [[value]] = made["calibration"]
    assert 0 < abs(value) < 1 and made["calibration_profile"] == {"x": [[2, 4]] * 3}
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("release", "device", "flags"),
    [("10.3.0", 0, ["FP16", "INT8"]), ("10.3.0", 1, ["BF16", "FP16", "INT8"]), ("10.16.1", 1, ["BF16", "FP16"])],
)
def test_best_depends_on_the_gpu_and_a_device_counts_within_the_allotment(api_of, cuda_folder, release, device, flags):
    api = api_of(release, LD_LIBRARY_PATH=cuda_folder, STANDIN_GPUS="86,75,103", CUDA_VISIBLE_DEVICES="1,2")
    made = calls(api, f"--best --device={device}")
    assert (made["flags"], made["gpu"]) == (flags, str(device + 1))
    with pytest.raises(UsageError, match="--device=2: the GPUs are numbered 0 to 1 within CUDA_VISIBLE_DEVICES=1,2"):
        calls(api, "--device=2")


def test_the_parser_s_instance_normalization(api_of):
    old, new = api_of("8.6.1"), api_of("10.3.0")
    asked = ("", "--vc", "--hardwareCompatibilityLevel=Ampere+", "--hardwareCompatibilityLevel=none", "--ni")
    assert [calls(old, flag)["native_norm"] for flag in asked] == [False, True, True, False, True]
    assert not calls(new, "--pluginInstanceNorm")["native_norm"]


def test_trtexec_s_spellings_of_previews_and_tactics(api_of):
    made = calls(api_of("10.16.1"), "--preview=+runtimeActivationResize,-aliasedPluginIO1003 --tacticSources=-cublasLt")
    assert (made["RUNTIME_ACTIVATION_RESIZE_10_10"], made["ALIASED_PLUGIN_IO_10_03"], made["tactics"]) == (
        True,
        False,
        5,
    )


@pytest.mark.parametrize(
    ("release", "refusals"),
    [
        ("7.1.3", {"--builderOptimizationLevel=2": "it has no", "--tacticSources=-CUDNN": "it has no TacticSource"}),
        ("8.2.1", {"--memPoolSize=dlaSRAM:1": "it has no", "--vc": "it has no"}),
        ("8.6.1", {"--stronglyTyped": "it has no", "--bf16": "it has no", "--inputIOFormats=chw": "it needs a type"}),
        ("10.3.0", {"--useDLACore=0": "there is no DLA core 0", "--preview=+other": "only ALIASED_PLUGIN_IO_10_03"}),
        (
            "11.0.0",
            {"--int8": "it has no", "--layerPrecisions=a:fp16": "it has no", "--optShapesCalib=x:1": "it has no"},
        ),
        (None, {"--best": "it has no BuilderFlag.FP16", "--builderOptimizationLevel=9": "9 is out of range"}),
        (
            None,
            {"--staticPlugins=libabsent.so": "cannot open shared", "--maxAuxStreams=99999999999": "does not accept"},
        ),
    ],
)
def test_a_refusal_names_the_flag_the_release_and_the_reason(api_of, release, refusals):
    api = api_of(release)
    for flag, reason in refusals.items():
        with pytest.raises(
            UsageError, match=rf"{release or '1.7'}.* cannot honour {flag.split('=')[0]} \(.*{reason}"
        ) as refusal:
            api.check(request_for(flag).flags)
        assert "Error" not in str(refusal.value) and "attribute" not in str(refusal.value)


@pytest.mark.parametrize("release", ["8.6.1", "10.3.0"])
def test_a_build_is_followed_and_stopped_at_a_landmark(api_of, release, tmp_path):
    api = api_of(release, STANDIN_LOG=tmp_path / "phases")
    request = request_for("", chain(1))
    stopped = api.observe(replace(request, shortcuts=Shortcuts(stop_at=(Landmark.OPTIMIZED,))), Event())
    assert stopped.stopped_early and (tmp_path / "phases").read_text() == "Optimizing graph\n"
    assert api.observe(request, Event()).reached == tuple(Landmark)
    failed = api.observe(request_for("", chain(1, {0: "Erf"})), Event())
    assert failed.reached == (Landmark.PARSED, Landmark.OPTIMIZED) and "kernel != nullptr" in failed.output


@pytest.mark.parametrize("release", ["8.6.1", "10.3.0"])
def test_a_builder_that_is_kept_outlives_a_stopped_build(api_of, release, tmp_path):
    api = api_of(release, STANDIN_START_SECONDS=0.6, STANDIN_TIMING_SECONDS=99)
    request = replace(request_for("", chain(1)), shortcuts=Shortcuts(stop_at=(Landmark.OPTIMIZED, Landmark.TIMED)))
    first, second = (api.observe(request, Event()) for _ in range(2))
    assert first.stopped_early and second.stopped_early and second.reused and not failures_of(second, opaque=False)


@pytest.mark.parametrize(("seconds", "outlives"), [(0.05, True), (99, False)])
def test_a_build_that_cannot_be_told_to_stop_may_take_as_long_as_a_start(api_of, seconds, outlives):
    api = api_of("8.6.1", STANDIN_START_SECONDS=1, STANDIN_FINISHING_SECONDS=seconds)
    request = replace(request_for("", chain(1)), shortcuts=Shortcuts(stop_at=(Landmark.TIMED,)))
    assert api.observe(request, Event()).stopped_early != outlives
    assert api.observe(request_for("", chain(1, {0: "Det"})), Event()).reused == outlives


@pytest.mark.parametrize(("error", "reused"), [(0, True), (700, False)])
def test_a_cuda_error_that_stays_ends_the_builder(api_of, cuda_folder, error, reused):
    api = api_of("8.6.1", STANDIN_START_SECONDS=0.6, STANDIN_SPOILED=error, LD_LIBRARY_PATH=cuda_folder)
    assert [api.observe(request_for("", chain(1)), Event()).reused for _ in range(2)] == [False, reused]


def test_a_kept_builder_forgets_flags_and_verbosity(api_of):
    api = api_of("8.6.1", STANDIN_START_SECONDS=0.6)
    verbose = api.observe(replace(request_for("--fp16", chain(1)), verbose=True), Event())
    plain = api.observe(request_for("", chain(1)), Event())
    assert plain.reused and (calls_in(verbose)["flags"], calls_in(plain)["flags"]) == (["FP16"], [])
    assert "[I]" in verbose.output and "[I]" not in plain.output


def test_landmarks_count_from_the_end_of_calibration(api_of, cuda_folder):
    api = api_of("8.6.1", LD_LIBRARY_PATH=cuda_folder)
    request = request_for("--int8 --calib=absent.cache", chain(1, {0: "Erf"}))
    failed = api.observe(request, Event())
    assert failed.calibrated and failed.reached == (Landmark.PARSED, Landmark.OPTIMIZED)
    waiting = Shortcuts(stop_at=(Landmark.TIMED,), after_calibration=True)
    assert "kernel != nullptr" in api.observe(replace(request, shortcuts=waiting), Event()).output


def test_release_7_builds_with_its_own_logger_and_is_followed_only_to_the_parsers_end(api_of):
    api, request = api_of("7.1.3"), request_for("", chain(1))
    assert api.observe(request, Event()).status == 0
    assert api.observe(replace(request, shortcuts=Shortcuts(stop_at=tuple(Landmark))), Event()).stopped_early


def test_a_timing_cache_lasts_from_build_to_build_even_a_failed_one(api_of):
    api, cached = api_of("8.2.1"), Shortcuts(timing_cache=True)
    assert api.observe(replace(request_for("", chain(2, {0: "Erf"})), shortcuts=cached), Event()).status == 12
    request = request_for("", chain(1))
    assert calls_in(api.observe(replace(request, shortcuts=cached), Event()))["cached"] == ["Relu"]
    assert calls_in(api.observe(request, Event()))["cached"] == []


@pytest.mark.slow
@pytest.mark.parametrize(("hidden", "shortcut"), [("", '"builder_optimization_level": 0'), ("1", '"cached": ["Relu"]')])
def test_a_failure_in_timing_is_reduced_with_the_shortcut_that_keeps_it(monkeypatch, hidden, shortcut):
    monkeypatch.setattr(shortcuts, "WORTH_HASTENING", 0)
    python = f"env PYTHONPATH={STANDINS} STANDIN_RELEASE=10.3.0 STANDIN_HIDDEN_AT_LEVEL_0={hidden} python3"
    result = reducer.reduce(chain(9, {4: "Erf"}, (2, 4)), python=python)
    assert (operators(result.model), result.report["repro"]) == (["Erf"], "it showed this failure")
    journal = "".join(path.read_text() for path in result.folder.rglob("*.jsonl")).replace("\\", "")
    assert shortcut in journal and ('"cached": ["Relu"]' in journal) == bool(hidden)
    assert b"optimization_level" not in zipfile.ZipFile(result.folder / "repro.zip").read("repro.py")


def test_repro_py_holds_only_the_helpers_that_it_calls(api_of):
    api = api_of("8.6.1")
    assert "def " not in api.recipe(request_for("--fp16")).script
    script = api.recipe(request_for("--int8")).script
    assert [line.split("(")[0] for line in script.splitlines() if line.startswith("def ")] == [
        "def has_quantize_layers",
        "def set_dummy_ranges",
    ]


def test_the_real_builder_takes_its_flags(api_of):
    api = api_of()
    request = request_for(
        "--stronglyTyped --memPoolSize=workspace:1G --builderOptimizationLevel=1 --noTF32 --maxAuxStreams=0 --pi "
        "--profilingVerbosity=detailed --inputIOFormats=fp16:chw --tacticSources=-JIT_CONVOLUTIONS --markDebug=y "
        "--preview=+runtimeActivationResize --outputIOFormats=chw",
        parse("g (float16[N,4] x) => (float16[N,4] y) { y = Relu (x) }"),
    )
    assert api.check(request.flags) == []
    assert "The engine was built" in api.observe(replace(request, original=True), Event()).output


def test_forced_sparsity_prunes_the_real_builder_s_weights(api_of):
    model = parse(
        """g (float[N,4] x, float[1,4,2,2] image) => (float[N,2] y, float[1,1,2,2] z)
        <float[4,2] v = {1,2,3,4,5,6,7,8}, float[1,4,1,1] w = {1,2,3,4}> { y = MatMul (x, v)  z = Conv (image, w) }"""
    )
    api, request = api_of(), request_for("--sparsity=force", model)
    recipe = api.recipe(request)
    shown = "print([one.weights.tolist() for one in layers if hasattr(one, 'weights')], layers[-1].kernel.tolist())"
    output = api.rehearse(replace(recipe, script=recipe.script + shown), request).output
    assert "The engine was built.\n[[1.0, 2.0, 3.0, 4.0, 0.0, 0.0, 0.0, 0.0]] [1.0, 2.0, 0.0, 0.0]" in output


PLUGIN = """#include <stdio.h>
void absent(void);
void never_called(void) { absent(); }
__attribute__((constructor)) void loaded(void) { puts("plugin here"); fflush(stdout); }"""


def test_a_plugin_is_bound_lazily_after_the_standard_ones(api_of, compiled):
    api, request = api_of("8.6.1"), request_for(f"--plugins={compiled('libp.so', PLUGIN)}")
    api.check(request.flags)
    for seen in (api.observe(request, Event()), api.rehearse(api.recipe(request), request)):
        assert seen.status == 0 and seen.output.startswith("the standard plugins are registered\nplugin here")


def test_the_real_builder_goes_on_after_a_dynamic_plugin_fails_to_load(api_of):
    api, request = api_of(), request_for("--dynamicPlugins=libabsent.so", chain(1))
    api.check(request.flags)
    assert api.observe(request, Event()).status == 0


@pytest.mark.slow
def test_a_plugin_library_is_loaded_for_each_build_and_by_repro_py(compiled):
    library = compiled("libp.so", PLUGIN)
    result = reducer.reduce(failing_model(), ONEHOT, regex="plugin here", flags=[*PROFILE, f"--plugins={library}"])
    assert result.report["repro"] == "it showed this failure" and len(result.report["flags"]) == 1
    archive = zipfile.ZipFile(result.folder / "repro.zip")
    assert b"libp.so" in archive.read("repro.py")
    assert not any(str(library.parent).encode() in archive.read(name) for name in archive.namelist())


@pytest.mark.slow
def test_two_real_crashes_are_not_confused(api_of):
    api = api_of()

    def crash(name, **request):
        model, _, _ = real_failure(name)
        return failures_of(api.observe(Request(model.SerializeToString(), **request), Event(), fresh=True), False)[0]

    attention = [crash("attention-q-is-k-segv") for _ in range(2)]
    loop = [crash("loop-random-segv", profiles=(Profile({"x": Range((1,), (2,), (size,))}),)) for size in (4, 9)]
    assert attention[0].expression == loop[0].expression == "SIGSEGV"
    assert attention[0].same_as(attention[1]) and loop[0].same_as(loop[1])
    assert not attention[0].same_as(loop[0]) and attention[0].id != loop[0].id
