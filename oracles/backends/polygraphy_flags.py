"""Polygraphy's flags as trtexec's, so that the Python API can build in its place."""

import re
from dataclasses import replace

from oracles.binding import ABSENT_CALIBRATION, is_calibration
from oracles.flags import Flag

RENAMED = {
    **{name: name for name in ("--fp16", "--bf16", "--fp8", "--int8", "--plugins")},
    "--strongly-typed": "--stronglyTyped",
    "--allow-gpu-fallback": "--allowGPUFallback",
    "--direct-io": "--directIO",
    "--refittable": "--refit",
    "--version-compatible": "--versionCompatible",
    "--builder-optimization-level": "--builderOptimizationLevel",
    "--precision-constraints": "--precisionConstraints",
    "--max-aux-streams": "--maxAuxStreams",
    "--profiling-verbosity": "--profilingVerbosity",
}
SPELLED_OUT = {"--sparse-weights": Flag("--sparsity", ("enable",)), "--use-dla": Flag("--useDLACore", ("0",))}
# These choose the job, make or judge values, or say what is logged and saved. --tf32 counts by its absence.
WITHOUT_BEARING = re.compile(
    r"-o|--output|--convert-to|--trt|--onnxrt|--tf32|-[vq]+|--verbose|--log-\w+|--save-(?:engine|inputs|outputs|results)"
    r"|--[ar]tol|--abs|--rel|--validate|--fail-fast|--val-range|--seed|--load-inputs"
)
WORKSPACE = re.compile(r"workspace:(\d+(?:\.\d*)?)([KMG]?)", re.IGNORECASE)
MIB_IN = {"": 2**-20, "K": 2**-10, "M": 1, "G": 2**10}


def as_trtexec_flags(flags: tuple[Flag, ...]) -> tuple[Flag, ...] | None:
    """None if one of them has no equal."""
    names, found = {flag.name for flag in flags}, []
    for flag in flags:
        if flag.name in RENAMED:
            found += [Flag(RENAMED[flag.name], (value,)) for value in flag.values] or [Flag(RENAMED[flag.name])]
        elif flag.name in SPELLED_OUT:
            found.append(SPELLED_OUT[flag.name])
        elif is_calibration(flag):
            found.append(replace(flag, name="--calib"))
        elif flag.name == "--pool-limit" and (size := WORKSPACE.fullmatch(" ".join(flag.values))):
            found.append(Flag("--workspace", (f"{float(size[1]) * MIB_IN[size[2].upper()]:.20f}",)))
        elif not WITHOUT_BEARING.fullmatch(flag.name):
            return None
    if "--int8" in names and not any(map(is_calibration, flags)):  # it calibrates on random data
        found.append(Flag("--calib", (ABSENT_CALIBRATION,)))
    return (*found, *(() if "--tf32" in names else [Flag("--noTF32")]))
