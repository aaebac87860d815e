"""A command for another machine: each local path in it becomes a name in the folder of repro.py."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import PurePath

HERE = "{here}"  # repro.py puts its own folder here, since a shell or a program may change to another
START = re.compile(r"(?:(?<![\w./\\~$}*\])-])|(?<=^-[A-Za-z])|(?<=\s-[A-Za-z]))(?:(?:~|\$HOME)?/(?=[^\s/])|[A-Z]:\\)")
END = re.compile(r"""[\s,;:='"()&|<>]|$""")
LONGEST_PATH = 4096
# The same on every machine, and nobody's own.
SYSTEM = re.compile(
    r"/dev/(?:null|zero|std\w+)|/tmp/?|(?:/usr)?/bin(?:/[\w.+-]+)?|/usr/lib(?:64|/\w+-linux-gnu)?/?"
    r"|/usr/local/cuda[\d.-]*(?:/lib64|/bin)?/?|/usr/src/tensorrt/bin(?:/trtexec)?"
)
OURS = ("model.onnx", "passing.onnx", "repro.py", "profile.json", "calibration.cache", "build.log", "report.md")


class Portable:
    def __init__(self, needs: Mapping[str, str] | None = None, elsewhere: Collection[str] = ()) -> None:
        """`elsewhere` has the paths that exist only on the machine that builds."""
        self._elsewhere = elsewhere
        self.needs = dict(needs or {})  # what the reader must put beside repro.py: its name there -> its path here
        self._names = {path: name for name, path in self.needs.items()}

    def exists(self, path: str) -> bool:
        return path in self._elsewhere or os.path.exists(path)

    def name_for(self, path: str) -> str:
        """A file keeps its name, which a program may depend on. A folder's is often a project's, and goes."""
        path = os.path.abspath(path)
        if path not in self._names:
            own = PurePath(path)
            is_file = os.path.isfile(path) or (path in self._elsewhere and bool(own.suffix))
            name = own.name if is_file else "folder" if os.path.isdir(path) else f"file{own.suffix}"
            if name in (*OURS, *self._names.values()):
                name = f"{len(self._names) + 1}-{name}"
            self._names[path] = name
            if self.exists(path):
                self.needs[name] = path
        return self._names[path]

    def word(self, word: str) -> str:
        """Also for paths inside it, as in `LD_LIBRARY_PATH=/a:/b`, `-L/a` or a line for a shell."""
        done, at = "", 0
        while start := START.search(word, at):
            end = _end_of_path(word, start)
            text = word[start.start() : end]
            local = not SYSTEM.fullmatch(text) and (text in self._elsewhere or _is_local(_expanded(text)))
            done += word[at : start.start()] + (f"{HERE}/{self.name_for(_expanded(text))}" if local else text)
            at = end
        return done + word[at:]


def _expanded(text: str) -> str:
    return os.path.expanduser(re.sub(r"^\$HOME", "~", text))


def _end_of_path(word: str, start: re.Match[str]) -> int:
    """A path may hold spaces and commas. The longest that exists is meant, or else one in the deepest folder."""
    ends = [end.start() for end in END.finditer(word, start.end(), start.end() + LONGEST_PATH)]
    paths = {end: _expanded(word[start.start() : end]) for end in ends}
    folder_length = {
        end: len(os.path.dirname(path)) for end, path in paths.items() if os.path.isdir(os.path.dirname(path))
    }
    existing = [end for end, path in paths.items() if os.path.exists(path)]
    return max(existing) if existing else max(folder_length, key=folder_length.__getitem__, default=ends[0])


def _is_local(path: str) -> bool:
    """Names in a model look like paths too."""
    return os.path.exists(PurePath(*PurePath(path).parts[:3]))
