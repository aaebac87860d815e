"""Whether the parts in a row compute what the whole model does, with every tensor inside its part's profile."""

from collections.abc import Sequence
from dataclasses import asdict

from oracles.inputs import Inputs, generated
from oracles.profile import Profile
from oracles.sample import Arrays, beyond_profile, digest_of
from oracles.shapes import shape_text
from reducer.graph.asking import Ask
from reducer.graph.case import Case
from reducer.graph.reference import Computed, NoReference
from reducer.report.fix import Equivalence
from reducer.rewrites.analysis import Analysis
from reducer.rewrites.sizes.computing import POOLS, lacks_batch_axis
from reducer.stages.fix.building import Building
from reducer.stages.fix.equivalence.check import compare
from reducer.stages.fix.equivalence.findings import Differs
from reducer.stages.fix.equivalence.question import Question
from reducer.stages.fix.equivalence.side import Side
from reducer.stages.fix.split.parts import Part


def compare_in_a_row(whole: Analysis, parts: Sequence[Part], judge: Building) -> tuple[Equivalence, list[str]]:
    """With no tolerance, as a cut changes no value. Also returns the tensors that were seen to leave their ranges."""
    if invalid := _unbatched_pool(whole, parts):
        return Equivalence(
            "unchecked", f"onnxruntime refuses the pool that makes {invalid}, as it has no batch axis"
        ), []
    journal = judge.runner.journal
    key = f"parts:{whole.case.digest}:{':'.join(part.case.digest for part in parts)}:{digest_of(judge.feeds)}"
    if key not in journal.records:
        row = _Row(whole, parts)
        crossing = dict.fromkeys(name for part in parts for name, source in part.received.items() if name == source)
        found = compare(Question(whole, whole.case, judge.feeds, (), tuple(crossing), (), is_exact=True), row)
        if found.verdict == "unchecked":  # which another machine, or more memory, may change
            return found, []
        journal.add(key, {"check": asdict(found), "escaped": row.escaped})
    return Equivalence.from_record(journal.records[key]["check"]), journal.records[key]["escaped"]


def _unbatched_pool(whole: Analysis, parts: Sequence[Part]) -> str:
    """The comparison would give it a batch axis, and run.py would not."""
    for node in (node for part in parts for node in part.case.index.nodes if node.op_type in POOLS):
        dims = whole.sizes.of(node.output[0]).dims
        if dims is not None and lacks_batch_axis(node, len(dims)):
            return node.output[0]
    return ""


def holding_profiles(case: Case, inputs: Arrays) -> list[int]:
    return [at for at, profile in enumerate(case.profiles) if not any(beyond_profile(profile, inputs))]


class _Row:
    """The parts, in the place of one model."""

    def __init__(self, whole: Analysis, parts: Sequence[Part]) -> None:
        self.whole, self.parts = whole.case, parts
        self.sides = [Side(whole.of(part.case)) for part in parts]
        self.escaped: list[str] = []

    @property
    def in_python(self) -> bool:
        return any(side.in_python for side in self.sides)

    @property
    def runtime(self) -> str:
        """What runs in two runtimes is held to no model bit for bit."""
        return " and ".join(dict.fromkeys(side.runtime for side in self.sides))

    def run(self, inputs: Inputs, asks: Sequence[Ask], must_load: bool = False) -> Computed:
        values, seconds = dict(generated(inputs)), 0.0
        profiles = holding_profiles(self.whole, values)
        for number, (part, side) in enumerate(zip(self.parts, self.sides), 1):
            given = {value.name: values[value.name] for value in part.case.model.graph.input if value.name in values}
            for at in profiles if part.in_tensorrt else ():
                self._require_within(part, part.case.profiles[at], given)
            made = side.run(given, [Ask(port.name) for port in part.case.outputs], must_load)
            if side.in_python and not part.in_tensorrt:
                raise NoReference(f"onnxruntime lacks an operator, a type or the opset of part {number}")
            values |= made.tensors
            seconds += made.seconds
        return Computed({ask.output: values[ask.output] for ask in asks}, seconds)

    def _require_within(self, part: Part, profile: Profile, given: Arrays) -> None:
        for name in beyond_profile(profile, given):
            self.escaped.append(part.received.get(name, name))
            raise Differs(f"{name}, of shape {shape_text(given[name].shape)}, is outside the profile of its part")
