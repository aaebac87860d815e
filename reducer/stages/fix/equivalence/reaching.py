"""The values that reach the inputs of pieces when their whole model is run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oracles.inputs import Inputs, InputSpec
from reducer.graph import prune, walk
from reducer.graph.asking import Ask, Part
from reducer.graph.case import Case
from reducer.graph.flatten import COPY, with_bodies_exposed
from reducer.graph.reference import Computed, Ending, NoReference
from reducer.stages.fix.equivalence.pieces import Piece
from reducer.stages.fix.equivalence.side import Side

SECONDS = 60


def reaching(pieces: Sequence[Piece], choices: Sequence[Sequence[Inputs]]) -> list[list[Inputs]]:
    """For each piece, which are all of one model. Of each of the `choices`, the first set of inputs that runs is used.

    A piece in a body gets the values of its first turn, whether or not its branch is taken.
    """
    found: list[list[Inputs]] = [[] for _ in pieces]
    holders = [pieces[0].before.index.maker[piece.outputs[0]] for piece in pieces]
    bodies = [id(pieces[0].before.index.holder[walk.key_of(node)]) for node in holders]
    for body in dict.fromkeys(bodies):  # apart, since a branch that is not taken may fail
        members = [at for at, other in enumerate(bodies) if other == body and pieces[at].inputs]
        for tensors in _runs([pieces[at] for at in members], choices) if members else ():
            for at in members:
                found[at].append(_inputs_of(pieces[at], tensors))
    return found


def _runs(pieces: Sequence[Piece], choices: Sequence[Sequence[Inputs]]) -> list[dict[Ask, np.ndarray]]:
    analysis = pieces[0].before
    wanted = list(dict.fromkeys(_ask(piece, name) for piece in pieces for name in piece.inputs))
    case, copies = _leading_to(analysis.case, [ask.tensor for ask in wanted])
    side, asks = Side(analysis.of(case)), [Ask(copies[ask.tensor], ask.part) for ask in wanted]
    found = []
    for feeds in choices:
        for feed in feeds:
            (result,) = side.run_each([feed], asks, seconds=SECONDS)
            if isinstance(result, Computed):
                found.append({old: result.tensors[new.output] for old, new in zip(wanted, asks)})
            elif result.ending is Ending.NOT_LOADED:
                return []
            if not isinstance(result, NoReference) or result.is_costly:
                break
    return found


def _leading_to(case: Case, names: Sequence[str]) -> tuple[Case, dict[str, str]]:
    """Only the nodes that lead to these tensors, all in the main graph; and what each is called there."""
    model = walk.copied(case.model)
    if not set(walk.defined(model.graph)).issuperset(names):
        with_bodies_exposed(model)
    copies = {name.lstrip(COPY): name for name in walk.defined(model.graph)}
    del model.graph.output[:]
    prune.sweep(model, {*(copies[name] for name in names), *(value.name for value in model.graph.input)})
    return replace(case, model=model), copies


def _ask(piece: Piece, name: str) -> Ask:
    return Ask(name, Part.SHAPE if name in piece.only_measured else Part.WHOLE)


def _inputs_of(piece: Piece, tensors: dict[Ask, np.ndarray]) -> Inputs:
    found: dict[str, np.ndarray | InputSpec] = {}
    for port in piece.old.inputs:
        value = tensors[_ask(piece, port.name)]
        found[port.name] = InputSpec(port.dtype, tuple(value.tolist())) if port.name in piece.only_measured else value
    return found
