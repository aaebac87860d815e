"""Compare each piece with what it replaces: on the values that reach it, at other shapes, and on the edges."""

import zlib
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby, islice
from typing import Any

import ml_dtypes
import numpy as np
from onnx import TensorProto

from oracles.inputs import Inputs
from oracles.measure import Gap, gap_between, is_finite
from reducer.graph.asking import Ask
from reducer.graph.casts import with_casts
from reducer.graph.reference import Computed, Ending, NoReference
from reducer.stages.fix.equivalence import instrument
from reducer.stages.fix.equivalence.edges import Draw, Edges
from reducer.stages.fix.equivalence.findings import Differs, Findings, in_words, rounding_of
from reducer.stages.fix.equivalence.layouts import layouts
from reducer.stages.fix.equivalence.pieces import Piece, ranged_tensors
from reducer.stages.fix.equivalence.reaching import reaching
from reducer.stages.fix.equivalence.side import Side

THOROUGH = 2  # of the pieces that look alike, so many get the edges too
LARGE = 1 << 20  # elements of its inputs, above which one piece that does the same, at any size, is enough
SECONDS = 30  # for the runs of what was replaced; an edge may make a loop endless
NUDGES = 6  # runs that show how far rounding can move a result
NUDGE, LEEWAY = 4, 8  # in the last places of the inputs; and the multiple of what that moves which is allowed
SCALE_NUDGE = 1e-4  # of a scale; enough to move a result of half a level by more than a sum near 255 rounds


def compare_pieces(pieces: Sequence[Piece], choices: Sequence[Sequence[Inputs]], findings: Findings) -> None:
    """Raises Differs. `choices` are inputs of the whole model, as for `reaching`."""
    seen: Counter[Hashable] = Counter()
    for _, group in groupby(pieces, key=lambda piece: piece.before):
        members = list(group)
        for piece, reached in zip(members, reaching(members, choices)):
            is_large = bool(reached) and min(map(_elements, reached)) > LARGE
            steps, ports = _looks(piece)
            seen.update([steps, (steps, ports)])
            reached = [inputs for at, inputs in enumerate(reached) if not at or _elements(inputs) <= LARGE]
            random = np.random.default_rng(zlib.crc32(piece.outputs[0].encode()))
            comparison = _Comparison(piece, findings, random)
            edges = Edges(piece, reached, comparison.accepted(reached), random)
            has_had_its_like = seen[steps] > 1 if is_large else seen[steps, ports] > THOROUGH
            if has_had_its_like and not piece.conditions:
                draws = _draws(edges, is_thorough=False)
                comparison.on(list(islice(draws, 1) if is_large else draws))
                if findings.filled.issuperset(piece.outputs):
                    continue
            comparison.on(list(_draws(edges, is_thorough=True)))


def _elements(inputs: Inputs) -> int:
    return sum(value.size for value in inputs.values() if isinstance(value, np.ndarray))


def _looks(piece: Piece) -> tuple[Hashable, Hashable]:
    """What it does, and to what."""
    nodes = (node for case in (piece.old, piece.new) for node in case.index.nodes if node.op_type != "Constant")
    settings = tuple((node.op_type, *(one.SerializeToString() for one in node.attribute)) for node in nodes)
    ports = tuple(sorted((port.dtype, port.dims) for port in piece.old.inputs))
    return (settings, tuple(dtype for dtype, _ in ports)), ports


def _draws(edges: Edges, is_thorough: bool) -> Iterator[Draw]:
    piece = edges.piece
    yield from (Draw("on the values that reach it", inputs) for inputs in edges.reached)
    if not piece.inputs:
        yield Draw("as a constant", {})
    elif all(port.dtype not in ("", "object") and not port.container for port in piece.old.inputs):
        shapes = layouts(piece, edges.random)
        yield from edges.at_shapes(shapes if is_thorough else shapes[-1:])
        yield from edges.at_values(shapes) if is_thorough else ()


