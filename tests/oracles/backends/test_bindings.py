"""Against the real bindings of classic TensorRT, which `.ci/bindings` puts in the folder that REDUCE_BINDINGS names."""

import os
from dataclasses import replace
from pathlib import Path
from threading import Event

import pytest

from oracles.backends.tensorrt.statements import NEEDS, WRITERS
from oracles.binding import bind
from oracles.errors import UsageError
from oracles.flags import known_flags
from oracles.landmarks import Landmark
from oracles.profile import Profile, Range
from oracles.request import Port, Request, Shortcuts
from tests.support import STANDINS, cli, source_job

BINDINGS = Path(os.environ.get("REDUCE_BINDINGS", "absent"))
VALUES = {
    "--inputIOFormats": "int8:chw+chw2+chw4+chw16+chw32+cdhw32+hwc+hwc8+hwc16+dhwc+dhwc8+dla_linear+dla_hwc4",
    "--outputIOFormats": "fp16:chw",
    "--precisionConstraints": "obey",
    "--layerPrecisions": "*:fp16",
    "--layerOutputTypes": "*:fp16,x:fp32+int32",
    "--layerDeviceTypes": "*:GPU",
    "--memPoolSize": "workspace:1,dlaSRAM:1,dlaLocalDRAM:1,dlaGlobalDRAM:1",
    "--profilingVerbosity": "detailed",
    "--hardwareCompatibilityLevel": "ampere+",
    "--runtimePlatform": "WindowsAMD64",
    "--tacticSources": "-JIT_CONVOLUTIONS,+EDGE_MASK_CONVOLUTIONS",
    "--sparsity": "force",
    "--markDebug": "x",
    "--calib": "absent.cache",
    "--dynamicPlugins": "libp.so",
    **dict.fromkeys(("--minShapesCalib", "--optShapesCalib", "--maxShapesCalib"), "x:4x4"),
    **dict.fromkeys(("--useDLACore", "--calibProfile"), "0"),
    **dict.fromkeys(
        ("--workspace", "--builderOptimizationLevel", "--avgTiming", "--minTiming", "--maxAuxStreams"), "1"
    ),
    **dict.fromkeys(("--maxTactics", "--l2LimitForTiling", "--tilingOptimizationLevel"), "1"),
}
SINCE_10_4 = """maxTactics l2LimitForTiling tilingOptimizationLevel monitorMemory distributiveIndependence adjustForDLA
    enablePluginOverride uint8AsymmetricQuantizationDLA markUnfusedTensorsAsDebugTensors """
UP_TO_9 = "heuristic minTiming strictTypes "
REFUSED = {
    "8.6.1": SINCE_10_4
    + """bf16 int4 stronglyTyped markDebug stripWeights stripAllWeights weightless noCompilationCache
    errorOnTimingCacheMiss allowWeightStreaming runtimePlatform""",
    "10.3.0": SINCE_10_4 + UP_TO_9,
    "11.0.0.114": UP_TO_9
    + """fp16 bf16 int8 fp8 int4 best calib calibProfile minShapesCalib optShapesCalib maxShapesCalib
    precisionConstraints layerPrecisions layerOutputTypes""",
}
# Every name that each release's trtexec takes.
SPELLINGS = {
    "8.6.1": "--preview=+fasterDynamicShapes0805,-disableExternalTacticSourcesForCore0805,+profileSharing0806 "
    "--tacticSources=-cublas,-cublasLt,-CUBLAS_LT,-cudnn",
    "10.3.0": "--preview=+profileSharing0806,+aliasedPluginIO1003 --tacticSources=-cublas,-cublasLt,-CUBLAS_LT,-cudnn",
    "11.0.0.114": "--preview=+aliasedPluginIO1003,+runtimeActivationResize",
}


@pytest.fixture(params=REFUSED)
def release(request):
    if not (BINDINGS / request.param).is_dir():
        pytest.skip(f"REDUCE_BINDINGS has no bindings of {request.param}")
    return request.param


@pytest.fixture
def mirrored(release, api_of, cuda_folder):
    libraries = f"{BINDINGS / release / 'libraries'}:{cuda_folder}"
    return api_of(PYTHONPATH=f"{STANDINS / 'mirror'}:{BINDINGS / release}", LD_LIBRARY_PATH=libraries)


