"""Tell whether a rule fits a node, and rewrite any set of nodes that it fits."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from onnx import GraphProto, ModelProto, NodeProto

from reducer.graph import prune, walk
from reducer.graph.case import Case
from reducer.graph.names import rename_tensors
from reducer.graph.walk import key_of, operator_of
from reducer.rewrites.analysis import Analysis
from reducer.rewrites.contract import EVERYTHING, CaseRewrite, Rule
from reducer.rewrites.declining import require
from reducer.rewrites.opsets import NeedsOpset
from reducer.rewrites.site import Site, Value
from reducer.rewrites.writer import Writer


class Rewritten(NamedTuple):
    case: Case
    made: Mapping[str, tuple[str, ...]]  # for each site's key, the keys of the nodes that replace it, at any depth


def check_site(rule: Rule, analysis: Analysis, key: str) -> None:
    """Raises Declined, with the reason, unless the rule can rewrite this node."""
    if isinstance(rule.rewrite, CaseRewrite):
        rule.rewrite.check(analysis, key)
        return
    try:
        _replacement(rule, analysis, key)
    except NeedsOpset as need:
        check_site(rule, analysis.raised(need.version), key)


def apply(rule: Rule, analysis: Analysis, keys: Collection[str]) -> Rewritten:
    """A new case, with the rule applied at these of its sites. Raises Declined for a key that is not one."""
    if isinstance(rule.rewrite, CaseRewrite):
        return Rewritten(rule.rewrite.apply(analysis, keys), {})
    try:
        replacements = {key: _replacement(rule, analysis, key) for key in keys}
    except NeedsOpset as need:
        return apply(rule, analysis.raised(need.version), keys)
    model = walk.copied(analysis.model)
    _forget_unproved_sizes(model, analysis)
    if any(analysis.index.by_key[key].op_type == "If" for key in keys):
        _correct_ranks(model, analysis)
    _splice(model.graph, replacements)
    _sweep(model, analysis)
    left = set(map(key_of, walk.nodes_in(model.graph)))
    made = {
        key: tuple(key_of(node) for node in walk.nodes_in(graph) if key_of(node) in left)
        for key, graph in replacements.items()
    }
    return Rewritten(replace(analysis.case, model=model), made)


def _replacement(rule: Rule, analysis: Analysis, key: str) -> GraphProto:
    """The nodes that stand in for one site."""
    assert not isinstance(rule.rewrite, CaseRewrite)
    if (rule.name, key) not in analysis.replacements:
        nodes = analysis.index.by_key
        require(key in nodes and rule.is_for(operator_of(nodes[key])), f"no node of its operators makes {key}")
        op = Writer(analysis, f"{key}/{rule.name}")
        site = Site(nodes[key], op, rule.in_float32)
        results = rule.rewrite(op, site)
        if rule.passes_on != EVERYTHING:
            site.require_understood(rule.passes_on)
        analysis.replacements[rule.name, key] = _bind(op, site, [results] if isinstance(results, Value) else [*results])
    return analysis.replacements[rule.name, key]


def _bind(op: Writer, site: Site, results: list[Value | None]) -> GraphProto:
    """Give the results the names of the node's outputs."""
    if site.in_float32:
        outputs = map(op.value, site.node.output)
        results = [op.cast(new, old.type) if new and old.name else new for new, old in zip(results, outputs)]
    own = {name for node in op.nodes for name in node.output}
    names: dict[str, str] = {}
    for at, output in enumerate(site.node.output):
        result = results[at] if at < len(results) else None
        if result is None:
            require(not site.uses_output(at), f"output {at} is used")
        elif output and result.name in own and result.name not in names:
            names[result.name] = output
        elif output:
            op.nodes.append(NodeProto(op_type="Identity", input=[result.name], output=[output]))
    graph = GraphProto(node=op.nodes)
    for node in walk.nodes_in(graph):
        node.name = op.fresh() if key_of(node) in site.node.output else key_of(node)
    rename_tensors(graph, lambda name: names.get(name, name))
    return graph


def _forget_unproved_sizes(model: ModelProto, analysis: Analysis) -> None:
    """A static export whose inputs were made dynamic still declares its old sizes, and runtimes may believe them."""
    for depth, graph in enumerate(walk.graphs(model)):
        for value in (*graph.value_info, *((*graph.input, *graph.output) if depth else ())):
            for dim, size in zip(value.type.tensor_type.shape.dim, analysis.sizes.of(value.name).dims or ()):
                if dim.HasField("dim_value") and dim.dim_value != size:
                    dim.Clear()


def _correct_ranks(model: ModelProto, analysis: Analysis) -> None:
    """After an If, PyTorch may declare the other branch's rank. Once the If is gone, ONNX's checker sees that."""
    for value in (*model.graph.value_info, *model.graph.output):
        proved, declared = analysis.sizes.of(value.name), value.type.tensor_type
        if (
            proved.kind
            and proved.dims is not None
            and declared.HasField("shape")
            and len(declared.shape.dim) != len(proved.dims)
        ):
            declared.shape.CopyFrom(proved.kind.tensor_type.shape)


def _splice(graph: GraphProto, replacements: Mapping[str, GraphProto]) -> None:
    """A site inside a body that another site copies stays as it was in the copy."""
    if any(key_of(node) in replacements for node in graph.node):
        old = GraphProto(node=graph.node)
        del graph.node[:]
        for node in old.node:
            graph.node.extend(replacements[key_of(node)].node if key_of(node) in replacements else [node])
    for node in graph.node:
        for body in walk.bodies(node):
            _splice(body, replacements)


def _sweep(model: ModelProto, analysis: Analysis) -> None:
    """Remove what the rewrites left unread. What the user left unread stays."""
    idle = [node for node in analysis.index.nodes if not any(analysis.index.uses[name] for name in node.output)]
    inputs = [value.name for value in walk.real_inputs(model.graph)]
    prune.sweep(model, {*inputs, *analysis.defaults, *map(key_of, idle)})
    domains = {"", "ai.onnx", *(node.domain for node in walk.all_nodes(model))}
    walk.retain(model.opset_import, [entry.domain in domains for entry in model.opset_import])
    if not any(entry.domain in ("", "ai.onnx") for entry in model.opset_import):
        model.opset_import.add(domain="", version=analysis.opset)
