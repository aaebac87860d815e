"""Any program as a backend."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from oracles.backends.backend import Recipe, Traits
from oracles.backends.command import CommandBackend, is_code, path_in, repro_script, stamp
from oracles.backends.portable import HERE, SYSTEM
from oracles.backends.program_files import gather_files
from oracles.errors import UsageError
from oracles.flags import Flag
from oracles.hosting.job import Job
from oracles.hosting.pool import Pool
from oracles.profile import POINTS, profiles_as_json
from oracles.request import Request
from oracles.sample import INPUTS_FILE
from oracles.shapes import Typed, shapes_text
from oracles.worker.trial import HOST_FOLDER, TRIAL_FOLDER

PROFILE_FILE = "profile.json"
PROFILE_PLACEHOLDERS = ("{profile}", "{minShapes}", "{optShapes}", "{maxShapes}")


class ProgramBackend(CommandBackend):
    def __init__(self, pool: Pool, argv: Sequence[str], model: Path | None, alias: str, extras: Sequence[str]) -> None:
        """`alias` is the fixed name under which it reads the model, and `extras` are further files that it reads."""
        super().__init__(pool, argv)
        self.model = alias or "model.onnx"
        if os.path.isabs(self.model) or ".." in PurePath(self.model).parts:
            raise UsageError(f"--as {alias}: give a name inside the program's working folder")
        self.words = [_with_placeholder(word, model) for word in self.words]
        if not alias and not any("{}" in word for word in self.words):
            raise UsageError(
                "the command does not say where the model goes: put {} in its place, or name the file with --as"
            )
        self.extras = list(extras)
        there = (path for path, file in self._there.items() if file.is_file and path != self.program)
        self.data_there = [path for path in there if not is_code(path)]
        self.files = gather_files(self.words, extras, self.data_there)
        name = f"the program {Path(self.program).name}"
        self.traits = Traits(
            name,
            identity=repr((self._identity(name), self.model, stamp(self.extras))),
            jobs=len(pool.slots),
            opaque=True,
            needs_whole_file=True,
            reads_profile=any(mark in word for mark in PROFILE_PLACEHOLDERS for word in self.words),
        )

    def profiles(self) -> tuple[Typed, ...]:
        return ({},)

    def flags(self, inputs: Sequence[str], outputs: Sequence[str]) -> tuple[Flag, ...]:
        return ()

    def job(self, request: Request) -> Job:
        def in_trial(name: str) -> str:
            return os.path.join(TRIAL_FOLDER, name)

        values = {INPUTS_FILE: request.sample.npz} if request.sample else {}
        return Job(
            argv=(self.program, *self._arguments(request, in_trial, self.files.places)),
            model=self.model,
            files={**self.files.contents, **values, PROFILE_FILE: _profile_json(request).encode()},
            links=self.files.links,
            copies=self.files.large,
            env=self._environment(request, in_trial) | {"PWD": TRIAL_FOLDER},
        )

    def recipe(self, request: Request) -> Recipe:
        tops = [PurePath(extra).parts[0] for extra in self.extras]
        portable = self.portable({top: os.path.abspath(top) for top in tops})
        own = [path for path in self.files.places if portable.exists(path) and not SYSTEM.fullmatch(path)]
        beside = {path: portable.name_for(path) for path in own}
        plain = self._arguments(request, str, beside)
        # An argument with paths inside may be a line for a shell, which can change its folder.
        rooted = self._arguments(request, lambda name: f"{HERE}/{name}", beside)
        words = [short if portable.word(long) == long else portable.word(long) for short, long in zip(plain, rooted)]
        command, needs = (Path(self.program).name, *words), portable.needs
        script = repro_script(command, self._environment(request, str), self.model)
        return Recipe(script, command, {PROFILE_FILE: _profile_json(request)}, self.program, needs)

    def _with_own_files(self, job: Job, needs: Mapping[str, str]) -> Job:
        """Copies of what a trial gets copies of, since the program may write to them."""
        extras = {PurePath(extra).parts[0] for extra in self.extras}
        files = {name: data for name, data in self.files.contents.items() if PurePath(name).parts[0] in extras}
        links, copies = {}, {}
        for name, path in needs.items():
            if name in extras:
                continue
            is_data = path in self.data_there or (os.path.isfile(path) and not is_code(path))
            if is_data and path not in self.luggage.paths:
                copies[f"beside/{name}"] = path
                path = os.path.join(HOST_FOLDER, "beside", name)
            links[name] = path
        return replace(job, files={**files, **job.files}, links=links, copies=copies)

    def _environment(self, request: Request, located: Callable[[str], str]) -> dict[str, str]:
        first = request.builder_profiles[0]
        shapes = {f"REDUCE_{point.upper()}_SHAPES": shapes_text(first.at(point)) for point in POINTS}
        return {"REDUCE_MODEL": located(self.model), "REDUCE_PROFILE": located(PROFILE_FILE), **shapes}

    def _arguments(self, request: Request, located: Callable[[str], str], paths: Mapping[str, str]) -> list[str]:
        first = request.builder_profiles[0]
        fills = {"{}": located(self.model), "{profile}": located(PROFILE_FILE)}
        fills |= {f"{{{point}Shapes}}": shapes_text(first.at(point)) for point in POINTS}
        if request.sample:
            fills["{inputs}"] = located(INPUTS_FILE)
        words = []
        for word in self.words:
            path = path_in(word)
            word = word.removesuffix(path) + paths.get(path, path)
            for placeholder, fill in fills.items():
                word = word.replace(placeholder, fill)
            words.append(word)
        return words


def _with_placeholder(word: str, model: Path | None) -> str:
    """The model's own path in the command stands for the candidate too."""
    path = path_in(word)
    same = model is not None and os.path.isfile(path) and model.exists() and model.samefile(path)
    return word.removesuffix(path) + "{}" if same else word


def _profile_json(request: Request) -> str:
    return json.dumps(profiles_as_json(request.builder_profiles))
