"""A Polygraphy command, as the trtexec flags that build the same engine."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oracles.errors import UsageError

SWITCHES = {
    "--fp16": "--fp16",
    "--bf16": "--bf16",
    "--fp8": "--fp8",
    "--int8": "--int8",
    "--strongly-typed": "--stronglyTyped",
    "--sparse-weights": "--sparsity=enable",
    "--obey-precision-constraints": "--precisionConstraints=obey",
    "--version-compatible": "--versionCompatible",
    "--exclude-lean-runtime": "--excludeLeanRuntime",
    "--error-on-timing-cache-miss": "--errorOnTimingCacheMiss",
    "--disable-compilation-cache": "--noCompilationCache",
    "--trt-safety-restricted": "--restricted",
    "--refittable": "--refit",
    "--strip-plan": "--stripWeights",
    "--use-dla": "--useDLACore=0",
    "--allow-gpu-fallback": "--allowGPUFallback",
    "--weight-streaming": "--allowWeightStreaming",
    "--direct-io": "--directIO",
    "--plugin-instancenorm": "--pluginInstanceNorm",
    "--mark-unfused-tensors-as-debug-tensors": "--markUnfusedTensorsAsDebugTensors",
    "--enable-uint8-asymmetric-quantization-dla": "--uint8AsymmetricQuantizationDLA",
}
# Where trtexec spells a value in another way.
SPELLING = {
    "float32": "fp32",
    "float16": "fp16",
    "bfloat16": "bf16",
    "float": "fp32",
    "half": "fp16",
    "ampere_plus": "ampere+",
    "same_compute_capability": "sameComputeCapability",
    "same_as_build": "SameAsBuild",
    "windows_amd64": "WindowsAMD64",
    "dla_managed_sram": "dlaSRAM",
    "dla_local_dram": "dlaLocalDRAM",
    "dla_global_dram": "dlaGlobalDRAM",
    "tactic_shared_memory": "tacticSharedMem",
    "tactic_dram": "tacticDRAM",
}
# These change the build in ways that no flag of trtexec says. Any flag in none of the tables is for running alone.
NO_EQUIVALENT = re.compile(
    r"--(?:trt|onnx)-(?:exclude-)?outputs|--trt-(?:config|network|[cn]pps)|--(?:all-)?tensor-|--load-tactic|--fp-to-fp16"
    r"|--tactic-sources|--preview-features|--quantization-flags|--onnx-flags|--tiling-|--strict-types|--decomposable-"
)
POINTS = {f"--trt-{point}-shapes": f"--{point}Shapes" for point in ("min", "opt", "max")}
UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


@dataclass(frozen=True)
class Translation:
    words: tuple[str, ...]
    left_out: tuple[str, ...]


def _spelled(value: str) -> str:
    return SPELLING.get(value.lower(), value.lower())


def _layer_precision(value: str) -> str:
    layer, _, precision = value.rpartition(":")
    return f"{layer or '*'}:{_spelled(precision)}"


def _mebibytes(size: str) -> str:
    found = re.fullmatch(r"(\d{1,20}(?:\.\d*)?(?:[eE]\+?\d{1,2})?)([KMG]?)", size.upper())
    if not found:
        raise UsageError(f"{size!r} is not a size that Polygraphy reads; write it like 16M or 1e9")
    return f"{float(found[1]) * UNITS[found[2]] / UNITS['M']:.6f}".rstrip("0").rstrip(".")


def _pool(value: str) -> str:
    pool, _, size = value.rpartition(":")
    return f"{_spelled(pool or 'workspace')}:{_mebibytes(size)}"


# Flags with values: trtexec's name, and how it writes each value.
VALUED: dict[str, tuple[str, Callable[[str], str]]] = {
    "--precision-constraints": ("--precisionConstraints", _spelled),
    "--layer-precisions": ("--layerPrecisions", _layer_precision),
    "--calibration-cache": ("--calib", str),
    "--workspace": ("--memPoolSize", _pool),
    "--pool-limit": ("--memPoolSize", _pool),
    "--memory-pool-limit": ("--memPoolSize", _pool),
    "--builder-optimization-level": ("--builderOptimizationLevel", str),
    "--hardware-compatibility-level": ("--hardwareCompatibilityLevel", _spelled),
    "--max-aux-streams": ("--maxAuxStreams", str),
    "--profiling-verbosity": ("--profilingVerbosity", _spelled),
    "--runtime-platform": ("--runtimePlatform", _spelled),
    "--mark-debug": ("--markDebug", str),
}


def _grouped(words: Sequence[str]) -> list[tuple[str, list[str]]]:
    """argparse's grammar: a flag takes the words up to the next flag. The first group has no flag."""
    groups: list[tuple[str, list[str]]] = [("", [])]
    for word in words:
        if re.match(r"--?[A-Za-z]", word):
            name, _, value = word.partition("=")
            groups.append((name, [value] if value else []))
        else:
            groups[-1][1].append(word)
    return groups


def builds_an_engine(words: Sequence[str]) -> bool:
    """Whether these arguments of Polygraphy hand an ONNX model to TensorRT."""
    text = " ".join(words)
    if words[:1] == ["convert"]:
        return bool(re.search(r"--convert-to[ =]trt|(?:-o|--output)[ =]\S+\.(?:engine|plan|trt)\b", text))
    return (
        words[:1] == ["run"] and "--trt" in words and not re.search(r"--model-type[ =](?!onnx)|^run \S+\.engine", text)
    )


def _shapes(values: Sequence[str]) -> str:
    """The values that are whole shapes. Prose may follow them, and -1 leaves a size to the profile."""
    return ",".join(value for value in values if re.fullmatch(r".+:(?:\d+(?:x\d+)*|scalar)", value))


def _profiles(groups: Sequence[tuple[str, list[str]]]) -> list[str]:
    """The nth of each shape flag belongs to the nth profile."""
    profiles: list[list[str]] = []
    for point, flag in POINTS.items():
        for index, values in enumerate(values for name, values in groups if name == point):
            if index == len(profiles):
                profiles.append([])
            profiles[index].append(f"{flag}={_shapes(values)}")
    if len(profiles) == 1:
        return profiles[0]
    return [word for index, flags in enumerate(profiles) for word in (f"--profile={index}", *flags)]


def as_trtexec(words: Sequence[str]) -> Translation:
    """`words` start with the tool: `run` or `convert`."""
    groups = _grouped(words[1:])
    named = [value for name, values in groups if name != "-o" for value in values if value.endswith(".onnx")]
    flags = [f"--onnx={model}" for model in (named or groups[0][1])[:1]]
    left_out = []
    for name, values in groups:
        if name in SWITCHES:
            flags.append(SWITCHES[name])
        elif name in VALUED:
            flag, written = VALUED[name]
            lists = flag in ("--layerPrecisions", "--memPoolSize", "--markDebug")
            flags.append(f"{flag}={','.join(map(written, values if lists else values[:1]))}")
        elif name == "--plugins":
            flags += [f"--plugins={library}" for library in values]
        elif name in ("--input-shapes", "--inputs") and _shapes(values):
            flags.append(f"--shapes={_shapes(values)}")
        elif NO_EQUIVALENT.match(name):
            left_out.append(name)
    if "--tf32" not in words:  # trtexec allows it by default, and Polygraphy does not
        flags.append("--noTF32")
    return Translation((*flags, *_profiles(groups)), tuple(left_out))
