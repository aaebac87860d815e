"""What two models are to be compared on, given what the rewrites between them promise."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from onnx import NodeProto

from oracles.inputs import Inputs
from oracles.profile import Profile, Range
from oracles.sample import Arrays
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.generating import TAME_STYLES, Point, Style, inputs_at, point_of, points, random_points
from reducer.graph.quantized import quantizes_activations
from reducer.rewrites.analysis import Analysis
from reducer.rewrites.contract import CaseRewrite, Guarantee, Rule
from reducer.rewrites.rules.barriers import CAPPED, CAPS
from reducer.stages.fix.equivalence.pieces import Cap, Piece, Promise, piece_of
from reducer.stages.fix.variant import Step, Variant

STRETCHED = 16  # a size to compare at, where the user gave no profile
MOST_FEEDS = 4  # of the user's, for what is not a run of the two whole models


@dataclass(frozen=True)
class Question:
    original: Analysis
    fixed: Case
    feeds: tuple[Arrays, ...]  # the user's own
    pieces: tuple[Piece, ...]
    rewritten: tuple[str, ...]  # tensors of the main graph that both have, and make in different ways
    untouched: tuple[str, ...]  # ... or in the same way
    is_exact: bool = False
    requantized: tuple[str, ...] = ()  # integers that may be one level off, which their pieces judge more closely
    steps: tuple["Question", ...] = ()  # about each step in a quantized model and the model before it, with no pieces

    @property
    def points(self) -> list[Point]:
        case, ranged = self.original.case, self.original.surroundings.ranged
        profiles = [_stretched(case, profile, ranged) for profile in case.profiles]
        return [point for profile in profiles for point in (*points(case, profile), *random_points(profile))]


def choices_for(analysis: Analysis, feeds: Sequence[Arrays]) -> list[Sequence[Inputs]]:
    """Inputs from which to take inner values: the user's own, and for min and for opt some styles to try in turn."""
    found: list[Sequence[Inputs]] = [[feed] for feed in feeds[:MOST_FEEDS]]
    profile = _stretched(analysis.case, analysis.case.profiles[0], analysis.surroundings.ranged)
    for name, first in (("min", Style.NOISE), ("opt", Style.OFFSET_AND_PADDED)):
        styles = dict.fromkeys((first, Style.NOISE, *TAME_STYLES))
        found.append([inputs_at(analysis.case, point_of(profile, name), style) for style in styles])
    return found


def question_for(variant: Variant, feeds: tuple[Arrays, ...]) -> Question:
    steps = [(before, step, after) for before, step, after in variant.history if before.case is not after.case]
    pieces = [piece for before, step, after in steps for piece in _pieces(before, step.rule, step.keys, after.case)]
    may_need_steps = len(steps) > 1 and quantizes_activations(variant.root.case)
    alone = [_between(before, after, [step], feeds) for before, step, after in steps] if may_need_steps else []
    question = _between(variant.root, variant, [step for _, step, _ in steps], feeds)
    return replace(question, pieces=tuple(pieces), steps=tuple(alone))


def _between(first: Variant, last: Variant, steps: Sequence[Step], feeds: tuple[Arrays, ...]) -> Question:
    is_exact = all(_is_exact(step.rule) for step in steps)
    requantized = tuple(key for step in steps if step.rule.requantizes for key in step.keys)
    return Question(
        first.analysis, last.case, feeds, (), *_shared_tensors(first.case, last.case), is_exact, requantized
    )


def _is_exact(rule: Rule) -> bool:
    return rule.guarantee in (Guarantee.EXACT, Guarantee.BOUNDED_SIZE)


def _pieces(before: Variant, rule: Rule, keys: Collection[str], after: Case) -> Iterator[Piece]:
    """A site whose results are no longer read has none."""
    assert not isinstance(rule.rewrite, CaseRewrite)
    shared = before.case.index.maker.keys() & after.index.maker.keys()
    for key in keys:
        node = before.case.index.by_key[key]
        if outputs := [name for name in node.output if name in shared and after.index.uses[name]]:
            promise = Promise(_is_exact(rule), rule.spreads_nan, rule.requantizes, caps=_caps(rule, node))
            yield piece_of(f"`{before.users_name(key)}`", before.analysis, after, outputs, shared, promise)


def _caps(rule: Rule, node: NodeProto) -> tuple[Cap, ...]:
    if rule not in CAPS:
        return ()
    is_range = node.op_type == "Range"
    return (Cap(node.output[0] if is_range else node.input[CAPPED[node.op_type]], CAPS[rule], is_range),)


def _shared_tensors(original: Case, fixed: Case) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those of the main graph that are now made otherwise, and the rest."""
    makers = {name: node for node in fixed.index.top for name in node.output}
    stored = set(walk.initializer_names(fixed.model.graph))
    rewritten, untouched = [], []
    for node in original.index.top:
        for name in filter(None, node.output):
            if name in stored or (name in makers and makers[name] != node):
                rewritten.append(name)
            elif name in makers and node.op_type != "Constant":
                untouched.append(name)
    return tuple(rewritten), tuple(untouched)


def _stretched(case: Case, profile: Profile, ranged: Collection[str]) -> Profile:
    """If the user gave no range at all, the default of 1 would show little."""
    if ranged:
        return profile
    shapes = {}
    for port in (port for port in case.inputs if port.name in profile.shapes):
        smallest = profile.shapes[port.name].min
        larger = tuple(max(size, STRETCHED) if dim < 0 else dim for dim, size in zip(port.dims, smallest))
        shapes[port.name] = Range(smallest, larger, larger)
    return Profile(shapes, profile.values)
