"""report.md, in the layout of NVIDIA's forum and GitHub templates."""

import re
import shlex
from collections.abc import Mapping

from oracles.oracle import Recipe
from oracles.profile import shape_text
from reducer.graph import walk
from reducer.report.escape import code_block, code_span, prose
from reducer.report.summary import Summary

FILES = {
    "model.onnx": "the reduced model",
    "model.onnxtxt": "the same as text",
    "repro.py": "builds it, with the profile and flags",
    "build.log": "the verbose log of that build",
    "graph.svg": "a picture of the graph",
    "passing.onnx": "the nearest model that builds",
    "calibration.cache": "the INT8 scales",
    "profile.json": "the profile, for the program",
    "report.md": "this report",
}


def _title(summary: Summary) -> str:
    failure = summary.signature
    quoted = re.search(r'"(.+)"', failure.expression)
    telling = failure.kind != "crash" and len(failure.detail) > 12
    gist = quoted[1] if quoted else failure.detail if telling else failure.message.removeprefix(f"{failure.location}: ")
    gist = gist if len(gist) <= 90 else gist[:87].rsplit(" ", 1)[0] + "..."
    kinds = list(
        dict.fromkeys(
            n.op_type for n in walk.all_nodes(summary.case.model) if n.op_type not in ("Constant", "Identity")
        )
    )
    where = f" with {', '.join(kinds)}" if 0 < len(kinds) <= 4 else ""
    return f"{code_span(gist)}{prose(where)} on {prose(summary.builder.split(' (')[0])}"


def _description(summary: Summary) -> list[str]:
    failure, case = summary.signature, summary.case
    stage = f" in the {failure.stage} stage" if failure.stage else ""
    parts = [
        f"This {case.nodes}-node model fails{stage} with:",
        code_block("\n".join(filter(None, [failure.cause, failure.message]))),
        f"Kind: {failure.kind}. "
        + f"Source: {code_span(failure.location)}. " * bool(failure.file)
        + f"Signature: `{failure.id}`.",
    ]
    if summary.rate:
        parts.append(f"The failure is intermittent: it showed in {summary.rate[0]} of {summary.rate[1]} builds.")
    if summary.text:
        parts.append(code_block(summary.text))
    spans = {**case.shapes, **summary.shape_values}
    if spans:
        rows = [
            f"- {code_span(name)}{' (values)' * (name not in case.shapes)}: {' / '.join(map(shape_text, span))}"
            for name, span in spans.items()
        ]
        parts += ["Profile (min / opt / max):", "\n".join(rows)]
    if summary.needs:
        parts += [
            "What the failure needs, each line shown by one build:",
            "\n".join(f"- It {prose(line)}." for line in summary.needs),
        ]
    parts += [
        "Checks of the model:",
        "\n".join(f"- {tool}: {prose(said)}" for tool, said in summary.checks.items()),
    ]
    if summary.releases:
        rows = [
            f"| {prose(row['builder'])} | {prose(row['outcome'].replace('`', chr(39)))} |" for row in summary.releases
        ]
        parts.append("\n".join(["| Release | Outcome |", "|---|---|", *rows]))
    if summary.others:
        rows = [f"- {code_span(other['public'])}" for other in summary.others]
        parts += ["Other failures met in variants of the model:", "\n".join(rows)]
    return parts


def render(summary: Summary, environment: Mapping[str, str], recipe: Recipe, files: list[str]) -> str:
    fields = {"TensorRT Version": summary.builder, **environment}
    steps = []
    if recipe.script:
        own = ", ".join(map(code_span, [*recipe.command[: bool(recipe.program)], *recipe.needs]))
        steps += [
            f"Unpack `repro.zip`{f', put {own} beside it' if own else ''}, and run:",
            code_block("python repro.py", "sh"),
        ]
        steps.append(f"When it was run for this report, {prose(summary.repro)}.")
    if recipe.command:
        lead = "That runs:" if recipe.program else "The equivalent command, which was not itself run:"
        steps += [lead, code_block(shlex.join(recipe.command), "sh")]
    if summary.passing.get("command"):
        steps += [
            "For comparison, the settings with which `passing.onnx` built:",
            code_block(summary.passing["command"], "sh"),
        ]
    provenance = f"The model was reduced automatically from one of {summary.original_nodes:,} nodes."
    if summary.kept:
        provenance += " Names and weights are synthetic, except:\n\n" + "\n".join(
            f"- {prose(line)}" for line in summary.kept
        )
    else:
        provenance += " All names and weights are synthetic."
    parts = [
        f"# {_title(summary)}",
        "## Description",
        *_description(summary),
        "## Environment",
        "\n".join(f"- **{name}**: {prose(value)}" for name, value in fields.items()),
        "## Relevant Files",
        "In `repro.zip`:",
        "\n".join(
            f"- `{name}`: {FILES[name]}" + prose(f" ({summary.passing['edit']})" if name == "passing.onnx" else "")
            for name in files
        ),
        provenance,
        "## Steps To Reproduce",
        *(steps or ["Build `model.onnx` as described above."]),
    ]
    return "\n\n".join(parts) + "\n"
