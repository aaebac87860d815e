"""The program and the files of a command that runs on another machine, which may or may not share our folders."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from oracles.errors import MachineError, UsageError
from oracles.hosting.job import Job
from oracles.hosting.pool import Pool
from oracles.worker.trial import STARTING_FOLDER

LARGEST_SENT = 1 << 26  # bytes that may travel with every trial


@dataclass(frozen=True)
class FileThere:
    path: str  # absolute
    size: int
    changed: int  # in nanoseconds
    is_file: bool


def find_there(pool: Pool, paths: Iterable[str] = (), programs: Iterable[str] = ()) -> dict[str, FileThere]:
    """Those that exist. A relative path starts where that machine's interpreter does, and a bare program is on PATH."""
    arguments = {"start": STARTING_FOLDER, "paths": list(paths), "programs": list(programs)}
    outcome = pool.run(Job(".machine:find", arguments, timeout=120))
    if "found" not in outcome.notes:
        raise MachineError(f"cannot look for files on the machine that builds: {outcome.fault or outcome.output}")
    return {asked: FileThere(*facts) for asked, facts in outcome.notes["found"].items()}


@dataclass(frozen=True)
class Luggage:
    """Files and folders that only this machine has. A job that names one takes it along."""

    paths: Mapping[str, str] = field(default_factory=dict)  # its absolute path here -> its name in a trial's folder

    @classmethod
    def of(cls, paths: Iterable[str]) -> "Luggage":
        longest_first = sorted(paths, key=lambda path: (-len(path), path))  # as one may be the start of another
        return cls({path: f"sent/{number}/{Path(path).name}" for number, path in enumerate(longest_first)})

    def packed(self, job: Job) -> Job:
        argv, files, links = job.argv, dict(job.files), dict(job.links)
        for path, name in self.paths.items():
            if path in job.copies.values():
                raise _too_large(path)
            if any(path in word for word in argv[1:]):
                argv = (argv[0], *(word.replace(path, name) for word in argv[1:]))
                files |= _contents(path, name)
            for link in [link for link, target in links.items() if target == path]:
                del links[link]
                files |= _contents(path, link)
        return replace(job, argv=argv, files=files, links=links)


def _contents(path: str, name: str) -> dict[str, bytes]:
    top, contents, size = Path(path), {}, 0
    for file in filter(Path.is_file, [top, *top.rglob("*")] if top.is_dir() else [top]):
        size += os.path.getsize(file)
        if size > LARGEST_SENT:
            raise _too_large(path)
        contents[Path(name, file.relative_to(top)).as_posix()] = file.read_bytes()
    return contents


def _too_large(path: str) -> UsageError:
    return UsageError(
        f"{path} is over {LARGEST_SENT >> 20} MiB, too much to send with every trial; "
        "copy it to the machine that builds, and give its path there"
    )
