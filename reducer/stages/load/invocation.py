"""Work out the model, the flags and the failure from what the user gave: arguments, a command or a log."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from oracles.backends import polygraphy, trtexec
from oracles.errors import UsageError
from oracles.flags import ROLES, Flag, Role, known_flags, parse_flag, value_of
from oracles.logs.failures import find_failures
from oracles.logs.pasted import find_command, release_of
from oracles.logs.text import plain
from oracles.targets.wanted import Wanted
from reducer.logs import log_lines
from reducer.settings import Settings

LOAD_ENGINE = "--loadEngine"


@dataclass(frozen=True)
class Invocation:
    model: Any
    wanted: Wanted
    flags: tuple[Flag, ...]
    tool: str  # "trtexec", "polygraphy" or "program" when there is a command
    log_release: str = ""
    engine: Path | None = None  # of --loadEngine

    @property
    def path(self) -> Path | None:
        return Path(self.model) if isinstance(self.model, str | os.PathLike) else None


def _tool(command: tuple[str, ...]) -> str:
    name = PureWindowsPath(command[0]).stem.lower()
    if name in trtexec.NAMES:
        return "trtexec"
    return "polygraphy" if name == "polygraphy" and set(command[1:2]) & set(polygraphy.TOOLS) else "program"


def resolve(model: Any, settings: Settings, note: Callable[[str], None]) -> Invocation:
    given = list(map(plain, settings.flags))
    flags = known_flags(word for word in given if parse_flag(word).name != LOAD_ENGINE)
    tool = _tool(settings.command) if settings.command else ""
    words = settings.command[1:]
    named = [value_of(flag) for flag in flags if flag.name == "--onnx"]
    if tool == "trtexec":
        named += filter(None, [trtexec.model_in(words)])
    elif tool == "polygraphy":
        named += filter(None, [polygraphy.model_in(words)])
    elif tool:
        named += [word for word in (settings.model_as or "", *words) if word.endswith(".onnx") and os.path.isfile(word)]
    if model is None:
        model = next((name for name in named if name != "{}"), None)
    found = Invocation(model, settings.wanted, tuple(flags), tool, engine=_engine(given, tool, settings))
    if settings.log:
        found = _with_log(found, settings.log, settings.compare, note)
    if found.model is None:
        raise UsageError("no model was given; try `reduce model.onnx --match TEXT`, or `reduce --help`")
    return found


def _engine(words: list[str], tool: str, settings: Settings) -> Path | None:
    if tool == "trtexec" and any(parse_flag(word).name == LOAD_ENGINE for word in settings.command):
        raise UsageError(
            f"with {LOAD_ENGINE} trtexec builds nothing; "
            f"to compare that engine, run `reduce MODEL --compare {LOAD_ENGINE}=FILE`"
        )
    named = [Path(value_of(flag)) for flag in map(parse_flag, words) if flag.name == LOAD_ENGINE]
    engine = settings.load_engine or next(iter(named), None)
    if engine and not settings.compare:
        raise UsageError(f"{LOAD_ENGINE} is for --compare; add that")
    return engine


def _with_log(found: Invocation, log: Path, compare: bool, note: Callable[[str], None]) -> Invocation:
    """A log is data. Of its command only known flags are taken, and none that loads code."""
    if str(log) == "-":
        raise UsageError("--log needs a file; save the text first")
    failures = find_failures(log_lines(log))
    if not failures:
        raise UsageError(f"{log} holds no failure that TensorRT is known to print; use --match instead")
    matching = (failure for failure in failures if found.wanted.by_text and found.wanted.in_text(failure.message))
    failure = next(matching, failures[0])
    if failure.kind == "environment":
        raise UsageError(f"{log} shows a fault of the machine, not of the model: {failure}")
    if failure.kind in ("mismatch", "non-finite") and not (compare or found.tool):
        raise UsageError(f"{log} shows a model that builds but runs wrongly; add --compare to reduce that: {failure}")
    note(f"the log's failure: {failure}")
    found = replace(found, wanted=replace(found.wanted, id=failure.id), log_release=release_of(log_lines(log)))
    try:
        command = None if found.tool else find_command(log_lines(log))
    except UsageError as error:
        raise UsageError(f"the command in {log}: {error}") from None
    if command is None:
        return found
    note(f"the log's command: {command}")
    given = {flag.name for flag in found.flags}
    libraries = {PureWindowsPath(value_of(flag)).name for flag in found.flags if ROLES[flag.name] is Role.LOADS}
    taken = []
    for flag in command.flags:
        if ROLES[flag.name] is Role.LOADS:
            if PureWindowsPath(value_of(flag)).name not in libraries:
                raise UsageError(f"the log loads {value_of(flag)}; if you trust it, add {flag} to your own command")
        elif flag.name not in given and ROLES[flag.name] not in (Role.WRITES, Role.NEUTRAL):
            taken.append(flag)
    model = found.model
    if model is None and command.model:
        name = PureWindowsPath(command.model).name
        model = next(filter(os.path.isfile, (Path(command.model), Path(name), log.parent / name)), None)
        if model is None:
            raise UsageError(f"the log's model {command.model} is not here; give it as `reduce MODEL --log {log}`")
    return replace(found, model=model, flags=(*taken, *found.flags))
