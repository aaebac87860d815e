"""The layout of `--help`: options under the headings of their jobs, within 80 columns."""

from collections import defaultdict
from typing import Any

import click

WIDTH = 80
CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": WIDTH}
OTHERS = "Other options"
FIRST_COLUMN = 24


class Option(click.Option):
    def __init__(self, *arguments: Any, heading: str, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.heading = heading


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[parameter.heading if isinstance(parameter, Option) else OTHERS].append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=FIRST_COLUMN)
