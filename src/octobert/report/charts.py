"""Scores with their intervals, as bars and as curves. A table's rows are those of `summarise`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from octobert.report.style import COLOURS, GREY, LABELS
from octobert.report.tables import HEADINGS


def _errors(table: pd.DataFrame, metric: str) -> np.ndarray | None:
    if f"{metric}_low" not in table:
        return None
    return table[[f"{metric}_low", f"{metric}_high"]].sub(table[metric], axis=0).abs().to_numpy().T


def _label(axis: Axis, metric: str) -> None:
    axis.set_label_text(HEADINGS.get(metric, metric))
    if not metric.startswith("log"):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")


def draw_bars(
    axes: Axes, table: pd.DataFrame, metric: str, paper: pd.DataFrame | None = None
) -> None:
    """A bar for each `label`, from the top down, with a diamond where the paper has its `model`."""
    places, colours = np.arange(len(table)), table["model"].map(COLOURS).fillna(GREY)
    axes.barh(places, table[metric].fillna(0), xerr=_errors(table, metric), color=colours)
    for place in places[table[metric].isna()]:
        axes.annotate(" does not apply", (0, place), va="center", color="grey", size=8)
    if paper is not None:
        theirs = table["model"].map(paper.set_index("model")[metric])
        style: dict[str, Any] = {"mfc": "white", "mec": "black", "clip_on": False, "zorder": 3}
        axes.plot(theirs, places, "D", label="the paper", **style)
    axes.set_yticks(places, table["label"])
    axes.set_ylim(len(table) - 0.4, -0.6)
    _label(axes.xaxis, metric)


def draw_curve(
    axes: Axes, table: pd.DataFrame, x: str, metric: str, model: str, label: str = "", **style: Any
) -> None:
    """A model's line in its own colour, with a band, or a bar if it has one point."""
    table, colour = table.sort_values(x), COLOURS[model]
    style = {"marker": "o", "markersize": 4, "color": colour, **style}
    axes.plot(table[x], table[metric], label=label or LABELS[model], **style)
    if len(table) == 1:
        axes.errorbar(table[x], table[metric], _errors(table, metric), fmt="none", ecolor=colour)
    elif f"{metric}_low" in table:
        ends = table[f"{metric}_low"], table[f"{metric}_high"]
        axes.fill_between(table[x], *ends, color=colour, alpha=0.15, linewidth=0)
    _label(axes.yaxis, metric)
