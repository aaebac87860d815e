"""What a reduction and a check hand back."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx

from oracles.logs.signature import Signature
from reducer.output.folder import Folder
from reducer.output.writer import Output
from reducer.report.as_json import as_json
from reducer.report.check import CheckReport
from reducer.report.data import Report
from reducer.report.notebook import summary_html
from reducer.report.templating import render_template

if TYPE_CHECKING:
    import onnx_graphsurgeon


@dataclass(frozen=True, repr=False)
class Result:
    """The smallest model found, and the folder with its report."""

    folder: Path
    _report: Report
    _files: tuple[str, ...]
    others: tuple["Result", ...] = ()  # with `all_failures`, one for each further failure
    _keep_alive: Any = field(default=None, compare=False)  # a temporary folder
    _inputs: tuple[Path, ...] = ()  # the user's files, from which it was made
    _inherited: tuple[str, ...] = ()  # as in an Output

    @cached_property
    def model(self) -> onnx.ModelProto:
        return onnx.load(self.folder / self._report.model_file)

    @cached_property
    def fixed(self) -> onnx.ModelProto | None:
        """With `fix`: the whole model, rewritten so that it builds. None if no workaround was found."""
        fix = self._report.fix
        return onnx.load(self.folder / fix.model) if fix and fix.found else None

    @property
    def split(self) -> Path | None:
        """With `fix`: the folder of the model in parts, with its run.py. None unless one passed the check."""
        split = self._report.fix and self._report.fix.split
        return self.folder / split.folder if split and split.is_checked else None

    @property
    def graph(self) -> "onnx_graphsurgeon.Graph":
        import onnx_graphsurgeon

        return onnx_graphsurgeon.import_onnx(self.model)

    @property
    def signature(self) -> Signature:
        return self._report.signature

    @property
    def status(self) -> str:
        """`minimal`, or `stopped` with the reason in `report["reason"]`."""
        return self._report.status

    @property
    def interrupted(self) -> bool:
        return self._report.interrupted

    @property
    def report(self) -> dict[str, Any]:
        """The content of report.json."""
        return as_json(self._report)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Copy the result's files to a folder, and return that folder. A fix that is there stays, unless it has one."""
        if Path(folder).resolve() == self.folder.resolve():
            return self.folder
        target = Folder(Path(folder), [*self._inputs, *(self.folder / name for name in self._files)])
        try:
            target.copy_in(self.folder, self._files)
        finally:
            target.close()
        return target.path

    def __repr__(self) -> str:
        return f"<Result: {self._report.headline}>"

    def _repr_html_(self) -> str:
        return "".join(summary_html(part._report) for part in (self, *self.others))


@dataclass(frozen=True, repr=False)
class Checked:
    """The verdict of `check`. It is true if the model passed."""

    _report: CheckReport

    @property
    def passed(self) -> bool:
        """Whether the model builds, and computes the same as the original."""
        return self._report.passed

    @property
    def report(self) -> dict[str, Any]:
        """What `reduce check --json` prints."""
        return self._report.to_json()

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<Checked: {self._report.headline[1]}>"

    def _repr_html_(self) -> str:
        return render_template("check.html", report=self._report)


def result_of(output: Output, report: Report, others: Sequence[Report]) -> Result:
    further, lasting = [], (output.temporary, output.inputs)
    for number, other in enumerate(others, 2):
        subfolder = f"failure-{number}"
        further.append(Result(output.path / subfolder, other, output.files(subfolder), (), *lasting))
    return Result(output.path, report, output.files(), tuple(further), *lasting, output.inherited)
