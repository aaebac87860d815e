"""Everything that the user can ask for, checked once."""

import contextlib
import math
import numbers
import os
import re
import shlex
import signal as signals
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oracles.errors import UsageError
from oracles.targets.wanted import Wanted

if TYPE_CHECKING:
    from oracles.backends.function import Check

BUILDERS = ("tensorrt", "tensorrt_rtx", "trtexec", "onnxruntime")
CONCESSIONS = ("narrower-profile", "bounded-size", "precision", "cost", "split")
SECONDS = {"s": 1, "m": 60, "h": 3600}
DURATION = r"(\d+(?:\.\d+)?|\.\d+) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?)(?![a-z]) ?"
LARGEST = {"jobs": 1024, "timeout": 10**9, "budget": 10**9, "max_memory": 10**9, "repeat": 10**9}


@dataclass(frozen=True)
class Settings:
    """See `reducer.reduce` for the meaning of each."""

    match: str | None = None
    regex: str | None = None
    exit_status: int | None = None
    signal: str | int | None = None
    flags: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    oracle: "Check | None" = None
    log: Path | None = None
    builder: str | None = None
    provider: str = "cpu"
    provider_options: tuple[tuple[str, str], ...] = ()
    python: str | None = None
    output: Path | None = None
    output_by_name: bool = False  # without `output`: <stem>-reduced, and not a temporary folder
    jobs: int | None = None
    devices: tuple[str, ...] = ()
    scheduler: str | None = None
    timeout: float | None = None
    budget: float | None = None
    max_memory: int | None = None
    repeat: int | None = None
    model_as: str | None = None
    with_files: tuple[str, ...] = ()
    keep_io: bool = False
    keep_names: bool = False
    keep_weights: bool = False
    all_failures: bool = False
    also_on: tuple[str, ...] = ()
    fix: bool = False
    allow: tuple[str, ...] = ()
    inputs: Any = None  # a path, or arrays by name
    compare: bool = False
    load_engine: Path | None = None
    rtol: float | None = None
    atol: float | None = None
    check: bool = False  # it is for `reduce check`

    def __post_init__(self) -> None:
        for name, most in LARGEST.items():
            value = getattr(self, name)
            kinds = numbers.Real if name in ("timeout", "budget") else numbers.Integral
            if value is not None and not (isinstance(value, kinds) and 0 < float(value) <= most):
                raise UsageError(
                    f"--{name.replace('_', '-')} must be a number above 0 and up to {most:,}, not {value!r}"
                )
        if self.exit_status is not None and not -65 < self.exit_status < 1 << 32:
            raise UsageError(f"--exit-status {self.exit_status}: no process ends with that; for a crash, use --signal")
        if any("\0" in word for word in (*self.command, *self.flags)):
            raise UsageError("a command or a flag cannot hold a NUL character")
        if self.builder not in (None, *BUILDERS):
            raise UsageError(f"--builder {self.builder}: choose one of {', '.join(BUILDERS)}")
        if unknown := [kind for kind in self.allow if kind not in CONCESSIONS]:
            raise UsageError(f"--allow {unknown[0]}: choose among {', '.join(CONCESSIONS)}")
        if self.allow and not self.fix:
            raise UsageError("--allow is for --fix; add that")
        if self.inputs is not None and not (self.fix or self.compare or self.check):
            raise UsageError("--inputs is for --compare or --fix; add one")
        for name, value in (("--rtol", self.rtol), ("--atol", self.atol)):
            if value is not None and not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
                raise UsageError(f"{name} must be a number from 0 up, not {value!r}")
            if value is not None and not self.compare:
                raise UsageError(f"{name} is for --compare; add that")
        if not self.compare and any("{inputs}" in word for word in self.command):
            raise UsageError("{inputs} in a command is for --compare; add that")
        if self.provider_options and self.builder != "onnxruntime":
            raise UsageError("--provider-option is for --builder onnxruntime; add that, and --provider")
        if self.match is not None and not self.match.strip():
            raise UsageError("--match is empty; leave it out to select the root failure")
        try:
            re.compile(self.regex or "")
        except (re.error, OverflowError, RecursionError) as error:
            raise UsageError(f"--regex {self.regex!r}: {error}") from None
        given = {
            "a command": self.command,
            "an oracle": self.oracle,
            "--builder": self.builder,
            "--python": self.python,
            "--scheduler": self.scheduler,
            "--devices": self.devices,
            "--signal": self.signal is not None,
            "--exit-status": self.exit_status is not None,
            "--compare": self.compare,
            "--all": self.all_failures,
            "--also-on": self.also_on,
        }
        for first, others in CONFLICTS.items():
            for second in others:
                if given[first] and given[second]:
                    raise UsageError(f"{first} and {second} cannot be used together")
        if (self.model_as or self.with_files) and not self.command:
            raise UsageError("--as and --with are for a program of your own, given after --")

    @property
    def wanted(self) -> Wanted:
        return Wanted(
            self.match or "", self.regex or "", self.exit_status if self.signal is None else -_number(self.signal)
        )


