"""The failures of one build, from its output and from how its process ended."""

import signal
from dataclasses import replace
from functools import lru_cache

from oracles.logs.dialects import FOLLOW_ON
from oracles.logs.failures import find_failures
from oracles.logs.signature import OVERFLOW, Signature
from oracles.logs.text import plain
from oracles.logs.tracebacks import without_quoted_source
from oracles.observation import Observation

WINDOWS_CRASH = 0xC0000000  # exit statuses from here up are exception codes


def signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"SIG{number}")


def _death(seen: Observation) -> Signature | None:
    """How the process ended, if not by its own choice."""
    if seen.fault:
        return Signature("environment", seen.fault, expression="fault")
    if seen.status is None:
        return Signature("hang", "the build does not finish", expression="TIMEOUT")
    if seen.status >= WINDOWS_CRASH:
        return Signature("crash", f"crash with code {seen.status:#x}", expression=f"SIG{seen.status:#x}")
    if seen.status >= 0:
        return None
    name = signal_name(-seen.status)
    if name in ("SIGKILL", "SIGTERM", "SIGHUP", "SIGINT"):
        return Signature("environment", f"killed by {name}, perhaps for lack of memory", expression="memory")
    how = OVERFLOW if seen.overflow else "fault" if seen.sites else ""
    where = f": {how} at {seen.sites[0]}" if seen.sites else ""
    return Signature("crash", name + where, expression=name, detail=how, sites=seen.sites)


def _with_crash(found: list[Signature], death: Signature, seen: Observation) -> list[Signature]:
    spoken = [replace(failure, sites=death.sites) for failure in found if failure.kind == "crash"]
    others = [failure for failure in found if failure.kind != "crash" and not FOLLOW_ON.search(failure.message)]
    fatal = [failure for failure in others if not failure.survived]
    survived = [failure for failure in others if failure.survived]
    crashes = [failure for failure in spoken if not failure.expression.startswith("SIG")] or [death]
    # A command may give up by crashing after an error. The Python API, which reports stages, returns.
    machine_first = any(failure.kind == "environment" for failure in fatal[:1])
    return (fatal + crashes if machine_first or not seen.stage else crashes + fatal) + survived


def _bare_exit(seen: Observation) -> Signature:
    last = next((line for line in reversed(seen.output.splitlines()) if line.strip()), "no output")
    message = seen.exception or f"exit status {seen.status} ({plain(last).strip()[:200]})"
    return Signature("builder-error", message, expression=f"exit {seen.status}", detail=seen.exception)


def is_bare_exit(failure: Signature) -> bool:
    """Whether nothing but the exit status is known of it."""
    return failure.expression.startswith("exit ")


@lru_cache(8)  # each output is judged several times, and many builds print the same
def _printed(output: str) -> tuple[Signature, ...]:
    return tuple(find_failures(without_quoted_source(output).splitlines()))


def failures_of(seen: Observation, opaque: bool) -> list[Signature]:
    """Root first; empty when it built or was stopped early."""
    if seen.stopped_early or (seen.status == 0 and not opaque):  # builds that succeed can log errors
        return []
    found = list(_printed(seen.output))
    death = _death(seen)
    if death and death.kind == "crash":
        found = _with_crash(found, death, seen)
    elif death:
        found = [death]
    elif not found and seen.status:
        found = [_bare_exit(seen)]
    elif seen.status and not seen.stage and all(failure.survived for failure in found):
        found = [_bare_exit(seen), *found]  # a program has reasons of its own
    return [replace(failure, stage=seen.stage or failure.stage) for failure in found]


def machine_fault(seen: Observation, opaque: bool) -> str:
    """What is wrong with the machine, if that is why the build failed."""
    found = failures_of(seen, opaque) if seen.status != 0 else []
    return found[0].message if found and found[0].kind == "environment" else ""
