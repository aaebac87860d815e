"""Each of trtexec's build flags as statements of TensorRT's Python API.

The statements run with `trt`, `builder`, `network`, `parser`, `config`, `layers`, `inputs` and
`outputs` in scope. One that the builder at hand lacks raises, which is how its flag gets refused.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from oracles.errors import UsageError
from oracles.flags import named_items, value_of
from oracles.request import Flag
from oracles.shapes import parse_shapes

UNITS = {"B": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
POOLS = {
    "workspace": "WORKSPACE",
    "dlaSRAM": "DLA_MANAGED_SRAM",
    "dlaLocalDRAM": "DLA_LOCAL_DRAM",
    "dlaGlobalDRAM": "DLA_GLOBAL_DRAM",
    "tacticSharedMem": "TACTIC_SHARED_MEMORY",
    "tacticDRAM": "TACTIC_DRAM",
}
TYPES = {"fp32": "FLOAT", "fp16": "HALF"} | {
    name: name.upper() for name in ("bf16", "fp8", "int8", "uint8", "int4", "int32", "int64", "bool")
}
FORMATS = {"chw": "LINEAR"} | {
    name: name.upper()
    for name in (
        "chw2",
        "chw4",
        "hwc8",
        "chw16",
        "chw32",
        "dhwc8",
        "cdhw32",
        "hwc",
        "dhwc",
        "hwc16",
        "dla_linear",
        "dla_hwc4",
    )
}
DUMMY_RANGES = """\
# trtexec's stand-in for calibration
if not any(layer.type.name in ("QUANTIZE", "DEQUANTIZE") for layer in layers):
    for layer in layers:
        ends = [(layer.get_input(i), 4 if layer.type.name == "CONCATENATION" else 2) for i in range(layer.num_inputs)]
        ends += [(layer.get_output(i), 2 if layer.type.name == "POOLING" else 4) for i in range(layer.num_outputs)]
        for tensor, limit in ends:
            if tensor is not None and tensor.dynamic_range is None:
                tensor.dynamic_range = (-limit, limit)"""
CALIBRATOR = """\
class Calibrator(trt.IInt8EntropyCalibrator2):
    def get_batch_size(self): return 1
    def get_batch(self, names): return None
    def write_calibration_cache(self, cache): pass
    def read_calibration_cache(self): return CALIBRATION
calibrator = config.int8_calibrator = Calibrator()"""


@dataclass(frozen=True)
class Use:
    """A flag, with the rest of the command and the builder's features."""

    flag: Flag
    others: Collection[str]
    features: Collection[str]

    def number(self) -> int:
        if not re.fullmatch(r"-?[0-9]{1,18}", value_of(self.flag)):
            raise UsageError(f"{self.flag.name} takes a whole number, not {value_of(self.flag)!r}")
        return int(value_of(self.flag))

    def pick(self, options: Mapping[str, str], word: str | None = None) -> str:
        word = value_of(self.flag) if word is None else word
        if word not in options:
            raise UsageError(f"{self.flag.name}: {word!r} is not one of {', '.join(options)}")
        return options[word]

    def size(self, text: str) -> int:
        found = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]*)?)(?:([BKMG])(?:i?B)?)?", text, re.IGNORECASE)
        if not found:
            raise UsageError(f"{self.flag.name}: {text!r} is not a size such as 512 (MiB) or 2G")
        return int(float(found[1]) * UNITS[(found[2] or "M").upper()])


def _set(*names: str) -> list[str]:
    return [f"config.set_flag(trt.BuilderFlag.{name})" for name in names if name]


def _pool(use: Use, pool: str, size: str) -> str:
    if pool == "workspace" and "pools" not in use.features:
        return f"config.max_workspace_size = {use.size(size)}"
    return f"config.set_memory_pool_limit(trt.MemoryPoolType.{use.pick(POOLS, pool)}, {use.size(size)})"


def _int8(use: Use) -> list[str]:
    return _set("INT8") + ([] if "--calib" in use.others else [DUMMY_RANGES])


