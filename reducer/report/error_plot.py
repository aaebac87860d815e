"""The error along the user's model, as SVG."""

import math
from collections.abc import Iterator

from reducer.report.comparison import Compared, Mark
from reducer.report.escape import markup

WIDTH, HEIGHT = 760, 340
LEFT, RIGHT, TOP, BOTTOM = 84, 736, 78, 288  # of the plotting area
LOWEST, HIGHEST = -5, 9  # powers of ten
RIGHT_COLOUR, WRONG_COLOUR, GREY = "#2a6fb0", "#c4321f", "#556"
LONGEST_NAME = 70


def draw(compared: Compared, nodes: int) -> str:
    """Empty when nothing was looked at."""
    marks = compared.marks
    if not marks:
        return ""
    powers = [math.log10(mark.times) for mark in marks if 0 < mark.times < math.inf]
    low = max(LOWEST, min(-1, math.floor(min(powers, default=0))))
    high = min(HIGHEST, max(1, math.ceil(max(powers, default=0))))
    last = max(nodes, marks[-1].place)

    def x(place: int) -> float:
        return LEFT + (RIGHT - LEFT) * place / last

    def y(times: float) -> float:
        """No error at all, and one that is not finite, each have a row of their own."""
        power = low - 1 if not times else high + 1 if times == math.inf else min(max(math.log10(times), low), high)
        return BOTTOM - (BOTTOM - TOP) * (power - low + 1) / (high - low + 2)

    rows = [("none", 0.0), *((f"{10.0**power:g}", 10.0**power) for power in range(low, high + 1))]
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}" '
        'font-family="DejaVu Sans, Helvetica, Arial, sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(LEFT, 24, f"Largest error of each tensor, in tolerances ({compared.tolerance})", size=14),
        *_caption(compared),
    ]
    for label, times in [*rows, ("NaN, Inf", math.inf)]:
        style = f'stroke="{GREY}" stroke-dasharray="5 4"' if times == 1 else 'stroke="#e6e6ea"'
        parts += [f'<path d="M{LEFT} {y(times):.0f}H{RIGHT}" {style}/>', _text(LEFT - 8, y(times) + 4, label, "end")]
    for place in sorted({round(last * part / 5) for part in range(6)}):
        parts.append(_text(x(place), BOTTOM + 20, f"{place:,}", "middle"))
    parts.append(_text((LEFT + RIGHT) / 2, BOTTOM + 40, "node of your model, in the order in which they run", "middle"))
    line = " ".join(f"{x(mark.place):.0f},{y(mark.times):.0f}" for mark in marks)
    parts.append(f'<polyline points="{line}" fill="none" stroke="#aab"/>')
    parts += [_dot(mark, x(mark.place), y(mark.times), mark is compared.first_wrong) for mark in marks]
    return "\n".join([*parts, "</svg>\n"])


def _caption(compared: Compared) -> Iterator[str]:
    if first := compared.first_wrong:
        name = first.node if len(first.node) <= LONGEST_NAME else "..." + first.node[-LONGEST_NAME:]
        yield _text(LEFT, 46, f"First seen wrong after {name}", colour=WRONG_COLOUR)
    elif compared.hidden:
        yield _text(LEFT, 46, "The error goes away when these tensors are made outputs.", colour=WRONG_COLOUR)


def _dot(mark: Mark, x: float, y: float, first: bool) -> str:
    colour = WRONG_COLOUR if mark.wrong else RIGHT_COLOUR
    title = markup(f"{mark.node} ({mark.operator}): {mark.times:.3g}")
    return (
        f'<circle cx="{x:.0f}" cy="{y:.0f}" r="{6 if first else 3.5}" fill="{colour}"><title>{title}</title></circle>'
    )


def _text(x: float, y: float, text: str, anchor: str = "start", size: int = 12, colour: str = "#223") -> str:
    return (
        f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}" fill="{colour}">{markup(text)}</text>'
    )
