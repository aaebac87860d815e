"""A flag in its surroundings, and the reading of its value."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from oracles.backends.tensorrt.release import Release
from oracles.errors import UsageError
from oracles.flags import Flag, value_of
from oracles.request import Request


@dataclass(frozen=True)
class Build:
    release: Release
    request: Request
    flags: Sequence[Flag]  # the request's, as trtexec would take them

    def has(self, *names: str) -> bool:
        return any(flag.name in names for flag in self.flags)

    def values(self, *names: str) -> tuple[str, ...]:
        return tuple(value_of(flag) for flag in self.flags if flag.name in names)

    def set_flags(self, *names: str) -> list[str]:
        return [f"config.set_flag({self.release.member('BuilderFlag', name)})" for name in names]


def whole_number(flag: Flag) -> int:
    if not re.fullmatch(r"-?[0-9]{1,18}", value_of(flag)):
        raise UsageError(f"{flag.name} takes a whole number, not {value_of(flag)!r}")
    return int(value_of(flag))


def choice(flag: Flag, options: Mapping[str, str], word: str | None = None) -> str:
    """What the flag's value, or one word of it, stands for."""
    word = value_of(flag) if word is None else word
    meant = next((meaning for option, meaning in options.items() if option.lower() == word.lower()), None)
    if meant is None:
        raise UsageError(f"{flag.name}: {word!r} is not one of {', '.join(options)}")
    return meant


def switches(flag: Flag) -> list[tuple[str, bool]]:
    """`+on,-off` as names, each with whether it is on."""
    items = value_of(flag).split(",")
    if not all(re.fullmatch(r"[+-]\w+", item, re.ASCII) for item in items):
        raise UsageError(f"{flag.name} takes a list such as +NAME,-OTHER")
    return [(item[1:], item[0] == "+") for item in items]