def _dla(use: Use) -> list[str]:
    core = use.number()
    return [
        f'assert builder.num_DLA_cores > {core}, "there is no DLA core {core}"',
        "config.default_device_type = trt.DeviceType.DLA",
        f"config.DLA_core = {core}",
        *_set(
            "PREFER_PRECISION_CONSTRAINTS"
            if "constraints" in use.features
            else "STRICT_TYPES" * ("FP16" in use.features)
        ),
        *_set("DIRECT_IO" * ("--allowGPUFallback" not in use.others and "DIRECT_IO" in use.features)),
        *_set("FP16" * ("--int8" not in use.others and "FP16" in use.features)),
    ]


def _io_formats(use: Use, tensors: str) -> list[str]:
    settings = []
    for item in value_of(use.flag).split(","):
        kind, _, layouts = item.partition(":")
        bits = " | ".join(f"1 << int(trt.TensorFormat.{use.pick(FORMATS, one)})" for one in layouts.split("+"))
        settings.append(f"(trt.DataType.{use.pick(TYPES, kind)}, {bits})")
    repeat = f" * len({tensors})" if len(settings) == 1 else ""
    return [
        f"for tensor, (dtype, formats) in zip({tensors}, [{', '.join(settings)}]{repeat}):",
        "    if tensor.dtype != dtype:",
        "        tensor.dtype = dtype",
        "    tensor.allowed_formats = formats",
    ]


def _per_layer(use: Use, setting: Callable[[str], str], action: str) -> list[str]:
    # An exact name beats a pattern, and a longer pattern a shorter one.
    items = sorted(named_items(use.flag), key=lambda item: ("*" in item[0], -len(item[0])))
    rules = ", ".join(f"({re.escape(name).replace(re.escape('*'), '.*')!a}, {setting(value)})" for name, value in items)
    return [
        "for layer in layers:",
        f"    for setting in [value for name, value in [{rules}] if re.fullmatch(name, layer.name)][:1]:",
        f"        {action}",
    ]


def _switches(use: Use) -> list[tuple[bool, str]]:
    items = value_of(use.flag).split(",")
    if not all(re.fullmatch(r"[+-]\w+", item, re.ASCII) for item in items):
        raise UsageError(f"{use.flag.name} takes a list such as +NAME,-OTHER")
    return [(item[0] == "+", item[1:]) for item in items]


def _tactics(use: Use) -> list[str]:
    return [
        f"config.set_tactic_sources(config.get_tactic_sources() {'|' if on else '& ~'}"
        f"(1 << int(trt.TacticSource.{name.upper()})))"
        for on, name in _switches(use)
    ]


def _previews(use: Use) -> list[str]:
    find = 'next(v for k, v in trt.PreviewFeature.__members__.items() if k.replace("_", "") == {!a})'
    return [f"config.set_preview_feature({find.format(name.upper())}, {on})" for on, name in _switches(use)]


def _calibration_profile(use: Use) -> list[str]:
    return [
        "calibration = builder.create_optimization_profile()",
        *(f"calibration.set_shape({name!a}, *[{list(shape)}] * 3)" for name, shape in parse_shapes(use.flag).items()),
        "config.set_calibration_profile(calibration)",
    ]


def _types(use: Use, text: str) -> str:
    return "[" + ", ".join(f"trt.DataType.{use.pick(TYPES, one)}" for one in text.split("+")) + "]"


