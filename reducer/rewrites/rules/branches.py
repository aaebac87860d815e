"""If: keep the one branch that the profile reaches, run both, or move nodes across its border."""

from onnx import GraphProto

from reducer.graph import walk
from reducer.rewrites import ANY_OPERATOR, EVERYTHING, EXACT, Declined, Site, Value, Writer, require, rule
from reducer.rewrites.speculation import Body, choose, scalar


def _branches(site: Site) -> list[GraphProto]:
    return [site.attribute("then_branch"), site.attribute("else_branch")]


def _decided(site: Site) -> GraphProto | None:
    """The only branch that the profile can reach."""
    condition, (taken, other) = site.input(0).number, _branches(site)
    return taken if site.op.proved.holds(condition) else other if site.op.proved.holds(1 - condition) else None


def origin(value: Value) -> Value:
    """The tensor that this one copies, by way of Identity or of an If that only ever passes it on."""
    while maker := value.maker:
        if maker.operator == "Identity":
            value = maker.input(0)
            continue
        branch = _decided(maker) if maker.operator == "If" else None
        if branch is None:
            break
        passed = origin(value.op.value(branch.output[value.place].name))
        if passed.name in walk.defined(branch):
            break
        value = passed
    return value


@rule(
    "if-decided",
    "replaces an If with the only branch that the profile can reach",
    EXACT,
    "If",
    advice="Take the test out of the exported code. In PyTorch, `x.squeeze(dim)` exports an If; `x[..., 0]` does not.",
)
def only_branch(op: Writer, site: Site) -> list[Value]:
    branch = _decided(site)
    if branch is None:
        raise Declined("either branch can be taken")
    return Body(op, branch).run()


def _run_both(op: Writer, site: Site) -> list[list[Value]]:
    return [Body(op, branch).run(wanted=False) for branch in _branches(site)]


@rule(
    "if-select",
    "computes both branches of an If, and selects one result",
    EXACT,
    "If",
    advice="Compute both sides and pick with `torch.where`, in place of an `if` on a tensor.",
    cost="both branches run every time",
    hints=("scope", "conditional", "block"),
)
def select(op: Writer, site: Site) -> list[Value]:
    condition = scalar(op, site.input(0))
    return [choose(op, condition, a, b) for a, b in zip(*_run_both(op, site))]


@rule(
    "if-hoist",
    "moves the nodes of an If's branches out in front of it",
    EXACT,
    "If",
    cost="both branches run every time",
)
def hoist(op: Writer, site: Site) -> list[Value]:
    kinds = {node.op_type for branch in _branches(site) for node in branch.node}
    require(kinds - {"Identity", "Constant"}, "the branches compute nothing")
    taken, other = _run_both(op, site)
    then_branch, else_branch = op.body(lambda: taken), op.body(lambda: other)
    return op.If(site.input(0), then_branch=then_branch, else_branch=else_branch, outputs=len(taken))


def _source(site: Site) -> Site | None:
    """The If, in the same graph, whose result this node reads."""
    makers = (site.op.value(name).maker for name in walk.reads(site.node))
    return next((maker for maker in makers if maker and maker.operator == "If" and maker.graph is site.graph), None)


@rule(
    "if-sink",
    "moves a node into both branches of the If before it",
    EXACT,
    ANY_OPERATOR,
    passes_on=EVERYTHING,
)
def sink(op: Writer, site: Site) -> list[Value | None]:
    source = _source(site)
    if source is None:
        raise Declined("no If comes before it")
    kinds = {node.op_type for branch in _branches(source) for node in walk.nodes_in(branch)}
    require(kinds.isdisjoint(walk.DRAWING), "a second copy of the branches would draw other numbers")
    outputs = [name for name in site.node.output if name]

    def extended(branch: GraphProto) -> GraphProto:
        def write() -> list[Value]:
            made = op.paste([site.node], dict(zip(source.node.output, Body(op, branch).run())))
            return [made[name] for name in outputs]

        return op.body(write)

    then_branch, else_branch = map(extended, _branches(source))
    results = op.If(source.input(0), then_branch=then_branch, else_branch=else_branch, outputs=len(outputs))
    named = dict(zip(outputs, results))
    return [named.get(name) for name in site.node.output]
