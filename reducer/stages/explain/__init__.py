"""What can be said of a confirmed result: whether it is sound, what the failure needs, and how else it fares."""

import shlex
from dataclasses import replace

from oracles.profile import profiles_as_json
from oracles.request import Request
from reducer.graph.case import SHAREABLE_BYTES
from reducer.graph.facts import facts_of
from reducer.graph.validate import Validator
from reducer.passes.sizes import Shrink
from reducer.report import picture
from reducer.report.data import Explanation, OtherFailure, Passing
from reducer.report.privacy import Scrubber, reveals_no_more
from reducer.runner.runner import Runner
from reducer.stages.confirm import Confirmed
from reducer.stages.explain.blame import blame
from reducer.stages.explain.checks import checks
from reducer.stages.explain.edited import Edited
from reducer.stages.explain.experiments import Experiments, can_experiment
from reducer.stages.explain.needs import in_users_names, nearest_passing, needs
from reducer.stages.minimize import Minimized


def explain(confirmed: Confirmed, minimized: Minimized, runner: Runner, scrub: Scrubber) -> Explanation:
    case, validator = confirmed.case, Validator(runner.reference, minimized.history[0])
    cures = _cures(confirmed, minimized, validator, runner) if confirmed.anonymous else []
    facts = facts_of(case, runner.reference, deep=True) if confirmed.anonymous else None
    found = minimized.misread or blame(case, confirmed.failure, validator, runner.traits)
    lines = [f"{'is right' if case.sample else 'builds'} {label}" for label in needs(cures)]
    return Explanation(
        blame=replace(found, public=scrub(found.public or found.why)),
        checks={tool: scrub(said) for tool, said in checks(case, validator).items()},
        needs=tuple(in_users_names(line, case) for line in lines),
        public_needs=tuple(lines),
        # The nearest model that is right would need inputs of its own.
        passing=None if case.sample else _passing(nearest_passing(cures, case), runner, scrub),
        others=tuple(_other_failures(minimized, runner, scrub)),
        picture=picture.draw(case, facts, confirmed.request.builder_profiles[0].values) if facts else "",
    )


def _cures(confirmed: Confirmed, minimized: Minimized, validator: Validator, runner: Runner) -> list[Edited]:
    """Single edits of the result after which a whole build succeeded."""
    case = confirmed.case
    known = []
    for proposal in minimized.cures:
        if proposal.single and proposal.parent.digest == case.digest and validator.accepts(proposal.case, case):
            target, label, subject = proposal.single
            shrink = target if isinstance(target, Shrink) else None
            known.append(Edited(label, proposal.case, proposal.kind.name, proposal.kind.insight, subject, shrink))
    if not can_experiment(minimized):
        return known
    return Experiments(minimized, validator, runner).cures(confirmed.failure, known)


def _settings(request: Request) -> dict[str, object]:
    return {**profiles_as_json(request.builder_profiles), "flags": list(map(str, request.flags))}


def _self_contained(request: Request) -> bytes:
    return b"" if request.weights.files else request.model


def _passing(cure: Edited | None, runner: Runner, scrub: Scrubber) -> Passing | None:
    if cure is None:
        return None
    request = cure.case.request(runner.store, SHAREABLE_BYTES)
    words = [word.replace("model.onnx", "passing.onnx") for word in scrub.recipe(runner.recipe(request)).command]
    return Passing(cure.label, shlex.join(words), _settings(request), _self_contained(request))


def _other_failures(minimized: Minimized, runner: Runner, scrub: Scrubber) -> list[OtherFailure]:
    found = []
    for failure, case in minimized.others:
        request = case.request(runner.store, SHAREABLE_BYTES)
        # A message is shared only if it was printed of a model that had nothing more of the user's.
        gist = " ".join(filter(None, [failure.kind, failure.location, failure.expression]))
        public = gist if not reveals_no_more(case, minimized.case) else failure.message[:200]
        found.append(OtherFailure(failure, scrub(public), _settings(request), _self_contained(request)))
    return found
