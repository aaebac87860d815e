"""The values of attributes: which are settings that reveal nothing, and plain ones to put in place of the others."""

import math
import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from onnx import AttributeProto, helper
from onnx.defs import OpSchema

from reducer.graph.values import SETTING_SIZE

VALUE_FIELDS: dict[int, str] = {
    AttributeProto.FLOAT: "f",
    AttributeProto.INT: "i",
    AttributeProto.STRING: "s",
    AttributeProto.TENSOR: "t",
    AttributeProto.GRAPH: "g",
    AttributeProto.SPARSE_TENSOR: "sparse_tensor",
    AttributeProto.TYPE_PROTO: "tp",
    AttributeProto.FLOATS: "floats",
    AttributeProto.INTS: "ints",
    AttributeProto.STRINGS: "strings",
    AttributeProto.TENSORS: "tensors",
    AttributeProto.GRAPHS: "graphs",
    AttributeProto.SPARSE_TENSORS: "sparse_tensors",
    AttributeProto.TYPE_PROTOS: "type_protos",
}
# The integer attributes of ONNX's main domain are sizes, axes and switches, but for these.
INTEGER_DATA = re.compile(r"value_ints?|pool_int64s|ngram_\w+|seed")
MOST_SIZES = 16
EQUATION = re.compile(r"[a-zA-Z.]{0,8}(?:\s*(?:,|->)\s*[a-zA-Z.]{0,8})+\s*")
PATTERNS = 3


class Formal(NamedTuple):
    """What an operator's schema says of one attribute."""

    name: str
    default: Any
    holds_sizes: bool
    words: frozenset[str]  # of its documentation, which names each choice


def formal(schema: OpSchema | None, name: str) -> Formal | None:
    return _formals(schema).get(name) if schema else None


@cache
def _formals(schema: OpSchema) -> dict[str, Formal]:
    return {
        name: Formal(
            name,
            helper.get_attribute_value(attribute.default_value) if attribute.default_value.type else None,
            schema.domain == "" and not INTEGER_DATA.fullmatch(name),
            frozenset(re.findall(r"\w+", f"{attribute.description} {schema.doc}".lower())),
        )
        for name, attribute in schema.attributes.items()
    }


def plain_items(like: Sequence[Any], pattern: int) -> list[Any]:
    """As many items of the same type: ones, zeros, or counting up for keys that must differ."""
    numbers = [(1, 0, at)[pattern] for at in range(len(like))]
    if isinstance(like[0], bytes):
        return [b"s%d" % number for number in numbers]
    return list(map(type(like[0]), numbers))


def is_harmless(items: Sequence[Any], known: Formal | None) -> bool:
    if any(items == plain_items(items, pattern) for pattern in range(PATTERNS)):
        return True
    if known and items in (known.default, [known.default]):
        return True
    if isinstance(items[0], bytes):
        return len(items) <= SETTING_SIZE and all(_is_a_choice(item.decode(errors="replace"), known) for item in items)
    if isinstance(items[0], float):
        are_round = (math.isclose(item, float(f"{item:.2g}"), rel_tol=1e-7) for item in items)
        return len(items) <= SETTING_SIZE and all(are_round)
    if known and known.holds_sizes:
        return len(items) <= MOST_SIZES
    return len(items) <= SETTING_SIZE and all(abs(item) <= SETTING_SIZE for item in items)


def _is_a_choice(text: str, known: Formal | None) -> bool:
    if not text or not known:
        return not text
    return bool(EQUATION.fullmatch(text)) if known.name == "equation" else text.lower() in known.words
