import pytest

from oracles.logs.failures import find_failures
from reducer import signature

SKIPPED = "[TRT] [E] Error Code: 9: Skipping tactic 0x0 due to exception"
NONE_LEFT = "\n[TRT] [E] IBuilder::build: Error Code 10: Internal Error (Could not find any implementation for node a.)"


def test_a_cause_over_several_lines():
    shapes = signature(
        f"{SKIPPED} [s.cpp:1] \nError during shape inference of\nb = move(a)\nError is:\nranks differ{NONE_LEFT}"
    )
    unknown = signature(f"{SKIPPED}\n  [op.cpp:2: setInput] No such tensor.{NONE_LEFT}")
    assert shapes.cause.endswith("Error is: ranks differ") and unknown.cause == "No such tensor."
    assert shapes.id != unknown.id


def sought(plugin):
    return f"[I] [TRT] Searching for plugin: {plugin}, plugin_version: 1\n"


def not_found(operator):
    return (
        f'[E] [TRT] ModelImporter.cpp:1: While parsing node number 0 [{operator} -> "y"]:\n'
        '[E] [TRT] ModelImporter.cpp:2: ERROR: ops.cpp:3 In function fallback:\n[6] creator && "Plugin not found"\n'
    )


@pytest.mark.parametrize(
    "log",
    [
        not_found("Foo"),
        sought("Foo") + not_found("If"),
        sought("Foo") + not_found("SomeFunction"),
        sought("Good") + "[I] [TRT] Successfully created plugin: Good\n" + sought("Foo") + not_found("Loop"),
        "[E] [TRT] 3: getPluginCreator could not find plugin: Foo version: 1\n" + not_found("If"),
    ],
)
def test_missing_plugins_are_told_apart_without_the_error_objects(log):
    found = signature(log)
    assert found.plugin == "Foo"
    assert found.same_as(signature(log)) and not found.same_as(signature(log.replace("Foo", "Bar")))


def test_each_missing_plugin_is_a_failure():
    log = sought("Foo") + sought("Bar") + not_found("Foo") + not_found("If")
    assert [one.plugin for one in find_failures(log.splitlines())] == ["Foo", "Bar"]


RUNTIME = "[E] Error[1]: [{}::f::9] Error Code 1: Cuda Runtime (misaligned address)\n"


@pytest.mark.parametrize(
    ("log", "stage"),
    [
        ("[E] IExecutionContext::enqueueV3: Error Code 1: Cask (Cask convolution execution)", "run"),
        (RUNTIME.format("executionContext.cpp"), "run"),
        (RUNTIME.format("reformat.cpp") + "[E] Error occurred during inference", "run"),
        ("[I] Starting inference\n" + RUNTIME.format("reformat.cpp"), "run"),
        (RUNTIME.format("reformat.cpp"), ""),
        ("[I] [TRT] Starting Calibration.\n" + RUNTIME.format("executionContext.cpp"), ""),
    ],
)
def test_an_error_of_a_running_engine_keeps_its_kind(log, stage):
    found = signature(log)
    assert (found.kind, found.stage) == ("builder-error", stage)
