"""The templates of the post and of the notebook's view. Each escapes whatever is written into it."""

from functools import cache
from typing import TYPE_CHECKING, Any

from reducer.report.escape import code_block, code_span, printable, prose

if TYPE_CHECKING:
    import jinja2


class Markdown(str):
    """Text that is already safe to write into the post."""


@cache
def _templates(kind: str) -> "jinja2.Environment":
    import jinja2

    def as_markdown(value: Any) -> str:
        return value if isinstance(value, Markdown) else prose(str(value))

    def as_html(value: Any) -> Any:
        return value if hasattr(value, "__html__") else printable(str(value), keep="\n")

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("reducer.report"),
        autoescape=kind == "html",
        finalize=as_html if kind == "html" else as_markdown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["code"] = lambda text: Markdown(code_span(text))
    templates.filters["block"] = lambda text, language="": Markdown(code_block(text, language))
    return templates


def render_template(name: str, **values: Any) -> str:
    """`name` ends in .md or .html."""
    return _templates(name.rpartition(".")[2]).get_template(f"{name}.jinja").render(values)
