"""The files around a confirmed result, and the zip of those that may be shared."""

import io
import json
import shlex
import zipfile
from collections.abc import Mapping
from dataclasses import replace

from oracles.backends.backend import Recipe
from oracles.logs.signature import Signature
from oracles.sample import INPUTS_FILE
from reducer.report import error_plot, post
from reducer.report.comparison import PLOT_FILE
from reducer.report.data import Report, Repro
from reducer.report.escape import printable
from reducer.report.wording import model_text


def with_heading(recipe: Recipe, failure: Signature, builder: str) -> Recipe:
    """Its script opens with what the reader should expect."""
    if not recipe.script:
        return recipe
    lines = [f"Expected: {failure.message}", f"Seen with: {builder}"]
    if recipe.command:
        lines.append(f"As a command: {shlex.join(recipe.command)}")
    comment = "".join(f"# {printable(line).encode('ascii', 'backslashreplace').decode()}\n" for line in lines)
    purpose = '"""Reproduces the failure of model.onnx, which must be beside this file."""'
    return replace(recipe, script=f"{purpose}\n\n{comment}\n{recipe.script}")


def private_files(report: Report) -> dict[str, bytes]:
    examples = {other.example: other.model for other in report.explanation.others if other.example}
    files = {"names.json": json.dumps(report.origins, indent=1).encode(), **examples}
    if report.case.sample:
        files[INPUTS_FILE] = report.case.sample.npz
    if report.compared and (plot := error_plot.draw(report.compared, report.original_nodes)):
        files[PLOT_FILE] = plot.encode(errors="replace")
    return files


def shared_files(report: Report, repro: Repro) -> dict[str, bytes]:
    texts = {
        "model.onnxtxt": model_text(report.model),
        "repro.py": repro.recipe.script,
        **repro.recipe.files,
        "build.log": repro.log,
        "graph.svg": report.explanation.picture,
    }
    files = {"model.onnx": report.model} | {name: text.encode(errors="replace") for name, text in texts.items() if text}
    if report.case.sample:
        files |= {INPUTS_FILE: report.case.sample.npz, **repro.recipe.data}
    if (passing := report.explanation.passing) and passing.model:
        files["passing.onnx"] = passing.model
    files["report.md"] = post.render(report, repro, [*files, "report.md"]).encode(errors="replace")
    return files


def zipped(files: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)  # no time of day, no owner
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()
