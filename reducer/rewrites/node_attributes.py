"""The attributes of a node as plain values."""

from typing import Any

from onnx import AttributeProto, NodeProto, defs, helper


def plain(attribute: AttributeProto) -> Any:
    """Strings are decoded."""
    if attribute.type == AttributeProto.STRING:
        return attribute.s.decode(errors="replace")
    if attribute.type == AttributeProto.STRINGS:
        return [text.decode(errors="replace") for text in attribute.strings]
    return helper.get_attribute_value(attribute)


def default_of(schema: defs.OpSchema | None, name: str, otherwise: Any = None) -> Any:
    formal = schema.attributes.get(name) if schema else None
    return plain(formal.default_value) if formal and formal.default_value.type else otherwise


def attribute_of(node: NodeProto, schema: defs.OpSchema | None, name: str, otherwise: Any = None) -> Any:
    """The node's value, or else the schema's default, or else `otherwise`."""
    given = next((attribute for attribute in node.attribute if attribute.name == name), None)
    return default_of(schema, name, otherwise) if given is None else plain(given)
