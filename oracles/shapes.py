"""Shape flags: as the user wrote them, and as trtexec wants them written."""

import re
from collections.abc import Iterable, Mapping, Sequence

from oracles.errors import UsageError
from oracles.flags import Flag, named_items, value_of
from oracles.profile import POINTS, Profile, Range

Shapes = dict[str, tuple[int, ...]]
# One profile as it was typed: by name or pattern, and not yet knowing which numbers are shapes and which values.
Typed = dict[str, Range]


def _dimensions(flag: str, name: str, text: str) -> tuple[int, ...]:
    if text == "scalar":
        return ()
    if not re.fullmatch(r"-?[0-9]{1,18}(x-?[0-9]{1,18})*", text):
        raise UsageError(f"{flag}: {name}:{text} is not a shape; write it like {name}:1x3x224x224")
    return tuple(map(int, text.split("x")))


def without_brackets(text: str) -> str:
    """Polygraphy's `x:[1,80,1]` as `x:1x80x1`."""
    return re.sub(
        r":\s*\[([-\d, ]*)\]", lambda found: ":" + ("x".join(re.findall(r"-?\d+", found[1])) or "scalar"), text
    )


def parse_shapes(flag: Flag) -> Shapes:
    items = named_items(Flag(flag.name, tuple(map(without_brackets, flag.values))))
    return {name: _dimensions(flag.name, name, text) for name, text in items}


def complete(given: Mapping[str, Shapes]) -> Typed:
    """Fill in the points that were left out, as trtexec does."""
    profile = {}
    for name in dict.fromkeys(name for shapes in given.values() for name in shapes):
        at = {point: shapes[name] for point, shapes in given.items() if name in shapes}
        middle = next(at[point] for point in ("opt", "max", "min") if point in at)
        span = Range(at.get("min", middle), middle, at.get("max", middle))
        shown = ", ".join(f"{point} {shape_text(shape)}" for point, shape in zip(POINTS, span))
        if len({len(shape) for shape in span}) > 1:
            raise UsageError(f"the shapes of {name} differ in rank: {shown}")
        if any(not low <= mid <= high for low, mid, high in zip(*span)):
            raise UsageError(f"the shapes of {name} must grow from min to opt to max: {shown}")
        profile[name] = span
    return profile


def read_profiles(flags: Iterable[Flag]) -> tuple[Typed, ...]:
    """At least one. `--profile=N` groups the flags after it, and `--shapes` adds the inputs that a profile lacks."""
    groups: dict[int, dict[str, Shapes]] = {}
    running: Shapes = {}
    number = 0
    for flag in flags:
        if flag.name == "--profile":
            if not re.fullmatch(r"[0-9]{1,4}", value_of(flag)):
                raise UsageError(f"--profile takes the number of a profile, not {value_of(flag)!r}")
            number = int(value_of(flag))
            groups.setdefault(number, {})
        elif flag.name == "--shapes":
            running.update(parse_shapes(flag))
        elif found := re.fullmatch(r"--(min|opt|max)Shapes", flag.name):
            groups.setdefault(number, {}).setdefault(found[1], {}).update(parse_shapes(flag))
    if len(groups) > 1 and (bare := [number for number, given in groups.items() if not given]):
        raise UsageError(f"--profile={bare[0]} is followed by no --minShapes, --optShapes or --maxShapes")
    profiles = [complete(groups[number]) for number in sorted(groups)] or [{}]
    return tuple(complete({"opt": running}) | profile for profile in profiles)


def shape_text(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def shapes_text(shapes: Mapping[str, tuple[int, ...]]) -> str:
    return ",".join(f"{name}:{shape_text(shape)}" for name, shape in shapes.items())


def profile_flags(profiles: Sequence[Profile]) -> list[str]:
    """trtexec's flags for these profiles."""
    words = []
    for number, profile in enumerate(profiles):
        if not profile.at("opt"):
            continue
        if len(profiles) > 1:
            words.append(f"--profile={number}")
        words += [f"--{point}Shapes={shapes_text(profile.at(point))}" for point in POINTS]
    return words
