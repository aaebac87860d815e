"""Few errors name a node, but the verbose log often does, just before the error."""

import re
from collections.abc import Callable
from dataclasses import replace

from oracles.logs.signature import Signature
from oracles.observation import Observation
from oracles.request import Request
from reducer.graph.case import Case
from reducer.runner.runner import Runner
from reducer.runner.trial import OutOfTime
from reducer.stages.policy import BuildPolicy

MANY = 200  # nodes, below which bisection is as quick
CHEAP = 5  # seconds of the original's build, above which building it again costs more than the hint saves
LAST_LINES = 3
TOKEN = re.compile(r"[^\s,;()\[\]{}\"'=]+")


def hints_from_log(
    original: Callable[[], Request],
    case: Case,
    failure: Signature,
    seen: Observation,
    policy: BuildPolicy,
    runner: Runner,
) -> tuple[str, ...]:
    """The last names that are logged. Myelin takes the graph whole, so nothing before its errors tells."""
    in_graph_passes = bool(policy.shortcuts.stop_at) and seen.stage != "parse"
    has_suspects = bool(failure.nodes) or case.index.has_bodies  # such as a node with a body
    if has_suspects or runner.traits.opaque or case.nodes < MANY or seen.cost > CHEAP or not in_graph_passes:
        return ()
    try:
        verbose = runner.recorded("verbose", replace(original(), verbose=True), policy.deadline)
    except OutOfTime:
        return ()
    return names_before_the_error(verbose.output, case.names)


def names_before_the_error(log: str, names: frozenset[str]) -> tuple[str, ...]:
    lines = log.partition("[E]")[0].splitlines()[-LAST_LINES - 1 :]
    for line in reversed(lines):
        tokens = (token.rstrip(".:") for token in TOKEN.findall(line.replace("...", " ")))
        if found := [token for token in tokens if token in names and not token.isalpha() and not token.isdigit()]:
            return tuple(found)
    return ()
