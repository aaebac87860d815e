"""What the builder's parser misreads or refuses, and the rules that spare it those nodes."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

from onnx import NodeProto

from oracles.backends.backend import Traits
from reducer.graph.spellings import Spelling
from reducer.graph.walk import operator_of
from reducer.rewrites.contract import Rule


@dataclass(frozen=True)
class Parser:
    rules: tuple[Rule, ...] = ()
    misread: Container[Spelling] = ()

    @classmethod
    def of(cls, builder: Traits, misread: Container[Spelling], rules: Iterable[Rule]) -> "Parser":
        return cls(tuple(rule for rule in rules if rule.respells or rule.is_needed_by(builder)), misread)

    def needs(self, rule: Rule, node: NodeProto) -> bool:
        """For one of its rules."""
        if rule.respells is None:
            return rule.is_for(operator_of(node))
        return rule.respells.is_in(node) and rule.respells in self.misread