CONFLICTS = {
    "a command": ("an oracle", "--builder"),
    "an oracle": ("--builder", "--python", "--scheduler", "--devices"),
    "--scheduler": ("--devices",),
    "--signal": ("--exit-status",),
    "--compare": ("--all", "--also-on"),
}


def _number(signal: str | int) -> int:
    name = "SIG" + str(signal).upper().removeprefix("SIG")
    for known in signals.Signals:
        if name == known.name or str(signal) == str(known.value):
            return known.value
    raise UsageError(f"--signal {signal}: no such signal; give one such as SIGSEGV")


def in_seconds(option: str, given: float | str | None) -> float | None:
    """A number of seconds, or text such as `90s`, `4m`, `2h` or `1h30m`."""
    if not isinstance(given, str):
        return given
    with contextlib.suppress(ValueError):
        return float(given)
    if not re.fullmatch(f"(?:{DURATION})+", given := given.strip().lower()):
        raise UsageError(f"{option} {given}: give seconds, or a duration such as 90s, 4m or 2h")
    return sum(float(number) * SECONDS[unit[0]] for number, unit in re.findall(DURATION, given))


def split_devices(devices: str | int | Sequence[int | str]) -> tuple[str, ...]:
    listed = str(devices).split(",") if isinstance(devices, str | int) else map(str, devices)
    return tuple(filter(None, map(str.strip, listed)))


def split_options(options: Mapping[str, object] | Sequence[str]) -> tuple[tuple[str, str], ...]:
    """A provider's options, from a mapping or from words of the form NAME=VALUE."""
    if isinstance(options, Mapping):
        return tuple((name, str(value)) for name, value in options.items())
    pairs = [word.partition("=") for word in one_or_more(options)]
    for name, equals, value in pairs:
        if not name or not equals:
            raise UsageError(f"--provider-option {name}{equals}{value}: write it like trt_fp16_enable=True")
    return tuple((name, value) for name, _, value in pairs)


def one_or_more(items: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> tuple[str, ...]:
    return (os.fspath(items),) if isinstance(items, str | os.PathLike) else tuple(os.fspath(item) for item in items)


def split_words(text: str | Sequence[str | os.PathLike[str]]) -> tuple[str, ...]:
    """A command line as a list of words. A path that exists is one word, spaces or not."""
    if not isinstance(text, str):
        return tuple(os.fspath(word) for word in text)
    if os.path.isfile(text):
        return (text,)
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":  # where a backslash is part of a path, and only double quotes group
        words.escape, words.quotes = "", '"'
    try:
        return tuple(words)
    except ValueError as error:
        raise UsageError(f"cannot split {text!r} into words: {error}") from None


def split_kinds(given: str | Sequence[str]) -> tuple[str, ...]:
    """The concessions of `--allow`, which may be repeated or hold several."""
    text = given if isinstance(given, str) else ",".join(given)
    return tuple(dict.fromkeys(text.lower().replace("_", "-").replace(",", " ").split()))
