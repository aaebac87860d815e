"""The optimization profile as the user wrote it, and as trtexec wants it written."""

import re
from collections.abc import Iterable, Mapping

from oracles.errors import UsageError
from oracles.flags import named_items
from oracles.request import POINTS, Flag, Range, Request

Shapes = dict[str, tuple[int, ...]]


def _dimensions(flag: str, name: str, text: str) -> tuple[int, ...]:
    if text == "scalar":
        return ()
    if not re.fullmatch(r"-?[0-9]{1,18}(x-?[0-9]{1,18})*", text):
        raise UsageError(f"{flag}: {name}:{text} is not a shape; write it like {name}:1x3x224x224")
    return tuple(map(int, text.split("x")))


def without_brackets(text: str) -> str:
    """Polygraphy's `x:[1,80,1]` as `x:1x80x1`."""
    return re.sub(
        r":\s*\[([-\d, ]*)\]",
        lambda found: ":" + ("x".join(re.findall(r"-?\d+", found[1])) or "scalar"),
        text,
    )


def parse_shapes(flag: Flag) -> Shapes:
    items = named_items(Flag(flag.name, tuple(map(without_brackets, flag.values))))
    return {name: _dimensions(flag.name, name, text) for name, text in items}


def complete(given: Mapping[str, Shapes]) -> dict[str, Range]:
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


def read_profile(flags: Iterable[Flag]) -> dict[str, Range]:
    given: dict[str, Shapes] = {}
    profiles = 0
    for flag in flags:
        profiles += flag.name == "--profile"
        if profiles > 1:
            raise UsageError("a second --profile is not supported; keep the one profile that fails")
        if found := re.fullmatch(r"--(min|opt|max)Shapes|--shapes", flag.name):
            given.setdefault(found[1] or "run", {}).update(parse_shapes(flag))
    running = given.pop("run", {})
    return complete(given or {"opt": running})


def shape_text(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def shapes_text(shapes: Mapping[str, tuple[int, ...]]) -> str:
    return ",".join(f"{name}:{shape_text(shape)}" for name, shape in shapes.items())


def at_point(request: Request, point: str) -> Shapes:
    """What a shape flag lists: the shape of each dynamic input, the values of each shape-tensor input."""
    return {name: getattr(span, point) for name, span in {**request.shapes, **request.shape_values}.items()}


def profile_flags(request: Request) -> list[str]:
    return [f"--{point}Shapes={shapes_text(shapes)}" for point in POINTS if (shapes := at_point(request, point))]
