"""What the backends that run a user's command have in common."""

import hashlib
import os
import re
import shutil
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from threading import Event

from oracles.backends.elsewhere import FileThere, Luggage, find_there
from oracles.backends.hosted import HostedBackend
from oracles.backends.portable import Portable
from oracles.backends.scripts import render_script
from oracles.errors import UsageError
from oracles.flags import Flag
from oracles.hosting.job import Job
from oracles.hosting.pool import Pool
from oracles.observation import Observation
from oracles.request import Request
from oracles.shapes import Typed

CODE_SUFFIXES = {".py", ".sh", ".so", ".dll", ".exe", ".bat", ".pl", ".js", ".jar"}
CODE_STARTS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe")  # a script, and a binary of Linux or macOS


def _first_line(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.readline(256)
    except OSError:
        return b""


def find_program(name: str) -> str:
    found = shutil.which(name)
    if not found:
        why = "it is not executable" if os.path.isfile(name) else "no such program"
        raise UsageError(f"cannot run {name}: {why}")
    line = _first_line(found)
    if os.name == "posix" and line.startswith(b"#!") and line.endswith(b"\r\n"):
        raise UsageError(f"cannot run {name}: it has Windows (CRLF) line endings; convert it with dos2unix")
    if os.name == "posix" and line.startswith(b"\xef\xbb\xbf#!"):
        raise UsageError(f"cannot run {name}: it has a byte order mark before its #!; save it as plain UTF-8")
    return os.path.abspath(found)


def repro_script(command: Sequence[str], env: Mapping[str, str] | None = None, model: str = "model.onnx") -> str:
    return render_script("command", command=command, env=env, model=model)


def path_in(word: str) -> str:
    """The part of an argument that could be a path."""
    return word.partition("=")[2] if word.startswith("-") else word


def is_code(path: str) -> bool:
    """The mode tells nothing: on some file systems every file is executable."""
    return bool(set(Path(path).suffixes) & CODE_SUFFIXES) or (
        os.path.isfile(path) and _first_line(path).startswith(CODE_STARTS)
    )


def stamp(paths: Iterable[str], there: Mapping[str, FileThere] | None = None) -> str:
    """Changes when one of these files does. `there` has those that are on another machine, by their paths."""
    seen = []
    for path in paths:
        if there and path in there:
            seen.append((path, there[path].size, there[path].changed))
        elif os.path.isfile(path):
            seen.append((path, Path(path).stat().st_size, Path(path).stat().st_mtime_ns))
    return hashlib.sha256(repr(seen).encode()).hexdigest()


def _paths_in(word: str) -> list[str]:
    """The argument's value, and the parts of one such as `script.py:function` or `x:a.bin,y:b.bin`."""
    value = path_in(word)
    parts = [value, value.rpartition(":")[0], *re.findall(r":([^,:]+)", value)]
    return [part for part in dict.fromkeys(parts) if part not in ("", ".")]


class CommandBackend(HostedBackend):
    """Each trial runs, without a shell, in a new folder of its own."""

    def __init__(self, pool: Pool, argv: Sequence[str]) -> None:
        super().__init__(pool)
        self.words = list(argv[1:])
        self.luggage = Luggage()
        self._there: dict[str, FileThere] = {}
        if pool.remote:
            self.program = self._find_program_there(argv[0])
            self._find_files_there()
        else:
            self.program = find_program(argv[0])

    def _find_program_there(self, name: str) -> str:
        """A cluster may share our folders, but not our PATH or our current folder."""
        ours = shutil.which(name)
        candidates = [os.path.abspath(ours), name] if ours and os.path.dirname(name) else [name, *filter(None, [ours])]
        found = find_there(self.pool, programs=candidates)
        if not found:
            raise UsageError(f"cannot run {name}: no such program on the machine that builds; give its path there")
        program = next(found[candidate] for candidate in candidates if candidate in found)
        self._there[program.path] = program
        return program.path

    def _find_files_there(self) -> None:
        """A file that the other machine has is used there, unless it is data that we have too. The rest are sent."""
        typed = [path for word in self.words for path in _paths_in(word)]
        here = {path: os.path.abspath(path) for path in typed if os.path.exists(path)}
        there = find_there(self.pool, [*typed, *here.values()])
        unshared = [path for path in typed if here.get(path) not in there]
        theirs = {
            path: there[path]
            for path in unshared
            if path in there and (there[path].is_file or "/" in path) and (path not in here or is_code(path))
        }
        self._there |= {file.path: file for file in theirs.values()}
        self.luggage = Luggage.of({here[path] for path in unshared if path in here and path not in theirs})
        for index, word in enumerate(self.words):
            for path in filter(theirs.__contains__, _paths_in(word)):
                start, _, end = self.words[index].rpartition(path)
                self.words[index] = start + theirs[path].path + end

    def portable(self, needs: Mapping[str, str] | None = None) -> Portable:
        return Portable(needs, self._there)

    def _run(self, job: Job, request: Request, cancel: Event, fresh: bool) -> Observation:
        return super()._run(self.luggage.packed(job), request, cancel, fresh)

    def _identity(self, name: str) -> str:
        code = [self.program, *filter(is_code, map(path_in, self.words))]
        return repr((name, self.words, stamp(code, self._there)))

    def api_flags(self, flags: tuple[Flag, ...], comparing: bool) -> tuple[Flag, ...] | None:
        """A case's flags as those with which the Python API does the same job. None if it cannot."""
        return None

    @abstractmethod
    def profiles(self) -> tuple[Typed, ...]:
        """The profiles that the command itself gives."""

    @abstractmethod
    def flags(self, inputs: Sequence[str], outputs: Sequence[str]) -> tuple[Flag, ...]:
        """The command's flags, bound to a model with these inputs and outputs."""
