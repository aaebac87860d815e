"""Each of trtexec's build flags as statements of TensorRT's Python API.

The statements run with `trt`, `builder`, `network`, `config`, `layers`, `inputs`, `outputs` and the functions of the
worker's `HELPERS` in scope. Writing them raises `Refused` if the release lacks a name that they need.
"""

import re
from collections.abc import Callable

from oracles.backends.tensorrt import memory, precision
from oracles.backends.tensorrt.opening import CLEARED_PARSER_FLAGS, PARSER_FLAGS, STATIC_PLUGINS
from oracles.backends.tensorrt.release import Refused
from oracles.backends.tensorrt.use import Build, choice, switches, whole_number
from oracles.errors import UsageError
from oracles.flags import IO_FORMATS, Flag, value_of

BUILDER_FLAGS = {
    "--allowGPUFallback": "GPU_FALLBACK",
    "--directIO": "DIRECT_IO",
    "--refit": "REFIT",
    "--stripWeights": "STRIP_PLAN",
    "--weightless": "STRIP_PLAN",
    "--stripAllWeights": "STRIP_PLAN REFIT",
    "--excludeLeanRuntime": "EXCLUDE_LEAN_RUNTIME",
    "--noBuilderCache": "DISABLE_TIMING_CACHE",
    "--noCompilationCache": "DISABLE_COMPILATION_CACHE",
    "--errorOnTimingCacheMiss": "ERROR_ON_TIMING_CACHE_MISS",
    "--allowWeightStreaming": "WEIGHT_STREAMING",
    "--versionCompatible": "VERSION_COMPATIBLE",
    "--vc": "VERSION_COMPATIBLE",
    "--heuristic": "ENABLE_TACTIC_HEURISTIC",
    "--monitorMemory": "MONITOR_MEMORY",
    "--distributiveIndependence": "DISTRIBUTIVE_INDEPENDENCE",
    "--restricted": "SAFETY_SCOPE",
    "--strictTypes": "STRICT_TYPES",
}
NUMBERS = {
    "--builderOptimizationLevel": "builder_optimization_level",
    "--avgTiming": "avg_timing_iterations",
    "--minTiming": "min_timing_iterations",
    "--maxAuxStreams": "max_aux_streams",
    "--maxTactics": "max_num_tactics",
    "--l2LimitForTiling": "l2_limit_for_tiling",
}
VERBOSITIES = {"none": "NONE", "layer_names_only": "LAYER_NAMES_ONLY", "detailed": "DETAILED"}
# The config's property, its enum, and the member for each of the flag's values.
CHOICES = {
    "--profilingVerbosity": (
        "profiling_verbosity",
        "ProfilingVerbosity",
        {**VERBOSITIES, "default": "LAYER_NAMES_ONLY", "verbose": "DETAILED"},
    ),
    "--hardwareCompatibilityLevel": (
        "hardware_compatibility_level",
        "HardwareCompatibilityLevel",
        {"none": "NONE", "ampere+": "AMPERE_PLUS", "sameComputeCapability": "SAME_COMPUTE_CAPABILITY"},
    ),
    "--runtimePlatform": (
        "runtime_platform",
        "RuntimePlatform",
        {"SameAsBuild": "SAME_AS_BUILD", "WindowsAMD64": "WINDOWS_AMD64"},
    ),
    "--tilingOptimizationLevel": (
        "tiling_optimization_level",
        "TilingOptimizationLevel",
        {"0": "NONE", "1": "FAST", "2": "MODERATE", "3": "FULL"},
    ),
}
CALIBRATION_FLAGS = ("--calib", "--calibProfile", "--minShapesCalib", "--optShapesCalib", "--maxShapesCalib")
# What a flag needs that its own statements do not name.
NEEDS = {
    **dict.fromkeys(CALIBRATION_FLAGS, "IInt8EntropyCalibrator2"),
    **{flag: f"OnnxParserFlag.{name}" for flag, name in (PARSER_FLAGS | CLEARED_PARSER_FLAGS).items()},
    "--stronglyTyped": "NetworkDefinitionCreationFlag.STRONGLY_TYPED",
    "--dynamicPlugins": "Builder.get_plugin_registry",
    "--layerPrecisions": "ILayer.precision",
    "--layerOutputTypes": "ILayer.set_output_type",
    "--layerDeviceTypes": "IBuilderConfig.set_device_type",
    "--markDebug": "INetworkDefinition.mark_debug",
    "--markUnfusedTensorsAsDebugTensors": "INetworkDefinition.mark_unfused_tensors_as_debug_tensors",
    "--useDLACore": "Builder.num_DLA_cores",
}
# Honoured by the opening, or by default.
WITHOUT_STATEMENTS = ("--explicitBatch", "--explicitPrecision", "--device", *STATIC_PLUGINS)


def _builder_flag(flag: Flag, build: Build) -> list[str]:
    return build.set_flags(*BUILDER_FLAGS[flag.name].split())


def _number(flag: Flag, build: Build) -> list[str]:
    name, number = NUMBERS[flag.name], whole_number(flag)
    build.release.need(f"IBuilderConfig.{name}")
    if number == -1:  # trtexec's word for the builder's default
        return []
    return [f"config.{name} = {number}", f'assert config.{name} == {number}, "{number} is out of range"']


