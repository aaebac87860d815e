"""report.md, in the layout of NVIDIA's forum and GitHub templates."""

import re
import shlex
from collections.abc import Sequence
from pathlib import PurePath

from oracles.logs.signature import Signature
from reducer.graph import walk
from reducer.report.data import Report, Repro
from reducer.report.fix_words import public_line
from reducer.report.templating import render_template
from reducer.report.wording import model_text, profile_rows

LONGEST_GIST = 90
MOST_OPERATORS = 4
WRONG_RESULTS = {"mismatch": "Wrong result", "non-finite": "NaN or Inf"}
FILES = {
    "model.onnx": "the reduced model",
    "inputs.npz": "the values on which it goes wrong",
    "expected.npz": "what onnxruntime makes of them, on the CPU and with no optimization",
    "timing.cache": "the tactics with which it goes wrong on this GPU",
    "inputs.json": "the same, for Polygraphy",
    "model.onnxtxt": "the same as text",
    "repro.py": "builds it, with the profile and flags",
    "build.log": "the verbose log of that build",
    "graph.svg": "a picture of the graph",
    "passing.onnx": "the nearest model that builds",
    "calibration.cache": "the INT8 scales",
    "profile.json": "the profile, for the program",
    "report.md": "this report",
}


def _gist(failure: Signature) -> str:
    """The most telling part of the message, for the title."""
    if failure.kind in WRONG_RESULTS:
        gist = WRONG_RESULTS[failure.kind]
    elif quoted := re.search(r'"(.+)"', failure.expression):
        gist = quoted[1]
    elif failure.kind != "crash" and len(failure.detail) > 12:
        gist = failure.detail
    else:
        gist = failure.message.removeprefix(f"{failure.location}: ")
    return gist if len(gist) <= LONGEST_GIST else gist[: LONGEST_GIST - 3].rsplit(" ", 1)[0] + "..."


def render(report: Report, repro: Repro, files: Sequence[str]) -> str:
    kinds = dict.fromkeys(node.op_type for node in walk.all_nodes(report.case.model))
    operators = [kind for kind in kinds if kind not in ("Constant", "Identity")]
    program = [PurePath(repro.recipe.program).name] if repro.recipe.program else []
    purposes = FILES | {"repro.py": "builds and runs it, and compares its outputs"} if report.compared else FILES
    return render_template(
        "post.md",
        report=report,
        repro=repro,
        gist=_gist(repro.signature),
        operators=operators if len(operators) <= MOST_OPERATORS else [],
        text=model_text(report.model),
        profile=profile_rows(report),
        files={name: purposes[name] for name in files},
        own_files=[*program, *repro.recipe.needs],
        workaround=public_line(report.fix) if report.fix else "",
        command=shlex.join(repro.recipe.command),
    )
