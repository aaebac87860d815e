"""What the oracles that run a user's command have in common."""

import hashlib
import os
import shutil
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

from oracles.errors import UsageError
from oracles.hosted import HostedOracle
from oracles.hosting.pool import Pool
from oracles.request import Flag, Range

CODE = {".py", ".sh", ".so", ".dll", ".pl", ".js", ".jar"}
REPRO = """\
import os
import subprocess
import sys

os.chdir(os.path.dirname(os.path.abspath(__file__)))
{settings}command = {command!a}
if os.path.exists(command[0]):
    command[0] = os.path.abspath(command[0])
status = subprocess.call(command)
if status < 0:
    os.kill(os.getpid(), -status)
sys.exit(status)
"""


def find_program(name: str) -> str:
    found = shutil.which(name)
    if not found:
        why = "it is not executable" if os.path.isfile(name) else "no such program"
        raise UsageError(f"cannot run {name}: {why}")
    return os.path.abspath(found)


def repro_script(command: Sequence[str], env: dict[str, str] | None = None) -> str:
    return REPRO.format(settings=f"os.environ.update({env!a})\n" if env else "", command=list(command))


def path_in(word: str) -> str:
    """The part of an argument that could be a path."""
    return word.partition("=")[2] if word.startswith("-") else word


def is_code(path: str) -> bool:
    return bool(set(Path(path).suffixes) & CODE) or os.access(path, os.X_OK)


def stamp(paths: Sequence[str]) -> str:
    """Changes when one of these files does."""
    seen = [(path, Path(path).stat().st_size, Path(path).stat().st_mtime_ns) for path in paths if os.path.isfile(path)]
    return hashlib.sha256(repr(seen).encode()).hexdigest()


class CommandOracle(HostedOracle):
    """Each trial runs, without a shell, in a new folder of its own."""

    def __init__(self, pool: Pool, argv: Sequence[str]) -> None:
        super().__init__(pool)
        self.program = find_program(argv[0])
        self.words = list(argv[1:])

    @property
    def identity(self) -> str:
        return repr((self.name, self.words, stamp([self.program, *filter(is_code, map(path_in, self.words))])))

    def profile(self) -> dict[str, Range]:
        """The profile that the command itself gives."""
        return {}

    @abstractmethod
    def flags(self, inputs: Sequence[str], outputs: Sequence[str]) -> tuple[Flag, ...]:
        """The command's flags, bound to a model with these inputs and outputs."""
