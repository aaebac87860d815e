"""Build the very bytes that will be saved, wholly. Where a start is dear, the fresh process is that of repro.py."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from oracles.errors import MachineError, NotReproduced
from oracles.logs.signature import Signature
from oracles.request import Request
from oracles.targets.failures import machine_fault
from oracles.targets.verdict import Verdict
from reducer.graph.case import SHAREABLE_BYTES, Case
from reducer.graph.validate import Validator
from reducer.runner.runner import Runner
from reducer.stages.minimize import Minimized
from reducer.stages.reuse import Disagreement


@dataclass(frozen=True)
class Confirmed:
    case: Case
    request: Request  # as it was built, and with the shape-tensor inputs that the builder found
    failure: Signature
    reason: str  # why the case is not minimal; empty if it is
    anonymous: bool
    fresh: bool = True  # else a fresh process has yet to show the failure
    has_users_tactics: bool = False  # it needs the timing cache of the search, which tells of the user's layers


def confirm(minimized: Minimized, runner: Runner) -> Confirmed:
    """If the last case does not fail there, go back until one does."""
    hang, repeats = minimized.target.signature.kind == "hang", minimized.policy.repeats
    for case in _ever_earlier(minimized.history, Validator(runner.reference, minimized.history[0])):
        # A search that ran to its end has seen its last case outlast the strict limit already.
        outlasted = case is minimized.case and len(minimized.history) > 1 and not minimized.out_of_time
        limit = runner.limits.strict(case.nodes, hang and not outlasted)
        request = case.request(runner.store, max(SHAREABLE_BYTES, runner.embed_up_to))
        request = replace(request, timeout=limit, build_only=minimized.policy.build_only)
        for attempt in range(1 if hang else 2 * repeats + 1):
            seen = runner.build(request, fresh=not runner.has_reused)
            if fault := machine_fault(seen, runner.traits.opaque):
                raise MachineError(f"the machine keeps failing: {fault}")
            verdict, failure = minimized.target.judge(seen, case.names)
            if verdict is not Verdict.WANTED or failure is None:
                continue
            if seen.shape_inputs is not None:
                request = replace(request, shape_inputs=frozenset(seen.shape_inputs))
            is_last, reason = case is minimized.case, minimized.reason
            if attempt and repeats == 1:
                reason = "the failure proved intermittent only at the end; run again with --repeat 10"
            elif not is_last:
                reason = "a smaller case could not be confirmed"
            return Confirmed(case, request, failure, reason, is_last and minimized.anonymous, not seen.reused)
        if runner.has_reused:
            raise Disagreement("the result")
    slow = f" within {limit:g} s, so it is only slow" if hang else ""
    raise NotReproduced(
        f"the failure could not be confirmed: even the original ended otherwise in a fresh process{slow}"
    )


def with_own_tactics(confirmed: Confirmed, minimized: Minimized, runner: Runner) -> Confirmed:
    """A wrong result gets the timing cache of its own build alone, if it also goes wrong when it is timed anew."""
    if confirmed.case.sample is None or not runner.traits.has_timing_cache or not confirmed.anonymous:
        return confirmed
    seen, _, tactics = runner.build_with_tactics(replace(confirmed.request, tactics=b""))
    if minimized.target.judge(seen, confirmed.case.names).verdict is Verdict.WANTED:
        return replace(confirmed, request=replace(confirmed.request, tactics=tactics))
    return replace(confirmed, has_users_tactics=True)


def _ever_earlier(history: tuple[Case, ...], validator: Validator) -> Iterator[Case]:
    """The last case, then in growing strides back to the first. Those that are not wholly sound are skipped."""
    distance = 1
    while distance < len(history):
        if validator.accepts(history[-distance], history[0], thorough=True):
            yield history[-distance]
        distance *= 2
    yield history[0]
