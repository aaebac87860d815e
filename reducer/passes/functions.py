"""Inline local functions, or else cut and bypass nodes inside them."""

from dataclasses import replace
from functools import partial

from onnx import FunctionProto, NodeProto

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft, Unrepairable
from reducer.graph.inline import inlined
from reducer.graph.names import rename_tensors
from reducer.passes.context import Context, title
from reducer.search.edits import Edits, all_at_once, grouped

Change = tuple[int, str, str]  # a function, one of its tensors, and what to read instead ("" for a new input)


def inline_functions(case: Case, context: Context) -> Edits[tuple[str, str]]:
    targets = list(dict.fromkeys((function.domain, function.name) for function in case.model.functions))
    return all_at_once(targets, partial(inlined, case), lambda key: f"once the function `{key[1]}` is inlined")


def _calls(draft: Draft, function: FunctionProto) -> list[NodeProto]:
    return [node for node in walk.all_nodes(draft.model) if walk.callee(node) == walk.function_key(function)]


def _new_parameter(draft: Draft, context: Context, which: int, name: str) -> str:
    """Feed a function one more input of the model. A trial model that returns the tensor shows its type."""
    trial, seen = Draft(draft.base), draft.fresh("t")
    function = trial.model.functions[which]
    call = next((node for node in _calls(trial, function) if any(node is top for top in trial.graph.node)), None)
    if call is None:
        raise Unrepairable(name)
    function.node.add(op_type="Identity", input=[name], output=[seen])
    call.output.extend([""] * (len(function.output) - len(call.output)) + [seen])
    function.output.append(seen)
    fact = context.facts(replace(draft.base, model=trial.model)).get(seen)
    if fact is None or fact.shape is None:
        raise Unrepairable(name)
    outer, parameter, function = draft.fresh("x"), draft.fresh("t"), draft.model.functions[which]
    draft.add_input(outer, fact)
    for node in _calls(draft, function):
        node.input.extend([""] * (len(function.input) - len(node.input)) + [outer])
    function.input.append(parameter)
    return parameter


def edit_functions(case: Case, context: Context) -> Edits[Change]:
    def apply(chosen: list[Change]) -> Case:
        draft = Draft(case)
        for which, name, source in chosen:  # last first, so a source is still there when it is read
            function = draft.model.functions[which]
            source = source or _new_parameter(draft, context, which, name)
            walk.retain(function.node, [name not in node.output for node in function.node])
            rename_tensors(function, lambda old, name=name, source=source: source if old == name else old)  # type: ignore[misc]
            if not set(function.input).isdisjoint(function.output):
                raise Unrepairable(name)
        for function in draft.model.functions:
            live = set(function.output)
            for at in reversed(range(len(function.node))):
                if live.isdisjoint(function.node[at].output):
                    del function.node[at]
                else:
                    live.update(walk.reads(function.node[at]))
            del function.value_info[:]
        return draft.finish()

    inner = {
        (which, node.output[0]): node
        for which, function in enumerate(case.model.functions)
        for node in reversed(function.node)
        if node.op_type != "Constant" and node.output
    }
    groups = [[(*key, source) for source in (*dict.fromkeys(walk.reads(node)), "")] for key, node in inner.items()]
    return grouped(groups, apply, lambda target: f"without {title(inner[target[:2]])}")
