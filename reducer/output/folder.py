"""The output folder. Only files that its own list names are ever replaced or removed."""

import contextlib
import json
import os
import shutil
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


class Folder:
    def __init__(self, path: Path, inputs: Collection[Path] = ()) -> None:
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
        ours = {(path / name).resolve() for name in self.files}
        clash = next((name for name in RESERVED if name not in self.files and os.path.lexists(path / name)), None)
        mine = next((file for file in inputs if file.resolve() in ours), None)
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

    def remove(self, names: Collection[str]) -> None:
        for name in [name for name in names if name in self.files]:
            path = self.path / name
            shutil.rmtree(path) if name.startswith(f"{WEIGHTS}/") and path.is_dir() else path.unlink(missing_ok=True)
            self.files.remove(name)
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
