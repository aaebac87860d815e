"""Tables for the manual."""


def markdown(titles: list[str], lines: list[list[object]]) -> str:
    rule = ["---", *["--:"] * (len(titles) - 1)]
    return "".join("| " + " | ".join(map(str, cells)) + " |\n" for cells in (titles, rule, *lines))
