"""Do what the report's reader will: run repro.py, and get the verbose log."""

from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace

from oracles.backends.backend import Recipe
from oracles.logs.signature import Signature
from oracles.request import Request
from oracles.targets.verdict import Verdict
from reducer.report.bundle import with_heading
from reducer.report.data import Repro
from reducer.report.privacy import Scrubber
from reducer.runner.runner import Runner
from reducer.stages.confirm import Confirmed
from reducer.stages.failing import Failing
from reducer.stages.minimize import Minimized
from reducer.stages.policy import shows_in_script


def start_rehearsal(
    confirmed: Confirmed, minimized: Minimized, runner: Runner, scrub: Scrubber, beside: Executor
) -> Future[Repro]:
    """The script is written in this thread, since Python 3.11 cannot parse source in two at once."""
    public = scrub.signature(confirmed.failure)
    request = replace(confirmed.request, timeout=runner.limits.usual(confirmed.case.nodes))
    recipe = with_heading(scrub.recipe(runner.recipe(request)), public, runner.traits.name)
    return beside.submit(_rehearse, public, recipe, request, minimized, runner, scrub)


def _rehearse(
    public: Signature, recipe: Recipe, request: Request, minimized: Minimized, runner: Runner, scrub: Scrubber
) -> Repro:
    if not recipe.script:
        return Repro(public, recipe, runner.environment())
    with ThreadPoolExecutor(min(3, runner.traits.jobs)) as together:
        log = together.submit(_log, request, minimized, runner)
        environment = together.submit(runner.environment)
        script = together.submit(_run_script, recipe, request, minimized, runner)
    machine = {name: scrub(value) for name, value in environment.result().items()}
    shown, missed = script.result()
    return Repro(public, recipe, machine, scrub(log.result()), scrub(shown), missed, runner.traits.opaque)


def _log(request: Request, minimized: Minimized, runner: Runner) -> str:
    if minimized.target.signature.kind == "hang":  # what is printed before a hang comes early
        request = replace(request, timeout=runner.limits.taken_for_a_hang(minimized.case.nodes))
    for _ in range(minimized.policy.repeats):
        seen = runner.build(replace(request, verbose=True))
        if seen.status != 0:
            break
    return seen.output or "The builder printed nothing.\n"


def _run_script(recipe: Recipe, request: Request, minimized: Minimized, runner: Runner) -> tuple[str, bool]:
    """What it showed, and whether it missed the failure."""
    for _ in range(2 * minimized.policy.repeats - 1):
        seen = runner.rehearse(recipe, request)
        verdict, failure = minimized.target.judge(seen, minimized.case.names)
        if verdict is Verdict.WANTED:
            hang = f" (no end within {request.timeout:g} s)" if seen.timed_out else ""
            return f"it showed this failure{hang}", False
    return "it did NOT show this failure: " + (f"`{failure.message}`" if failure else "the model built"), True


def retry_with_script_check(failing: Failing, repro: Repro | None, runner: Runner) -> Failing | None:
    """A result that repro.py does not show is no repro, unless that does not show the original's failure either."""
    if repro is None or not repro.missed or failing.policy.rehearsing:
        return None
    if not shows_in_script(failing.case, failing.target, failing.policy, runner):
        return None
    return replace(failing, policy=replace(failing.policy, rehearsing=True))
