"""Tie trtexec's flags to the tensors and nodes that they name, and write them out for any candidate."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from oracles.errors import UsageError
from oracles.flags import IO_FORMATS, ROLES, Flag, Role, named_items, value_of
from oracles.logs.text import read_text
from oracles.request import Request
from oracles.shapes import parse_shapes, shape_text

CALIBRATION_FILE = "calibration.cache"
ABSENT_CALIBRATION = "absent.cache"  # stands for any cache that does not exist
HEADER = re.compile(r"TRT-\S+")
ENTRY = re.compile(r"(?P<name>.+?)\s*:\s*(?P<scale>[0-9a-fA-F]{1,8})")
PLAIN_SCALE = "3c000000"  # 1/128
BY_NODE = ("--layerPrecisions", "--layerOutputTypes", "--layerDeviceTypes")
NAME_LISTS = ("--markDebug", "--saveDebugTensors")
FURTHER_SHAPES = ("--shapes", "--minShapesCalib", "--optShapesCalib", "--maxShapesCalib")
FORMAT_TYPES = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "float64": "fp32"}


def read_calibration(flag: Flag) -> Flag:
    """A calibration cache is a header line, then `tensor: scale` lines."""
    where = f"{flag.name}: {value_of(flag)}"
    try:
        lines = [line.strip() for line in read_text(value_of(flag)).split("\n")]
    except OSError as error:
        raise UsageError(f"{where}: cannot read this calibration cache: {error.strerror}") from None
    filled = [(number, line) for number, line in enumerate(lines, 1) if line]
    if not filled:
        raise UsageError(f"{where}: this calibration cache is empty; delete it, or calibrate again")
    if not HEADER.fullmatch(filled[0][1]):
        raise UsageError(f"{where} is not a calibration cache, whose first line is like TRT-8601-EntropyCalibration2")
    entries = []
    for number, line in filled[1:]:
        if not (found := ENTRY.fullmatch(line)):
            raise UsageError(f"{where}: line {number} is not of the form `tensor: 3c010a14`, but {line[:80]!r}")
        entries.append((found["name"], found["scale"].lower()))
    return Flag(flag.name, (filled[0][1],), "tensor", tuple(entries))


def calibration_files(flags: Iterable[Flag]) -> dict[str, str]:
    flag = next(filter(is_calibration, flags), None)
    if flag is None:
        return {}
    return {CALIBRATION_FILE: "".join([f"{flag.values[0]}\n", *(f"{name}: {scale}\n" for name, scale in flag.entries)])}


def is_calibration(flag: Flag) -> bool:
    return flag.name in ("--calib", "--calibration-cache") and bool(flag.binds)


def bind(flags: Iterable[Flag], inputs: Sequence[str], outputs: Sequence[str]) -> tuple[Flag, ...]:
    """The flags that travel with a case. The model and the profile travel apart."""
    bound = []
    for flag in flags:
        if flag.name == "--calib":
            flag = read_calibration(flag) if os.path.exists(value_of(flag)) else Flag(flag.name, (ABSENT_CALIBRATION,))
        elif flag.name in BY_NODE:
            flag = Flag(flag.name, (), "node", tuple(named_items(flag)))
        elif flag.name in NAME_LISTS:
            entries = (item.replace("'", "") for item in value_of(flag).split(","))
            names = entries if flag.name == "--markDebug" else (name for name, _ in named_items(flag))
            flag = Flag(flag.name, (), "tensor", tuple((name, "") for name in names))
        elif flag.name == "--loadInputs":
            files = tuple((name, str(Path(path).absolute())) for name, path in named_items(flag))
            flag = Flag(flag.name, (), "tensor", files)
        elif flag.name in FURTHER_SHAPES:
            flag = Flag(flag.name, (), "tensor", tuple((n, shape_text(s)) for n, s in parse_shapes(flag).items()))
        elif flag.name in IO_FORMATS and "," in value_of(flag):
            formats, ports = value_of(flag).split(","), inputs if flag.name == "--inputIOFormats" else outputs
            if len(formats) != len(ports):
                raise UsageError(f"{flag.name} lists {len(formats)} formats, but the model has {len(ports)} of them")
            flag = Flag(flag.name, (), "tensor", tuple(zip(ports, formats)))
        elif ROLES.get(flag.name) in (Role.MODEL, Role.PROFILE):
            continue
        bound.append(flag)
    return tuple(bound)


def _formats(flag: Flag, request: Request, has_int64: bool) -> list[str]:
    """A port without a setting gets its own type and `chw`. Release 11 takes no types, as the settings then show."""
    ports = request.inputs if flag.name == "--inputIOFormats" else request.outputs
    given = dict(flag.entries)
    if not any(port.name in given for port in ports):
        return []
    if not any(":" in setting for setting in given.values()):
        return [given.get(port.name, "chw") for port in ports]
    types = FORMAT_TYPES if has_int64 else {**FORMAT_TYPES, "int64": "int32"}
    return [given.get(port.name, f"{types.get(port.dtype, port.dtype)}:chw") for port in ports]


def _shapes_within_profile(flag: Flag, request: Request) -> list[tuple[str, str]]:
    """The user's shape where the candidate's profile still covers it, and else its opt shape."""
    profile = request.builder_profiles[0]
    given, spans = dict(flag.entries), {**profile.shapes, **profile.values}
    entries = []
    for name, usual in profile.at("opt").items():
        shape = parse_shapes(Flag(flag.name, (f"x:{given[name]}",)))["x"] if name in given else usual
        entries.append((name, shape_text(shape if spans[name].holds(shape) else usual)))
    return entries


def loaded_input(name: str, path: str) -> str:
    """An item of --loadInputs. Only a colon in the path needs quotes, which before 8.4 become part of the name."""
    return f"'{name}':{path}" if ":" in path else f"{name}:{path}"


def for_candidate(request: Request, has_int64: bool = True) -> list[Flag]:
    """The request's flags as trtexec would take them. One that has nothing left to name is left out."""
    flags = []
    for flag in request.flags:
        entries = list(flag.entries)
        if not flag.binds:
            flags.append(flag)
            continue
        if flag.name == "--calib":
            items = [CALIBRATION_FILE]
        elif flag.name in IO_FORMATS:
            items = _formats(flag, request, has_int64)
        elif flag.name == "--markDebug":
            items = [name for name, _ in entries]
        elif flag.name == "--saveDebugTensors":
            items = [f"{name}:debug-{index}.bin" for index, (name, _) in enumerate(entries)]
        elif flag.name == "--loadInputs":
            inputs = {port.name for port in request.inputs}
            items = [loaded_input(name, path) for name, path in entries if name in inputs]
        else:
            entries = _shapes_within_profile(flag, request) if flag.name in FURTHER_SHAPES else entries
            items = [f"{name}:{setting}" for name, setting in entries]
        if items:
            flags.append(replace(flag, values=(",".join(items),), binds="", entries=()))
    return flags
