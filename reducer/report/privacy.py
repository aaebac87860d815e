"""Keep the user out of what is shared, and say what could not be kept out."""

import contextlib
import getpass
import os
import re
import socket
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from oracles.binding import PLAIN_SCALE, is_calibration
from oracles.logs.signature import Signature
from reducer.graph import names, values, walk
from reducer.graph.case import Case

PATH = re.compile(r"(?<![\w./:\\)\]-])(?:/[^\s/\"'`:,;()\[\]<>|]+){2,}|\b[A-Za-z]:[\\/][^\s\"'`:,;()<>|]+")
TOKEN = re.compile(r"[^\s\"'`,;()\[\]{}<>=|]+")
HOMES = ("home", "Users", "data", "mnt", "media", "srv", "scratch", "workspace")
COMMON_LOGINS = ("root", "user", "admin", "ubuntu", "nvidia", "localhost", "runner", "test")
LISTED = 8


class Scrubber:
    """Takes paths, the host name, the login and the original's names out of text."""

    def __init__(self, paths: Collection[Path], hidden: Collection[str], shown: Collection[str]) -> None:
        self.shown = shown
        self.hidden = {name for name in hidden if name not in shown and not name.isalpha() and not name.isdigit()}
        folders = {
            str(one)
            for path in (*paths, Path.cwd(), Path.home())
            for one in (path, *path.parents, *path.resolve().parents)
            if one.is_dir()
        }
        # The general pattern stops at a space, so known folders go first.
        self.folders = sorted((one for one in folders if one.count(os.sep) > 1), key=len, reverse=True)
        self.files = [path.name for path in paths if path.suffix == ".onnx"]
        people = {socket.gethostname(), socket.gethostname().split(".")[0]}
        with contextlib.suppress(KeyError, OSError):
            people.add(getpass.getuser())
        self.people = sorted(
            (one for one in people if len(one) > 1 and one not in COMMON_LOGINS), key=len, reverse=True
        )

    def __call__(self, text: str) -> str:
        for folder in self.folders:
            text = re.sub(rf"{re.escape(folder)}(?![\w.-])", "/tmp/folder", text)
        text = PATH.sub(self._shortened, text)
        for file in self.files:
            text = text.replace(file, "model.onnx")
        for one in self.people:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(one)}(?![A-Za-z0-9])", "anonymous", text)
        return TOKEN.sub(lambda found: "hidden" if found[0].rstrip(".:") in self.hidden else found[0], text)

    def signature(self, failure: Signature) -> Signature:
        return replace(failure, message=self(failure.message), detail=self(failure.detail), cause=self(failure.cause))

    def _shortened(self, found: re.Match[str]) -> str:
        parts = re.split(r"[/\\]", found[0])
        local = parts[0] or parts[1] in HOMES or os.path.isdir(f"/{parts[1]}")  # TensorRT's own sources are not
        if not local or found[0] in self.shown:
            return found[0]
        return parts[-1] if "." in parts[-1] else "folder"


def _listed(items: Collection[str]) -> str:
    shown = ", ".join(f"`{item}`" for item in list(items)[:LISTED])
    return shown + (f" and {len(items) - LISTED} more" if len(items) > LISTED else "")


def real_values(case: Case) -> dict[str, bytes]:
    return {name: one.SerializeToString() for name, one in values.named_tensors(case.model) if not values.is_plain(one)}


def kept(case: Case, keep_names: bool, keep_weights: bool, keep_io: bool) -> list[str]:
    """What may still be the user's own, and why it is there."""
    needed, model = "the failure was not seen without them", case.model
    plugins = walk.plugin_nodes(model)
    scales = [
        name for flag in filter(is_calibration, case.flags) for name, scale in flag.entries if scale != PLAIN_SCALE
    ]
    literals = [
        node.output[0]
        for node in walk.all_nodes(model)
        if node.op_type == "Constant" and not any(a.HasField("t") for a in node.attribute)
    ]
    settings = [one.name for node in walk.all_nodes(model) if not walk.schema(node, model) for one in node.attribute]
    rows = (
        (
            "the names",
            [name for _, name in names.private_names(model) if name],
            "as asked" if keep_names else f"the inputs and outputs are kept, or {needed}" if keep_io else needed,
        ),
        ("the values of", [*real_values(case), *literals], "as asked" if keep_weights else needed),
        ("the calibration scales of", scales, "as asked" if keep_weights else needed),
        ("the model's", list(names.remarks(model)), needed),
        (
            "the plugin operators",
            [".".join(filter(None, (node.domain, node.op_type))) for node in plugins],
            needed,
        ),
        ("the attributes", settings, needed),
    )
    return [f"{what} {_listed(dict.fromkeys(items))}: {why}" for what, items, why in rows if items]
