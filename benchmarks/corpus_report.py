"""The table and the plot of the corpus benchmark."""

import math
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from tables import markdown

COLUMNS = 4


def reaches(outcome: dict[str, Any], nodes: int) -> tuple[float, int]:
    """The seconds and builds after which at most this many nodes were left."""
    return next(((seconds, builds) for seconds, builds, left in outcome["progress"] if left <= nodes), (math.inf, 0))


def sooner(row: dict[str, Any]) -> float | None:
    theirs = row["polygraphy"]
    return (
        reaches(theirs, theirs["nodes"])[0] / reaches(row["reduce"], theirs["nodes"])[0] if theirs["survived"] else None
    )


def outside(row: dict[str, Any]) -> float:
    """The share of the run that is not spent in the builder."""
    return float(1 - row["reduce"]["building_seconds"] / row["reduce"]["seconds"])


def speed_up(row: dict[str, Any]) -> float | None:
    return row["baseline"]["seconds"] / row["reduce"]["seconds"] if "baseline" in row else None


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.1f}x"


def cells(row: dict[str, Any]) -> list[object]:
    ours, theirs = row["reduce"], row["polygraphy"]
    judged = "" if ours["survived"] else " (fails the judge)"
    if ours["note"] != "minimal":
        judged += " (stopped)"
    return [
        *(row["case"], f"{row['nodes']:,}", row["best_known"], f"{ours['nodes']}{judged}", ours["bytes"]),
        *(ours["builds"], f"{ours['seconds']:.0f}", f"{outside(row):.0%}", times(speed_up(row))),
        *(f"{theirs['nodes']:,}" if theirs["survived"] else "no result", theirs["note"], times(sooner(row))),
    ]


def figures(rows: list[dict[str, Any]]) -> dict[str, object]:
    ours, earlier = [row["reduce"] for row in rows], [row["baseline"] for row in rows if "baseline" in row]
    ratios = [ratio for ratio in map(sooner, rows) if ratio]
    found: dict[str, object] = {
        "Median nodes": median(one["nodes"] for one in ours),
        "Median bytes": median(one["bytes"] for one in ours),
        "Median builds to the final node count": median(reaches(one, one["nodes"])[1] for one in ours),
        "Median builds in all": median(one["builds"] for one in ours),
        "Most builds": max(one["builds"] for one in ours),
        "Median share of the run outside the builder": f"{median(map(outside, rows)):.0%}",
        "Most memory, all processes together": f"{max(one['peak_memory'] for one in ours) / 1e9:.1f} GB",
        "Median nodes, Polygraphy": median(row["polygraphy"]["nodes"] for row in rows),
    }
    if ratios:
        found[f"Sooner at Polygraphy's final count, geometric mean of {len(ratios)}"] = times(geometric_mean(ratios))
        found["Cases in which it is later"] = sum(ratio < 1 for ratio in ratios)
    if earlier:
        found["Median builds in all, baseline"] = median(one["builds"] for one in earlier)
        found["Faster than the baseline, geometric mean"] = times(geometric_mean(filter(None, map(speed_up, rows))))
    return found


def table(rows: list[dict[str, Any]]) -> str:
    titles = ["Case", "Nodes", "Best known", "Left", "Bytes", "Builds", "Seconds", "Outside the builder"]
    titles += ["Faster than the baseline", "Polygraphy leaves", "Its best attempt", "Sooner"]
    summary = markdown(["Figure", "Value"], [list(pair) for pair in figures(rows).items()])
    return f"{summary}\n{markdown(titles, list(map(cells, rows)))}"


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
