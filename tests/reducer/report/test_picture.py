import random
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from onnx import numpy_helper

from reducer.graph.case import Case
from reducer.graph.facts import Facts
from reducer.report.layout import LETTER
from reducer.report.picture import draw
from tests.support import parse


class NoRuntime:
    def run(self, case, points, thorough=False):
        return {}


def drawn(model):
    case = Case(model)
    items = list(ElementTree.fromstring(draw(case, Facts(case, NoRuntime()), {})))
    return {tag: [item for item in items if item.tag.endswith(tag)] for tag in ("rect", "path", "text")}


def corners(rect):
    x, y, width, height = (float(rect.get(name)) for name in ("x", "y", "width", "height"))
    return x, y, x + width, y + height


def points_along(path):
    x0, y0, floor, *curve, end = map(float, re.findall(r"-?\d+", path.get("d")))
    controls = np.array([x0, floor, *curve]).reshape(4, 2)
    for t in np.linspace(0, 1, 20):
        yield x0, y0 + t * (floor - y0)
        yield np.array([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]) @ controls
    yield curve[-2], end


@pytest.mark.parametrize("seed", range(8))
def test_no_edge_passes_behind_a_box(seed):
    chance, names, lines = random.Random(seed), ["a", "b"], []
    for at in range(12):
        lines.append(f"t{at} = Sum ({', '.join(chance.sample(names, chance.randint(1, 2)))})")
        names.append(f"t{at}")
    found = drawn(parse(f"g (float[2] a, float[2] b) => (float[2] t11, float[2] t3) {{ {' '.join(lines)} }}"))
    boxes = list(map(corners, found["rect"][1:]))
    assert len(boxes) == 16 and sum("marker-end" in path.attrib for path in found["path"]) >= 14
    for x, y in (point for path in found["path"] for point in points_along(path)):
        assert not any(left + 1 < x < right - 1 and top + 1 < y < bottom - 1 for left, top, right, bottom in boxes)


def test_types_have_names_and_halves_are_numbers():
    model = parse("g (float[2] x) => (float16[2] y) { a = Cast <to = 10> (x) y = Mul (a, w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.float16([1, 0.5]), "w"))
    assert {"to = float16", "w: float16[2] = 1, 0.5"} <= {item.text for item in drawn(model)["text"]}


def test_long_text_is_broken_and_stays_in_its_box():
    name = "block_" * 30
    found = drawn(parse(f"g (float[2] x) => (float[2] y) {{ [{name}] y = Relu (x) }}"))
    assert name in "".join(item.text for item in found["text"])
    boxes = list(map(corners, found["rect"][1:]))
    for item in found["text"]:
        x, y = float(item.get("x")), float(item.get("y"))
        assert any(
            left < x and x + LETTER * len(item.text) < right and top < y < end for left, top, right, end in boxes
        )
