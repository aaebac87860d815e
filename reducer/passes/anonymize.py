"""Replace the names that someone chose, and drop doc strings and metadata."""

import itertools
from collections import defaultdict

from onnx import NodeProto

from reducer.graph import names, walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft
from reducer.graph.exposure import exposures, remarks
from reducer.passes.context import Context
from reducer.search.edits import Edits, all_at_once

Name = tuple[str, str]  # its kind, and the name
LETTERS = {"dimension": "d", "graph": "g", "function": "f", "attribute": "a"}


def drop_remarks(case: Case, context: Context) -> Edits[str]:
    def apply(chosen: list[str]) -> Case:
        draft = Draft(case)
        for found in exposures(draft.model):
            if found.drop and found.kind in chosen:
                found.drop()
        return draft.finish(reshaped=False)

    return all_at_once(remarks(exposures(case.model)), apply, lambda kind: f"without its {kind}")


def _rename_functions(draft: Draft, new: dict[str, dict[str, str]]) -> None:
    local = set(map(walk.function_key, draft.model.functions))

    def of(kind: str, name: str) -> str:
        return new[kind].get(name, name)

    for node in walk.all_nodes(draft.model):
        for attribute in node.attribute:
            if attribute.ref_attr_name:
                attribute.ref_attr_name = of("attribute", attribute.ref_attr_name)
            if walk.callee(node) in local:
                attribute.name = of("attribute", attribute.name)
        if walk.callee(node) in local:
            node.domain, node.op_type = of("domain", node.domain), of("function", node.op_type)
            node.overload = of("function", node.overload)
    for function in draft.model.functions:
        function.domain, function.name = of("domain", function.domain), of("function", function.name)
        function.overload = of("function", function.overload)
        function.attribute[:] = [of("attribute", name) for name in function.attribute]
        for attribute in function.attribute_proto:
            attribute.name = of("attribute", attribute.name)
    for imports in (draft.model.opset_import, *(function.opset_import for function in draft.model.functions)):
        domains = [of("domain", entry.domain) for entry in imports]
        for entry in (entry for entry in imports if entry.domain in new["domain"]):
            entry.domain = names.NEUTRAL_DOMAIN
        walk.retain(imports, [domain not in domains[:at] for at, domain in enumerate(domains)])


def rename_everything(case: Case, context: Context) -> Edits[Name]:
    model = case.model
    letters = {name: "w" for name in case.index.constant if name not in case.index.maker}
    letters |= {port.name: "y" for port in case.outputs} | {port.name: "x" for port in case.inputs}

    def apply(chosen: list[Name]) -> Case:
        draft = Draft(case)
        new: dict[str, dict[str, str]] = defaultdict(dict)
        for kind, name in chosen:
            letter = letters.get(name, "t") if kind == "tensor" else LETTERS.get(kind)
            new[kind][name] = draft.fresh(letter) if letter else names.NEUTRAL_DOMAIN
        for graph in walk.graphs(draft.model):
            graph.name = new["graph"].get(graph.name, graph.name)
        if model.functions:
            origins = [(node, case.provenance.origin(node)) for node in walk.all_nodes(draft.model)]
            _rename_functions(draft, new)
            draft.provenance = case.provenance.with_origins(origins)

        def node_name(node: NodeProto) -> str:
            return draft.fresh(f"{node.op_type}_") if node.name in new["node"] else node.name

        draft.rename(new["tensor"], new["dimension"], node_name)
        return draft.finish(reshaped=False, spare={new["tensor"].get(name, name) for name in case.index.idle})

    ports = (*model.graph.input, *model.graph.output) if context.keep_io else ()
    fixed = {("tensor", value.name) for value in ports}
    fixed |= {("dimension", dim.dim_param) for value in ports for dim in walk.tensor_type(value.type).shape.dim}
    targets = [name for name in names.private_names(model) if name not in fixed]
    return all_at_once(targets, apply, lambda target: f"with another name for the {target[0]} `{target[1]}`")


def shorten_names(case: Case, context: Context) -> Edits[str]:
    """Working names, for now. The few that are left in the end get neutral ones, numbered from 0."""

    def apply(_: list[str]) -> Case:
        draft = Draft(case)
        fixed = context.fixed_names(case)
        taken = case.names
        short = (name for number in itertools.count() if (name := f"v{number}") not in taken)
        tensors = {name: next(short) for name in names.tensor_names(case.model) if name not in fixed}
        draft.rename(tensors, nodes=lambda node: next(short))
        return draft.finish(reshaped=False, spare={tensors.get(name, name) for name in case.index.idle})

    return all_at_once(["all"], apply, lambda _: "with shorter names")
