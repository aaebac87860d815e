"""The graph as SVG. Each body is drawn inside its node, with what it takes from outside as its inputs."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, helper

from oracles.profile import Range
from reducer.graph import values, walk
from reducer.graph.case import Case
from reducer.graph.facts import Facts
from reducer.graph.retype import TYPE_ATTRIBUTES
from reducer.report.escape import markup, printable
from reducer.report.layout import LINE, PAD, Box, edges, in_rows

MOST_NODES = 80
MOST_VALUES = 8  # of a tensor or a list; of more, only their number is shown
LONGEST = 56  # letters, after which a line is broken
LONGEST_TEXT = 200  # bytes of an attribute
FILLS = {"port": "#e8f0fb", "node": "#eef7e0", "body": "#ffffff"}
TYPED = (*TYPE_ATTRIBUTES, "stash_type", "softmax_precision", "precision", "output_type")


def draw(case: Case, facts: Facts, shape_values: Mapping[str, Range]) -> str:
    """Empty for a graph that is too large to read."""
    if len(case.index.nodes) > MOST_NODES:
        return ""
    page = Box("body", rows=_Boxes(case, facts, shape_values).rows(case.model.graph, outer=[]))
    boxes = list(page.placed(0, 0))[1:]
    visible = [box for box in boxes if box.kind != "lane"]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{page.width:.0f}" height="{page.height:.0f}" '
            f'viewBox="0 0 {page.width:.0f} {page.height:.0f}" '
            'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="12">',
            '<marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" orient="auto">'
            '<path d="M0 0L8 4L0 8z" fill="#556"/></marker>',
            '<rect width="100%" height="100%" fill="#fff"/>',
            *map(_frame, visible),
            *(arrow for box in boxes for arrow in _arrows(box)),
            *(line for box in visible for line in _text(box)),
            "</svg>\n",
        ]
    )


class _Boxes:
    def __init__(self, case: Case, facts: Facts, shape_values: Mapping[str, Range]) -> None:
        self.facts, self.shape_values = facts, shape_values
        self.stored = {tensor.name: tensor for graph in walk.graphs(case.model) for tensor in graph.initializer}

    def rows(self, graph: GraphProto, outer: list[str]) -> list[list[Box]]:
        makers = {value.name: _box("port", [self.label(value.name)]) for value in walk.real_inputs(graph)}
        makers |= {name: _box("port", [f"{name} (from outside)"]) for name in outer if name not in self.stored}
        boxes = list(makers.values())
        for node in graph.node:
            boxes.append(self.node(node))
            boxes[-1].sources = list(dict.fromkeys(makers[name] for name in walk.reads(node) if name in makers))
            makers |= dict.fromkeys(filter(None, node.output), boxes[-1])
        outputs = [
            _box("port", [value.name if value.name in makers else self.label(value.name)]) for value in graph.output
        ]
        for box, value in zip(outputs, graph.output):
            box.sources = [makers[value.name]] if value.name in makers else []
        return in_rows(boxes, outputs)

    def node(self, node: NodeProto) -> Box:
        title = node.name if node.name.startswith(node.op_type) else f"{node.op_type} {node.name}"
        lines = [title, f"({', '.join(name or '-' for name in node.input)})"] if len(walk.reads(node)) > 1 else [title]
        bodies = []
        for attribute in node.attribute:
            if attribute.HasField("g"):
                outer = list(dict.fromkeys(walk.reads(NodeProto(attribute=[attribute]))))
                bodies.append(Box("body", [printable(attribute.name)], rows=self.rows(attribute.g, outer)))
            elif said := _setting(attribute):
                lines.append(f"{attribute.name} = {said}")
        lines += [self.label(name) for name in dict.fromkeys(node.input) if name in self.stored]
        lines += [f"→ {self.label(name)}" for name in node.output if name]
        return _box("node", lines, [bodies] if bodies else [])

    def label(self, name: str) -> str:
        if name in self.stored:
            return f"{name}: {_tensor(self.stored[name])}"
        fact = self.facts.get(name)
        if fact is None:
            return name
        dims = "any shape"
        if fact.shape is not None:
            sizes = zip(fact.shape.min, fact.shape.max, fact.dynamic)
            dims = ", ".join("?" if varies and low == high else _span(low, high) for low, high, varies in sizes)
        label = f"{name}: {_type_name(fact.data_type)}[{dims}]"
        span = self.shape_values.get(name)
        return f"{label} = {', '.join(map(_span, span.min, span.max))}" if span else label


def _box(kind: str, lines: list[str], rows: list[list[Box]] | None = None) -> Box:
    broken = [part for line in lines for part in textwrap.wrap(printable(line), LONGEST)]
    return Box(kind, broken, rows=rows or [])


def _span(low: int, high: int) -> str:
    return str(low) if low == high else f"{low}..{high}"


def _type_name(data_type: int) -> str:
    return "string" if data_type == TensorProto.STRING else values.numpy_type(data_type) or f"type {data_type}"


def _item(item: Any) -> str:
    if isinstance(item, bytes | str):
        text = item.decode(errors="replace") if isinstance(item, bytes) else item
        return text if len(text) <= LONGEST_TEXT else f"({len(text)} letters)"
    return f"{item:g}" if isinstance(item, float) else str(item)


def _tensor(tensor: TensorProto) -> str:
    kind = f"{_type_name(tensor.data_type)}{list(tensor.dims)}"
    array = values.array_of(tensor) if 0 < values.elements(tensor) <= MOST_VALUES else None
    return kind if array is None else f"{kind} = {', '.join(map(_item, array.ravel().tolist()))}"


def _setting(attribute: AttributeProto) -> str:
    """Empty for what cannot be shown."""
    if attribute.HasField("t"):
        return _tensor(attribute.t).replace(" = ", " of ")
    value = None if attribute.ref_attr_name or not attribute.type else helper.get_attribute_value(attribute)
    if isinstance(value, int) and attribute.name in TYPED:
        return _type_name(value)
    if isinstance(value, int | float | bytes):
        return _item(value)
    if isinstance(value, list) and all(isinstance(item, int | float | bytes) for item in value):
        return f"[{', '.join(map(_item, value))}]" if len(value) <= MOST_VALUES else f"({len(value)} values)"
    return ""


def _frame(box: Box) -> str:
    dashes = ' stroke-dasharray="4 3"' if box.kind == "body" else ""
    place = f'x="{box.x:.0f}" y="{box.y:.0f}" width="{box.width:.0f}" height="{box.height:.0f}"'
    return f'<rect {place} rx="{12 if box.kind == "port" else 4}" fill="{FILLS[box.kind]}" stroke="#889"{dashes}/>'


def _text(box: Box) -> Iterator[str]:
    for at, line in enumerate(box.lines):
        weight = ' font-weight="bold"' if at == 0 and box.kind == "node" else ""
        place = f'x="{box.x + PAD:.0f}" y="{box.y + LINE * (at + 1) + 1:.0f}"'
        yield f'<text {place} fill="#112"{weight}>{markup(line)}</text>'


def _arrows(box: Box) -> Iterator[str]:
    tip = "" if box.kind == "lane" else ' marker-end="url(#tip)"'
    for (x0, y0), (_, floor), (x1, y1) in edges(box):
        bend = (floor + y1) / 2 - 3
        curve = " ".join(f"{number:.0f}" for number in (x0, bend, x1, bend - 4, x1, y1 - 7))
        yield f'<path d="M{x0:.0f} {y0:.0f}V{floor:.0f}C{curve}V{y1:.0f}" fill="none" stroke="#556"{tip}/>'
