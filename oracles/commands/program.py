"""Any program as an oracle."""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath

from oracles.commands.command import CommandOracle, is_code, path_in, repro_script, stamp
from oracles.errors import UsageError
from oracles.hosting.job import TRIAL_FOLDER, Job
from oracles.hosting.pool import Pool
from oracles.oracle import Recipe
from oracles.profile import at_point, shapes_text
from oracles.request import POINTS, Flag, Request, ranges_as_json

PROFILE_FILE = "profile.json"
LARGEST_COPY = 1 << 26


class ProgramOracle(CommandOracle):
    opaque = True
    needs_whole_file = True

    def __init__(self, pool: Pool, argv: Sequence[str], model: Path | None, alias: str, extras: Sequence[str]) -> None:
        super().__init__(pool, argv)
        self.name = f"the program {Path(self.program).name}"
        self.model = alias or "model.onnx"
        if os.path.isabs(self.model) or ".." in PurePath(self.model).parts:
            raise UsageError(f"--as {alias}: give a name inside the program's working folder")
        self.words = [_with_placeholder(word, model) for word in self.words]
        if not alias and not any("{}" in word for word in self.words):
            raise UsageError(
                "the command does not say where the model goes: put {} in its place, or name the file with --as"
            )
        self.extras = list(extras)
        for extra in extras:
            if not os.path.exists(extra) or os.path.isabs(extra) or ".." in PurePath(extra).parts:
                raise UsageError(f"--with {extra}: give a file or folder inside the current folder")
        self.copies = {
            path.as_posix(): path.read_bytes()
            for extra in extras
            for path in [Path(extra), *Path(extra).rglob("*")]
            if path.is_file()
        }
        self.kept: dict[str, str] = {}  # what a word refers to -> where a trial finds it
        for index, word in enumerate(self.words):
            path = path_in(word)
            if os.path.isabs(path):
                self.kept[path] = path
            elif os.path.isfile(path) and not is_code(path) and os.path.getsize(path) <= LARGEST_COPY:
                self.kept[path] = f"arguments/{index}/{PurePath(path).name}"  # a copy, in case it is written to
                self.copies[self.kept[path]] = Path(path).read_bytes()
            elif os.path.exists(path) and path not in (
                ".",
                *extras,
            ):  # code may need its neighbours, so it stays put
                self.kept[path] = os.path.abspath(path)

    @property
    def identity(self) -> str:
        return repr((super().identity, self.model, stamp(self.extras)))

    def flags(self, inputs: Sequence[str], outputs: Sequence[str]) -> tuple[Flag, ...]:
        return ()

    def job(self, request: Request) -> Job:
        def located(name: str) -> str:
            return os.path.join(TRIAL_FOLDER, name)

        return Job(
            argv=(self.program, *self._arguments(request, located, self.kept)),
            model=self.model,
            files={**self.copies, PROFILE_FILE: _profile_json(request).encode()},
            env=self._environment(request, located) | {"PWD": TRIAL_FOLDER},
        )

    def recipe(self, request: Request) -> Recipe:
        beside = {path: PurePath(os.path.abspath(path)).name for path in self.kept}
        command = (Path(self.program).name, *self._arguments(request, str, beside))
        script = repro_script(command, self._environment(request, str))
        if self.model != "model.onnx":
            placing = f'os.renames(shutil.copy("model.onnx", "copy.onnx"), {self.model!a})\n'
            script = "import shutil\n" + script.replace("command = ", placing + "command = ", 1)
        needs = {name: os.path.abspath(path) for path, name in beside.items()}
        needs |= {top: os.path.abspath(top) for top in (PurePath(extra).parts[0] for extra in self.extras)}
        return Recipe(script, command, {PROFILE_FILE: _profile_json(request)}, self.program, needs)

    def _environment(self, request: Request, located: Callable[[str], str]) -> dict[str, str]:
        shapes = {f"REDUCE_{point.upper()}_SHAPES": shapes_text(at_point(request, point)) for point in POINTS}
        return {"REDUCE_MODEL": located(self.model), "REDUCE_PROFILE": located(PROFILE_FILE), **shapes}

    def _arguments(self, request: Request, located: Callable[[str], str], paths: dict[str, str]) -> list[str]:
        fills = {"{}": located(self.model), "{profile}": located(PROFILE_FILE)}
        fills |= {f"{{{point}Shapes}}": shapes_text(at_point(request, point)) for point in POINTS}
        words = []
        for word in self.words:
            flag, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
            word = flag + equals + paths.get(value, value)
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
    return json.dumps({"shapes": ranges_as_json(request.shapes), "shape_values": ranges_as_json(request.shape_values)})
