"""Find a model's further failures, by cutting out the nodes at fault and building what is left."""

from collections import Counter
from collections.abc import Generator, Iterator

from oracles.target import Target, Wanted
from reducer.case import Case
from reducer.graph import walk
from reducer.graph.cut import extract, with_computations
from reducer.graph.draft import Unrepairable
from reducer.reduction import Reduction
from reducer.report.display import Progress
from reducer.reproduce import Failing
from reducer.session.trials import OutOfTime, Trial
from reducer.workshop import Workshop

MOST_ROUNDS = 32


def _cuts(whole: Case, culprit: int, recurrences: int, alone: bool) -> list[frozenset[int]]:
    """What to remove, boldest first. Models repeat their blocks, so a failure that comes back is in many of them.

    It takes with it the nodes that look like the culprit, and then, if one node fails `alone`, all of that operator.
    """
    top, parents = whole.index.top, whole.index.parents
    kin = [at for at in whole.index.operations if top[at].op_type == top[culprit].op_type]

    def looks(at: int) -> tuple[object, ...]:
        return list(top[at].attribute), [top[parent].op_type for parent in parents[at]]

    cuts = [[culprit]]
    if recurrences:
        wanted = looks(culprit)
        cuts.append([at for at in kin if looks(at) == wanted])
    if recurrences > 1 and alone:
        cuts.append(kin)
    return list(dict.fromkeys(map(frozenset, reversed(cuts))))


def _without_culprit(whole: Case, done: Reduction, recurrences: int) -> Case | None:
    """Remove the last top-level node that holds part of the reduced model, preferring one with a body."""
    best, index = done.session.best, whole.index
    guilty = {best.origin(node) for node in walk.all_nodes(best.model) if node.op_type != "Constant"} - {""}

    def holds_guilt(at: int) -> bool:
        inner = (node for body in walk.bodies(index.top[at]) for _, node in walk.sites(body))
        return any(whole.origin(node) in guilty for node in (index.top[at], *inner))

    culprits = sorted(filter(holds_guilt, index.operations), key=lambda at: (bool(walk.bodies(index.top[at])), at))
    for cut in (cut for culprit in reversed(culprits) for cut in _cuts(whole, culprit, recurrences, best.nodes == 1)):
        try:
            rest = with_computations(whole, set(index.operations) - cut) - cut
            case = extract(whole, rest, done.session.context.facts(whole))
        except Unrepairable:
            continue
        if done.session.validator.accepts(case, whole):
            return case
    return None


def _known_as(target: Target, known: list[Reduction]) -> Reduction | None:
    names = target.names | known[0].failing.target.names
    same = (one for one in known if target.signature.same_as(one.summary.signature, names | one.summary.case.names))
    return next(same, None)


def further_failures(shop: Workshop, first: Reduction) -> Iterator[Reduction]:
    """Yields a reduction for each new failure. The caller runs it before asking for the next."""
    if obstacle := (yield from _explore(shop, first)):
        shop.display.note(f"{obstacle}, so the model may hold further failures")


def _explore(shop: Workshop, first: Reduction) -> Generator[Reduction, None, str]:
    """Returns why it gave up, unless no failure is left."""
    history = first.session.history
    whole = next((case for case in history if case.tidy and case.nodes == history[0].nodes), history[0])
    known, done = [first], first
    recurrences = Counter[Reduction]()
    latest = first  # the known failure that `done` is an instance of
    for _ in range(MOST_ROUNDS):
        if whole.nodes <= 1:
            return ""
        rest = _without_culprit(whole, done, recurrences[latest])
        if rest is None:
            return "no valid model is left once the nodes at fault are cut out"
        whole = rest
        shop.display.progress(Progress("looking for further failures", whole.nodes, shop.trials.builds, shop.seconds))
        shop.trials.deadline = shop.settings.budget and shop.started + shop.settings.budget
        try:
            seen = shop.trials.result(Trial(whole, 0, shop.settings.timeout))
            target = seen and Target.select(Wanted(), seen, whole.names, shop.oracle.opaque)
            if not seen or not target:
                return ""
            if target.signature.kind == "environment":
                return f"the machine could not build the rest ({target.signature.message[:200]})"
            done = Reduction(shop, Failing(whole, target, seen), f"failure-{len(known) + 1}")
            latest = _known_as(target, known) or done
            if latest is not done:  # the same bug in another place
                recurrences[latest] += 1
                done.locate()
                continue
        except OutOfTime:
            return "the budget ran out"
        known.append(done)
        yield done
    return f"stopped looking after {MOST_ROUNDS} rounds"
