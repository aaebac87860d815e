"""Whether a row of models computes what the original does."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import onnx

from benchmarks.zoo.case import Feed
from benchmarks.zoo.graphs import all_nodes, output_names
from benchmarks.zoo.judge.closeness import difference, tolerance_for
from benchmarks.zoo.judge.hidden import is_magnified_level
from benchmarks.zoo.judge.quantized import dequantized_steps, likely_step, quantizes
from benchmarks.zoo.judge.row import Row, computed
from benchmarks.zoo.judge.sampling import RANDOM_OPERATORS, is_uniform, quantiles
from benchmarks.zoo.judge.verdict import Objection, Verdict
from benchmarks.zoo.runtime import RUNTIME_ERRORS, NoKernel

ENOUGH_DRAWS, MOST_SAMPLING_RUNS = 4000, 400


@contextmanager
def running(what: str, on_failure: Verdict) -> Iterator[None]:
    try:
        yield
    except RUNTIME_ERRORS as error:
        is_our_limit = isinstance(error, NoKernel) or "alloc" in str(error)
        verdict = Verdict.NOT_JUDGED if is_our_limit else on_failure
        raise Objection(verdict, f"onnxruntime fails on {what}: {str(error)[-200:]}") from error


class Comparison:
    """The original is given the row's random draws, which are tested apart. So all else must agree."""

    def __init__(self, original: onnx.ModelProto, models: list[onnx.ModelProto], looks_inside: bool) -> None:
        self.original, self.models, self.outputs = original, models, output_names(original)
        made = {name for model in models for name in (*computed(model), *output_names(model))}
        if missing := [name for name in self.outputs if name not in made]:
            raise Objection(Verdict.WRONG, f"nothing computes {missing[0]}")
        random = [node for node in all_nodes(original) if node.op_type in RANDOM_OPERATORS]
        shared = [name for name in computed(original) if name in made]
        self.samplers = [node for node in random if node.output[0] in shared]
        self.has_hidden_draws = len(self.samplers) < len(random)
        self.drawn = [node.output[0] for node in self.samplers]
        self.watched = list(dict.fromkeys([*(shared if looks_inside else self.drawn), *self.outputs]))
        self.is_quantized = quantizes(original)
        self.steps = dequantized_steps(original)
        self.types: dict[str, np.dtype] = {}  # of the watched tensors, known after the first run
        with running("the result", Verdict.WRONG):
            self.row = Row(models, set(self.watched))

    @cached_property
    def reference(self) -> Row:
        return Row([self.original], set(computed(self.original)), {name: self.types[name] for name in self.drawn})

    @cached_property
    def pinned_row(self) -> Row:
        return Row(self.models, set(self.watched), self.types)

    def run_both(self, label: str, feed: Feed) -> tuple[Feed, Feed]:
        with running(f"the result at {label}", Verdict.WRONG):
            got = feed | self.row.run(feed)
        self.types = self.types or {name: got[name].dtype for name in self.watched if name in got}
        with running(f"the original at {label}", Verdict.NOT_JUDGED):
            return got, feed | self.reference.run(feed | {name: got[name] for name in self.drawn})

    def differences(self, got: Feed, want: Feed, allows_steps: bool = False) -> dict[str, str]:
        tolerance, found = tolerance_for(want), {}
        for name in (name for name in self.watched if name in want):
            if name not in got:
                found[name] = "is not a tensor"
                continue
            expected = got[name] if name in self.drawn and got[name].shape == want[name].shape else want[name]
            step = self.step_of(name, expected) if allows_steps else 0
            if words := difference(got[name], expected, tolerance, step):
                found[name] = words
        return found

    def step_of(self, name: str, expected: np.ndarray) -> float:
        return self.steps.get(name) or likely_step(expected)

    def outputs_agree(self, label: str, feed: Feed, got: Feed, want: Feed) -> bool:
        """Raises unless rounding explains every difference.

        A quantizer, a sort or a threshold makes a large difference of a small one. So where the two differ, each
        tensor is computed again from the original's values of those before it, and only then has to agree.
        """
        differing = self.differences(got, want)
        if not differing:
            return True
        if self.has_hidden_draws:
            raise Objection(Verdict.NOT_JUDGED, "they differ, but the draws of a random operator cannot be matched")
        pins = {name: (got if name in self.drawn else want)[name] for name in self.types}
        wrong = {
            name: words for name, words in differing.items() if name in got and got[name].dtype != want[name].dtype
        }
        if not wrong:
            with running(f"the result with the original's values at {label}", Verdict.NOT_JUDGED):
                stepwise = feed | self.pinned_row.run(feed | pins)
            wrong = self.differences(stepwise, want, allows_steps=self.is_quantized)
            for name in [name for name in wrong if self.is_quantized and name in stepwise]:
                step = self.step_of(name, want[name])
                if is_magnified_level(self.original, name, stepwise[name], want, pins, step):
                    del wrong[name]
        if wrong:
            name, words = next(iter(wrong.items()))
            raise Objection(Verdict.WRONG, f"at {label}, {name} {words}")
        return differing.keys().isdisjoint(self.outputs)

    def require_same_distributions(self, label: str, feed: Feed) -> None:
        random = np.random.default_rng(0)
        samples: dict[str, list[float]] = {name: [] for name in self.drawn}
        for _ in range(MOST_SAMPLING_RUNS):
            wanting = [node for node in self.samplers if len(samples[node.output[0]]) < ENOUGH_DRAWS]
            if not wanting:
                break
            got, want = self.run_both(label, feed)
            for node in wanting:
                name = node.output[0]
                samples[name] += quantiles(node, want | {name: got[name]}, random).ravel()[:ENOUGH_DRAWS].tolist()
        for name, drawn in samples.items():
            if drawn and not is_uniform(np.array(drawn)):
                raise Objection(Verdict.WRONG, f"at {label}, {name} is drawn from another distribution")

    def require_same(self, feeds: dict[str, Feed]) -> int:
        """Returns the most bytes that all the original's tensors took in one run."""
        most_bytes, drifts = 0, 0
        for label, feed in feeds.items():
            got, want = self.run_both(label, feed)
            most_bytes = max(most_bytes, sum(value.nbytes for value in want.values()))
            drifts += not self.outputs_agree(label, feed, got, want)
        self.require_same_distributions("opt-0", feeds["opt-0"])
        if drifts > len(feeds) / 2 and not self.is_quantized:
            raise Objection(Verdict.NOT_JUDGED, f"each step agrees, but the outputs drift in {drifts} runs")
        return most_bytes
