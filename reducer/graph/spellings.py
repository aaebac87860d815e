"""What newer opsets added to old operators. An older parser takes such a node, and silently reads it as before.

Leaving out an attribute is a spelling too, where the parser's default is not ONNX's.
"""

from collections.abc import Callable
from dataclasses import dataclass

import onnx.parser
from onnx import ModelProto, NodeProto, helper

from reducer.graph import walk

Test = Callable[[NodeProto], bool]
REDUCTIONS = tuple(f"Reduce{x}" for x in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare"))


@dataclass(frozen=True)
class Spelling:
    operators: tuple[str, ...]
    words: str  # completes "The parser ignores ..."
    test: Test
    opset: int  # of the example
    example: str  # a graph whose output `y` tells whether it is read
    shows_in_shape: bool  # else only an engine that runs can tell
    # For a builder that can't be asked: the first classic release whose source reads it. None if no release does.
    ignored_before: tuple[int, ...] | None

    def is_in(self, node: NodeProto) -> bool:
        return walk.operator_of(node) in self.operators and self.test(node)

    def example_model(self) -> ModelProto:
        return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {self.opset}]> g {self.example}')


def _sets(**as_before: object) -> Test:
    """Whether a node has one of these attributes, with another value than the one that changes nothing."""

    def test(node: NodeProto) -> bool:
        given = (attribute for attribute in node.attribute if attribute.name in as_before)
        return any(helper.get_attribute_value(attribute) != as_before[attribute.name] for attribute in given)

    return test


def _leaves_out(name: str) -> Test:
    return lambda node: all(attribute.name != name for attribute in node.attribute)


def _has_axes_as_input(node: NodeProto) -> bool:
    return any(node.input[1:])


def _has_renamed_mode(node: NodeProto) -> bool:
    return any(attribute.name == "mode" and attribute.s in (b"linear", b"cubic") for attribute in node.attribute)


SHAPE_PART = Spelling(
    ("Shape",),
    "`start` and `end` of Shape",
    _sets(start=0, end=None),
    15,
    "(float[2,3,4] x) => (int64[2] y) { y = Shape <start = 1> (x) }",
    shows_in_shape=True,
    ignored_before=(10,),
)
REDUCED_AXES = Spelling(
    REDUCTIONS,
    "the axes of a reduction that are an input, as from opset 18",
    _has_axes_as_input,
    18,
    "(float[2,3] x) => (float[2,1] y) <int64[1] axes = {1}> { y = ReduceMean (x, axes) }",
    shows_in_shape=True,
    ignored_before=(10,),
)
UNEVEN_SPLIT = Spelling(
    ("Split",),
    "`num_outputs` of Split",
    _sets(num_outputs=1),
    18,
    "(float[5] x) => (float[3] y, float[2] z) { y, z = Split <num_outputs = 2> (x) }",
    shows_in_shape=True,
    ignored_before=(10,),
)
BATCH_FIRST = Spelling(
    ("RNN", "GRU", "LSTM"),
    "`layout` of a recurrent layer",
    _sets(layout=0),
    14,
    """(float[2,3,1] x) => (float[2,3,1,1] y) <float[1,1,1] w = {0.5}> {
        y = RNN <hidden_size = 1, layout = 1> (x, w, w) }""",
    shows_in_shape=True,
    ignored_before=None,
)
RESIZED_AXES = Spelling(
    ("Resize",),
    "`axes` and `keep_aspect_ratio_policy` of Resize",
    _sets(axes=None, keep_aspect_ratio_policy=b"stretch"),
    18,
    """(float[1,1,2,4] x) => (float[1,1,4,8] y) <int64[4] sizes = {1, 1, 8, 4}> {
        y = Resize <axes = [0, 1, 3, 2]> (x, "", "", sizes) }""",
    shows_in_shape=True,
    ignored_before=(10,),
)
ANTIALIAS = Spelling(
    ("Resize",),
    "`antialias` of Resize",
    _sets(antialias=0),
    18,
    """(float[1,1,16,16] x) => (float[1,1,4,4] y) <int64[4] sizes = {1, 1, 4, 4}> {
        y = Resize <mode = "linear", antialias = 1> (x, "", "", sizes) }""",
    shows_in_shape=False,
    ignored_before=(10,),
)
SCATTER_REDUCTION = Spelling(
    ("ScatterElements", "ScatterND"),
    "`reduction` of a scatter",
    _sets(reduction=b"none"),
    16,
    """(float[4,8] x, float[2,8] u) => (float[4,8] y) <int64[2,1] at = {0, 2}> {
        y = ScatterND <reduction = "add"> (x, at, u) }""",
    shows_in_shape=False,
    ignored_before=(10,),
)
SAMPLING_MODE = Spelling(
    ("GridSample",),
    "the modes `linear` and `cubic` of GridSample",
    _has_renamed_mode,
    20,
    """(float[1,4,4,4] x) => (float[1,4,1,2] y) <float[1,1,2,2] grid = {0.1, -0.1, -0.4, 0.6}> {
        y = GridSample <mode = "linear"> (x, grid) }""",
    shows_in_shape=False,
    ignored_before=(10, 2),
)
SMALLEST = Spelling(
    ("TopK",),
    "`largest` of TopK",
    _sets(largest=1),
    13,
    "(float[2,8] x) => (float[2,2] y) <int64[1] k = {2}> { y, at = TopK <largest = 0> (x, k) }",
    shows_in_shape=False,
    ignored_before=(8, 5),
)
UPPER_BY_DEFAULT = Spelling(
    ("Trilu",),
    "ONNX's default for `upper` of Trilu",
    _leaves_out("upper"),
    14,
    "(float[4,4] x) => (float[4,4] y) { y = Trilu (x) }",
    shows_in_shape=False,
    ignored_before=None,
)
ADAPTIVE_BY_DEFAULT = Spelling(
    ("RoiAlign",),
    "ONNX's default for `sampling_ratio` of RoiAlign",
    _leaves_out("sampling_ratio"),
    16,
    """(float[1,8,8,8] x) => (float[1,8,1,1] y) <float[1,4] box = {1, 1, 7, 7}, int64[1] image = {0}> {
        y = RoiAlign (x, box, image) }""",
    shows_in_shape=False,
    ignored_before=None,
)

SPELLINGS = (
    SHAPE_PART,
    REDUCED_AXES,
    UNEVEN_SPLIT,
    BATCH_FIRST,
    RESIZED_AXES,
    ANTIALIAS,
    SCATTER_REDUCTION,
    SAMPLING_MODE,
    SMALLEST,
    UPPER_BY_DEFAULT,
    ADAPTIVE_BY_DEFAULT,
)
