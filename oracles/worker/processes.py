"""What Linux tells and allows about a family of processes. Elsewhere these do nothing."""

import contextlib
import ctypes
import os
import re
import signal
import sys
from typing import List, Optional, Set

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value)


def die_with_parent() -> None:
    _prctl(PR_SET_PDEATHSIG, 9)


def adopt_orphans() -> None:
    """A descendant whose parent dies becomes our child, whatever group or session it has moved to."""
    _prctl(PR_SET_CHILD_SUBREAPER, 1)


def children(pid: int) -> List[int]:
    found: List[int] = []
    with contextlib.suppress(OSError):
        for thread in os.listdir("/proc/%d/task" % pid):
            with open("/proc/%d/task/%s/children" % (pid, thread)) as file:
                found += map(int, file.read().split())
    return found


def resident_bytes(pid: int) -> int:
    """Memory of a process and its descendants."""
    try:
        with open("/proc/%d/statm" % pid) as file:
            own = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except (OSError, IndexError):
        return 0
    return own + sum(map(resident_bytes, children(pid)))


def _number_in(path: str, pattern: str) -> Optional[int]:
    try:
        with open(path) as file:
            found = re.search(pattern, file.read(), re.MULTILINE)
    except OSError:
        return None
    return int(found.group(1)) if found else None


def peak_bytes() -> Optional[int]:
    """The most memory that this process has held, less the files that it has mapped, such as code and weights."""
    peak, files = (_number_in("/proc/self/status", r"^%s:\s+(\d+)" % name) for name in ("VmHWM", "RssFile"))
    return None if peak is None or files is None else (peak - files) << 10


def forget_peak() -> Optional[int]:
    """Let the peak start again from what the process holds now, and return that."""
    try:
        with open("/proc/self/clear_refs", "w") as file:
            file.write("5")
    except OSError:
        return None
    return peak_bytes()


def available_bytes() -> Optional[int]:
    """Memory that is free on the machine, and within a container's limit. None if that is not known."""
    kilobytes = _number_in("/proc/meminfo", r"^MemAvailable: +(\d+)")
    if kilobytes is None:
        return None
    limit = _number_in("/sys/fs/cgroup/memory.max", r"^(\d+)")
    held = _number_in("/sys/fs/cgroup/memory.stat", r"^anon (\d+)") if limit else None
    return kilobytes << 10 if limit is None or held is None else min(kilobytes << 10, limit - held)


def kill_orphans(spared: Set[int]) -> None:
    """Kill our children one generation at a time, as each death hands us the next."""
    spared = set(spared)
    while True:
        orphans = set(children(os.getpid())) - spared
        if not orphans:
            return
        for pid in orphans:
            try:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
            except OSError:  # it runs as another user
                spared.add(pid)
