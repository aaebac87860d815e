"""trtexec's flags, from release 7 to 11 and RTX: what each one is for."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from oracles.errors import UsageError


@dataclass(frozen=True)
class Flag:
    """One builder flag. One that names parts of the model holds them apart, so that edits can follow them."""

    name: str
    values: tuple[str, ...] = ()
    binds: Literal["tensor", "node", ""] = ""
    entries: tuple[tuple[str, str], ...] = ()  # (name in the model, its setting)

    def __str__(self) -> str:
        return f"{self.name}={','.join(self.values)}" if self.values and not self.binds else self.name


class Role(Enum):
    MODEL = auto()
    PROFILE = auto()
    BUILD = auto()  # changes the build
    LOADS = auto()  # makes the builder load code
    READS = auto()  # a file that the build reads
    WRITES = auto()  # a file that the run writes
    NEUTRAL = auto()  # inference and reporting only
    FOREIGN = auto()  # the model is not ONNX


IO_FORMATS = ("--inputIOFormats", "--outputIOFormats")  # whose items go with the tensors by position
LOWER_PRECISIONS = ("--fp16", "--bf16", "--int8", "--fp8", "--int4", "--best")
CONVERTS_TO = ("--convert-to", "-o", "--output")  # Polygraphy's, without which its command builds nothing
PER_LAYER = ("--precisionConstraints", "--layerPrecisions", "--layerOutputTypes")
OF_LOWER_PRECISIONS = ("--calib", *PER_LAYER)  # these mean nothing without one


def _roles(**names: str) -> dict[str, Role]:
    return {f"--{name}": Role[role] for role, listed in names.items() for name in listed.split()}


ROLES = _roles(
    MODEL="onnx",
    PROFILE="minShapes optShapes maxShapes shapes profile",
    BUILD="""fp16 bf16 int8 fp8 int4 best noTF32 stronglyTyped explicitBatch explicitPrecision workspace memPoolSize
        builderOptimizationLevel useDLACore allowGPUFallback buildDLAStandalone directIO sparsity refit
        stripWeights stripAllWeights weightless versionCompatible vc excludeLeanRuntime pluginInstanceNorm pi
        precisionConstraints layerPrecisions layerOutputTypes layerDeviceTypes inputIOFormats outputIOFormats
        markDebug markUnfusedTensorsAsDebugTensors minShapesCalib optShapesCalib maxShapesCalib calibProfile
        tacticSources preview hardwareCompatibilityLevel maxAuxStreams avgTiming minTiming maxTactics heuristic
        noBuilderCache noCompilationCache errorOnTimingCacheMiss profilingVerbosity nvtxMode allowWeightStreaming
        runtimePlatform tilingOptimizationLevel l2LimitForTiling device safe restricted consistency maxBatch
        monitorMemory distributiveIndependence decomposableAttentions enablePluginOverride adjustForDLA
        reportCapabilityDLA uint8AsymmetricQuantizationDLA computeCapabilities useGpu cpuOnly setBuildRoute
        nativeInstanceNorm ni strictTypes tuneBuildRoutes tuningSearch tuningTimeOut greenContext""",
    # The last two log in to another machine, which a pasted log must no more decide than the code that is loaded.
    LOADS="""plugins staticPlugins dynamicPlugins setPluginsToSerialize safetyPlugins leanDLLPath
        remoteAutoTuningConfig remoteConfig""",
    READS="calib tuneBuildRouteFile",
    WRITES="""saveEngine timingCacheFile exportTimes exportOutput exportProfile exportLayerInfo runtimeCacheFile
        tuningCacheFile tuningResultFile saveDebugTensors tempdir serialized saveEngineSo dumpCheckerBlob""",
    NEUTRAL="""verbose buildOnly skipInference batch iterations warmUp duration sleepTime idleTime streams infStreams
        exposeDMA noDataTransfers includeDataTransfers useManagedMemory useSpinWait noSpinWait threads useCudaGraph
        noCudaGraph timeDeserialize timeRefit separateProfileRun avgRuns percentile dumpRefit dumpOutput dumpProfile
        dumpLayerInfo dumpRawBindingsToFile dumpOptimizationProfile loadInputs persistentCacheRatio useProfile
        allocationStrategy weightStreamingBudget useRuntime ignoreParsedPluginLibs tempfileControls asyncFileReader
        saveAllDebugTensors loadRefOutputs refPair atol rtol accuracyAlgorithm accuracyThreshold refitFromOnnx
        dumpKernelText saveAllEngines dryRun continue helpBuildRoute getPlanVersionOnly std specializeStrategyDS
        rtxCudaGraphStrategy dlaWorkspaceAllocationStrategy reference loadCheckerBlob""",
    FOREIGN="deploy model uff uffInput uffNHWC output loadEngine loadEngineSo",
)


def parse_flag(word: str) -> Flag:
    name, equals, value = word.partition("=")
    return Flag(name, (value,) if equals else ())


def known_flags(words: Iterable[str]) -> list[Flag]:
    """Parse words that must all be trtexec's flags."""
    flags = [parse_flag(word) for word in words]
    for previous, flag in zip([None, *flags], flags):
        if flag.name in ROLES:
            continue
        if not flag.name.startswith("-"):
            advice = f"; a flag's value is written {previous.name}={flag}" if previous and not previous.values else ""
            raise UsageError(f"unexpected argument {str(flag)!r}{advice}")
        close = difflib.get_close_matches(flag.name, ROLES, n=1, cutoff=0.75)
        raise UsageError(f"unknown flag {flag.name}" + (f"; did you mean {close[0]}?" if close else ""))
    for flag in flags:
        if ROLES[flag.name] is Role.FOREIGN:
            raise UsageError(f"{flag.name} is for Caffe, UFF or a built engine, and only ONNX models can be reduced")
    return flags


def build_flags(flags: Iterable[Flag]) -> list[Flag]:
    """Those that change a build."""
    return [flag for flag in flags if ROLES.get(flag.name) in (Role.BUILD, Role.LOADS, Role.READS)]


def value_of(flag: Flag) -> str:
    if not flag.values or not flag.values[0]:
        raise UsageError(f"{flag.name} needs a value, written as {flag.name}=VALUE")
    return flag.values[0]


def named_items(flag: Flag) -> list[tuple[str, str]]:
    """`name:value,...`, split at commas and then at the last colon, unless the name is in quotes."""
    items = []
    for item in filter(None, (item.strip() for item in value_of(flag).split(","))):
        if item.startswith("'") and "':" in item:
            name, _, value = item[1:].partition("':")
        else:
            name, _, value = item.replace("'", "").rpartition(":")
        if not name or not value:
            raise UsageError(f"{flag.name}: {item!r} is not of the form name:value")
        items.append((name, value))
    return items
