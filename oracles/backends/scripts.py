"""repro.py, from a template. Every value is written as a Python literal, so users' text stays text."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import jinja2


class Code(str):
    """Python source of our own, to be written as it is."""


@dataclass(frozen=True)
class Excerpt:
    """Source from the worker's modules, for a script that must stand alone."""

    imports: Code
    definitions: Code


@cache
def _templates() -> "jinja2.Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("oracles.backends"),
        finalize=lambda value: value if isinstance(value, Code) else ascii(value),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["code"] = Code
    return templates


def render_script(template: str, **values: Any) -> str:
    return _templates().get_template(f"{template}.py.jinja").render(values)


def _names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def worker_source(modules: Sequence[str], code: str) -> Excerpt:
    """The functions and constants of these modules that the code uses, directly or not. `os` and `sys` are taken."""
    definitions: dict[str, tuple[ast.stmt, str]] = {}
    imports: dict[str, str] = {}
    for module in modules:
        source = resources.files("oracles.worker").joinpath(f"{module.rpartition('.')[2]}.py").read_text("utf-8")
        for node in ast.parse(source).body:
            if isinstance(node, ast.FunctionDef | ast.Assign):
                name = node.name if isinstance(node, ast.FunctionDef) else ast.unparse(node.targets[0])
                definitions[name] = node, "\n".join(source.splitlines()[node.lineno - 1 : node.end_lineno])
            elif isinstance(node, ast.Import):
                imports |= {alias.name: "" for alias in node.names if alias.name not in ("os", "sys")}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imports |= {alias.name: node.module or "" for alias in node.names}
    used: set[str] = set()
    new = _names_in(ast.parse(code))
    while new:
        used |= new
        new = {name for defined in new & set(definitions) for name in _names_in(definitions[defined][0])} - used
    lines = []
    for origin in sorted({imports[name] for name in used & set(imports)}):
        names = sorted(name for name in used if imports.get(name) == origin)
        lines += [f"from {origin} import {', '.join(names)}"] if origin else [f"import {name}" for name in names]
    texts = [text for name, (_, text) in definitions.items() if name in used]
    return Excerpt(Code("\n".join(lines)), Code("\n\n\n".join(texts)))
