"""repro.py, from a template. Every value is written as a Python literal, so users' text stays text."""

from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import jinja2


class Code(str):
    """Python source of our own, to be written as it is."""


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
