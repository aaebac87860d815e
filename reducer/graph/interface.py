"""Give a candidate the inputs and outputs of its parent again, for programs that hard-code them."""

from collections import defaultdict, deque
from collections.abc import Sequence

from onnx import TensorProto, ValueInfoProto, helper

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft, Unrepairable
from reducer.graph.values import filled


class Matcher:
    """Finds a value whose type fits, in time that grows with the number of distinct types only."""

    def __init__(self, values: Sequence[ValueInfoProto], case: Case | None = None) -> None:
        """With `case`, the values are its inputs, and their profiles must agree too."""
        self.by_type: defaultdict[tuple, deque[str]] = defaultdict(deque)
        for value in values:
            self.by_type[_type_of(value, case)].append(value.name)

    def fitting(self, value: ValueInfoProto, case: Case | None = None) -> deque[str]:
        data_type, dims, spans = _type_of(value, case)
        for (other_type, other_dims, other_spans), found in self.by_type.items():
            alike = (data_type, len(dims), spans) == (other_type, len(other_dims), other_spans)
            if found and alike and all(a == b or -1 in (a, b) for a, b in zip(dims, other_dims)):
                return found
        return deque()


def _type_of(value: ValueInfoProto, case: Case | None) -> tuple:
    spans = tuple(profile.shapes.get(value.name) for profile in case.profiles) if case else ()
    return value.type.tensor_type.elem_type, walk.dimensions(value), spans


def _plain(value: ValueInfoProto, draft: Draft) -> TensorProto:
    case = draft.base
    dims = case.shapes[value.name].min if value.name in case.shapes else [abs(dim) for dim in walk.dimensions(value)]
    data_type = value.type.tensor_type.elem_type
    draft.reserve(data_type, dims)
    return filled(data_type, dims, case.values[value.name].opt if value.name in case.values else (1,), value.name)


def _replace_new_inputs(draft: Draft, parent: Case) -> None:
    """Each becomes an old input of its type, or a constant."""
    old = {value.name: value for value in walk.real_inputs(parent.model.graph)}
    outputs = {port.name for port in parent.outputs}
    mine = {value.name: value for value in walk.real_inputs(draft.graph)}
    if any(name in old and old[name].type != value.type for name, value in mine.items()):
        raise Unrepairable("an input changed")
    walk.retain(draft.graph.input, [value.name not in mine for value in draft.graph.input])
    matcher, aliases = Matcher(list(old.values()), parent), {}
    for name, value in mine.items():
        if name in old or name in outputs:
            continue
        if twins := matcher.fitting(value, draft.base):
            aliases[name] = twins[0]
        else:
            draft.add_constant(_plain(value, draft))
    draft.redirect(aliases)


def _replace_lost_outputs(draft: Draft, parent: Case) -> set[str]:
    """Each becomes a new output of its type, or a constant. Returns the new outputs that are left over."""
    graph = draft.graph
    ports = {port.name for port in (*parent.inputs, *parent.outputs)}
    present = {name for node in graph.node for name in node.output} | {port.name for port in parent.inputs}
    spare = [value for value in graph.output if value.name not in ports]
    matcher, renames, constants = Matcher(spare), {}, []
    for wanted in (value for value in parent.model.graph.output if value.name not in present):
        if twins := matcher.fitting(wanted):
            renames[twins.popleft()] = wanted.name
        else:
            value = _plain(wanted, draft)
            value.ClearField("name")
            constants.append(helper.make_node("Constant", [], [wanted.name], draft.fresh("Constant_"), value=value))
    left_over = {value.name for value in spare} - set(renames)
    if renames:
        draft.rename(tensors=renames)
    for node in constants:
        graph.node.insert(0, node)
    return left_over


def with_interface_of(parent: Case, case: Case) -> Case:
    if len(case.profiles) != len(parent.profiles):  # the edit dropped a profile, and left the model alone
        return case
    draft = Draft(case)
    _replace_new_inputs(draft, parent)
    unread = _replace_lost_outputs(draft, parent)  # still parsed, and so still able to fail
    for at, value in enumerate(walk.real_inputs(parent.model.graph)):
        draft.graph.input.insert(at, value)
    del draft.graph.output[:]
    draft.graph.output.extend(parent.model.graph.output)
    draft.set_profiles(parent.profiles)
    ports = {port.name for port in (*parent.inputs, *parent.outputs)}
    return draft.finish(reshaped=False, spare=case.index.idle | ports | unread)
