"""Write a run's results. An earlier run's finished result stays until this one has a result to put in its place."""

import contextlib
import json
import tempfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from reducer.graph.case import EMBEDDED_BYTES, Case
from reducer.graph.weights import Store
from reducer.output.folder import JOURNAL, UNFINISHED, WEIGHTS, Folder
from reducer.report import bundle
from reducer.report.as_json import as_json
from reducer.report.comparison import inputs_file
from reducer.report.data import Report
from reducer.report.display import Display
from reducer.runner.journal import Journal
from reducer.runner.runner import WHOLE_FILE


class Output:
    def __init__(self, path: Path | None, inputs: Collection[Path], digest: str, compares: bool = False) -> None:
        """Without a path, a temporary folder that lasts as long as `temporary`. `digest` is that of the model."""
        self.temporary = None if path else tempfile.TemporaryDirectory(prefix="reduce-", ignore_cleanup_errors=True)
        self.folder = Folder(path or Path(self.temporary.name if self.temporary else ""), inputs, compares)
        self.inputs = tuple(path.absolute() for path in inputs)
        self.path, self.journal_path = self.folder.path, self.folder.path / JOURNAL
        self._store_name = f"{WEIGHTS}/{digest[:12]}"
        self.store = Store(self.path / self._store_name)
        self._earlier = [name for name in self.folder.files if name not in self.folder.inherited]  # another run's
        self._needing_weights: set[str] = set()  # our models that refer to the store

    def adopt_weights(self, model: ModelProto, source: Path) -> None:
        self.folder.claim(self._store_name)
        self.store.adopt(model, source)

    def begin(self, journal: Journal, display: Display) -> None:
        """Call once there is something to reduce."""
        if journal.resumed:
            display.note("resuming from the journal")
        journal.begin(self.folder.write)
        if not self._holds_a_result():
            self._remove_earlier()

    def checkpoint(self, report: Report, subfolder: str = "") -> Report:
        """Save a case that is not confirmed."""
        model_file, report_file = UNFINISHED[:2] if self._earlier else ("model.onnx", "report.json")
        size = self._write_model(_inside(subfolder, model_file), report.case)
        if report.case.sample:
            self.folder.write(_inside(subfolder, inputs_file(model_file)), report.case.sample.npz)
        report = replace(report, size=size, model_file=model_file)
        self._write_json(_inside(subfolder, report_file), report)
        return report

    def publish(self, report: Report, subfolder: str = "") -> Report:
        """Save a confirmed result with all its files."""
        files = {"model.onnx": report.model} if report.model else {}
        files |= bundle.private_files(report)
        if report.repro:
            shared = bundle.shared_files(report, report.repro)
            files |= {**shared, "repro.zip": bundle.zipped(shared)}
            report = replace(report, zipped=tuple(shared))
        self._remove_earlier()
        for name, data in files.items():
            self.folder.write(_inside(subfolder, name), data)
        model_file = _inside(subfolder, "model.onnx")
        self._needing_weights.discard(model_file)
        size = len(report.model) or self._write_model(model_file, report.case)
        return self.amend(replace(report, size=size, model_file="model.onnx"), subfolder)

    def amend(self, report: Report, subfolder: str = "") -> Report:
        """Write report.json again."""
        self._write_json(_inside(subfolder, "report.json"), report)
        return report

    def files(self, subfolder: str = "") -> tuple[str, ...]:
        """What belongs to this run's result, or to that in a subfolder, by its names there."""
        unwanted = {JOURNAL, *self._earlier, *([] if self._needing_weights else [self._store_name])} - set(UNFINISHED)
        if self._needing_weights:
            unwanted.discard(self._store_name)
        prefix = _inside(subfolder, "")
        ours = [name for name in self.folder.files if name not in unwanted and name not in self.folder.inherited]
        return tuple(name.removeprefix(prefix) for name in ours if name.startswith(prefix))

    @property
    def inherited(self) -> tuple[str, ...]:
        """The folders in which an earlier run's fix or split still is."""
        return tuple(dict.fromkeys(name.partition("/")[0] for name in self.folder.inherited))

    def close(self) -> None:
        try:
            if not self._needing_weights and self._store_name not in self._earlier:
                self.folder.remove([self._store_name])
        finally:
            self.folder.close()

    def _holds_a_result(self) -> bool:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            return "report.json" in self._earlier and json.loads((self.path / "report.json").read_bytes())["confirmed"]
        return False

    def _remove_earlier(self) -> None:
        if self._earlier:
            self.folder.remove({*self._earlier, *UNFINISHED} - {JOURNAL, self._store_name})
            self._needing_weights -= set(UNFINISHED)
            self._earlier = []

    def _write_model(self, name: str, case: Case) -> int:
        # ONNX allows no path that leads upwards, so a model in a subfolder holds its weights.
        embed_up_to = WHOLE_FILE if "/" in name else EMBEDDED_BYTES
        data, weights = self.store.serialize(case.model, embed_up_to, f"{self._store_name}/")
        if weights.files:
            self._needing_weights.add(name)
        self.folder.write(name, data)
        if not weights.files:
            self._needing_weights.discard(name)
        return len(data)

    def _write_json(self, name: str, report: Report) -> None:
        self.folder.write(name, json.dumps(as_json(report), indent=1).encode())


def _inside(subfolder: str, name: str) -> str:
    return f"{subfolder}/{name}" if subfolder else name
