"""The result under other releases, since "try the latest version" is always the first reply."""

from collections.abc import Callable, Iterator

from oracles.errors import ReduceError
from oracles.flags import ROLES
from oracles.logs.signature import Signature
from oracles.request import Request
from oracles.targets.failures import failures_of
from reducer.report.data import OnRelease
from reducer.runner.runner import Runner


def outcomes(request: Request, failure: Signature, runner: Runner, scrub: Callable[[str], str]) -> Iterator[OnRelease]:
    if runner.releases:
        yield OnRelease(runner.traits.name, "this failure")
    foreign_flags = any(flag.name not in ROLES for flag in request.flags)
    for number, traits in enumerate(runner.releases):
        try:
            outcome = _in_words(failures_of(runner.build_on(number, request), opaque=False), failure)
            if foreign_flags:
                outcome += " (built without the command's flags)"
        except ReduceError as error:
            outcome = f"not built: {error}"
        yield OnRelease(traits.name, scrub(outcome))


def _in_words(found: list[Signature], failure: Signature) -> str:
    if not found:
        return "builds"
    if any(
        other.id == failure.id or (other.kind == "crash" and other.expression == failure.expression) for other in found
    ):
        return f"also crashes with {failure.expression}" if failure.kind == "crash" else "same failure"
    return f"other failure: {found[0].message[:200]}"
