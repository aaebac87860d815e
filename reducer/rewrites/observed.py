"""The shapes that tensors take at the points of the user's profile. These are samples, not proofs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from oracles.profile import POINTS
from reducer.graph import infer, walk
from reducer.graph.asking import Ask, Part, asking
from reducer.graph.case import Case
from reducer.graph.flatten import COPY, with_bodies_exposed
from reducer.graph.reference import NoReference, Reference

Sightings = dict[str, list[tuple[int, ...]]]  # for each tensor, its shape at each point


class Observed(NamedTuple):
    min_shape: tuple[int, ...]
    max_shape: tuple[int, ...]


class Observer:
    """A rule takes these for bounds, so nothing is guessed: a shape counts only if every point was run."""

    def __init__(self, case: Case, reference: Reference, note: Callable[[str], None]) -> None:
        self.case, self.reference, self.note = case, reference, note

    def observed(self, name: str) -> Observed | None:
        if name in self.case.shapes:
            shapes = [shape for profile in self.case.profiles for shape in profile.shapes[name]]
        else:
            shapes = self._sightings.get(name, [])
        if len({len(shape) for shape in shapes}) != 1:
            return None
        return Observed(tuple(map(min, zip(*shapes))), tuple(map(max, zip(*shapes))))

    @cached_property
    def _sightings(self) -> Sightings:
        if self.case.index.has_bodies:
            exposed = walk.copied(self.case.model)
            with_bodies_exposed(exposed)
            with suppress(NoReference):  # a branch that is never taken need not be able to run
                return self._probe(replace(self.case, model=exposed))
        try:
            return self._probe(self.case)
        except NoReference as why:
            self.note(f"rules cannot use the sizes of inner tensors, as onnxruntime does not run the profile: {why}")
            return {}

    def _probe(self, case: Case) -> Sightings:
        types = infer.types_of(infer.inferred(case.model))
        made = [name for at in case.index.operations for name in case.index.top[at].output if name]
        asks = [Ask(name, Part.SHAPE) for name in made if name not in types or types[name].HasField("tensor_type")]
        if not asks:
            return {}
        model, found = asking(case, asks).model, Sightings()
        for profile in case.profiles:
            for probed in self.reference.probe(Case(model, (profile,)), POINTS, thorough=True).values():
                if isinstance(probed, NoReference):
                    raise probed
                for ask in asks:
                    if ask.output in probed and (shape := probed[ask.output].values) is not None:
                        found.setdefault(ask.tensor.lstrip(COPY), []).append(tuple(shape))
        return found
