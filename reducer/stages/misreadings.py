"""Which newer spellings the builder's parser ignores. It is asked, with a model of one node for each."""

from collections.abc import Sequence
from dataclasses import replace

from onnx import NodeProto

from oracles.logs.signature import Signature
from oracles.observation import Observation
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.generating import point_of
from reducer.graph.spellings import SPELLINGS, Spelling
from reducer.runner.runner import Runner
from reducer.stages.compare.inputs import at_point, tolerance_for

Spelled = tuple[Spelling, NodeProto]


class Misreadings:
    """A question is asked only once a model has that spelling, and the journal keeps the answer."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner

    def __contains__(self, spelling: object) -> bool:
        assert isinstance(spelling, Spelling)
        journal, key = self.runner.journal, f"misreads:{spelling.words}"
        if key not in journal.records:
            answer = self._by_its_shape(spelling) if spelling.shows_in_shape else self._by_its_engine(spelling)
            journal.add(key, self._by_its_release(spelling) if answer is None else answer)
        return bool(journal.records[key])

    def nodes_in(self, case: Case) -> list[Spelled]:
        return [(spelling, node) for spelling, node in case.remember(_spelled) if spelling in self]

    def causes_in(self, case: Case) -> list[Spelled]:
        """Those that may be why it fails. Until it is run, only a wrong shape can be."""
        possible = (pair for pair in case.remember(_spelled) if case.sample or pair[0].shows_in_shape)
        return [(spelling, node) for spelling, node in possible if spelling in self]

    def _by_its_shape(self, spelling: Spelling) -> bool | None:
        """None if the builder does not tell what it parsed."""
        if not self.runner.traits.tells_shapes:
            return None
        example = Case(spelling.example_model())
        seen = self._build(example, describe=True)
        return tuple(seen.tensors["y"][1]) != example.outputs[0].dims if "y" in seen.tensors else _if_refused(seen)

    def _by_its_engine(self, spelling: Spelling) -> bool | None:
        """None if no engine runs."""
        if not self.runner.traits.runs_engines or self.runner.traits.compares_itself:
            return None
        example = Case(spelling.example_model())
        opt, tolerance = point_of(example.profiles[0], "opt"), tolerance_for(example, self.runner)
        seen = self._build(at_point(example, opt, (), tolerance, self.runner.reference))
        return not seen.comparison.is_right if seen.comparison else _if_refused(seen)

    def _by_its_release(self, spelling: Spelling) -> bool:
        builder = self.runner.traits
        if spelling.ignored_before is None:
            return builder.takes_trtexec_flags
        return bool(builder.release) and builder.predates(*spelling.ignored_before)

    def _build(self, example: Case, describe: bool = False) -> Observation:
        request = self.runner.request(example, self.runner.limits.usual(example.nodes))
        return self.runner.build_once(replace(request, describe=describe))


def failure_of(misread: Sequence[Spelled]) -> Signature | None:
    """For the first spelling among them. Such a model may build, and its engine then computes something else."""
    if not misread:
        return None
    spelling = misread[0][0]
    nodes = tuple(walk.name_or_key(node) for own, node in misread if own is spelling)
    message = f"the parser ignores {spelling.words}"
    return Signature("parser-error", message, nodes, detail=message)


def _spelled(case: Case) -> list[Spelled]:
    operators = {operator for spelling in SPELLINGS for operator in spelling.operators}
    nodes = [node for node in walk.all_nodes(case.model) if node.op_type in operators]
    return [(spelling, node) for spelling in SPELLINGS for node in nodes if spelling.is_in(node)]


def _if_refused(seen: Observation) -> bool | None:
    """To refuse a node is not to misread it. Any other failure tells nothing."""
    return False if seen.stage == "parse" and (seen.status or 0) > 0 else None