class _Comparison:
    def __init__(self, piece: Piece, findings: Findings, random: np.random.Generator) -> None:
        self.piece, self.findings, self.random = piece, findings, random
        old, new = piece.before.of(piece.old), piece.before.of(piece.new)
        self.analysis, self.old, self.new = old, Side(old), Side(new)
        self.rounding = rounding_of(set(old.element_types.values()), is_one_operator=not piece.promise.by_hand)
        self.asks = list(map(Ask, piece.outputs))

    def accepted(self, reached: list[Inputs]) -> list[Inputs]:
        """Generated integers may reach the piece and be no indices that it takes."""
        if not any("int" in port.dtype for port in self.piece.old.inputs):
            return reached
        results = self.old.run_each(reached, self.asks, seconds=SECONDS)
        return [inputs for inputs, result in zip(reached, results) if isinstance(result, Computed)]

    def on(self, draws: list[Draw]) -> None:
        piece, caps, ranged = self.piece, self.piece.promise.caps, ranged_tensors(self.piece.old)
        asks = [*self.asks, *map(Ask, (*piece.conditions, *ranged)), *(Ask(cap.tensor) for cap in caps)]
        results = zip(draws, self.old.run_each([draw.inputs for draw in draws], asks, seconds=SECONDS))
        ran = [(draw, result) for draw, result in results if isinstance(result, Computed)]
        ran = [(draw, result) for draw, result in ran if all(is_finite(result.tensors[name]) for name in ranged)]
        counted = [(draw, result) for draw, result in ran if not any(cap.is_passed(result.tensors) for cap in caps)]
        found = self.new.run_each([draw.inputs for draw, _ in counted], self.asks, must_load=not self.old.in_python)
        for (draw, expected), result in zip(counted, found):
            if isinstance(result, NoReference):
                if result.ending is Ending.NOT_LOADED and result.is_lack:
                    return  # whether anything was compared is told later
                raise Differs(f"at {piece.label}, {draw.where}, the original runs and it does not: {result.in_brief}")
            for name in piece.outputs:
                self._compare(name, draw, expected.tensors[name], result.tensors[name])
            self.findings.agreed(expected.tensors, piece.conditions)
            self.findings.local_runs += 1
            self.findings.runtimes.update(dict.fromkeys((self.old.runtime, self.new.runtime)))

    def _compare(self, name: str, draw: Draw, expected: Any, found: Any) -> None:
        gap = self._gap(draw, expected, found)
        if not gap.is_rounding and not self.piece.promise.is_exact:
            gap = self._gap(draw, expected, found, self._leeway(name, draw, expected))
        if not gap.is_rounding and not self._agrees_with_float32(name, draw, found):
            raise Differs(f"at {self.piece.label}, {draw.where}, {in_words(name, gap)}")

    def _agrees_with_float32(self, name: str, draw: Draw, found: Any) -> bool:
        """Where onnxruntime's own kernel for float16 overflows or rounds inside, a more accurate rewrite is right."""
        if self.piece.promise.is_exact or not self.analysis.has_halves:
            return False
        (result,) = self._old_in_float32.run_each([draw.inputs], [Ask(name)], seconds=SECONDS)
        return isinstance(result, Computed) and self._gap(draw, result.tensors[name], found).is_rounding

    @cached_property
    def _old_in_float32(self) -> Side:
        old = self.analysis
        nodes = set(old.index.operations)
        return Side(old.of(with_casts(old.case, old.element_types, nodes, TensorProto.FLOAT16, TensorProto.FLOAT)))

    def _gap(self, draw: Draw, expected: Any, found: Any, leeway: Any = 0) -> Gap:
        promise = self.piece.promise
        if promise.is_exact:
            return gap_between(expected, found, None)
        if isinstance(expected, np.ndarray) and expected.shape == np.shape(found) and draw.is_extreme:
            is_free = ~np.isfinite(expected) & (promise.spreads_nan or not draw.poisoned)
            if draw.poisoned and promise.spreads_nan:
                is_free = is_free | self._first_item(draw, expected)
            found = np.where(is_free, expected, found)
        return gap_between(expected, found, self.rounding, leeway)

    def _first_item(self, draw: Draw, result: np.ndarray) -> np.ndarray:
        """The results that the poisoned input may reach. An input that has no item for each of theirs reaches all."""
        shape = draw.inputs[draw.poisoned].shape
        is_of_the_batch = draw.poisoned == self._first_operand and len(shape) > 1 and shape[:1] == result.shape[:1]
        reach = np.full(result.shape, not is_of_the_batch)
        if is_of_the_batch:
            reach[:1] = True
        return reach

    @property
    def _first_operand(self) -> str:
        """The input that comes to the first output by way of first operands."""
        name, makers = self.piece.outputs[0], self.piece.old.index.maker
        while name in makers and makers[name].input:
            name = makers[name].input[0]
        return name

    def _leeway(self, name: str, draw: Draw, expected: Any) -> Any:
        """For each result, how far the original's own moves when its inputs change in their last places.

        That is large where terms cancel, and a whole step where a result is about to round the other way.
        """
        if not isinstance(expected, np.ndarray) or expected.dtype.kind == "O":
            return 0
        feeds = [{key: self._nudged(value, at) for key, value in draw.inputs.items()} for at in range(NUDGES)]
        results = list(self.old.run_each(feeds, [Ask(name)], seconds=SECONDS))
        for side in self._old_with_nudged_scales:
            results += side.run_each([draw.inputs], [Ask(name)], seconds=SECONDS)
        moved = np.zeros(expected.shape)
        for result in results:
            if isinstance(result, Computed) and result.tensors[name].shape == expected.shape:
                with np.errstate(all="ignore"):
                    moved = np.fmax(moved, np.abs(result.tensors[name].astype(float) - expected.astype(float)))
        if "float" not in expected.dtype.name:
            return moved
        return LEEWAY * np.fmax(moved, self._lost_in_a_tail(name, draw, expected))

    def _lost_in_a_tail(self, name: str, draw: Draw, expected: np.ndarray) -> Any:
        """Far out on its flat side, Gelu is its operand times `1 + tanh`, of which nothing but a rounding is left.

        No nudge moves that. It is the last place of the operand, or of the result on the other side if that is less.
        """
        operand = draw.inputs.get(self._first_operand)
        if not isinstance(operand, np.ndarray) or operand.shape != expected.shape or "float" not in operand.dtype.name:
            return 0
        mirrored = {**draw.inputs, self._first_operand: np.asarray(-operand)}
        (result,) = self.old.run_each([mirrored], [Ask(name)], seconds=SECONDS)
        if not isinstance(result, Computed) or result.tensors[name].shape != expected.shape:
            return 0
        least = np.minimum(np.abs(operand.astype(float)), np.abs(result.tensors[name].astype(float)))
        return np.finfo(np.float32).eps * np.where(np.isfinite(least), least, 0)

    @cached_property
    def _old_with_nudged_scales(self) -> list[Side]:
        """Integers have no last places, but the scales of their operator do. One is changed at a time, each way."""
        if not self.piece.promise.requantizes:
            return []
        old, result = self.analysis, self.piece.outputs[0]
        operands = old.index.maker[result].input
        scales = [at for at, name in enumerate(operands) if old.element_types.get(name) == TensorProto.FLOAT]
        models = (instrument.scaled(old.model, result, at, 1 + sign * SCALE_NUDGE) for at in scales for sign in (1, -1))
        return [Side(old.of(replace(old.case, model=model))) for model in models]

    def _nudged(self, value: Any, number: int) -> Any:
        """All up, all down, and then each its own way."""
        if not isinstance(value, np.ndarray) or "float" not in value.dtype.name:
            return value
        places = NUDGE if value.dtype.itemsize > 2 else 1
        step = places * max(float(ml_dtypes.finfo(value.dtype).eps), float(np.finfo(np.float32).eps))
        signs = (1, -1)[number] if number < 2 else self.random.choice([-1, 1], value.shape)
        with np.errstate(all="ignore"):
            return np.asarray(value.astype(float) * (1 + signs * step)).astype(value.dtype)
