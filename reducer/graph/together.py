"""Several small cases as one model, so that one run tries them all and none is disturbed by being looked at."""

from collections.abc import Sequence
from dataclasses import replace

from oracles.profile import Profile
from reducer.graph import names, walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft
from reducer.graph.samples import sample_of


def part_of(output: str) -> int:
    """Which of the cases an output of the joint model belongs to."""
    return int(output[1:].partition("_")[0])


def side_by_side(cases: Sequence[Case]) -> Case:
    """They must be cuts of one case. They share no tensor, so no builder can merge them."""
    parts = [_prefixed(case, f"p{number}_") for number, case in enumerate(cases)]
    model = walk.copied(parts[0].model)
    functions = {walk.function_key(function): function for part in parts for function in part.model.functions}
    del model.functions[:]
    model.functions.extend(functions.values())
    for part in parts[1:]:
        for field in ("node", "input", "output", "initializer", "sparse_initializer", "value_info"):
            getattr(model.graph, field).extend(getattr(part.model.graph, field))
    profiles = tuple(
        Profile(
            {name: span for profile in same for name, span in profile.shapes.items()},
            {name: span for profile in same for name, span in profile.values.items()},
        )
        for same in zip(*(part.profiles for part in parts))
    )
    flags = tuple(
        replace(same[0], entries=tuple(dict.fromkeys(entry for flag in same for entry in flag.entries)))
        for same in zip(*(part.flags for part in parts))
    )
    given = {name: array for part in parts for name, array in sample_of(part).values.items()}
    return Case(model, profiles, flags, sample=replace(sample_of(parts[0]), values=given))


def _prefixed(case: Case, prefix: str) -> Case:
    draft, sample = Draft(case), sample_of(case)
    tensors = {name: prefix + name for name in names.tensor_names(case.model)}
    dimensions = {dim.dim_param: prefix + dim.dim_param for dim in names.named_dimensions(case.model)}
    draft.rename(tensors, dimensions, lambda node: node.name and prefix + node.name)
    given = {tensors[name]: array for name, array in sample.values.items()}
    return replace(draft.finish(reshaped=False), sample=replace(sample, values=given))
