"""Memory pools. trtexec's releases read one size in three ways, and a tiny pool can be the cause of a failure."""

import re

from oracles.backends.tensorrt.release import Release
from oracles.backends.tensorrt.use import Build, choice
from oracles.errors import UsageError
from oracles.flags import Flag, named_items, value_of

MIB = 1 << 20
UNITS = {"B": 1, "K": 1 << 10, "M": MIB, "G": 1 << 30}
SIZE = re.compile(r"(?P<number>[0-9]{1,18}(?:\.[0-9]*)?)(?P<suffix>[BKMG]|[KMG]i?B)?", re.IGNORECASE)
POOLS = {
    "workspace": "WORKSPACE",
    "dlaSRAM": "DLA_MANAGED_SRAM",
    "dlaLocalDRAM": "DLA_LOCAL_DRAM",
    "dlaGlobalDRAM": "DLA_GLOBAL_DRAM",
    "tacticSharedMem": "TACTIC_SHARED_MEMORY",
    "tacticDRAM": "TACTIC_DRAM",
}
OLD_DEFAULT_WORKSPACE = 16 * MIB  # trtexec's up to 8.2, where the API's is 0
LARGEST_POOL = (1 << 64) - 1


def _parts(flag: Flag, text: str) -> tuple[float, str]:
    found = SIZE.fullmatch(text)
    if not found:
        raise UsageError(f"{flag.name}: {text!r} is not a size such as 512 (MiB) or 2G")
    return float(found["number"]), (found["suffix"] or "").upper()


def size_meant(flag: Flag, text: str) -> int:
    number, suffix = _parts(flag, text)
    return int(number * UNITS[suffix[:1] or "M"])


def size_read(flag: Flag, text: str, release: Release) -> int:
    """As that release's trtexec reads it. Where it lacks the flag, as it was meant."""
    number, suffix = _parts(flag, text)
    in_trtexec = release.number < (10, 0) if flag.name == "--workspace" else release.number >= (8, 4)
    if not in_trtexec:
        return size_meant(flag, text)
    if release.number < (10, 0):
        return int(number * MIB)
    if release.number == (10, 0):
        return int(number * UNITS[suffix[-1:] or "B"] * MIB)
    return int(number * UNITS[suffix[-1:] or "M"])


def _sizes(flag: Flag) -> list[tuple[str, str]]:
    return [("workspace", value_of(flag))] if flag.name == "--workspace" else named_items(flag)


def pool_limits(flag: Flag, build: Build) -> list[str]:
    release, lines = build.release, []
    for pool, text in _sizes(flag):
        kind, size = choice(flag, POOLS, pool), min(size_read(flag, text, release), LARGEST_POOL)
        if kind == "DLA_MANAGED_SRAM" and release.number >= (8, 6):  # trtexec rounds it down to a power of two
            size = 1 << min(30, max(size, 1).bit_length() - 1)
        if kind == "WORKSPACE" and not release.has("MemoryPoolType"):
            lines.append(f"config.max_workspace_size = {size}")
        else:
            lines.append(f"config.set_memory_pool_limit({release.member('MemoryPoolType', kind)}, {size})")
    return lines


def default_workspace(build: Build) -> list[str]:
    if build.release.number >= (8, 4) or build.has("--workspace", "--memPoolSize"):
        return []
    return [f"config.max_workspace_size = {OLD_DEFAULT_WORKSPACE}"]


def misread_sizes(build: Build) -> list[str]:
    """A remark for each size that is not what it seems."""
    return [
        f"{flag.name}: this release's trtexec reads {text} as {read:,} bytes, so that is used; a bare number is MiB"
        for flag in build.flags
        if flag.name in ("--workspace", "--memPoolSize")
        for _, text in _sizes(flag)
        if (read := size_read(flag, text, build.release)) != size_meant(flag, text)
    ]
