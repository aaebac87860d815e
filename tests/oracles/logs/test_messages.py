import pytest

from reducer import signature


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ('Thread 2 "app" received signal SIGSEGV, Segmentation fault.', "SIGSEGV"),
        ("Program terminated with signal SIGABRT, Aborted.", "SIGABRT"),
        ("[box:71] Caught signal 11 (address not mapped)", "SIGSEGV"),
        ("CalledProcessError: Command 'app' died with <Signals.SIGFPE: 8>.", "SIGFPE"),
        ("Process finished with exit code -1073741819 (0xC0000005)", "SIGSEGV"),
        ("Command 'app.exe' returned non-zero exit status 3221225477.", "SIGSEGV"),
        ("the job ended with exit code 139", "SIGSEGV"),
    ],
)
def test_a_crash_is_the_same_whoever_reports_it(line, name):
    found = signature(line)
    assert (found.kind, found.expression) == ("crash", name)
    assert (found.id == signature("Segmentation fault").id) == (name == "SIGSEGV")


@pytest.mark.parametrize(
    ("log", "lacking"),
    [
        ("Could not open file a.onnx\n[E] Failed to parse onnx file\nSegmentation fault", "file"),
        ("[E] In node -1 (parseFromFile): INVALID_VALUE: Assertion failed: Input file cannot be found: a", "file"),
        (
            "[E] [TRT] Weights.cpp:1: Failed to open file: a.data\nIn node -1 (f): X: Assertion failed: import(w)",
            "file",
        ),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'a.onnx'", "file"),
        ("[E] 1: [r.cpp::f::3] Error Code 1: Serialization (Serialization assertion tag == kTAG failed.)", "engine"),
        ("[!] Could not deserialize engine. See log for details.", "engine"),
    ],
)
def test_a_missing_file_or_an_engine_that_will_not_load_is_not_the_models_fault(log, lacking):
    found = signature(log)
    assert (found.kind, found.expression) == ("environment", lacking)


DIFFERS = "[E]         FAILED | Output: 'y' | Difference exceeds tolerance (rel=1e-05, abs=1e-05)"
SUMMARY = "\n[E]     FAILED | Mismatched outputs: ['y']\n[E] FAILED | Runtime: 2.1s | Command: polygraphy run a.onnx"


@pytest.mark.parametrize(
    ("log", "kind", "what"),
    [
        (DIFFERS, "mismatch", "values"),
        ("[E] Accuracy validation FAILED: one tensor is off", "mismatch", "values"),
        ("[E] FAILED | Output: `y` | Will not compare outputs of different shapes.", "mismatch", "shapes"),
        (DIFFERS + "\n[E] NaN Detected | One or more NaNs\n[E] Inf Detected | One or more", "non-finite", "NaN"),
        ("[E] Inf Detected | One or more non-finite values", "non-finite", "Inf"),
    ],
)
def test_wrong_results(log, kind, what):
    found = signature(log + SUMMARY)
    assert (found.kind, found.expression, found.stage) == (kind, what, "run")


def test_a_mismatch_is_the_same_in_any_output_and_at_any_tolerance():
    first, second = signature(DIFFERS), signature(DIFFERS.replace("'y'", "'logits'").replace("1e-05", "0.1"))
    assert first.id == second.id and first.same_as(second)


@pytest.mark.parametrize(
    "line",
    [
        "2025-03-04 10:00:00.1: W tensorflow/loader.cc:64] libcudart.so.11.0: cannot open shared object file",
        "2025-03-04 10:00:00.1: E external/local_xla/cuda_driver.cc:1] cuInit: no CUDA-capable device is detected",
        "image.py:13: UserWarning: libjpeg.so.8: cannot open shared object file",
    ],
)
def test_what_other_libraries_say_as_they_start_is_no_failure(line):
    assert signature(line) is None


@pytest.mark.parametrize(
    ("log", "kind", "start"),
    [
        (
            "2025-03-04 10:00:00.1: E external/a/tensorflow/compiler/tf2tensorrt/utils/trt_logger.cc:8] "
            "DefaultLogger Slice_3: the window is too wide",
            "builder-error",
            "Slice_3: the window",
        ),
        ("#assertion/src/plugin/boxPlugin.cpp,41", "assertion", "#assertion"),
        ('Assertion failed: rank > 2 && "The input is too flat"', "parser-error", "Assertion failed: rank"),
        ('[F] [TRT] Assertion failed: rank > 2 && "too flat"\n../builder/pad.cpp:20', "assertion", "Assertion failed"),
        ("[E] 1: Myelin (Compiled against cuBLAS 1.2 but running against cuBLAS 1.1.)", "environment", "Myelin"),
        ("OSError: [WinError 126] The module is missing", "environment", "OSError"),
        ("RuntimeError: CUDA error: misaligned address", "builder-error", "RuntimeError"),
        ("[Gather]_output: the rank must be small\n[!] Could not parse ONNX correctly", "parser-error", "[Gather]"),
        ("[E] [TRT] getPluginCreator could not find plugin Box version 1", "parser-error", "getPluginCreator"),
        ("RuntimeError: cuDNN error: CUDNN_STATUS_NOT_INITIALIZED", "environment", "RuntimeError"),
        ("pycuda._driver.LogicError: cuInit failed: unknown error", "environment", "pycuda"),
        (
            "[E] 1: [r.cpp::f::3] Error Code 1: Serialization (Serialization assertion tag == kTAG failed.)\n"
            "[E] The timing cache will not be used!\n"
            "[E] 4: [n.cpp::validate::9] Error Code 4: Internal Error (x is unused)",
            "builder-error",
            "x is unused",
        ),
    ],
)
def test_rarer_wordings(log, kind, start):
    found = signature(log)
    assert found.kind == kind and found.message.startswith(start)


def test_a_parsers_assertion_is_the_same_when_quoted_in_one_line():
    whole = signature("ERROR: ModelImporter.cpp:9 In function parseGraph:\n[8] Assertion failed: convert(weights)")
    title = signature("ERROR: ModelImporter.cpp:9 In function parseGraph - [8] Assertion failed: convert(weights)")
    assert (title.kind, title.id) == ("parser-error", whole.id)


@pytest.mark.parametrize(
    ("line", "kind", "nodes"),
    [
        ("[E] 2: [helpers.h::smVerHex2Dig::100] Error Code 2: Internal Error (Assertion major < 9 failed.)", "environment", ()),
        ("ERROR: cannot build, since there is no model file matched.", "environment", ()),
        ("[E] 4: [network.cpp::validate::10] Error Code 4: Internal Error (Conv_18: too few weights)", "builder-error", ("Conv_18",)),
        ("[E] 4: [network.cpp::validate::10] Error Code 4: Internal Error (/head/Conv: too few weights)", "builder-error", ("/head/Conv",)),
        ("[E] 4: [network.cpp::validate::10] Error Code 4: Internal Error (Parameter: too few weights)", "builder-error", ()),
    ],
)  # fmt: skip
def test_a_line_of_the_machine_s_and_one_that_opens_with_a_node(line, kind, nodes):
    found = signature(line)
    assert (found.kind, found.nodes) == (kind, nodes)


def test_a_timing_cache_that_cannot_be_read_does_not_hide_the_failure_after_it():
    log = """[TRT] [E] 1: [myelinCache.h::deserializeFromBuffer::52] Error Code 1: Myelin (Myelin error from unknown graph)
[TRT] [E] 4: The timing cache will not be used!
[TRT] [E] 2: [graph.cpp::getDefinition::356] Error Code 2: Internal Error (Assertion mIndex >= 0 failed.)"""
    assert signature(log).location == "graph.cpp:356"
