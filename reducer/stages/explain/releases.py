"""The result and the user's model under other releases, since "try the latest version" is always the first reply."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from oracles.errors import Cancelled, ReduceError
from oracles.flags import ROLES
from oracles.logs.signature import Signature
from oracles.request import Request
from oracles.targets.failures import failures_of
from reducer.graph.case import Case
from reducer.report.data import OnRelease
from reducer.runner.runner import Runner
from reducer.stages.confirm import Confirmed
from reducer.stages.watcher import Watcher

THIS_FAILURE = "this failure"


def on_other_releases(
    confirmed: Confirmed,
    original: Case | None,
    deadline: float | None,
    runner: Runner,
    scrub: Callable[[str], str],
    watcher: Watcher,
) -> Iterator[OnRelease]:
    """A release may mend the repro and not the `original`, which has more in it. The `deadline` is for the latter."""
    failure = confirmed.failure
    if runner.releases:
        yield OnRelease(runner.traits.name, THIS_FAILURE, THIS_FAILURE if original else "")
    for number, traits in enumerate(runner.releases):
        watcher.working(f"building the result on {traits.name}", confirmed.case)
        outcome, _ = _outcome(number, confirmed.request, failure, runner, None)
        row = OnRelease(traits.name, scrub(outcome))
        if original:
            watcher.working(f"building your model on {traits.name}", original)
            request = runner.request(original, runner.limits.strict(original.nodes, hang=False))
            outcome, found = _outcome(number, request, failure, runner, deadline)
            # Another failure of the whole model may hold its names and values.
            public = "other failure" if found and not _is_among(failure, found) else scrub(outcome)
            row = replace(row, original=outcome, public_original=public, builds_original=found == [])
        yield row


def _outcome(
    number: int, request: Request, failure: Signature, runner: Runner, deadline: float | None
) -> tuple[str, list[Signature] | None]:
    """In words, and the failures if it was built."""
    try:
        found = failures_of(runner.build_on(number, request, deadline), opaque=False)
    except ReduceError as error:
        return f"not built: {error}", None
    except Cancelled:
        return "not built: the budget ran out", None
    has_foreign_flags = any(flag.name not in ROLES for flag in request.flags)
    return _in_words(found, failure) + (" (built without the command's flags)" if has_foreign_flags else ""), found


def _is_among(failure: Signature, found: list[Signature]) -> bool:
    return any(x.id == failure.id or (x.kind == "crash" and x.expression == failure.expression) for x in found)


def _in_words(found: list[Signature], failure: Signature) -> str:
    if not found:
        return "builds"
    if _is_among(failure, found):
        return f"also crashes with {failure.expression}" if failure.kind == "crash" else "same failure"
    return f"other failure: {found[0].message[:200]}"
