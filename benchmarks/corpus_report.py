"""The table and the plot of the corpus benchmark."""

import math
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

COLUMNS = 4


def reaches(outcome: dict[str, Any], nodes: int) -> tuple[float, int]:
    """The seconds and builds after which at most this many nodes were left."""
    return next(((seconds, builds) for seconds, builds, left in outcome["progress"] if left <= nodes), (math.inf, 0))


def sooner(row: dict[str, Any]) -> float | None:
    theirs = row["polygraphy"]
    return (
        reaches(theirs, theirs["nodes"])[0] / reaches(row["reduce"], theirs["nodes"])[0] if theirs["survived"] else None
    )


def table(rows: list[dict[str, Any]]) -> str:
    def cells(one: dict[str, Any]) -> str:
        survived = "yes" if one["survived"] else "no"
        return f"{one['nodes']:,} | {one['bytes']:,} | {one['builds']} | {one['seconds']:.0f} | {survived}"

    lines = [
        "| Case | Nodes | Best known | reduce: nodes | bytes | builds | s | same failure "
        "| Polygraphy: nodes | bytes | builds | s | same failure | Its best attempt | Sooner |",
        "|---|" + "--:|" * 14,
    ]
    for row in rows:
        ratio = sooner(row)
        lines.append(
            f"| {row['case']} | {row['nodes']:,} | {row['best_known'] or '-'} | {cells(row['reduce'])} "
            f"| {cells(row['polygraphy'])} | {row['polygraphy']['note']} "
            f"| {'-' if ratio is None else f'{ratio:.1f}x'} |"
        )
    ours = [row["reduce"] for row in rows]
    ratios = [ratio for ratio in map(sooner, rows) if ratio is not None]
    figures = {
        "Median nodes, reduce": median(one["nodes"] for one in ours),
        "Median nodes, Polygraphy": median(row["polygraphy"]["nodes"] for row in rows),
        "Median bytes": median(one["bytes"] for one in ours),
        "Median builds to the final node count": median(reaches(one, one["nodes"])[1] for one in ours),
        "Median builds in all": median(one["builds"] for one in ours),
        "Most memory, all processes together": f"{max(one['peak_memory'] for one in ours) / 1e9:.1f} GB",
        f"Sooner at Polygraphy's final count, geometric mean of {len(ratios)}": f"{geometric_mean(ratios):.1f}x"
        if ratios and min(ratios)
        else "-",
    }
    return (
        "\n".join(
            [
                *lines,
                "",
                "| Figure | Value |",
                "|---|--:|",
                *(f"| {name} | {value} |" for name, value in figures.items()),
            ]
        )
        + "\n"
    )


def plot(rows: list[dict[str, Any]], path: Path) -> None:
    height = math.ceil(len(rows) / COLUMNS)
    figure = Figure(figsize=(11, 1.9 * height + 0.4), layout="constrained")
    for at, row in enumerate(rows):
        axes = figure.add_subplot(height, COLUMNS, at + 1, xscale="log", yscale="log", xlim=(0.5, 600), ylim=(0.7, 1e4))
        for tool, colour in (("reduce", "#3a7d00"), ("polygraphy", "#c0501a")):
            steps = [
                (0.5, row["nodes"]),
                *((max(0.5, s), n) for s, _, n in row[tool]["progress"]),
                (row[tool]["seconds"], row[tool]["nodes"]),
            ]
            axes.step(*zip(*steps), where="post", color=colour, label=tool)
        axes.set_title(row["case"], fontsize=9)
        axes.tick_params(labelsize=7)
        axes.minorticks_off()
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.supxlabel("seconds")
    figure.supylabel("nodes left")
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def write_report(rows: list[dict[str, Any]], out: Path) -> None:
    (out / "corpus.md").write_text(table(rows))
    plot(rows, out / "corpus.svg")
