"""List a rule's sites in a model, and rewrite any subset of them. Nothing here builds."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from onnx import GraphProto, ModelProto, NodeProto

from reducer.graph import prune, walk
from reducer.graph.names import rename_tensors
from reducer.rewrites.analysis import Analysis, key_of, operator_of
from reducer.rewrites.inference import without_declared_sizes
from reducer.rewrites.opsets import NeedsOpset
from reducer.rewrites.rule import ANY_OPERATOR, Declined, Rule, require
from reducer.rewrites.site import Site, Value
from reducer.rewrites.writer import Writer


@dataclass(frozen=True)
class Rewritten:
    model: ModelProto
    made: Mapping[str, tuple[str, ...]]  # for each site's key, the keys of the nodes that replace it, at any depth


def sites(rule: Rule, analysis: Analysis, among: Collection[str] | None = None) -> list[str]:
    """The keys of the nodes that the rule can rewrite, in the model's order. `among` limits which are tried."""
    wanted = analysis.nodes if among is None else set(among)
    return [key for key in analysis.nodes if key in wanted and _applies(rule, analysis, key)]


def apply(rule: Rule, analysis: Analysis, keys: Collection[str]) -> Rewritten:
    """A new model, with the rule applied at these of its sites. Raises Declined for a key that is not one."""
    try:
        replacements = {key: replacement(rule, analysis, key) for key in keys}
    except NeedsOpset as need:
        raised = analysis.raised(need.version)
        if raised is None:
            raise Declined(f"the model cannot be converted to opset {need.version}") from need
        return apply(rule, raised, keys)
    model = without_declared_sizes(analysis.model, outputs=False) if analysis.is_stale else walk.copied(analysis.model)
    _splice(model.graph, replacements)
    _sweep(model, analysis)
    left = {key_of(node) for node in walk.nodes_in(model.graph)}
    made = {
        key: tuple(key_of(node) for node in walk.nodes_in(graph) if key_of(node) in left)
        for key, graph in replacements.items()
    }
    return Rewritten(model, made)


def _applies(rule: Rule, analysis: Analysis, key: str) -> bool:
    if ANY_OPERATOR not in rule.operators and operator_of(analysis.nodes[key]) not in rule.operators:
        return False
    try:
        replacement(rule, analysis, key)
    except Declined:
        return False
    except NeedsOpset as need:
        raised = analysis.raised(need.version)
        return raised is not None and key in raised.nodes and _applies(rule, raised, key)
    return True


def replacement(rule: Rule, analysis: Analysis, key: str) -> GraphProto:
    """The nodes that stand in for one site. Declined says why there are none."""
    if (rule.name, key) not in analysis.replacements:
        require(key in analysis.nodes, f"no node makes {key}")
        op = Writer(analysis, f"{key}/{rule.name}")
        site = Site(analysis.nodes[key], op)
        require(ANY_OPERATOR in rule.operators or site.operator in rule.operators, "another operator")
        require(rule.check is None or rule.check(site), "the rule's check does not hold")
        results = rule.rewrite(op, site)
        analysis.replacements[rule.name, key] = _bind(op, site, [results] if isinstance(results, Value) else [*results])
    return analysis.replacements[rule.name, key]


def _bind(op: Writer, site: Site, results: list[Value | None]) -> GraphProto:
    """Give the results the names of the node's outputs."""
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
    idle = [node for node in analysis.nodes.values() if not any(map(analysis.is_used, node.output))]
    inputs = [value.name for value in walk.real_inputs(model.graph)]
    prune.sweep(model, {*inputs, *map(key_of, idle)})
    domains = {"", "ai.onnx", *(node.domain for node in walk.all_nodes(model))}
    walk.retain(model.opset_import, [entry.domain in domains for entry in model.opset_import])
    if not any(entry.domain in ("", "ai.onnx") for entry in model.opset_import):
        model.opset_import.add(domain="", version=analysis.opset)
