"""Keep the user out of what is shared, and say what could not be kept out."""

import contextlib
import getpass
import os
import re
import socket
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from oracles.backends.backend import Recipe
from oracles.backends.command import path_in
from oracles.backends.portable import OURS, SYSTEM
from oracles.binding import PLAIN_SCALE, is_calibration
from oracles.flags import ROLES
from oracles.logs.signature import Signature
from reducer.graph import exposure, values
from reducer.graph.case import Case
from reducer.report.escape import some_of

PATH = re.compile(r"(?<![\w./:\\)\]-])(?:/[^\s/\"'`:,;()\[\]<>|]+){2,}|\b[A-Za-z]:[\\/][^\s\"'`:,;()<>|]+")
TOKEN = re.compile(r"[^\s\"'`,;()\[\]{}<>=|]+")
HOMES = ("home", "Users", "data", "mnt", "media", "srv", "scratch", "workspace")
COMMON_LOGINS = ("root", "user", "admin", "ubuntu", "nvidia", "localhost", "runner", "test")
LISTED = 8
REMARK, PROFILE, INPUT = "remark", "profile", "input"


class Scrubber:
    """Takes paths, the host name, the login and the original's names out of text."""

    def __init__(self, paths: Collection[Path], hidden: Collection[str], shown: Collection[str]) -> None:
        self.shown = shown
        self.hidden = {name for name in hidden if name not in shown and not name.isalpha() and not name.isdigit()}
        folders = {
            str(folder)
            for path in (*paths, Path.cwd(), Path.home())
            for folder in (path, *path.parents, *path.resolve().parents)
            if folder.is_dir()
        }
        # The general pattern stops at a space, so known folders go first.
        local = (folder for folder in folders if folder.count(os.sep) > 1 and not SYSTEM.fullmatch(folder))
        self.folders = sorted(local, key=len, reverse=True)
        self.files = [path.name for path in paths if path.suffix == ".onnx"]
        people = {socket.gethostname(), socket.gethostname().split(".")[0]}
        with contextlib.suppress(KeyError, OSError):
            people.add(getpass.getuser())
        telling = (person for person in people if len(person) > 1 and person not in COMMON_LOGINS)
        self.people = sorted(telling, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for folder in self.folders:
            text = re.sub(rf"{re.escape(folder)}(?![\w.-])", "/tmp/folder", text)
        text = PATH.sub(self._shortened, text)
        for file in self.files:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(file)}", "model.onnx", text)
        for person in self.people:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(person)}(?![A-Za-z0-9])", "anonymous", text)
        return TOKEN.sub(lambda found: "hidden" if found[0].rstrip(".:") in self.hidden else found[0], text)

    def signature(self, failure: Signature) -> Signature:
        return replace(failure, message=self(failure.message), detail=self(failure.detail), cause=self(failure.cause))

    def recipe(self, recipe: Recipe) -> Recipe:
        """A backend has made its paths portable. This is for what else the command holds, such as the host name."""
        files, script = (*OURS, *recipe.needs), recipe.script
        command = list(recipe.command[:1])
        for word in recipe.command[1:]:
            command.append(word if path_in(word).removeprefix("./") in files else self(word))
            script = script.replace(ascii(word), ascii(command[-1]))
        return replace(recipe, script=script, command=tuple(command))

    def _shortened(self, found: re.Match[str]) -> str:
        parts = re.split(r"[/\\]", found[0])
        local = parts[0] or parts[1] in HOMES or os.path.isdir(f"/{parts[1]}")  # TensorRT's own sources are not
        if not local or found[0] in self.shown or SYSTEM.fullmatch(found[0]):
            return found[0]
        return parts[-1] if "." in parts[-1] else "folder"


def exposed(case: Case) -> dict[str, list[str]]:
    """For each kind of exposure, the labels of all that may be the user's own."""
    found = exposure.exposures(case.model)
    named = values.named_tensors(case.model)
    labels = {id(tensor): name for name, tensor in named}
    by_kind: dict[str, dict[str, None]] = defaultdict(dict)
    for exposed in found:
        if exposed.kind == exposure.TENSOR and not values.is_plain(exposed.holder):
            by_kind[exposed.kind][labels.get(id(exposed.holder)) or exposed.holder.name or "an unnamed tensor"] = None
        elif exposed.kind != exposure.TENSOR:
            by_kind[REMARK if exposed.drop else exposed.kind][exposed.kind if exposed.drop else exposed.label] = None
    by_kind[PROFILE] = dict.fromkeys(values.telling_values(case.profiles))
    by_kind[INPUT] = dict.fromkeys(sorted(case.sample.private) if case.sample else ())
    return defaultdict(list, {kind: list(listed) for kind, listed in by_kind.items()})


def reveals_no_more(other: Case, case: Case) -> bool:
    """Whether what is listed as kept for `case` covers the other too."""
    listed = exposed(case)
    return all(set(labels) <= set(listed[kind]) for kind, labels in exposed(other).items())


def kept(case: Case, keep_names: bool, keep_weights: bool, keep_io: bool) -> list[str]:
    """What may still be the user's own in the model and its flags, and why it is there."""
    needed, found = "the failure was not seen without them", exposed(case)
    scales = [
        name for flag in filter(is_calibration, case.flags) for name, scale in flag.entries if scale != PLAIN_SCALE
    ]
    for_names = "as asked" if keep_names else f"the inputs and outputs are kept, or {needed}" if keep_io else needed
    for_values = "as asked" if keep_weights else needed
    return _lines(
        ("the names", found[exposure.NAME], for_names),
        ("the values of", found[exposure.TENSOR], for_values),
        ("the values of the attributes", found[exposure.DATA], for_values),
        ("the calibration scales of", scales, for_values),
        ("the model's", found[REMARK], needed),
        ("the plugin operators", found[exposure.OPERATOR], needed),
        ("the attributes", found[exposure.SETTING], needed),
    )


def kept_in_profile(case: Case, written: Collection[str]) -> list[str]:
    """The same for the profile, of which the values of these inputs are `written` down."""
    names = [name for name in values.telling_values(case.profiles) if name in written]
    return _lines(("the values that the profile gives", names, "the failure was not seen without them"))


def kept_in_command(recipe: Recipe, case: Case, opaque: bool) -> list[str]:
    """The same for the files around the model. `opaque` is for a program of the user's own."""
    own_files = [*recipe.command[:1], *recipe.needs] if opaque else list(recipe.needs)
    free_text = [flag.name for flag in case.flags if flag.values and not flag.binds and flag.name not in ROLES]
    arguments = [word for word in recipe.command[1:] if word not in ("model.onnx", *own_files)] if opaque else free_text
    return _lines(
        ("the file names", own_files, "the command needs them"),
        ("the arguments", arguments, "the command needs them"),
        ("whatever your program prints, in", ["build.log"] if opaque else [], "read it before you share it"),
    )


def _lines(*rows: tuple[str, Collection[str], str]) -> list[str]:
    return [f"{what} {some_of(dict.fromkeys(items), LISTED)}: {why}" for what, items, why in rows if items]