def flags_of(words):
    return bind(known_flags(words), ["x"], ["x"])


def test_every_flag_is_refused_by_name_or_fits_the_real_signatures(mirrored, release, tmp_path):
    words = {name: f"{name}={VALUES[name]}" if name in VALUES else name for name in {*WRITERS, *NEEDS} - {"--preview"}}
    refused = set()
    for name, word in words.items():
        try:
            mirrored.check(flags_of([word]))
        except UsageError as error:
            assert f"TensorRT {release} (Python API) cannot honour {name} (it has no " in str(error)
            refused.add(name)
    assert refused == {f"--{name}" for name in REFUSED[release].split()}

    (tmp_path / "cache").write_text("TRT-1-EntropyCalibration2\nx: 3c010a14\n")
    taken = [words[name] for name in sorted(set(words) - refused - {"--stronglyTyped", "--calib"})]
    builds = [[*taken, *SPELLINGS[release].split()], []]
    if "--calib" not in refused:
        builds += [[*taken, words["--calib"]], [*taken, f"--calib={tmp_path / 'cache'}"]]
    if "--stronglyTyped" not in refused:
        builds.append(["--stronglyTyped"])
    profile = Profile({"x": Range((1, 4), (2, 4), (3, 4))}, {"n": Range((1,), (2,), (3,))})
    ports = (Port("x", "int8"), Port("n", "int64"))
    for build in builds:
        request = Request(b"", inputs=ports, profiles=(profile,), shape_inputs=frozenset("n"), flags=flags_of(build))
        hasty = replace(request, shortcuts=Shortcuts(lowest_level=True, timing_cache=True))
        for seen in (mirrored.observe(hasty, Event()), mirrored.rehearse(mirrored.recipe(request), request)):
            assert seen.status == 0 and "The engine was built." in seen.output, seen.output
    assert mirrored.observe(replace(request, describe=True), Event()).tensors == {"x": ["FLOAT", [4, 4]]}


def test_a_call_that_does_not_fit_is_noticed(mirrored):
    request = Request(b"")
    recipe = mirrored.recipe(request)
    for mistake in ("config.set_flag(1)", "config.max_aux_stream = 1", "network.num_layers = 1", "network.get_layer()"):
        seen = mirrored.rehearse(replace(recipe, script=recipe.script + mistake), request)
        assert seen.status == 1 and "The engine was built." in seen.output


FOLLOWING = """
import types, tensorrt as trt
from reduce_worker import progress
seen = progress.PhaseWatch(types.SimpleNamespace(note=note), {"in_logs": {"cache": "optimized"}})
printer = trt.Logger(trt.Logger.WARNING)
# Called as TensorRT calls them: through the base class, and so through C++.
trt.ILogger.log(progress.listening_logger(trt, printer, seen.hear), trt.Logger.INFO, "timing cache")
if hasattr(trt, "IProgressMonitor"):
    monitor = progress.monitor(trt, seen, {"Refit": "timed"})
    trt.IProgressMonitor.phase_start(monitor, "Refit", "Building", 1)
    assert trt.IProgressMonitor.step_complete(monitor, "Refit", 0) is True
    trt.IProgressMonitor.phase_finish(monitor, "Refit")
else:
    selector = progress.selector(trt, seen)
    trt.Builder(printer).create_builder_config().algorithm_selector = selector
"""


def test_the_real_classes_call_the_listener_and_the_monitor(mirrored, release):
    outcome = mirrored.pool.run(source_job(FOLLOWING))
    assert outcome.status == 0, outcome.output
    assert outcome.notes["reached"] == (
        [Landmark.OPTIMIZED] if release == "8.6.1" else [Landmark.OPTIMIZED, Landmark.TIMED]
    )


def test_the_stand_in_has_only_real_names(mirrored, api_of, release):
    assert api_of(release).api.release.names - mirrored.api.release.names == set()


def test_bindings_without_their_libraries_are_a_broken_builder(release, model, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "tensorrt.py").write_text("from tensorrt_bindings import *")
    done = cli(model, cwd=tmp_path, env={"PYTHONPATH": f"{tmp_path / 'site'}:{BINDINGS / release}"})
    assert done.returncode == 3 and "cannot open shared object file" in done.stderr
