"""Keep a case's input values in step with its model. A tensor at a cut gets the values that the reference gave it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from onnx import numpy_helper

from oracles.inputs import InputSpec, generated
from oracles.measure import is_finite
from oracles.profile import Profile, Range
from oracles.request import Port
from oracles.sample import Array, Arrays, Sample
from oracles.worker.measure import LARGEST_HALF, tensors_among
from reducer.graph import values, walk
from reducer.graph.asking import Ask
from reducer.graph.case import Case
from reducer.graph.draft import Unrepairable
from reducer.graph.reference import SMALL_GRAPH, USUAL, How, NoReference, Reference

LOOP_SECONDS = 4.0  # for a small graph, in which an edit may have made a loop endless


def sample_of(case: Case) -> Sample:
    assert case.sample
    return case.sample


def expecting(case: Case, reference: Reference) -> Case:
    """With the outputs that it should give in its sample, so that any rewrite of it is held to those."""
    sample = sample_of(case)
    return replace(case, sample=replace(sample, expected=tensors_among(reference.run(case, sample.values).tensors)))


def recorded(case: Case, names: Sequence[str], reference: Reference) -> Arrays:
    """Tensors of the main graph. Only what leads to them is run, and they are kept with the case."""
    known = case.memo.setdefault(recorded, {})
    if missing := [name for name in names if name not in known]:
        model, needed = walk.copied(case.model), case.index.ancestors(case.index.position[name] for name in missing)
        walk.retain(model.graph.node, (at in needed for at in range(len(model.graph.node))))
        try:
            computed = reference.run(replace(case, model=model), sample_of(case).values, list(map(Ask, missing)))
        except NoReference as why:
            raise Unrepairable(why.words) from None
        known.update(tensors_among(computed.tensors))
    if sequences := [name for name in names if name not in known]:
        raise Unrepairable(sequences[0])
    return {name: known[name] for name in names}


def require_finite(case: Case, reference: Reference) -> None:
    """A result that is not finite in the reference too deserves to be wrong."""
    looping = case.nodes <= SMALL_GRAPH and any(node.op_type == "Loop" for node in walk.all_nodes(case.model))
    try:
        computed = reference.run(case, sample_of(case).values, how=How(LOOP_SECONDS) if looping else USUAL)
    except NoReference as why:
        raise Unrepairable(why.words) from None
    if not all(map(is_finite, tensors_among(computed.tensors).values())):
        raise Unrepairable("the reference is not finite")


def with_values_of(base: Case, edited: Case, reference: Reference) -> Case:
    """`edited` was made from `base`, by an edit that knows nothing of values."""
    sample, ports = sample_of(edited), edited.inputs
    own_names = _earlier_names(base, edited)
    cut = [port.name for port in ports if port.name not in own_names and port.name in base.index.position]
    folded = [tensor.name for tensor in edited.model.graph.initializer if tensor.name in base.index.position]
    folded = [name for name in folded if base.index.maker[name].op_type != "Constant"]
    at_cuts = recorded(base, [*cut, *folded], reference)
    if sample.half and any(_beyond_half(at_cuts[name]) for name in cut):
        raise Unrepairable("as an input, it would overflow in a way that the model does not")
    if folded:
        edited = _with_constants(edited, {name: at_cuts[name] for name in folded})
    given = {}
    for port in ports:
        if port.name in own_names:
            given[port.name] = _fitted(sample.values[own_names[port.name]], port, edited)
        elif port.name in at_cuts:
            given[port.name] = at_cuts[port.name]
        else:  # from inside a body, where nothing is recorded
            given[port.name] = _fitted(_arbitrary(port, edited), port, edited)
    private = {name for name, old in own_names.items() if old in sample.private}.union(cut)
    return holding(replace(edited, sample=replace(sample, values=given, private=frozenset(private))), cut)


def holding(case: Case, names: Iterable[str]) -> Case:
    """With the declarations and the first profile of these inputs widened to hold their values."""
    given, model = sample_of(case).values, case.model
    shapes, numbers = dict(case.shapes), dict(case.values)
    for port in (port for port in case.inputs if port.name in names):
        array = given[port.name]
        if array.ndim != len(port.dims):
            raise Unrepairable(port.name)
        if any(dim not in (-1, size) for dim, size in zip(port.dims, array.shape)):  # a size that depends on data
            model = walk.copied(model)
            declared = next(value for value in model.graph.input if value.name == port.name)
            for dim, size, usual in zip(declared.type.tensor_type.shape.dim, array.shape, port.dims):
                if usual >= 0:
                    dim.dim_value = size
        if port.name in shapes:
            spans = (
                tuple(size if dim >= 0 else at for dim, size, at in zip(port.dims, array.shape, point))
                for point in shapes[port.name]
            )
            shapes[port.name] = _widened(Range(*spans), array.shape)
        elif port.name in case.shape_inputs:
            items = tuple(array.ravel().tolist())
            known = numbers.get(port.name)
            numbers[port.name] = (
                _widened(known, items) if known and len(known.opt) == len(items) else Range(*[items] * 3)
            )
    return replace(case, model=model, profiles=(Profile(shapes, numbers), *case.profiles[1:]))


def _widened(span: Range, point: Sequence[int]) -> Range:
    return Range(tuple(map(min, span.min, point)), span.opt, tuple(map(max, span.max, point)))


def _earlier_names(base: Case, edited: Case) -> dict[str, str]:
    """For each input that `base` had too, its name there. Renaming keeps the order."""
    old, new = [port.name for port in base.inputs], [port.name for port in edited.inputs]
    found = {name: name for name in new if name in old}
    if len(old) == len(new) and base.nodes == edited.nodes:
        found |= {name: was for name, was in zip(new, old) if name not in base.names}
    return found


def _beyond_half(array: Array) -> bool:
    return array.dtype.kind == "f" and not bool((np.abs(array) <= LARGEST_HALF).all())


def _with_constants(case: Case, arrays: Arrays) -> Case:
    model = walk.copied(case.model)
    for tensor in model.graph.initializer:
        if tensor.name in arrays and arrays[tensor.name].shape == tuple(tensor.dims):
            values.overwrite(tensor, numpy_helper.from_array(arrays[tensor.name]))
    return replace(case, model=model)


def _arbitrary(port: Port, case: Case) -> Array:
    if port.container or not port.dtype or port.dtype == "object":
        raise Unrepairable(port.name)
    shape = case.shapes[port.name].opt if port.name in case.shapes else port.dims
    values = case.values[port.name].opt if port.name in case.values else ()
    spec = InputSpec(port.dtype, shape, "normal" if "float" in port.dtype else "constant", values=values)
    return generated({port.name: spec})[port.name]


def _fitted(array: Array, port: Port, case: Case) -> Array:
    """Cut down to the input's shape, around the largest magnitude: that is the likeliest to matter."""
    if port.name in case.shape_inputs and port.name in case.values:
        spans = [profile.values[port.name] for profile in case.profiles]
        if len(spans[0].opt) != math.prod(port.dims):  # an edit has changed its length, and not its profile
            raise Unrepairable(port.name)
        if not any(span.holds(array.ravel().tolist()) for span in spans):
            return np.array(spans[0].opt, array.dtype).reshape(port.dims)
    if port.name not in case.shapes:
        shape = port.dims
    elif any(profile.shapes[port.name].holds(array.shape) for profile in case.profiles):
        return array
    else:
        span = case.shapes[port.name]
        shape = tuple(min(max(size, low), high) for size, low, high in zip(array.shape, span.min, span.max))
    if array.shape == shape:
        return array
    if array.ndim != len(shape) or not array.size:
        raise Unrepairable(port.name)
    peak = np.abs(array.astype(np.float64)).argmax() if array.dtype.kind != "U" else 0
    for axis, (at, size) in enumerate(zip(np.unravel_index(peak, array.shape), shape)):
        start = max(0, min(int(at), array.shape[axis] - size))
        array = array.take(range(start, start + size), axis, mode="wrap")
    return array
