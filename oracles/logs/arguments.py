"""Split a pasted command's arguments as the shell did, and find where they end. Nothing is ever run."""

import re

from oracles.shapes import without_brackets

WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|<[\w .-]+>|[^\s<>|;&])+|\S""")
LISTED = r"""\s*,\s*(?:\w*Path\()?(?:'([^']*)'|"([^"]*)")\)?"""
PYTHON_LIST = re.compile(rf"""(?:['"]\)?)?((?:{LISTED})+),?\s*[\])]""")
CONJUNCTIONS = ("and", "or", "but", "with", "without", "vs")


def _up_to_closing_quote(before: str, text: str) -> str:
    """A command that a program or a person put in quotes ends with them."""
    opened = re.search(r"""(['"])[^\s'"]*$""", before)
    if opened and text.count(opened[1]) % 2:
        quotes = [found.start() for found in re.finditer(opened[1], text)]
        ends = [at for at in quotes[::2] if re.match(r"[\s).,]|$", text[at + 1 :])]
        return text[: ends[0]] if ends else text
    return text


def split(before: str, text: str) -> list[str]:
    """The words after a program's name, where `before` precedes it. A backslash is part of a Windows path."""
    if listed := PYTHON_LIST.match(text):
        items = (single or double for single, double in re.findall(LISTED, listed[1]))
        return [without_brackets(item.replace("\\\\", "\\")) for item in items]
    if text[:1] in ("'", '"'):  # they close the program's path
        before, text = "", text[1:]
    text = re.split(r"(?<=\S)`|[，。；]", text)[0]  # the end of a code span, or of a clause in Chinese
    text = _up_to_closing_quote(before, text)
    text = re.sub(r"""\\(['"])([^\s'"]*)\\\1""", r"\1\2\1", text)  # quotes escaped for the shell
    text = re.sub(r"(?<=\s)\\(?=--|>|\s|$)", "", text)  # continued lines, joined
    text = re.sub(r"(--\w+) ?= (?!-)", r"\1=", text)
    words: list[str] = []
    for word in WORD.findall(without_brackets(text)):
        if word[0] in "<>|;&#" and not re.match(r"<[\w .-]+>", word):  # a redirection, a pipe or a comment
            if words[-1:] in (["1"], ["2"]) and word[0] == ">" and f"{words[-1]}>" in text:
                words.pop()
            break
        words.append(re.sub(r"""(?<=[,="])\s+""", "", word).replace('"', "").strip("`"))
    words = [word if re.search(r"[=,]'[^']*':", word) else word.replace("'", "") for word in words]
    return [word for word in words if word]


def _rest_of_value(words: list[str], at: int) -> int:
    """How many words, from this one on, are the rest of the value before them. A banner loses a path's quotes."""
    previous = words[at - 1]
    if "=" not in previous:
        return 0
    if re.search(r"\S:\w", words[at]) and ":" in previous:  # the next of a list
        return 1
    if re.search(r"\.[A-Za-z]\w*$", previous) or not re.match(r"[^=]*=(?:.*[/\\]|[^\W\d][\w-]*$)", previous):
        return 0
    for count, word in enumerate(words[at : at + 6], 1):
        if word.startswith("--"):
            break
        if re.search(r"[/\\]|\.[A-Za-z]", word):
            return count
    return 0


def _starts_prose(words: list[str], at: int) -> bool:
    """One stray word between flags is rather a value that lacks its `=`, which is an error to report."""
    if not re.match(r"\(|[^\W\d_]+[,.:!?]?$|[-,.:]$|->|=>", words[at]):
        return False
    flag_follows = "".join(words[at + 1 : at + 2]).startswith("--")
    return words[at] in CONJUNCTIONS or not flag_follows or "=" in words[at - 1]


def trtexec_flags(words: list[str]) -> list[str]:
    """The words less the sentence that goes on after them, with split values joined."""
    words, at = list(words), 1
    while at < len(words):
        if re.match(r"--?\w", words[at]):
            at += 1
        elif count := _rest_of_value(words, at):
            words[at - 1 : at + count] = [" ".join(words[at - 1 : at + count])]
        elif _starts_prose(words, at):
            words[at - 1 :] = [words[at - 1].rstrip(",")]
        else:
            at += 1
    return without_full_stop(words)


def without_full_stop(words: list[str]) -> list[str]:
    return words[:-1] + [re.sub(r"(?<=[\w'])(?:\)?[.:!?]|\)|,)$", "", word) for word in words[-1:]]
