"""Build the user's own model, and select the failure to reduce."""

from dataclasses import dataclass, replace

from oracles.errors import Cancelled, MachineError, NotReproduced
from oracles.observation import Observation
from oracles.request import Weights
from oracles.target import Target, failures_of
from reducer.case import Case
from reducer.graph import walk
from reducer.graph.start import NO_VALUES, with_parsed_types
from reducer.report.display import Progress
from reducer.session.trials import Stop, machine_fault
from reducer.workshop import Workshop

TRIES = 8  # in case the failure is intermittent
TRY_SECONDS = 5  # ... for as long as that is cheap


@dataclass(frozen=True)
class Failing:
    case: Case
    target: Target
    seen: Observation
    intermittent: bool = False


def reproduce(shop: Workshop) -> Failing:
    settings, trials, case = shop.settings, shop.trials, shop.original
    weights = Weights(str(trials.store.folder), shop.source.files)
    request = replace(
        case.request(trials.store, 0),
        model=shop.source.data,
        weights=weights,
        timeout=settings.timeout,
        original=True,
    )
    shop.source = replace(shop.source, data=b"")
    stop = Stop(settings.budget and shop.started + settings.budget)
    spent, attempt = 0.0, 0
    while True:
        shop.display.progress(Progress("building the original", case.nodes, trials.builds, shop.seconds))
        try:
            seen = trials.recorded(f"original:{attempt}:{settings.timeout}", lambda: request, stop)
        except Cancelled:
            raise NotReproduced(
                "the budget ran out before the original's build ended; raise it, or give --timeout to reduce a hang"
            ) from None
        if fault := machine_fault(seen, shop.oracle):
            raise MachineError(f"{shop.oracle.name} is stopped by the machine, not by the model: {fault}")
        target = Target.select(shop.wanted, seen, case.names, shop.oracle.opaque)
        spent, attempt = spent + seen.seconds, attempt + 1
        if target or (attempt >= settings.repeat if settings.repeat else attempt >= TRIES or spent > TRY_SECONDS):
            break
    for name in seen.notes.get("shape_inputs", ()):  # the builder knows of more than the graph shows
        if name not in case.values:
            shop.display.warn(NO_VALUES.format(name))
    if seen.status != 0 and (target is None or seen.stage == "setup"):
        shop.oracle.check_machine()
    if target is None:
        raise NotReproduced(_explanation(shop, seen, attempt))
    shop.oracle.learn(seen)
    if seen.stage == "build" and walk.plugin_nodes(case.model):
        described = trials.recorded("describe", lambda: replace(request, describe=True), Stop(None))
        case = with_parsed_types(case, described.notes.get("tensors", {}))
    return Failing(case, target, seen, intermittent=attempt > 1)


def _explanation(shop: Workshop, seen: Observation, tries: int) -> str:
    name, builder = shop.source.name, shop.oracle.name
    found = failures_of(seen, shop.oracle.opaque) if seen.status != 0 else []
    if not found:
        return (
            f"{name} builds with {builder}{f', {tries} times in a row' * (tries > 1)}, so there is nothing to reduce.\n"
            "Try the flags and shapes of your failing command, or put `reduce --` before that command.\n"
            "Another release has other bugs: --builder and --python choose one.\n"
            "If it fails only at times, add --repeat 10."
        )
    listed = "".join(f"\n  {failure.kind}: {failure.message[:400]}" for failure in found[:5])
    return (
        f"{name} fails with {builder}, but not with {shop.wanted}. What happened:{listed}\n"
        "To reduce that, leave out --match and --log. To get your failure, use your own flags, shapes and release."
    )