def _choice(flag: Flag, build: Build) -> list[str]:
    name, enum, options = CHOICES[flag.name]
    return [f"config.{name} = {build.release.member(enum, choice(flag, options))}"]


def _dla(flag: Flag, build: Build) -> list[str]:
    core, release = whole_number(flag), build.release
    if core == -1:
        return []
    wanted = ["PREFER_PRECISION_CONSTRAINTS" if release.number >= (8, 2) else "STRICT_TYPES"]
    if not build.has("--allowGPUFallback"):
        wanted.append("DIRECT_IO")
    if not precision.uses_int8(build):
        wanted.append("FP16")
    return [
        f'assert builder.num_DLA_cores > {core}, "there is no DLA core {core}"',
        f"config.default_device_type = {release.member('DeviceType', 'DLA')}",
        f"config.DLA_core = {core}",
        *build.set_flags(*(name for name in wanted if release.has(f"BuilderFlag.{name}"))),
    ]


def _dla_standalone(flag: Flag, build: Build) -> list[str]:
    return [f"config.engine_capability = {build.release.member('EngineCapability', 'DLA_STANDALONE')}"]


def _member_called(word: str, enum: str, build: Build) -> str:
    """trtexec spells a member without underscores, and may leave out the release that it ends with."""
    members = build.release.members(enum)
    for member in members:
        spellings = (member.replace("_", ""), re.sub(r"[_\d]+$", "", member).replace("_", ""))
        if word.upper().replace("_", "") in spellings:
            return build.release.member(enum, member)
    raise Refused(f"it has no {enum} {word}" + (f", only {', '.join(members)}" if members else ""))


def _tactics(flag: Flag, build: Build) -> list[str]:
    lines = []
    for word, on in switches(flag):
        bit = f"(1 << int({_member_called(word, 'TacticSource', build)}))"
        lines.append(f"config.set_tactic_sources(config.get_tactic_sources() {'| ' if on else '& ~'}{bit})")
    return lines


def _previews(flag: Flag, build: Build) -> list[str]:
    return [
        f"config.set_preview_feature({_member_called(word, 'PreviewFeature', build)}, {on})"
        for word, on in switches(flag)
    ]


def _sparsity(flag: Flag, build: Build) -> list[str]:
    mode = choice(flag, {word: word for word in ("disable", "enable", "force")})
    lines = [] if mode == "disable" else build.set_flags("SPARSE_WEIGHTS")
    return [*lines, "pruned = prune_weights(trt, layers)"] if mode == "force" else lines


def _debug_tensors(flag: Flag, build: Build) -> list[str]:
    return [f"mark_for_debugging(network, layers, inputs, {value_of(flag).split(',')!a})"]


WRITERS: dict[str, Callable[[Flag, Build], list[str]]] = {
    **dict.fromkeys(BUILDER_FLAGS, _builder_flag),
    **dict.fromkeys(NUMBERS, _number),
    **dict.fromkeys(CHOICES, _choice),
    **dict.fromkeys((*precision.PRECISIONS, "--best"), precision.precision),
    **dict.fromkeys(IO_FORMATS, precision.io_formats),
    "--precisionConstraints": precision.constraints,
    "--layerPrecisions": precision.layer_precisions,
    "--layerOutputTypes": precision.layer_output_types,
    "--layerDeviceTypes": precision.layer_devices,
    "--workspace": memory.pool_limits,
    "--memPoolSize": memory.pool_limits,
    "--useDLACore": _dla,
    "--buildDLAStandalone": _dla_standalone,
    "--tacticSources": _tactics,
    "--preview": _previews,
    "--sparsity": _sparsity,
    "--markDebug": _debug_tensors,
    "--markUnfusedTensorsAsDebugTensors": lambda flag, build: ["network.mark_unfused_tensors_as_debug_tensors()"],
    "--noTF32": lambda flag, build: [f"config.clear_flag({build.release.member('BuilderFlag', 'TF32')})"],
}


def flag_statements(flag: Flag, build: Build) -> list[str]:
    if flag.name in NEEDS:
        build.release.need(NEEDS[flag.name])
    if flag.name in WRITERS:
        return WRITERS[flag.name](flag, build)
    if flag.name in NEEDS or flag.name in WITHOUT_STATEMENTS:
        return []
    raise UsageError(f"{flag.name} is not supported with {build.release}; use `reduce -- trtexec ...` for it")


def _empty_profile(build: Build) -> list[str]:
    """On 8.5 and 8.6, an engine with a size that depends on data does not run unless it has a profile."""
    request = build.request
    has_one = any(profile.shapes or profile.values for profile in request.builder_profiles)
    if has_one or not request.sample or not (8, 5) <= build.release.number < (9, 0):
        return []
    return [
        "if not any(tensor.is_shape_tensor for tensor in inputs):",
        "    config.add_optimization_profile(builder.create_optimization_profile())",
    ]


def statements(build: Build) -> list[str]:
    """All that comes between parsing and the profiles."""
    own = [line for flag in build.flags for line in flag_statements(flag, build)]
    first = [*memory.default_workspace(build), *precision.input_types(build)]
    return [*first, *own, *precision.int8_scales(build), *_empty_profile(build)]
