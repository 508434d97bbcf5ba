"""One colour-blind-safe look for all figures, and scores with intervals as bars and curves."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from octobert.core.settings import VariantSettings
from octobert.metrics.formatting import HEADINGS
from octobert.pipeline.variants import BUILT_IN, OTHER_ROWS

BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PINK, SKY, GREY, BLACK = "#CC79A7", "#56B4E9", "#777777", "#000000"
PALETTE = [BLUE, ORANGE, GREEN, RED, PINK, SKY, GREY]
VARIANT_COLOURS = ["#882255", "#999933", "#332288", "#44AA99", "#AA4499", "#663300"]  # mostly Tol's
GOLD_BOX, PREDICTED_BOX = ORANGE, BLUE
_ROWS = {row["row"]: row for row in OTHER_ROWS} | {name: dict(v) for name, v in BUILT_IN.items()}
LABELS = {name: row["label"] or name for name, row in _ROWS.items()}
COLOURS = {name: row["colour"] or GREY for name, row in _ROWS.items()}  # the same in every figure


def use_style(variants: Mapping[str, VariantSettings] | None = None) -> None:
    """Set Matplotlib's look, and give each of a profile's own variants a label and a colour."""
    for (name, variant), spare in zip((variants or {}).items(), cycle(VARIANT_COLOURS)):
        LABELS[name], COLOURS[name] = variant.label or name, variant.colour or spare
    sns.set_theme(
        "paper",
        "ticks",
        PALETTE,
        rc={
            "axes.spines.right": False,
            "axes.spines.top": False,
            "figure.constrained_layout.use": True,
            "figure.dpi": 100,
            "legend.frameon": False,
            "savefig.bbox": "tight",
            "text.parse_math": False,  # a caption with two dollar signs is not an equation
        },
    )


def plain_log_ticks(figure: Figure) -> None:
    """Label log axes with plain numbers. Our style would show the source of their equations."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() == "log":
                axis.set_major_formatter("{x:,g}")
                axis.set_minor_formatter("")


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
    """Draw a bar for each `label`, with a diamond where the paper has its `model`."""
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
    """Draw a model's line in its own colour, with a band, or an error bar if it has one point."""
    table, colour = table.sort_values(x), COLOURS[model]
    style = {"marker": "o", "markersize": 4, "color": colour, **style}
    axes.plot(table[x], table[metric], label=label or LABELS[model], **style)
    if len(table) == 1:
        axes.errorbar(table[x], table[metric], _errors(table, metric), fmt="none", ecolor=colour)
    elif f"{metric}_low" in table:
        ends = table[f"{metric}_low"], table[f"{metric}_high"]
        axes.fill_between(table[x], *ends, color=colour, alpha=0.15, linewidth=0)
    _label(axes.yaxis, metric)
