"""Which newer spellings the builder's parser ignores. It is asked, with a model of one node for each."""

from dataclasses import replace

from onnx import NodeProto

from oracles.observation import Observation
from reducer.graph.case import Case
from reducer.graph.generating import point_of
from reducer.graph.spellings import SPELLINGS, Spelling
from reducer.runner.runner import Runner
from reducer.stages.compare.inputs import at_point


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

    def nodes_in(self, case: Case) -> list[tuple[Spelling, NodeProto]]:
        found = ((spelling, node) for spelling in SPELLINGS for node in spelling.nodes_in(case.model))
        return [(spelling, node) for spelling, node in found if spelling in self]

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
        seen = self._build(at_point(example, point_of(example.profiles[0], "opt"), (), self.runner, None, None))
        return not seen.comparison.is_right if seen.comparison else _if_refused(seen)

    def _by_its_release(self, spelling: Spelling) -> bool:
        builder = self.runner.traits
        if spelling.ignored_before is None:
            return builder.takes_trtexec_flags
        return bool(builder.release) and builder.predates(*spelling.ignored_before)

    def _build(self, example: Case, describe: bool = False) -> Observation:
        request = self.runner.request(example, self.runner.limits.usual(example.nodes))
        return self.runner.build_once(replace(request, describe=describe))


def _if_refused(seen: Observation) -> bool | None:
    """To refuse a node is not to misread it. Any other failure tells nothing."""
    return False if seen.stage == "parse" and (seen.status or 0) > 0 else None
