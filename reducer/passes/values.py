"""Passes for a case that has input values, and the means to let any other pass work on one."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from oracles.inputs import InputSpec, generated
from oracles.profile import Range
from oracles.sample import Array
from oracles.worker.measure import LARGEST_HALF
from reducer.graph import values, walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft
from reducer.graph.measures import is_smaller
from reducer.graph.samples import require_finite, sample_of, with_values_of
from reducer.passes.context import Context, Pass
from reducer.search.edits import Edits, all_at_once, grouped

# Synthetic values, by how much they tell of the real ones. Each number that they are made from has one digit.
STYLES = {
    "spread": "random values of about the same mean and spread",
    "range": "random values over about the same range",
    "peak": "one value of about the same largest magnitude",
}


def carrying_values(kind: Pass) -> Pass:
    """The same pass, whose candidates get the values that go with them, and are sound on those."""

    def edits(case: Case, context: Context) -> Edits[Any]:
        inner = kind.edits(case, context)

        def apply(chosen: list[Any]) -> Case:
            edited: Case = inner.apply(chosen)
            if kind.hides == "weights":
                edited = with_tensors(edited, round_scalars(case))
            if context.keep_io:  # the inputs come back as they were, and so do their values
                return edited
            edited = with_values_of(case, edited, context.reference)
            if not kind.cosmetic and is_smaller(edited, case):
                require_finite(edited, context.reference)
            return edited

        return replace(inner, apply=apply)

    return replace(kind, edits=edits)


def round_scalars(case: Case) -> dict[str, TensorProto]:
    """An exponent or an epsilon tells nothing of the user. Another number there is another formula, and another bug."""

    def is_round(tensor: TensorProto) -> bool:
        array = values.array_of(tensor) if values.elements(tensor) == 1 else None
        if array is None or array.dtype.kind != "f" or not np.isfinite(array).all():
            return False
        return bool(array == np.array(_one_digit(array.item(), round)).astype(array.dtype))

    stored = values.named_tensors(case.model)
    return {name: tensor for name, tensor in stored if is_round(tensor) and not values.is_plain(tensor)}


def with_tensors(case: Case, tensors: Mapping[str, TensorProto]) -> Case:
    if not tensors:
        return case
    model = walk.copied(case.model)
    for name, tensor in values.named_tensors(model):
        if name in tensors:
            values.overwrite(tensor, tensors[name])
    return replace(case, model=model)


def pin_to_values(case: Case, context: Context) -> Edits[str]:
    """Static shapes, of just the sizes at which it is run."""
    given = sample_of(case).values

    def apply(_: list[str]) -> Case:
        draft = Draft(replace(case, profiles=case.profiles[:1]))
        for value in walk.real_inputs(draft.graph):
            for dim, size in zip(value.type.tensor_type.shape.dim, given[value.name].shape):
                dim.dim_value = size
        draft.shapes = [{}]
        draft.values[0] |= {name: Range(*[tuple(given[name].ravel().tolist())] * 3) for name in case.shape_inputs}
        return draft.finish()

    return all_at_once(["all"] if case.shapes else [], apply, lambda _: "once every dimension is static")


def real_values(case: Case) -> list[str]:
    """The inputs that hold the user's values, less those that decide a size, whose values are the profile's."""
    return sorted(sample_of(case).private - case.shape_inputs)


def replace_all_values(case: Case, context: Context) -> Edits[str]:
    """Inputs that go wrong only together, as the factors of a product do, must change together."""
    private = real_values(case)

    def apply(styles: list[str]) -> Case:
        return _replaced(case, [(name, styles[0]) for name in private])

    return grouped([list(STYLES)] if len(private) > 1 else [], apply, lambda style: f"with {STYLES[style]} throughout")


def replace_values(case: Case, context: Context) -> Edits[tuple[str, str]]:
    groups = [[(name, style) for style in STYLES] for name in real_values(case)]
    return grouped(groups, partial(_replaced, case), lambda choice: f"with {STYLES[choice[1]]} in `{choice[0]}`")


def _replaced(case: Case, chosen: list[tuple[str, str]]) -> Case:
    sample = sample_of(case)
    order = list(sample.values)
    new = {name: synthetic(sample.values[name], style, order.index(name), sample.half) for name, style in chosen}
    return replace(case, sample=replace(sample, values={**sample.values, **new}, private=sample.private - set(new)))


def synthetic(real: Array, style: str, seed: int, half: bool = False) -> Array:
    if real.dtype.kind == "U" or not real.size:
        return np.full(real.shape, "a").astype(real.dtype)
    numbers = np.nan_to_num(real.astype(np.float64), posinf=0, neginf=0)
    low, high = _one_digit(numbers.min(), math.trunc), _one_digit(numbers.max(), math.trunc)
    mean, spread = _one_digit(numbers.mean(), round), _one_digit(numbers.std(), round)
    specs = {
        "peak": InputSpec("float64", real.shape, high=_one_digit(numbers.flat[np.abs(numbers).argmax()], round)),
        "range": InputSpec("float64", real.shape, "uniform", low, high, seed=seed),
        "spread": InputSpec("float64", real.shape, "normal", mean, spread, seed=seed),
    }
    made = generated({style: specs[style]})[style]
    if real.dtype.kind in "iub":  # which may be indices, so they stay within the real ones' bounds
        made = np.clip(np.rint(made), low, high)
    elif half or real.dtype == np.float16:
        made = np.clip(made, -LARGEST_HALF, LARGEST_HALF)
    elif real.dtype == np.float32:  # whose masks are at the very end of its range
        made = np.clip(made, np.finfo(np.float32).min, np.finfo(np.float32).max)
    return np.asarray(made).astype(real.dtype)


def _one_digit(number: float, whole: Callable[[float], int]) -> float:
    if not number:
        return 0.0
    unit = 10.0 ** math.floor(math.log10(abs(number)))
    return whole(number / unit) * unit
