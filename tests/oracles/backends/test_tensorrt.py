import json
import subprocess
import zipfile
from contextlib import ExitStack
from threading import Event

import onnx
import pytest

import reducer
from oracles.backends.tensorrt.backend import TensorRTBackend
from oracles.binding import bind
from oracles.errors import UsageError
from oracles.flags import known_flags
from oracles.hosting.job import HostSetup
from oracles.hosting.placement import Placement
from oracles.profile import Profile, Range
from oracles.request import Request
from oracles.targets.failures import failures_of
from tests.support import ONEHOT, PROFILE, ROOT, STANDINS, chain, failing_model

GENERATIONS = ["7.1.3", "8.2.1", "8.6.1", "10.3.0", "11.0.0"]
SHAPES = {"x": Range((1, 4), (2, 4), (3, 4))}


@pytest.fixture
def oracle_of(monkeypatch):
    def opened(release=None):
        if release:
            monkeypatch.setenv("PYTHONPATH", str(STANDINS))
            monkeypatch.setenv("STANDIN_RELEASE", release)
        pool = Placement(HostSetup()).open("tensorrt", "tensorrt_rtx")
        stack.callback(pool.close)
        return TensorRTBackend(pool, ())

    with ExitStack() as stack:
        yield opened


def build(oracle, text):
    flags = bind(known_flags(text.split()), ["x"], ["link0"])
    oracle.check(flags)
    seen = oracle.observe(Request(chain(1).SerializeToString(), profiles=(Profile(SHAPES),), flags=flags), Event())
    assert seen.status == 0, seen.output
    return seen.output


def calls(oracle, text):
    return json.loads(build(oracle, text).split("CALLS ")[1].splitlines()[0])


@pytest.mark.parametrize("release", GENERATIONS)
def test_every_generation_gets_the_profile_and_the_workspace(oracle_of, release):
    made = calls(oracle_of(release), "--workspace=64 --explicitBatch")
    assert made["profile"] == {"x": [[1, 4], [2, 4], [3, 4]]}
    assert made.get("workspace", made.get("max_workspace_size")) == 64 << 20
    assert made["creation"] == (["EXPLICIT_BATCH"] if release[0] in "78" else [])


@pytest.mark.parametrize("release", GENERATIONS[:-1])
def test_int8_on_a_dla_as_trtexec_sets_it_up(oracle_of, release):
    made = calls(oracle_of(release), "--int8 --useDLACore=1 --allowGPUFallback --layerPrecisions=*:fp16,act:fp32")
    assert {"INT8", "GPU_FALLBACK"} <= set(made["flags"]) and "FP16" not in made["flags"]
    assert (made["DLA_core"], made["ranges"]) == (1, [[-2, 2], [-2, 2], [-4, 4]])
    assert made["precisions"] == {"pool": "HALF", "act": "FLOAT"}


def test_a_calibration_cache_replaces_the_dummy_ranges(oracle_of, tmp_path):
    (tmp_path / "cache").write_text("TRT-8601-EntropyCalibration2\nx: 3c010a14\n")
    made = calls(oracle_of("8.6.1"), f"--int8 --calib={tmp_path / 'cache'}")
    assert (made["calibration"], made["ranges"]) == ((tmp_path / "cache").read_text(), [None] * 3)


@pytest.mark.parametrize(
    ("release", "flag"),
    [
        ("7.1.3", "--builderOptimizationLevel=2"),
        ("8.2.1", "--memPoolSize=dlaSRAM:1"),
        ("8.6.1", "--stronglyTyped"),
        ("8.6.1", "--bf16"),
        ("10.3.0", "--useDLACore=2"),
        ("11.0.0", "--int8"),
        ("11.0.0", "--layerPrecisions=absent:fp16"),
        (None, "--int8"),
        (None, "--best"),
        (None, "--builderOptimizationLevel=9"),
        (None, "--staticPlugins=libabsent.so"),
    ],
)
def test_what_a_builder_cannot_honour_is_refused_by_name(oracle_of, release, flag):
    with pytest.raises(UsageError, match=f"cannot honour {flag.split('=')[0]}"):
        build(oracle_of(release), flag)


def test_the_real_builder_takes_its_flags(oracle_of):
    flags = (
        "--stronglyTyped --memPoolSize=workspace:1G --builderOptimizationLevel=1 --noTF32 --maxAuxStreams=0 "
        "--profilingVerbosity=detailed --inputIOFormats=fp32:chw --tacticSources=-JIT_CONVOLUTIONS --markDebug=link0"
    )
    assert "The engine was built" in build(oracle_of(), flags)


def test_a_plugin_library_is_loaded_for_each_build_and_by_repro_py(tmp_path):
    (tmp_path / "p.c").write_text('#include <stdio.h>\n__attribute__((constructor)) void f() { puts("plugin here"); }')
    if subprocess.run("cc -shared -fPIC p.c -o libp.so", shell=True, cwd=tmp_path).returncode:
        pytest.skip("there is no C compiler")
    result = reducer.reduce(
        failing_model(), ONEHOT, regex="plugin here", flags=[*PROFILE, f"--plugins={tmp_path}/libp.so"]
    )
    assert result.report["repro"] == "it showed this failure" and len(result.report["flags"]) == 1
    archive = zipfile.ZipFile(result.folder / "repro.zip")
    assert b"libp.so" in archive.read("repro.py")
    assert not any(tmp_path.name.encode() in archive.read(name) for name in archive.namelist())


def test_two_real_crashes_are_not_confused(oracle_of):
    oracle = oracle_of()

    def crash(name, **request):
        model = onnx.parser.parse_model((ROOT / "tests" / "models" / f"{name}.onnxtxt").read_text())
        return failures_of(oracle.observe(Request(model.SerializeToString(), **request), Event(), fresh=True), False)[0]

    attention = [crash("attention-q-is-k-segv") for _ in range(2)]
    loop = [crash("loop-random-segv", profiles=(Profile({"x": Range((1,), (2,), (size,))}),)) for size in (4, 9)]
    assert attention[0].expression == loop[0].expression == "SIGSEGV"
    assert attention[0].same_as(attention[1]) and loop[0].same_as(loop[1])
    assert not attention[0].same_as(loop[0]) and attention[0].id != loop[0].id
