"""What the backends that run a user's command have in common."""

import hashlib
import os
import shutil
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from oracles.backends.hosted import HostedBackend
from oracles.backends.scripts import render_script
from oracles.errors import UsageError
from oracles.hosting.pool import Pool
from oracles.request import Flag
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


def stamp(paths: Iterable[str]) -> str:
    """Changes when one of these files does."""
    seen = [(path, Path(path).stat().st_size, Path(path).stat().st_mtime_ns) for path in paths if os.path.isfile(path)]
    return hashlib.sha256(repr(seen).encode()).hexdigest()


class CommandBackend(HostedBackend):
    """Each trial runs, without a shell, in a new folder of its own."""

    def __init__(self, pool: Pool, argv: Sequence[str]) -> None:
        super().__init__(pool)
        self.program = find_program(argv[0])
        self.words = list(argv[1:])

    def _identity(self, name: str) -> str:
        return repr((name, self.words, stamp([self.program, *filter(is_code, map(path_in, self.words))])))

    @abstractmethod
    def profiles(self) -> tuple[Typed, ...]:
        """The profiles that the command itself gives."""

    @abstractmethod
    def flags(self, inputs: Sequence[str], outputs: Sequence[str]) -> tuple[Flag, ...]:
        """The command's flags, bound to a model with these inputs and outputs."""
