"""Drop attributes, which leaves them at their defaults."""

from onnx import AttributeProto, helper

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft
from reducer.passes.context import Context, title
from reducer.search.edits import Edits, all_at_once

ONES_BY_DEFAULT = ("strides", "dilations")


def drop_attributes(case: Case, context: Context) -> Edits[tuple[int, str]]:
    nodes = list(walk.all_nodes(case.model))

    def optional(at: int, attribute: AttributeProto) -> bool:
        if nodes[at].op_type == "Constant" or attribute.HasField("g"):
            return False
        schema = walk.schema(nodes[at], case.model)
        return not (schema and attribute.name in schema.attributes and schema.attributes[attribute.name].required)

    def apply(chosen: list[tuple[int, str]]) -> Case:
        draft = Draft(case)
        copies = list(walk.all_nodes(draft.model))
        for at, name in chosen:
            walk.retain(copies[at].attribute, [attribute.name != name for attribute in copies[at].attribute])
        return draft.finish()

    def describe(target: tuple[int, str]) -> str:
        node, name = nodes[target[0]], target[1]
        schema = walk.schema(node, case.model)
        default = schema.attributes[name].default_value if schema and name in schema.attributes else None
        value = (
            1 if name in ONES_BY_DEFAULT else helper.get_attribute_value(default) if default and default.type else None
        )
        if value is None:
            return f"without `{name}` on {title(node)}"
        return f"with `{name}` {value.decode() if isinstance(value, bytes) else value} on {title(node)}"

    settings = [(at, attribute) for at, node in enumerate(nodes) for attribute in node.attribute]
    targets = [(at, attribute.name) for at, attribute in settings if optional(at, attribute)]
    return all_at_once(targets, apply, describe)
