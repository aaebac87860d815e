"""The graph as SVG. Each body is drawn inside its node."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from onnx import GraphProto, NodeProto, helper

from oracles.profile import Range
from reducer.graph import values, walk
from reducer.graph.case import Case
from reducer.graph.facts import Facts
from reducer.report.escape import markup, printable

MOST_NODES = 80
LETTER, LINE, PAD, GAP = 7.3, 16, 10, 26  # pixels, for 12 px monospace
LONGEST = 56
FILLS = {"port": "#e8f0fb", "node": "#eef7e0", "body": "#ffffff"}


@dataclass
class Box:
    kind: str
    lines: list[str]
    reads: list[str] = field(default_factory=list)
    makes: list[str] = field(default_factory=list)
    rows: list[list["Box"]] = field(default_factory=list)  # what is inside
    x: float = 0
    y: float = 0

    def __post_init__(self) -> None:
        self.lines = [
            line if len(line) <= LONGEST else line[: LONGEST - 3] + "..." for line in map(printable, self.lines)
        ]
        widths = [LETTER * len(line) for line in self.lines] + list(map(_width, self.rows))
        self.width: float = max(widths, default=0) + 2 * PAD
        inside = sum(max(box.height for box in row) + GAP for row in self.rows)
        self.height: float = LINE * len(self.lines) + PAD + (inside - GAP + 2 * PAD if self.rows else 0)

    def placed(self, x: float, y: float) -> Iterator["Box"]:
        self.x, self.y = x, y
        yield self
        y += LINE * len(self.lines) + 2 * PAD
        for row in self.rows:
            left = x + (self.width - _width(row)) / 2
            for box in row:
                yield from box.placed(left, y)
                left += box.width + GAP
            y += max(box.height for box in row) + GAP


def _width(row: list[Box]) -> float:
    return sum(box.width + GAP for box in row) - GAP


def _rows(
    graph: GraphProto, node_box: Callable[[NodeProto], Box], label: Callable[[str], str], outputs: bool
) -> list[list[Box]]:
    """Each node goes one row below the lowest that it reads from."""
    rows = [[Box("port", [label(value.name)], makes=[value.name]) for value in walk.real_inputs(graph)]]
    depth = {value.name: 0 for value in graph.input}
    for node in graph.node:
        row = 1 + max((depth.get(name, 0) for name in walk.reads(node)), default=0)
        depth |= dict.fromkeys(node.output, row)
        rows += [[] for _ in range(row + 1 - len(rows))]
        rows[row].append(node_box(node))
    if outputs:
        rows.append([Box("port", [label(value.name)], reads=[value.name]) for value in graph.output])
    return list(filter(None, rows))


def draw(case: Case, facts: Facts, shape_values: Mapping[str, Range]) -> str:
    """Empty for a graph that is too large to read."""
    if len(case.index.sites) > MOST_NODES:
        return ""
    stored = {tensor.name: tensor for graph in walk.graphs(case.model) for tensor in graph.initializer}

    def label(name: str) -> str:
        fact = facts.get(name)
        if fact is None:
            return name
        dims = "?"
        if fact.shape is not None:
            sizes = zip(fact.shape.min, fact.shape.max, fact.dynamic)
            dims = ", ".join(
                f"{low}..{high}" if low != high else "?" if varies else str(low) for low, high, varies in sizes
            )
        if span := shape_values.get(name):
            listed = ", ".join(str(low) if low == high else f"{low}..{high}" for low, high in zip(span.min, span.max))
            return f"{name}: {values.numpy_type(fact.data_type)}[{dims}] = {listed}"
        array = values.array_of(stored[name]) if name in stored and values.elements(stored[name]) <= 4 else None
        return f"{name}: {values.numpy_type(fact.data_type)}[{dims}]" + (
            "" if array is None else f" = {array.ravel().tolist()}"
        )

    def node_box(node: NodeProto) -> Box:
        lines = [node.name if node.name.startswith(node.op_type) else f"{node.op_type} {node.name}"]
        inner = []
        for attribute in node.attribute:
            if attribute.HasField("g"):
                results = ", ".join(value.name for value in attribute.g.output)
                inner.append(
                    Box(
                        "body",
                        [f"{attribute.name} → {results}"],
                        rows=_rows(attribute.g, node_box, label, False),
                    )
                )
            elif (
                not attribute.ref_attr_name and not attribute.HasField("t") and not attribute.HasField("sparse_tensor")
            ):
                value = helper.get_attribute_value(attribute)
                lines.append(
                    f"{attribute.name} = {value.decode(errors='replace') if isinstance(value, bytes) else value}"
                )
        lines += [label(name) for name in node.input if name in stored]
        lines += [f"→ {label(name)}" for name in node.output if name]
        return Box("node", lines, list(dict.fromkeys(node.input)), list(node.output), [inner] if inner else [])

    page = Box("body", [], rows=_rows(case.model.graph, node_box, label, True))
    boxes = list(page.placed(0, 0))[1:]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{page.width:.0f}" height="{page.height:.0f}" '
            f'viewBox="0 0 {page.width:.0f} {page.height:.0f}" '
            'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="12">',
            '<marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" orient="auto">'
            '<path d="M0 0L8 4L0 8z" fill="#556"/></marker>',
            '<rect width="100%" height="100%" fill="#fff"/>',
            *(_frame(box) for box in boxes if box.rows),
            *_arrows(boxes),
            *(_frame(box) for box in boxes if not box.rows),
            *(line for box in boxes for line in _text(box)),
            "</svg>\n",
        ]
    )


def _frame(box: Box) -> str:
    dashes = ' stroke-dasharray="4 3"' if box.kind == "body" else ""
    place = f'x="{box.x:.0f}" y="{box.y:.0f}" width="{box.width:.0f}" height="{box.height:.0f}"'
    return f'<rect {place} rx="{12 if box.kind == "port" else 4}" fill="{FILLS[box.kind]}" stroke="#889"{dashes}/>'


def _text(box: Box) -> Iterator[str]:
    for at, line in enumerate(box.lines):
        weight = ' font-weight="bold"' if at == 0 and box.kind == "node" else ""
        place = f'x="{box.x + PAD:.0f}" y="{box.y + LINE * (at + 1) + 1:.0f}"'
        yield f'<text {place} fill="#112"{weight}>{markup(line)}</text>'


def _arrows(boxes: list[Box]) -> Iterator[str]:
    makers = {name: box for box in boxes for name in box.makes if name}
    for box in boxes:
        sources = sorted((makers[name] for name in box.reads if name in makers), key=lambda source: source.x)
        for at, source in enumerate(sources):
            x0, y0 = source.x + source.width / 2, source.y + source.height
            x1, y1 = box.x + box.width * (at + 1) / (len(sources) + 1), box.y
            # An arrow that spans rows bows to the side, so that it does not run straight behind other boxes.
            bow = 0 if y1 - y0 <= 2 * GAP else min(max(source.width, box.width) * 0.8, 160) * (1 if x1 >= x0 else -1)
            curve = (x0 + bow, y0 + GAP / 2, x1 + bow, y1 - GAP / 2 - abs(bow) / 4, x1, y1)
            path = f"M{x0:.0f} {y0:.0f}C" + " ".join(f"{number:.0f}" for number in curve)
            yield f'<path d="{path}" fill="none" stroke="#556" marker-end="url(#tip)"/>'
