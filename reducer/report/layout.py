"""Boxes in rows, and edges between them that pass behind none.

An edge that spans several rows gets a lane of its own in each row between, so it only ever bends in the gaps.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean

LETTER, LINE, PAD = 7.3, 16, 10  # pixels, for 12 px monospace
BESIDE, BELOW = 18, 34  # the gaps between boxes
SWEEPS = 3
Point = tuple[float, float]


@dataclass(eq=False)
class Box:
    kind: str  # "port", "node", "body" or "lane"
    lines: list[str] = field(default_factory=list)
    sources: list["Box"] = field(default_factory=list)  # in the row above
    rows: list[list["Box"]] = field(default_factory=list)  # what is inside
    x: float = 0
    y: float = 0
    floor: float = 0  # where its row ends

    def __post_init__(self) -> None:
        widths = [LETTER * len(line) for line in self.lines] + list(map(_width, self.rows))
        self.width: float = 0 if self.kind == "lane" else max(widths, default=0) + 2 * PAD
        inside = sum(_height(row) + BELOW for row in self.rows) - BELOW + PAD if self.rows else 0
        self.height: float = 0 if self.kind == "lane" else LINE * len(self.lines) + PAD + inside

    @property
    def middle(self) -> float:
        return self.x + self.width / 2

    def placed(self, x: float, y: float) -> Iterator["Box"]:
        """Itself, and all that is inside."""
        self.x, self.y = x, y
        yield self
        y += LINE * len(self.lines) + PAD
        for row in self.rows:
            left = x + (self.width - _width(row)) / 2
            for box in row:
                box.floor = y + _height(row)
                yield from box.placed(left, y)
                left += box.width + BESIDE
            y += _height(row) + BELOW


def _width(row: list[Box]) -> float:
    return sum(box.width + BESIDE for box in row) - BESIDE


def _height(row: list[Box]) -> float:
    return max(box.height for box in row)


def in_rows(boxes: list[Box], last: list[Box]) -> list[list[Box]]:
    """`boxes` come after their sources, and `last` get a row of their own."""
    depth: dict[Box, int] = {}
    for box in boxes:
        depth[box] = max((depth[source] + 1 for source in box.sources), default=0)
    depth |= dict.fromkeys(last, max(depth.values(), default=-1) + 1)
    for box in (box for box in boxes if not box.sources):  # as near to its readers as it can be
        depth[box] = min((at - 1 for reader, at in depth.items() if box in reader.sources), default=0)
    rows: list[list[Box]] = [[] for _ in range(max(depth.values(), default=-1) + 1)]
    lanes: dict[tuple[Box, int], Box] = {}

    def reaching(source: Box, row: int) -> Box:
        if row == depth[source]:
            return source
        if (source, row) not in lanes:
            lanes[source, row] = Box("lane", sources=[reaching(source, row - 1)])
            rows[row].append(lanes[source, row])
        return lanes[source, row]

    for box, row in depth.items():
        rows[row].append(box)
        box.sources = [reaching(source, row - 1) for source in box.sources]
    rows = list(filter(None, rows))
    _untangle(rows)
    return rows


def _untangle(rows: list[list[Box]]) -> None:
    """Move each box towards its neighbours: upwards by its readers, then downwards by its sources."""

    def middles(row: list[Box]) -> dict[Box, float]:
        found, left = {}, -_width(row) / 2
        for box in row:
            found[box], left = left + box.width / 2, left + box.width + BESIDE
        return found

    def sort(row: list[Box], beside: list[Box]) -> None:
        own, others = middles(row), middles(beside)
        linked = {
            box: [at for other, at in others.items() if other in box.sources or box in other.sources] for box in row
        }
        row.sort(key=lambda box: fmean(linked[box] or [own[box]]))

    for _ in range(SWEEPS):
        for at in reversed(range(len(rows) - 1)):
            sort(rows[at], rows[at + 1])
        for at in range(1, len(rows)):
            sort(rows[at], rows[at - 1])


def edges(box: Box) -> Iterator[tuple[Point, Point, Point]]:
    """Of each edge into a placed box: its start, where it leaves the row above, and its end."""
    for at, source in enumerate(sorted(box.sources, key=lambda source: source.x), 1):
        end = box.x + box.width * at / (len(box.sources) + 1), box.y
        yield (source.middle, source.y + source.height), (source.middle, source.floor), end
