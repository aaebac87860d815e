"""The files that a command or its flags name. A verdict holds only while they stay as they are."""

import os
import re
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path

from oracles.flags import ROLES, Role

SEPARATORS = re.compile(r"""[\s=,;:'"()&|<>]+|^-[A-Za-z](?=[/.])""")
MOST_IN_A_FOLDER = 2000


def named_files(words: Iterable[str], but: Collection[Path]) -> list[Path]:
    """Also those inside an argument, as in `LD_PRELOAD=a.so` or `--plugins=a.so,b.so`, and in a named folder."""
    spared = [path.resolve() for path in but]
    found: set[Path] = set()
    for word in words:
        if ROLES.get(word.partition("=")[0]) is Role.WRITES:
            continue
        for part in {word, word.partition("=")[2], *SEPARATORS.split(word)}:
            if os.path.isfile(part):
                found.add(Path(part).resolve())
            elif os.path.isdir(part) and not any(file.is_relative_to(Path(part).resolve()) for file in spared):
                inside = (Path(at, name) for at, _, names in os.walk(os.path.realpath(part)) for name in names)
                found.update(path for path in islice(inside, MOST_IN_A_FOLDER) if "__pycache__" not in path.parts)
    return sorted(path for path in found if os.path.isfile(path) and not any(map(path.is_relative_to, spared)))
