"""Chapter 10: the scorecard as a table and as a chart."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from octobert.pipeline.claims import ENDS
from octobert.report.drawing import wrapped
from octobert.report.figures import BLUE, GREY, ORANGE, RED
from octobert.report.verdicts import format_effect

VERDICT_STYLES = {
    "holds": (BLUE, "o"),
    "does not hold": (RED, "X"),
    "not reproduced": (ORANGE, "v"),
    "inconclusive": (GREY, "s"),
}


def as_numbers(cards: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Join some scorecards into the rows of `claims.csv`, which holds points as fractions."""
    numbers = pd.concat(cards, names=["source"]).query("verdict != 'not measured'").reset_index()
    numbers["scale"] = np.where(numbers["unit"] == "points", 100, 1)
    numbers["stored_as"] = numbers["unit"].replace("points", "fraction")
    return numbers


def criteria(claims: pd.DataFrame) -> pd.DataFrame:
    """List each claim with its effect, and the side of the threshold that it must lie on."""
    thresholds = claims.apply(format_effect, axis=1, name="threshold")
    columns = {
        "Claim": claims["statement"],
        "Notebook": claims["notebook"],
        "Effect": claims["effect_of"],
        "Holds if": claims["direction"] + " " + thresholds,
    }
    return pd.DataFrame(columns)


def draw_scorecard(card: pd.DataFrame) -> Figure:
    """Draw each claim's interval on a scale of its own, with the claim's side to the right."""
    side = card["direction"].map({"above": 1, "below": -1})
    places = card[[*ENDS, "published_effect"]].sub(card["threshold"], axis=0).mul(side, axis=0)
    places = places.where(card["seeds"] > 0, axis=0)
    places = places.div(places.abs().max(axis=1), axis=0).assign(row=np.arange(len(card)))

    figure, axes = plt.subplots(figsize=(8.5, 0.9 + 0.36 * len(card)))
    axes.axvline(0, color="black", linewidth=0.8)
    for verdict, (colour, marker) in VERDICT_STYLES.items():
        rows = places[card["verdict"] == verdict]
        axes.hlines(rows["row"], rows["low"], rows["high"], colour)
        axes.scatter(
            rows["effect"], rows["row"], 30, colour, marker=marker, label=verdict, zorder=3
        )
    paper = places["published_effect"], places["row"]
    axes.plot(*paper, "D", color="black", fillstyle="none", label="the paper's effect")
    for row, verdict in enumerate(card["verdict"]):
        if verdict not in VERDICT_STYLES:
            axes.text(0.04, row, verdict, va="center", color=GREY, style="italic")

    axes.set_yticks(places["row"], [wrapped(statement, 52) for statement in card["statement"]])
    axes.set_xticks([-0.55, 0.55], ["← against the claim", "for the claim →"])
    axes.set(xlim=(-1.06, 1.06), ylim=(len(card) - 0.4, -0.6), frame_on=False)
    axes.grid(axis="y", color="0.93")
    axes.tick_params(length=0)
    figure.legend(loc="outside upper center", ncols=5, columnspacing=0.8, handletextpad=0.1)
    return figure
