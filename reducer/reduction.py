"""Reduce one failure: search, confirm, report."""

import json
from dataclasses import replace

from oracles.errors import MachineError, NotReproduced
from oracles.logs.signature import Signature
from oracles.request import Request
from oracles.target import Verdict
from reducer.case import EMBEDDED_BYTES, Case
from reducer.graph.validate import Validator
from reducer.passes import LOCATE, POLISH, SHORT_NAMES, STRUCTURE
from reducer.passes.edits import Context
from reducer.report import privacy
from reducer.report.bundle import LARGEST_EXAMPLE, Bundle
from reducer.report.display import Progress
from reducer.report.releases import outcome_on
from reducer.report.summary import Summary
from reducer.reproduce import Failing
from reducer.session.limits import Limits
from reducer.session.session import Session
from reducer.session.trials import WHOLE_FILE, OutOfTime, machine_fault
from reducer.workshop import Workshop

RELIABILITY_SAMPLES = 6
WORTH_DOUBTING = 16  # nodes left after locating
NEARLY_DONE = 3  # nodes; polishing first then saves trying every removal twice
RESERVED_BUILDS = 12  # for replacing names and weights, confirming and reporting


class Reduction:
    def __init__(self, shop: Workshop, failing: Failing, subfolder: str = "") -> None:
        self.shop, self.failing, self.subfolder = shop, failing, subfolder
        settings, case, failure = shop.settings, failing.case, failing.target.signature
        self.summary = Summary(shop.oracle.name, shop.original.nodes, case, failure)
        self.written: list[str] = []
        self._external = False  # the saved model refers to the store
        self.anonymous: Case | None = None  # the case on which every pass that hides something has had its turn
        limits = Limits(settings.timeout, failure.kind == "hang")
        if not failing.seen.timed_out:
            limits.finished.append((case.nodes, failing.seen.seconds))
        context = Context(shop.prober, shop.trials.store, failure, settings.keep_io)
        validator = Validator(shop.prober, case)
        self.session = Session(case, failing.target, shop.trials, validator, context, limits, self._show, self._save)
        self.session.repeats = settings.repeat or 1
        opted_out = {"names": settings.keep_names, "weights": settings.keep_weights}
        self.polish = [entry for entry in POLISH if not opted_out.get(entry.hides)]

    def run(self) -> None:
        """However this ends, the best case and its report are on disk."""
        summary = self.summary
        self.shop.display.failure(summary.signature.message)
        self._save(self.session.best, summary.signature)
        try:
            reason = self._search()
            request, doubt = self._confirm()
            summary.reason = doubt or reason
            self._report(request)
        except KeyboardInterrupt:
            summary.reason, summary.interrupted = "interrupted", True
            if not summary.confirmed:
                self._save(self.session.best, summary.signature)
        except (MachineError, NotReproduced) as error:
            summary.reason = str(error)
            raise type(error)(
                f"{error}\nThe best model so far, unconfirmed and not safe to share, is in {self.shop.folder.path}"
            ) from None
        finally:
            self._write_report()

    def locate(self) -> None:
        """Only find the nodes at fault, and write nothing."""
        self.session.on_best = lambda *_: None
        self.session.search(LOCATE, repeat=False)
        self.session.search(STRUCTURE, repeat=True)

    def _search(self) -> str:
        """Why the result is not minimal; empty if it is."""
        session, trials, budget = self.session, self.shop.trials, self.shop.settings.budget
        end = budget and self.shop.started + budget
        if budget and end:
            trials.deadline = end - min(
                budget / 2, max(budget / 10, RESERVED_BUILDS * min(self.failing.seen.seconds, budget) + 1)
            )
        try:
            self._minimise()
        except OutOfTime:
            trials.deadline = end
            self._anonymise()
            return f"the budget of {budget:g} s ran out"
        finally:
            trials.deadline = None
        self.anonymous = session.best
        if (obstacle := session.findings.obstacle()) and self.shop.oracle.opaque and not self.shop.settings.keep_io:
            return (
                f"nearly every model with other inputs or outputs gave `{obstacle}`; "
                "if your program hard-codes them, add --keep-io"
            )
        if session.findings.mishaps:
            return f"some edits could not be made: {session.findings.mishaps[0]}"
        if unresolved := session.findings.unresolved:
            return f"{len(unresolved)} edits ran out of time or memory; a larger --timeout or --max-memory may help"
        return ""

    def _minimise(self) -> None:
        session = self.session
        if self.failing.intermittent:
            session.measure_rate()
        if session.target.signature.cut and not self.shop.settings.keep_names:
            session.search([SHORT_NAMES], repeat=False)
            session.context = replace(session.context, failure=self.summary.signature)
        while True:
            session.search(LOCATE, repeat=False)
            if not session.still_hangs() or (
                session.best.nodes > WORTH_DOUBTING and not session.fails_reliably(RELIABILITY_SAMPLES)
            ):
                continue
            everything = [*self.polish, *STRUCTURE]
            if session.best.nodes > NEARLY_DONE:
                session.search(STRUCTURE, repeat=True)
            else:  # names go last, so that they are numbered for the nodes that stay
                everything.sort(key=lambda entry: entry.hides == "names")
            session.search(everything, repeat=True)
            if session.still_hangs() and session.fails_reliably(RELIABILITY_SAMPLES):
                return

    def _anonymise(self) -> None:
        hiding = sorted((entry for entry in self.polish if entry.hides), key=lambda entry: entry.hides == "weights")
        try:
            self.session.search(hiding, repeat=False)
            self.anonymous = self.session.best
        except OutOfTime:
            pass

    def _confirm(self) -> tuple[Request, str]:
        """Build the saved file in a fresh process. Failing that, go back until a case can be confirmed."""
        session, summary, history = self.session, self.summary, self.session.history
        back = [1 << step for step in range(len(history).bit_length()) if 1 << step < len(history)] + [len(history)]
        for distance in back:
            case = history[-distance]
            if distance < len(history) and not session.validator.accepts(case, history[0], thorough=True):
                continue
            self._show("confirming")
            request = self._saved_request(case, summary.signature)
            for attempt in range(1 if session.limits.hang else 2 * session.repeats + 1):
                seen = self.shop.trials.build(request, fresh=True)
                if fault := machine_fault(seen, self.shop.oracle):
                    raise MachineError(f"the machine keeps failing: {fault}")
                verdict, failure = session.target.judge(seen, case.names)
                if verdict is Verdict.SAME and failure:
                    summary.signature, summary.confirmed, summary.rate = failure, True, session.rate
                    summary.shape_inputs = frozenset(seen.notes.get("shape_inputs", case.shape_inputs))
                    doubt = "a smaller case could not be confirmed" if distance > 1 else ""
                    if attempt and session.repeats == 1:
                        doubt = "the failure proved intermittent only at the end; run again with --repeat 10"
                    return replace(request, shape_inputs=summary.shape_inputs), doubt
        limit = f" within {session.limits.strict:g} s, so it is only slow" if session.limits.hang else ""
        raise NotReproduced(
            f"the failure could not be confirmed: even the original ended otherwise in a fresh process{limit}"
        )

    def _saved_request(self, case: Case, failure: Signature) -> Request:
        trials = self.shop.trials
        self._save(case, failure, max(LARGEST_EXAMPLE, trials.embed_up_to), is_step=case is not self.summary.case)
        request = trials.request(case, self.session.limits.strict or self.session.limits.usual(case.nodes))
        if self._external:  # the same model, but with the store's own paths
            return request
        saved = (self.shop.folder.path / self.subfolder / "model.onnx").read_bytes()
        return replace(request, model=saved, weights=replace(request.weights, files=()))

    def _report(self, request: Request) -> None:
        shop, summary, settings = self.shop, self.summary, self.shop.settings
        self._show("writing the report")
        scrub = privacy.Scrubber(shop.private_paths, shop.original.names, summary.case.names)
        summary.releases = [outcome_on(oracle, request, summary.signature, scrub) for oracle in shop.releases]
        if summary.releases:
            summary.releases.insert(0, {"builder": shop.oracle.name, "outcome": "this failure"})
        shareable = self.anonymous is summary.case
        if shareable:
            summary.kept = privacy.kept(summary.case, settings.keep_names, settings.keep_weights, settings.keep_io)
        Bundle(self.session, summary, request, scrub, self._write).assemble(shareable)

    def _show(self, step: str) -> None:
        self.shop.display.progress(Progress(step, self.session.best.nodes, self.shop.trials.builds, self.shop.seconds))

    def _save(self, case: Case, failure: Signature, embed_up_to: int = EMBEDDED_BYTES, is_step: bool = True) -> None:
        shop, summary = self.shop, self.summary
        # ONNX allows no path that leads upwards, so a further failure's model holds its weights.
        data, weights = shop.trials.store.serialize(
            case.model, WHOLE_FILE if self.subfolder else embed_up_to, f"{shop.store_name}/"
        )
        self._external = bool(weights.files)
        shop.weights_in_use |= self._external
        self._write("model.onnx", data)
        if not self.subfolder:
            shop.weights_in_use = self._external
        summary.case, summary.signature, summary.size, summary.shape_inputs = (
            case,
            failure,
            len(data),
            case.shape_inputs,
        )
        if is_step:
            summary.progress.append(
                {"seconds": round(shop.seconds, 3), "builds": shop.trials.builds, "nodes": case.nodes}
            )
        self._write_report()

    def _write_report(self) -> None:
        self.summary.builds, self.summary.seconds = self.shop.trials.builds, self.shop.seconds
        self._write("report.json", json.dumps(self.summary.to_json(), indent=1).encode())

    def _write(self, name: str, data: bytes) -> None:
        self.shop.folder.write(f"{self.subfolder}/{name}" if self.subfolder else name, data)
        if name not in self.written:
            self.written.append(name)
