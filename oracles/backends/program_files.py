"""The files that a program's arguments name. A trial gets copies of data files, since it may write to them."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from oracles.backends.command import is_code, path_in
from oracles.errors import UsageError
from oracles.worker.trial import HOST_FOLDER

LARGEST_SENT = 1 << 26  # bytes; a larger file is copied by the host, once and again after each write
MOST_NEIGHBOURS = 200


@dataclass(frozen=True)
class ProgramFiles:
    places: dict[str, str] = field(default_factory=dict)  # the path in an argument -> where a trial finds it
    contents: dict[str, bytes] = field(default_factory=dict)  # by their names in the trial's folder
    links: dict[str, str] = field(default_factory=dict)
    large: dict[str, str] = field(default_factory=dict)  # name in the host's folder -> the user's file


def gather_files(words: Sequence[str], extras: Sequence[str], data_there: Collection[str] = ()) -> ProgramFiles:
    """`data_there` are data files that only the machine that builds has."""
    files = ProgramFiles()
    for extra in extras:
        if not os.path.exists(extra) or os.path.isabs(extra) or ".." in PurePath(extra).parts:
            raise UsageError(f"--with {extra}: give a file or folder inside the current folder")
        for inner in (Path(extra), *Path(extra).rglob("*")):
            if inner.is_file():
                files.contents[inner.as_posix()] = _read(inner)
    for index, path in enumerate(map(path_in, words)):
        if path in data_there:
            copy = f"arguments/{index}/{PurePath(path).name}"
            files.large[copy], files.places[path] = path, f"{HOST_FOLDER}/{copy}"
        elif os.path.isfile(path) and not is_code(path):
            _add_copy(files, path, f"arguments/{index}")
        elif os.path.isabs(path) or (os.path.exists(path) and path not in (".", *extras)):
            files.places[path] = path if os.path.isabs(path) else os.path.abspath(path)  # code needs its neighbours
    return files


def _add_copy(files: ProgramFiles, path: str, folder: str) -> None:
    source = Path(path)
    copy = f"{folder}/{source.name}"
    if source.stat().st_size > LARGEST_SENT:
        files.large[copy] = os.path.abspath(path)
        files.places[path] = os.path.join(HOST_FOLDER, copy)
        return
    files.contents[copy] = _read(source)
    files.places[path] = copy
    if source.is_absolute() and os.name == "posix" and os.access(source.parent, os.R_OK):
        neighbours = [other for other in source.parent.iterdir() if other != source]  # which a settings file may name
        if len(neighbours) <= MOST_NEIGHBOURS:
            files.links.update({f"{folder}/{other.name}": str(other) for other in neighbours})


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
