"""Find, in a few runs, a small part of the model that goes wrong by itself. It is a hint, which the search tests.

Making a tensor an output stops fusions across it, which can hide the error. So only a few are looked at. The nodes
between the last that is right and the first that is wrong are then tried as separate cuts, side by side in one model.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, starmap

from oracles.comparison import Difference, Tolerance
from oracles.profile import Profile, Range
from oracles.targets.wrong_result import WrongResult
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.cut import extract, with_computations
from reducer.graph.draft import Unrepairable
from reducer.graph.facts import facts_of
from reducer.graph.index import layers
from reducer.graph.samples import recorded, sample_of, with_values_of
from reducer.graph.together import part_of, side_by_side
from reducer.report.comparison import Mark
from reducer.runner.runner import Runner
from reducer.stages.policy import BuildPolicy
from reducer.stages.watcher import Watcher

LOOKS = (32, 13)  # how many tensors are looked at, in the first try and if that hid the error
FEWEST_BETWEEN = 4  # nodes between two of them
LARGEST = 1 << 22  # elements of one of them
MOST_ENDS = 24  # cuts in one run
REACH = 20  # nodes in one cut
WORTH_LOCATING = 4  # nodes
CLEARLY = 4  # times the tolerance

Errors = list[tuple[list[int], Difference]]  # of each output of each cut


@dataclass(frozen=True)
class Located:
    marks: tuple[Mark, ...] = ()  # the error along the model
    hidden: bool = False  # looking made the error go away
    region: frozenset[str] = frozenset()  # a tensor of each node in the cut that went wrong
    overflow: bool = False  # it did so by overflowing
    tighter: Tolerance | None = None  # no cut went wrong, since rounding builds up; the region does under this


def _at_its_values(case: Case) -> Case:
    """Under a profile of just the shapes at which it is run. Cuts may not fit together at every other point."""
    shapes = {name: Range(*[sample_of(case).values[name].shape] * 3) for name in case.shapes}
    return replace(case, profiles=(Profile(shapes, case.values),))


class Locator:
    def __init__(
        self, case: Case, target: WrongResult, is_rounding: bool, policy: BuildPolicy, runner: Runner, watcher: Watcher
    ) -> None:
        """`is_rounding` says that the model's own rounding explains its error."""
        self.is_rounding, case = is_rounding, _at_its_values(case)
        self.case, self.index, self.policy, self.runner, self.watcher = case, case.index, policy, runner, watcher
        self.target = replace(target, overflows=sample_of(case).half)
        self.facts = facts_of(case, runner.reference)
        self.positions = [at for at in self.index.operations if at not in self.index.computations]

    def locate(self) -> Located:
        if len(self.positions) <= WORTH_LOCATING and not self.target.overflows:
            return Located()
        found = Located()
        for count in LOOKS:
            differences = self._differences(self._looking_at(self._spread(count)), "looking along the model")
            position = self.index.position
            made = [difference for difference in differences if difference.output in position]
            made.sort(key=lambda difference: position[difference.output])
            seen = [(position[difference.output], difference) for difference in made]
            wrong = [at for at, difference in seen if self._is_wrong(difference)]
            found = Located(tuple(starmap(self._mark, seen)), hidden=bool(seen) and not wrong)
            if wrong:
                right = [at for at, _ in seen if at < wrong[0]]
                return self._with_region(found, self.index.ancestors(wrong[:1]) - self.index.ancestors(right))
        return found

    def _is_wrong(self, difference: Difference) -> bool:
        return self.target.shows_in(difference) or difference.kind in ("shape", "non-finite")

    def _mark(self, position: int, difference: Difference) -> Mark:
        node = self.index.top[position]
        times = difference.times if difference.kind in ("", "values") else math.inf
        place = sum(at <= position for at in self.index.operations)
        return Mark(
            place, str(self.case.provenance.origin(node) or node.name), node.op_type, times, self._is_wrong(difference)
        )

    def _spread(self, count: int) -> list[str]:
        """One tensor from each stretch of the model. One with many readers is the least likely to be fused away."""
        stride = max(FEWEST_BETWEEN, math.ceil(len(self.positions) / count))
        chosen = []
        for start in range(0, len(self.positions) - stride // 2, stride):
            stretch = self.positions[start + stride // 2 : start + stride]
            names = [name for at in stretch for name in self.index.top[at].output if self._can_look_at(name)]
            chosen += sorted(names, key=lambda name: self.index.uses[name])[-1:]
        return chosen

    def _can_look_at(self, name: str) -> bool:
        fact = self.facts.get(name) if name and self.index.uses[name] else None
        if fact is None or fact.shape is None or not fact.type.HasField("tensor_type"):
            return False
        return math.prod(fact.shape.opt) <= LARGEST

    def _looking_at(self, names: Sequence[str]) -> Case:
        model, outputs = walk.copied(self.case.model), {port.name for port in self.case.outputs}
        for name in names:
            if name not in outputs and (fact := self.facts.get(name)):
                model.graph.output.add(name=name, type=fact.promised())
        return replace(self.case, model=model)

    def _differences(self, case: Case, title: str) -> tuple[Difference, ...]:
        self.watcher.working(title, self.case)
        seen = self.runner.observe(self.policy.trial(case, self.runner))
        return seen.comparison.differences if seen and seen.comparison else ()

    def _with_region(self, found: Located, suspects: set[int]) -> Located:
        """The first of the suspects at which a cut goes wrong, and then the fewest nodes before it that will do."""
        ends = [at for at in self.positions if at in suspects]
        for start in range(0, min(len(ends), 8 * MOST_ENDS), MOST_ENDS):
            cuts = [self._nearest(end) for end in ends[start : start + MOST_ENDS]]
            errors = self._errors_of(cuts, "finding where it starts")
            if first := self._first_wrong(errors):
                break
            if self.is_rounding and (largest := self._largest(errors)):
                return self._with_tighter_tolerance(found, *largest)
        else:
            return found
        return self._with_fewest(found, first)

    def _largest(self, errors: Errors) -> tuple[list[int], Difference] | None:
        finite = (pair for pair in errors if pair[1].kind in ("", "values") and pair[1].times)
        return max(finite, key=lambda pair: pair[1].times, default=None)

    def _with_tighter_tolerance(self, found: Located, cut: list[int], largest: Difference) -> Located:
        """The cut that adds most to the error, under a tolerance by which that is clearly wrong."""
        sample, factor = sample_of(self.case), min(1, 10.0 ** math.floor(math.log10(largest.times / CLEARLY)))
        usual = sample.tolerance
        tighter = replace(usual, rtol=float(f"{usual.rtol * factor:g}"), atol=float(f"{usual.atol * factor:g}"))
        largest = replace(largest, kind="values", times=largest.times / factor)
        self.case = replace(self.case, sample=replace(sample, tolerance=tighter))
        self.target = replace(WrongResult.of(largest, tighter, self.target.opaque), signature=self.target.signature)
        return self._with_fewest(replace(found, tighter=tighter), (cut, largest))

    def _with_fewest(self, found: Located, first: tuple[list[int], Difference]) -> Located:
        nearest, _ = first
        end = nearest[0]
        orders = (nearest, sorted(self.index.ancestors([end]).intersection(self.positions), reverse=True))
        shorter = [order[:length] for length in range(1, len(nearest)) for order in orders]
        cut, difference = self._first_wrong(self._errors_of(shorter, "finding the nodes that it needs")) or first
        region = frozenset(name for at in cut for name in self.index.top[at].output if name)
        return replace(found, region=region, overflow=difference.overflow)

    def _nearest(self, end: int) -> list[int]:
        """This node, and the nearest of those that it is computed from."""
        around = chain.from_iterable(sorted(layer, reverse=True) for layer in layers(self.index.upstream, [end]))
        return list(islice((at for at in around if at not in self.index.computations), REACH))

    def _first_wrong(self, errors: Errors) -> tuple[list[int], Difference] | None:
        return next((pair for pair in errors if self.target.shows_in(pair[1])), None)

    def _errors_of(self, cuts: list[list[int]], title: str) -> Errors:
        bare, parts = [], []
        for cut in {frozenset(cut): cut for cut in cuts}.values():
            with suppress(Unrepairable):
                bare.append((cut, extract(self.case, with_computations(self.case, cut), self.facts)))
        needed = [port.name for _, case in bare for port in case.inputs if port.name in self.index.position]
        with suppress(Unrepairable):  # in one run of the reference, not one for each cut
            recorded(self.case, needed, self.runner.reference)
        for cut, case in bare:
            with suppress(Unrepairable):
                parts.append((cut, with_values_of(self.case, case, self.runner.reference)))
        if not parts:
            return []
        differences = self._differences(side_by_side([case for _, case in parts]), title)
        return [(parts[part_of(difference.output)][0], difference) for difference in differences]