BUILDER_FLAGS = {
    "--fp16": "FP16",
    "--bf16": "BF16",
    "--fp8": "FP8",
    "--int4": "INT4",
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
}
NUMBERS = {
    "--builderOptimizationLevel": "builder_optimization_level",
    "--avgTiming": "avg_timing_iterations",
    "--minTiming": "min_timing_iterations",
    "--maxAuxStreams": "max_aux_streams",
    "--maxTactics": "max_num_tactics",
    "--l2LimitForTiling": "l2_limit_for_tiling",
}
CHOICES = {
    "--profilingVerbosity": (
        "profiling_verbosity = trt.ProfilingVerbosity",
        {"none": "NONE", "layer_names_only": "LAYER_NAMES_ONLY", "detailed": "DETAILED"},
    ),
    "--hardwareCompatibilityLevel": (
        "hardware_compatibility_level = trt.HardwareCompatibilityLevel",
        {"none": "NONE", "ampere+": "AMPERE_PLUS", "sameComputeCapability": "SAME_COMPUTE_CAPABILITY"},
    ),
    "--runtimePlatform": (
        "runtime_platform = trt.RuntimePlatform",
        {"SameAsBuild": "SAME_AS_BUILD", "WindowsAMD64": "WINDOWS_AMD64"},
    ),
    "--tilingOptimizationLevel": (
        "tiling_optimization_level = trt.TilingOptimizationLevel",
        {"0": "NONE", "1": "FAST", "2": "MODERATE", "3": "FULL"},
    ),
}
CONSTRAINTS = {"none": "", "obey": "OBEY_PRECISION_CONSTRAINTS", "prefer": "PREFER_PRECISION_CONSTRAINTS"}
SPECIAL: dict[str, Callable[[Use], list[str]]] = {
    "--int8": _int8,
    "--best": lambda use: _set("FP16", "BF16" * ("BF16" in use.features)) + _int8(use),
    "--calib": lambda use: [CALIBRATOR],
    "--optShapesCalib": _calibration_profile,
    "--noTF32": lambda use: ["config.clear_flag(trt.BuilderFlag.TF32)"],
    "--workspace": lambda use: [_pool(use, "workspace", value_of(use.flag))],
    "--memPoolSize": lambda use: [_pool(use, *item) for item in named_items(use.flag)],
    "--useDLACore": _dla,
    "--buildDLAStandalone": lambda use: ["config.engine_capability = trt.EngineCapability.DLA_STANDALONE"],
    "--sparsity": lambda use: _set(use.pick({"disable": "", "enable": "SPARSE_WEIGHTS"})),
    "--precisionConstraints": lambda use: _set(use.pick(CONSTRAINTS)),
    "--inputIOFormats": lambda use: _io_formats(use, "inputs"),
    "--outputIOFormats": lambda use: _io_formats(use, "outputs"),
    "--tacticSources": _tactics,
    "--preview": _previews,
    "--layerPrecisions": lambda use: [
        "trt.ILayer.precision",
        *_per_layer(use, lambda text: _types(use, text), "layer.precision = setting[0]"),
    ],
    "--layerOutputTypes": lambda use: [
        "trt.ILayer.set_output_type",
        *_per_layer(
            use,
            lambda text: _types(use, text),
            "[layer.set_output_type(i, setting[i % len(setting)]) for i in range(layer.num_outputs)]",
        ),
    ],
    "--layerDeviceTypes": lambda use: _per_layer(
        use,
        lambda text: "trt.DeviceType." + use.pick({"GPU": "GPU", "DLA": "DLA"}, text),
        "config.set_device_type(layer, setting)",
    ),
    "--markDebug": lambda use: [
        "for tensor in inputs + [layer.get_output(i) for layer in layers for i in range(layer.num_outputs)]:",
        f"    if tensor is not None and tensor.name in {value_of(use.flag).split(',')!a}:",
        "        network.mark_debug(tensor)",
    ],
    "--stronglyTyped": lambda use: (
        [] if "STRONGLY_TYPED" in use.features else ["trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED"]
    ),
}
# Honoured before there is a config, or by default. Calibration uses the opt shapes alone.
ELSEWHERE = (
    "--explicitBatch",
    "--device",
    "--plugins",
    "--staticPlugins",
    "--dynamicPlugins",
    "--minShapesCalib",
    "--maxShapesCalib",
)


def statements(flag: Flag, flags: Sequence[Flag], features: Collection[str]) -> list[str]:
    use = Use(flag, {one.name for one in flags}, features)
    if flag.name in BUILDER_FLAGS:
        return _set(*BUILDER_FLAGS[flag.name].split())
    if flag.name in NUMBERS:
        name, number = NUMBERS[flag.name], use.number()
        return [f"config.{name} = {number}", f'assert config.{name} == {number}, "{number} is out of range"']
    if flag.name in CHOICES:
        assignment, options = CHOICES[flag.name]
        return [f"config.{assignment}.{use.pick(options)}"]
    if flag.name in SPECIAL:
        return SPECIAL[flag.name](use)
    if flag.name in ELSEWHERE:
        return []
    raise UsageError(f"{flag.name} is not supported with the Python builder; use `reduce -- trtexec ...` for it")
