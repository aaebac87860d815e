"""What `--fix` came to, as every display tells it: the fix, and then the split."""

from pathlib import Path
from typing import NamedTuple

from reducer.report import fix_words, split_words
from reducer.report.fix import Fix


class Told(NamedTuple):
    label: str
    text: str  # the rest of its line
    is_good: bool
    sections: dict[str, list[str]]


def outcomes(fix: Fix, folder: Path) -> list[Told]:
    told = [Told(*fix_words.headline(fix, folder), fix.found, fix_words.sections(fix, folder))]
    if headline := split_words.headline(fix, folder):
        told.append(Told(*headline, bool(fix.split and fix.split.is_checked), split_words.sections(fix, folder)))
    return told
