"""Inline local functions, or else cut and bypass nodes inside them."""

import re
from collections.abc import Iterator
from dataclasses import replace

import onnx.inliner
from onnx import FunctionProto, ModelProto, NodeProto

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft, Unrepairable
from reducer.graph.infer import REJECTIONS
from reducer.graph.names import rename_tensors
from reducer.graph.order import is_tidy
from reducer.graph.provenance import NodeId
from reducer.passes.context import Context, title
from reducer.search.edits import Edits, all_at_once, grouped

Change = tuple[int, str, str]  # a function, one of its tensors, and what to read instead ("" for a new input)


def _inlined_origins(case: Case, inlined: ModelProto) -> Iterator[tuple[NodeProto, NodeId | None]]:
    """The inliner adds `__N` to the names in each copy of a function, and gives the call's names to its results."""
    in_main = {id(node) for node in case.index.nodes}
    inner = [node for node in walk.all_nodes(case.model) if id(node) not in in_main]
    by_name = {(node.name, node.op_type): node for node in inner if node.name}
    by_output = {(name, node.op_type): node for node in inner for name in node.output}
    for node in walk.all_nodes(inlined):
        name, output = (re.sub(r"(__\d+)+$", "", text) for text in (node.name, walk.key_of(node)))
        source = by_name.get((name, node.op_type)) or by_output.get((output, node.op_type))
        source = source or case.index.maker.get(walk.key_of(node))  # the call, as the nearest that is known
        yield node, case.provenance.origin(node) or (case.provenance.origin(source) if source else None)


def inline_functions(case: Case, context: Context) -> Edits[tuple[str, str]]:
    def apply(chosen: list[tuple[str, str]]) -> Case:
        draft = Draft(case)
        try:
            draft.model.CopyFrom(onnx.inliner.inline_selected_functions(case.model, chosen))
        except REJECTIONS as error:
            raise Unrepairable from error
        draft.graph = draft.model.graph
        draft.provenance = case.provenance.with_origins(_inlined_origins(case, draft.model))
        inlined = draft.finish(reshaped=False)
        return replace(inlined, tidy=case.tidy and is_tidy(inlined.model))

    targets = list(dict.fromkeys((function.domain, function.name) for function in case.model.functions))
    return all_at_once(targets, apply, lambda one: f"once the function `{one[1]}` is inlined")


def _calls(draft: Draft, function: FunctionProto) -> list[NodeProto]:
    return [node for node in walk.all_nodes(draft.model) if walk.callee(node) == walk.function_key(function)]


def _new_parameter(draft: Draft, context: Context, which: int, name: str) -> str:
    """Arrays a function one more input of the model. A trial model that returns the tensor shows its type."""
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
    return grouped(groups, apply, lambda one: f"without {title(inner[one[:2]])}")
