"""The files around a confirmed result, and the zip of those that may be shared."""

import io
import json
import shlex
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import onnx

from oracles.logs.signature import Signature
from oracles.oracle import Recipe
from oracles.request import POINTS, Request, ranges_as_json
from oracles.runtime import COSTLY
from oracles.target import Verdict
from oracles.tensorrt.oracle import CONTROL
from reducer.case import Case
from reducer.graph import names, walk
from reducer.graph.validate import check
from reducer.report import needs, picture, post
from reducer.report.escape import printable
from reducer.report.privacy import Scrubber
from reducer.report.summary import Summary
from reducer.session.session import Session

SHORT_TEXT = 6000  # characters
LARGEST_EXAMPLE = 1 << 26  # bytes of weights
Write = Callable[[str, bytes], None]


def model_text(data: bytes) -> str:
    """Empty when it would be long, or cannot be printed."""
    try:
        text = onnx.printer.to_text(onnx.load_from_string(data)) if len(data) < 4 * SHORT_TEXT else ""
    except (UnicodeError, RuntimeError):
        return ""
    return "\n".join(line.rstrip() for line in text.splitlines()) + "\n" if 0 < len(text) <= SHORT_TEXT else ""


def _unrelated(case: Case) -> Case:
    """A trivial model with another operator, and the flags that name no part of a model."""
    operator = "Neg" if any(node.op_type == "Relu" for node in case.model.graph.node) else "Relu"
    return Case(
        onnx.parser.parse_model(CONTROL.replace("Relu", operator)), flags=tuple(f for f in case.flags if not f.binds)
    )


def _checks(session: Session, case: Case) -> dict[str, str]:
    complaint = case.remember(check)[1]
    errors = session.validator.errors(case, POINTS[:1]) | session.validator.errors(case, POINTS[1:], thorough=True)
    if walk.plugin_nodes(case.model):
        runs = "could not be checked, because the model has plugin nodes"
    elif errors:
        point, error = next(iter(errors.items()))
        why = error if error == COSTLY else f"it does not run the original either, and says `{error[:240]}`"
        ran = [other for other in POINTS if other not in errors]
        runs = (
            f"runs it at the {' and '.join(ran)} shapes, but " * bool(ran)
            + f"could not check {point if ran else 'it'}: {why}"
        )
    else:
        runs = "runs it" + " at the min, opt and max shapes" * bool(case.shapes)
    valid = f"rejects it, as it does the original: `{complaint[:240]}`" if complaint else "valid (full check)"
    checks = {"onnx.checker": valid, "onnxruntime": runs}
    unexplained = case.nodes <= 1 and not session.findings.cures and not session.context.keep_io
    if unexplained and session.fails_alike(_unrelated(case)):
        checks["an unrelated model"] = "fails in the same way, so look at the command, the flags and the installation"
    return checks


def _headed(recipe: Recipe, summary: Summary) -> str:
    lines = [f"Expected: {summary.signature.message}", f"Seen with: {summary.builder}"]
    lines += [f"As a command: {shlex.join(recipe.command)}"] if recipe.command else []
    comment = "".join(f"# {printable(line).encode('ascii', 'backslashreplace').decode()}\n" for line in lines)
    return f'"""Reproduces the failure of model.onnx, which must be beside this file."""\n\n{comment}\n{recipe.script}'


