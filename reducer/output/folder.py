"""The output folder. Only files that its own list names are ever replaced or removed."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from filelock import FileLock, Timeout

from oracles.errors import UsageError

STATE = ".reduce"
JOURNAL = "journal.jsonl"
WEIGHTS = "weights"
UNFINISHED = (
    "unfinished.onnx",
    "unfinished.json",
    "unfinished.npz",
)  # the best so far, while an earlier result has the usual names
# Checked before any work is done, so that a clash costs nothing.
RESERVED = (
    *("model.onnx", "model.onnxtxt", "report.json", "report.md", "repro.py", "repro.zip", "build.log", "graph.svg"),
    *("passing.onnx", "names.json", "profile.json", "calibration.cache", JOURNAL, *UNFINISHED),
    *("fixed/model.onnx", "partial/model.onnx", "split/parts.json", "split/run.py"),
)
RESERVED_FOR_COMPARING = ("inputs.npz", "expected.npz", "timing.cache", "error.svg")
WAYS_OUT = ("fixed", "split")  # the folders of what can be deployed. They stay until a later run has their successors.


class Folder:
    def __init__(self, path: Path, inputs: Collection[Path] = (), compares: bool = False) -> None:
        self.path = path = path.absolute()
        self._created = not os.path.exists(path)
        self._list = path / STATE / "files.json"
        self._lock = FileLock(path / STATE / "lock", thread_local=False)
        try:
            self._list.parent.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(timeout=0)
        except Timeout:
            raise UsageError(f"another run is using {path}; wait for it, or choose another folder with -o") from None
        except (OSError, ValueError) as error:
            raise UsageError(
                f"cannot write to {path}: {getattr(error, 'strerror', error)}; choose another folder with -o"
            ) from None
        self.files = self._read_list()
        self.inherited = [name for name in self.files if name.partition("/")[0] in WAYS_OUT]
        ours = {(path / name).resolve() for name in self.files}
        reserved = (*RESERVED, *(RESERVED_FOR_COMPARING if compares else ()))
        clash = next((name for name in reserved if name not in self.files and os.path.lexists(path / name)), None)
        mine = next((file for file in inputs if not ours.isdisjoint([file.resolve(), *file.resolve().parents])), None)
        if clash or mine:
            self.close()
            problem = (
                f"{path / clash} is not from an earlier run" if clash else f"the input {mine} is a result in {path}"
            )
            raise UsageError(f"{problem}, and would be overwritten; choose another folder with -o")

    def _read_list(self) -> list[str]:
        with contextlib.suppress(OSError, ValueError, TypeError):
            names = json.loads(self._list.read_text("utf-8"))
            return [name for name in names if not Path(name).anchor and ".." not in Path(name).parts and name]
        return []

    def claim(self, name: str) -> Path:
        """List a file or folder as ours before it exists, so that a kill leaves nothing unlisted."""
        if name not in self.files:
            if os.path.lexists(self.path / name):
                raise UsageError(f"{self.path / name} is not from an earlier run; choose another folder with -o")
            self.files.append(name)
            self._replace(self._list, json.dumps(self.files).encode())
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        return self.path / name

    def write(self, name: str, data: bytes) -> None:
        self._replace(self.claim(name), data)

    def move(self, names: Mapping[str, str]) -> None:
        """Those of these files that exist, each to its new name."""
        for old, new in names.items():
            if old in self.files:
                os.replace(self.path / old, self.claim(new))
                self.remove([old])

    def inside(self, place: str) -> list[str]:
        return [name for name in self.files if name.startswith(f"{place}/")]

    def succeed(self, place: str, draft: str, names: Collection[str]) -> None:
        """Let these files of the folder `draft` be all that is in the folder `place`."""
        moves = {name: place + name.removeprefix(draft) for name in names if name in self.files}
        self.inherited = [name for name in self.inherited if name not in moves.values()]
        outdated = [name for name in self.inside(place) if name not in moves.values()]
        self.move(moves)
        self.remove(outdated)

    def copy_in(self, source: Path, names: Collection[str]) -> None:
        """In place of an earlier result, which goes only once these files of the folder `source` are all here."""
        has_fix, has_split = (any(name.startswith(f"{place}/") for name in names) for place in WAYS_OUT)
        staying = [x for x in self.inherited if not has_fix and not (has_split and x.startswith("split/"))]
        with tempfile.TemporaryDirectory(dir=self._list.parent) as draft:
            copies = {name: Path(draft, str(number)) for number, name in enumerate(names)}
            for name, copy in copies.items():
                self.claim(name)
                (shutil.copytree if (source / name).is_dir() else shutil.copyfile)(source / name, copy)
            for name, copy in copies.items():
                if copy.is_dir():
                    self.remove([name])
                os.replace(copy, self.claim(name))
        self.remove([name for name in self.files if name not in names and name not in staying])

    def remove(self, names: Collection[str]) -> None:
        for name in [name for name in names if name in self.files]:
            path = self.path / name
            shutil.rmtree(path) if name.startswith(f"{WEIGHTS}/") and path.is_dir() else path.unlink(missing_ok=True)
            self.files.remove(name)
            if name in self.inherited:
                self.inherited.remove(name)
            with contextlib.suppress(OSError):
                for parent in list(Path(name).parents)[:-1]:
                    (self.path / parent).rmdir()
        self._replace(self._list, json.dumps(self.files).encode())

    def close(self) -> None:
        """A folder in which nothing was written is left as it was found."""
        if not self.files:
            shutil.rmtree(self._list.parent, ignore_errors=True)
        self._lock.release()
        if not self.files and self._created:
            with contextlib.suppress(OSError):
                self.path.rmdir()

    def _replace(self, path: Path, data: bytes) -> None:
        partial = self._list.parent / "partial"
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
