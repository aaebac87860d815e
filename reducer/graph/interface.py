"""Give a candidate the inputs and outputs of its parent again, for programs that hard-code them."""

from onnx import TensorProto, ValueInfoProto, helper

from reducer.case import Case
from reducer.graph import walk
from reducer.graph.draft import Draft, Unrepairable
from reducer.graph.values import filled


def _fits(made: ValueInfoProto, wanted: ValueInfoProto) -> bool:
    have, want = walk.dimensions(made), walk.dimensions(wanted)
    same_type = made.type.tensor_type.elem_type == wanted.type.tensor_type.elem_type
    return same_type and len(have) == len(want) and all(a == b or -1 in (a, b) for a, b in zip(have, want))


def _plain(value: ValueInfoProto, draft: Draft) -> TensorProto:
    case = draft.base
    dims = case.shapes[value.name].min if value.name in case.shapes else [abs(dim) for dim in walk.dimensions(value)]
    data_type = value.type.tensor_type.elem_type
    draft.reserve(data_type, dims)
    return filled(data_type, dims, case.values[value.name].opt if value.name in case.values else (1,), value.name)


def with_interface_of(parent: Case, case: Case) -> Case:
    """A new input becomes an old one of its type, or a constant. A lost output becomes a new one, or a constant."""
    inputs, outputs = walk.real_inputs(parent.model.graph), list(parent.model.graph.output)
    draft = Draft(case)
    graph, ports = draft.graph, {value.name for value in (*inputs, *outputs)}
    mine = walk.real_inputs(graph)
    if any(a.name == b.name and a.type != b.type for a in mine for b in inputs):
        raise Unrepairable("an input changed")
    walk.retain(graph.input, [value.name not in {one.name for one in mine} for value in graph.input])
    aliases = {}
    for value in (value for value in mine if value.name not in ports):
        span = case.shapes.get(value.name)
        twin = next((old for old in inputs if _fits(value, old) and parent.shapes.get(old.name) == span), None)
        if twin is None:
            draft.add_constant(_plain(value, draft))
        else:
            aliases[value.name] = twin.name
    draft.redirect(aliases)
    made = {name for node in graph.node for name in node.output}
    spare = [value for value in graph.output if value.name not in ports]
    for wanted in outputs:
        if wanted.name in made or any(wanted.name == value.name for value in inputs):
            continue
        if twin := next((value for value in spare if _fits(value, wanted)), None):
            spare.remove(twin)
            draft.rename({twin.name: wanted.name})
        else:
            graph.node.insert(
                0,
                helper.make_node("Constant", [], [wanted.name], draft.fresh("Constant_"), value=_plain(wanted, draft)),
            )
            graph.node[0].attribute[0].t.ClearField("name")
    for at, value in enumerate(inputs):
        graph.input.insert(at, value)
    unread = {value.name for value in spare}  # still parsed, and so still able to fail
    del graph.output[:]
    graph.output.extend(outputs)
    draft.shapes, draft.values = dict(parent.shapes), dict(parent.values)
    return draft.finish(reshaped=False, spare=case.index.idle | ports | unread)
