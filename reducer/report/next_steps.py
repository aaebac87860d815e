"""What the user should do now. It opens the closing summary."""

from pathlib import Path

from reducer.report.data import Report
from reducer.report.fix import Fix

OFFER = "Add --fix to the same command to look for an equivalent model that builds. The builds so far are reused."
OFFER_TO_CURE = "Add --fix to the same command to look for a model that is right. The runs so far are reused."
MEND = {"model": "Mend the model, as `Blame` says below.", "profile": "Mend the profile, as `Blame` says below."}


def next_steps(report: Report, place: Path) -> list[str]:
    """The most useful first. `place` is the output folder."""
    if report.interrupted and not (report.fix and report.fix.is_way_out):
        return ["Run the same command again to resume."]
    blame, steps = report.explanation.blame.on, []
    if report.fix:
        steps += _after_fixing(report.fix, place)
    if blame in MEND:
        steps.append(MEND[blame])
    steps += [
        f"Use {one.builder}, which builds your model." for one in report.explanation.releases if one.builds_original
    ]
    if report.compared and report.compared.cure and not report.fix:
        steps.append(f"Build it {report.compared.cure}, which made it right.")
    if report.compared and report.compared.by_rounding and not (report.compared.cure or report.fix):
        steps.append("Judge it by your task's own measure, or with a wider --rtol and --atol: this is rounding.")
    if blame == "builder" and not report.no_zip:
        steps.append(f"Post {place / 'report.md'}, and attach {place / 'repro.zip'}.")
    if report.no_zip and report.reason:
        steps.append("Run it again with more time, for a model that is safe to share. The builds so far are reused.")
    if not report.fix and blame not in MEND:
        steps.append(OFFER_TO_CURE if report.compared else OFFER)
    return steps


def _after_fixing(fix: Fix, place: Path) -> list[str]:
    if fix.found:
        settings = " with the settings under `Fixed` below" if fix.flags or fix.profile else ""
        return [f"Build {place / fix.model} in place of your model{settings}."]
    steps = [f"Try it {way.how}." for way in fix.other_ways if way.kind != "release"][:1]
    if fix.split and fix.split.is_checked:
        steps.append(f"Time {place / fix.split.folder / 'run.py'}, which runs your model in parts.")
    if fix.stopped:
        steps.append(f"The search for a fix stopped early ({fix.stopped}). The same command resumes it.")
    elif not steps and fix.model:
        steps.append(f"Test {place / fix.model} yourself before you use it: see below for why it is not called a fix.")
    return steps or ["Change the nodes under `Still blocks` below, and judge the new model with `reduce check`."]
