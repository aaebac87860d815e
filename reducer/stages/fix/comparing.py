"""Put a variant to the equivalence check, with what its rewrites promise."""

from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import replace

from onnx import NodeProto

from oracles.backends.onnxruntime import ENVIRONMENT
from oracles.hosting.job import HostSetup
from oracles.hosting.placement import Placement
from oracles.profile import Profile, Range
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.feeds import Feed
from reducer.graph.weights import Store, byte_size
from reducer.report.fix import Equivalence
from reducer.rewrites.rule import Guarantee, Rule
from reducer.rewrites.rules.barriers import CAPPED, CAPS
from reducer.rewrites.rules.branches import ONLY_BRANCH
from reducer.stages.fix.equivalence import samples
from reducer.stages.fix.equivalence.check import Question, compare
from reducer.stages.fix.variant import Variant

MEMORY = 4 << 30  # bytes, besides a multiple of the weights
STRETCHED = 16  # a size to compare at, where the user gave no profile


def compare_with(original: Case, variant: Variant, store: Store, feeds: tuple[Feed, ...]) -> Equivalence:
    fixed = replace(original, model=variant.model)
    profiles = original.profiles if original.has_profile else (_stretched(original),)
    question = Question(
        original,
        fixed,
        tuple(point for profile in profiles for point in samples.points(original, profile)),
        str(store.folder),
        feeds,
        caps={node.input[CAPPED[node.op_type]]: CAPS[rule] for rule, node in _rewritten(variant, CAPS)},
        lower_precision=any(step.rule.guarantee is Guarantee.PRECISION for step in variant.steps),
        decided=frozenset(node.input[0] for _, node in _rewritten(variant, [ONLY_BRANCH])),
    )
    tensors = (tensor for case in (original, fixed) for tensor in walk.all_tensors(case.model))
    memory = MEMORY + 4 * sum(byte_size(tensor.data_type, tensor.dims) for tensor in tensors)
    with closing(Placement(HostSetup(env=ENVIRONMENT, memory=memory)).open("onnxruntime")) as pool:
        return compare(question, pool.run)


def _rewritten(variant: Variant, rules: Collection[Rule]) -> Iterator[tuple[Rule, NodeProto]]:
    for after in variant.lineage:
        if after.parent and after.step and after.step.rule in rules:
            yield from ((after.step.rule, after.parent.analysis.nodes[key]) for key in after.step.keys)


def _stretched(case: Case) -> Profile:
    shapes = {}
    for port in (port for port in case.inputs if port.name in case.shapes):
        larger = tuple(STRETCHED if dim < 0 else dim for dim in port.dims)
        shapes[port.name] = Range(case.shapes[port.name].min, larger, larger)
    return Profile(shapes, case.values)
