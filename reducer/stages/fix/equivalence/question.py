"""What two models are to be compared on, given what the rewrites between them promise."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from oracles.profile import Profile, Range
from oracles.sample import Arrays
from reducer.graph.case import Case
from reducer.graph.generating import Point, points
from reducer.rewrites.contract import Guarantee
from reducer.rewrites.rules import branches
from reducer.rewrites.rules.barriers import CAPPED, CAPS
from reducer.stages.fix.variant import Variant

STRETCHED = 16  # a size to compare at, where the user gave no profile


@dataclass(frozen=True)
class Question:
    original: Case
    fixed: Case
    points: tuple[Point, ...]
    feeds: tuple[Arrays, ...] = ()  # the user's own
    caps: Mapping[str, int] = field(default_factory=dict)  # runs in which a tensor passes its cap do not count
    lower_precision: bool = False
    decided: frozenset[str] = frozenset()  # conditions that the profile fixes, which are not to be forced


def question_for(original: Case, variant: Variant, feeds: tuple[Arrays, ...]) -> Question:
    profiles = original.profiles if variant.surroundings.has_profile else (_stretched(original),)
    rewritten = [(step.rule, before.case.index.by_key[key]) for before, step, _ in variant.history for key in step.keys]
    return Question(
        original,
        variant.case,
        tuple(point for profile in profiles for point in points(original, profile)),
        feeds,
        caps={node.input[CAPPED[node.op_type]]: CAPS[rule] for rule, node in rewritten if rule in CAPS},
        lower_precision=any(step.rule.guarantee is Guarantee.PRECISION for step in variant.steps),
        decided=frozenset(node.input[0] for rule, node in rewritten if rule is branches.only_branch),
    )


def _stretched(case: Case) -> Profile:
    shapes = {}
    for port in case.inputs:
        if port.name in case.shapes:
            smallest = case.shapes[port.name].min
            larger = tuple(max(size, STRETCHED) if dim < 0 else dim for dim, size in zip(port.dims, smallest))
            shapes[port.name] = Range(smallest, larger, larger)
    return Profile(shapes, case.values)
