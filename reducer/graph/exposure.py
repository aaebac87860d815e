"""Everything in a model that could be its owner's.

The walk follows the protobuf's descriptors, and lets through only the fields that are listed here. So a field that ONNX
adds later counts as private.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from google.protobuf.message import Message
from onnx import AttributeProto, FunctionProto, ModelProto, NodeProto, TensorProto, helper

from reducer.graph import attributes, names, walk
from reducer.graph.weights import is_external

NAME = "name"
TENSOR = "tensor"  # whose values have yet to be looked at
OPERATOR = "operator"  # that ONNX does not define
SETTING = "setting"  # an attribute that ONNX does not define
DATA = "data"  # in an attribute
UNKNOWN = "fields unknown to ONNX"
OTHER = "other fields that no operator reads"


def _fields(**listed: str) -> dict[str, frozenset[str]]:
    return {message: frozenset(fields.split()) for message, fields in listed.items()}


# Numbers that are structure, and messages that are walked in turn.
STRUCTURE = _fields(
    ModelProto="ir_version graph functions",
    GraphProto="node initializer sparse_initializer input output value_info",
    FunctionProto="node value_info",
    OperatorSetIdProto="domain version",
    AttributeProto="type",
    TensorProto="dims data_type data_location",
    SparseTensorProto="values indices dims",
    ValueInfoProto="type",
    TypeProto="tensor_type sequence_type map_type optional_type sparse_tensor_type opaque_type",
    Tensor="elem_type shape",
    SparseTensor="elem_type shape",
    Sequence="elem_type",
    Optional="elem_type",
    Map="key_type value_type",
    TensorShapeProto="dim",
    Dimension="dim_value",
)
# Harmless once they are neutral.
NAMES = _fields(
    GraphProto="name",
    FunctionProto="name overload input output attribute",
    NodeProto="input output overload",
    AttributeProto="ref_attr_name",
    ValueInfoProto="name",
    Dimension="dim_param",
)
# What to call the other fields. No operator reads them, so they can be dropped.
REMARKS = {
    **dict.fromkeys(("doc_string", "denotation"), "doc strings"),
    **dict.fromkeys(("metadata_props", "training_info", "quantization_annotation"), "metadata"),
    **dict.fromkeys(("configuration", "device_configurations"), "metadata"),
    **dict.fromkeys(("producer_name", "producer_version", "model_version"), "producer details"),
}
PUBLIC_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "ai.onnx.preview", "ai.onnx.preview.training", names.NEUTRAL_DOMAIN)


@dataclass(frozen=True)
class Exposure:
    kind: str  # one of the constants above, or a kind of remark
    label: str = ""
    holder: Any = None  # the tensor or the attribute
    drop: Callable[[], None] | None = None  # removes a remark from the model


def exposures(model: ModelProto) -> list[Exposure]:
    found = list(_Walk(model).message(model))
    known = walk.copied(model)
    known.DiscardUnknownFields()
    if known.ByteSize() != model.ByteSize():
        found.append(Exposure(UNKNOWN, drop=model.DiscardUnknownFields))
    return found


def remarks(found: list[Exposure]) -> list[str]:
    """The kinds of remark among them."""
    return list(dict.fromkeys(exposed.kind for exposed in found if exposed.drop))


class _Walk:
    def __init__(self, model: ModelProto) -> None:
        self.model = model
        self.functions = set(map(walk.function_key, model.functions))
        nodes = list(walk.all_nodes(model))
        used = {node.domain for node in nodes} | {function.domain for function in model.functions}
        self.domains = used.union(PUBLIC_DOMAINS)
        settings = [attribute for node in nodes for attribute in node.attribute] if model.functions else []
        self.referred_to = {name for attribute in settings for name in (attribute.name, attribute.ref_attr_name)}

    def message(self, message: Any, judged: tuple[str, ...] = (), declared: bool = False) -> Iterator[Exposure]:
        """The caller has seen to the `judged` fields. `declared` is for an initializer, whose name is read."""
        kind = message.DESCRIPTOR.name
        if kind == "NodeProto":
            judged = ("name", "op_type", "domain", "attribute")
            yield from self._node(message)
        elif kind == "TensorProto":
            judged = _data_fields(message)
            yield Exposure(TENSOR, holder=message)
        for field, value in message.ListFields():
            name = field.name
            if name in judged:
                continue
            if name in NAMES.get(kind, ()) or (declared and (kind, name) == ("TensorProto", "name")):
                listed = [value] if isinstance(value, str | bytes) else value
                yield from (Exposure(NAME, str(text)) for text in listed if text and not names.is_neutral(text))
            elif name in STRUCTURE.get(kind, ()):
                is_weight = name in ("initializer", "sparse_initializer") or (declared and name == "values")
                for inner in _each(value) if field.message_type else ():
                    yield from self.message(inner, declared=is_weight)
            else:
                yield from self._special(message, name, value)

    def _special(self, message: Any, name: str, value: Any) -> Iterator[Exposure]:
        if name == "opset_import":
            for entry in value:
                yield from self.message(entry)
                if entry.domain not in self.domains:
                    yield Exposure("unused opset imports", drop=partial(value.remove, entry))
        elif isinstance(message, FunctionProto) and name == "attribute_proto":
            for default in value:
                yield from self._attribute(default, None)
                if not names.is_neutral(default.name):
                    yield Exposure(NAME, default.name)
                if default.name not in self.referred_to:
                    yield Exposure("unused defaults of functions", drop=partial(value.remove, default))
        elif isinstance(message, FunctionProto) and name == "domain":
            if value not in PUBLIC_DOMAINS:
                yield Exposure(NAME, value)
        else:
            kinds = {
                ("TensorProto", "name"): "labels of attribute tensors",
                ("ModelProto", "domain"): "producer details",
            }
            kind = kinds.get((message.DESCRIPTOR.name, name)) or REMARKS.get(name, OTHER)
            yield Exposure(kind, drop=partial(message.ClearField, name))

    def _node(self, node: NodeProto) -> Iterator[Exposure]:
        is_call = walk.callee(node) in self.functions  # its names are those of the function
        schema = None if is_call else walk.schema(node, self.model)
        if node.name and not names.has_neutral_name(node):
            yield Exposure(NAME, node.name)
        if not schema and not is_call:
            yield Exposure(OPERATOR, ".".join(filter(None, (node.domain, node.op_type))))
        for attribute in node.attribute:
            formal = attributes.formal(schema, attribute.name)
            if not formal and not (is_call and names.is_neutral(attribute.name)):
                yield Exposure(NAME if is_call else SETTING, attribute.name)
            yield from self._attribute(attribute, formal, is_of_plugin=not schema and not is_call)

    def _attribute(
        self, attribute: AttributeProto, formal: attributes.Formal | None, is_of_plugin: bool = False
    ) -> Iterator[Exposure]:
        field = attributes.VALUE_FIELDS.get(attribute.type)
        present = {member.name: value for member, value in attribute.ListFields()}
        # Without a type, as in the oldest models, nothing tells which field is read.
        fields = [name for name in ([field] if field else attributes.VALUE_FIELDS.values()) if name in present]
        yield from self.message(attribute, judged=("name", *fields))
        for name in fields:
            if attribute.DESCRIPTOR.fields_by_name[name].message_type:
                yield from (found for inner in _each(present[name]) for found in self.message(inner))
            elif is_of_plugin and name != "floats":
                continue  # it is listed as a setting, since only the plugin knows what else it could be
            elif not attributes.is_harmless(_each(present[name]), formal):
                yield Exposure(DATA, attribute.name, attribute)


def _each(value: Any) -> list[Any]:
    return [value] if isinstance(value, Message | str | bytes | int | float) else list(value)


def _data_fields(tensor: TensorProto) -> tuple[str, ...]:
    """The one from which its values are read."""
    if is_external(tensor):
        return ("external_data",)
    if tensor.HasField("raw_data") and tensor.data_type != TensorProto.STRING:
        return ("raw_data",)
    if tensor.data_type in helper.get_all_tensor_dtypes():
        return (helper.tensor_dtype_to_field(tensor.data_type),)
    return ()