class Bundle:
    def __init__(self, session: Session, summary: Summary, request: Request, scrub: Scrubber, write: Write) -> None:
        self.session, self.summary, self.request, self.scrub, self.write = (
            session,
            summary,
            request,
            scrub,
            write,
        )
        self.oracle = session.trials.oracle

    def assemble(self, shareable: bool) -> None:
        """Write every file; with `shareable`, the post and the zip too."""
        summary, session, case = self.summary, self.session, self.summary.case
        summary.checks = {tool: self.scrub(said) for tool, said in _checks(session, case).items()}
        summary.text = model_text(self.request.model)
        summary.origins = {
            node.name or node.op_type: case.origin(node) or "(added by the reduction)"
            for node in walk.all_nodes(case.model)
            if node.op_type != "Constant"
        }
        self.write("names.json", json.dumps(summary.origins, indent=1).encode())
        self._keep_other_failures()
        if not shareable:
            return
        if self.request.weights.files or len(self.request.model) > LARGEST_EXAMPLE:
            summary.no_zip = "the model still has over 64 MiB of weights, which may be real, so it is not safe to share"
            return
        summary.picture = picture.draw(case, session.context.facts(case, deep=True))
        recipe = self.oracle.recipe(self.request)
        recipe = replace(
            recipe,
            script=recipe.script and _headed(recipe, replace(summary, signature=self._public_signature())),
        )
        log, summary.repro = self._run_recipe(recipe)
        texts = {
            "model.onnxtxt": summary.text,
            "repro.py": recipe.script,
            **recipe.files,
            "build.log": log,
            "graph.svg": summary.picture,
        }
        files = {"model.onnx": self.request.model} | {
            name: text.encode(errors="replace") for name, text in texts.items() if text
        }
        files |= self._explain()

        public = replace(summary, signature=self._public_signature())
        files["report.md"] = post.render(public, self.oracle.environment(), recipe, [*files, "report.md"]).encode(
            errors="replace"
        )
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, data in files.items():
                entry = zipfile.ZipInfo(name)  # no time of day, no owner
                entry.external_attr = 0o644 << 16
                archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
                self.write(name, data)
        self.write("repro.zip", packed.getvalue())
        summary.zipped, summary.no_zip = list(files), ""

    def _public_signature(self) -> Signature:
        failure = self.summary.signature
        return replace(
            failure,
            message=self.scrub(failure.message),
            detail=self.scrub(failure.detail),
            cause=self.scrub(failure.cause),
        )

    def _run_recipe(self, recipe: Recipe) -> tuple[str, str]:
        """The verbose log, and what repro.py showed."""
        if not recipe.script:
            return "", ""
        if self.oracle.jobs == 1:
            return self._log(), self._rehearse(recipe)
        with ThreadPoolExecutor(1) as meanwhile:
            log = meanwhile.submit(self._log)
            shown = self._rehearse(recipe)
            return log.result(), shown

    def _log(self) -> str:
        limit = self.session.limits.usual(self.summary.case.nodes)
        for _ in range(self.session.repeats):
            seen = self.session.trials.build(replace(self.request, verbose=True, timeout=limit))
            if seen.status != 0:
                break
        return self.scrub(seen.output) or "The builder printed nothing.\n"

    def _rehearse(self, recipe: Recipe) -> str:
        session = self.session
        limit = session.limits.timeout or session.limits.usual(self.summary.case.nodes)
        for _ in range(2 * session.repeats - 1):
            seen = self.oracle.rehearse(recipe, replace(self.request, timeout=limit))
            if seen is None:
                return ""
            verdict, failure = session.target.judge(seen, self.summary.case.names)
            if verdict is Verdict.SAME:
                return "it showed this failure" + f" (no end within {limit:g} s)" * session.limits.hang
        return "it did NOT show this failure: " + (f"`{self.scrub(failure.message)}`" if failure else "the model built")

    def _explain(self) -> dict[str, bytes]:
        cures, case = self.session.findings.cures, self.summary.case
        cures = [
            step
            for step in cures
            if step.parent.digest == case.digest and self.session.validator.accepts(step.case, case)
        ]
        self.summary.needs = needs.needs(cures)
        if (step := needs.nearest_passing(cures, case)) is None:
            return {}
        request = step.case.request(self.session.trials.store, LARGEST_EXAMPLE)
        words = [word.replace("model.onnx", "passing.onnx") for word in self.oracle.recipe(request).command]
        self.summary.passing = {"edit": step.label, "command": shlex.join(words), **_settings(request)}
        return {} if request.weights.files else {"passing.onnx": request.model}

    def _keep_other_failures(self) -> None:
        for failure, case in self.session.findings.others.values():
            request = case.request(self.session.trials.store, LARGEST_EXAMPLE)
            # A message is shared only if it was printed of a model that had no names of the user's.
            anonymous = not names.private_names(case.model)
            gist = " ".join(filter(None, [failure.kind, failure.location, failure.expression]))
            entry = {
                **failure.to_json(),
                "public": self.scrub(failure.message[:200] if anonymous else gist),
                **_settings(request),
            }
            if not request.weights.files:
                entry["example"] = f"other-failures/{failure.id}.onnx"
                self.write(entry["example"], request.model)
            self.summary.others.append(entry)


def _settings(request: Request) -> dict[str, object]:
    return {
        "shapes": ranges_as_json(request.shapes),
        "shape_values": ranges_as_json(request.shape_values),
        "flags": list(map(str, request.flags)),
    }
