"""The first and the most repeated steps of every notebook."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython import get_ipython
from IPython.display import HTML, Markdown, display
from matplotlib.figure import Figure

from octobert.data.readers.corpus import GENERATED
from octobert.errors import InputError
from octobert.evaluation.predictions import Prediction
from octobert.evaluation.scoring import score, score_differences
from octobert.pipeline.study import Study
from octobert.report.style import plain_log_ticks, use_style
from octobert.report.tables import HEADINGS, format_score, save_table, with_method

PARAMETERS = ("profile", "data", "out", "seed", "overrides")


def start(
    profile: str,
    data: str | Path | None,
    out: str | Path | None,
    seed: int | None,
    overrides: Mapping[str, Any] | None,
) -> Study:
    """Open the study that a notebook's parameters describe, and set the figures' style."""
    if shell := get_ipython():
        check_parameters(shell.user_ns["In"])
        plt.switch_backend(plt.get_backend())  # until it loads, IPython shows a figure as text
    study = Study(profile, data, out, seed, overrides)
    use_style(study.profile.variants)
    return study


def check_parameters(cells: Iterable[str]) -> None:
    """papermill injects a misspelt parameter without failing, so read the cell that it wrote."""
    for cell in cells:
        if cell.startswith("# Parameters\n"):
            for node in ast.walk(ast.parse(cell)):
                assigned = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
                if isinstance(node, ast.Name) and assigned and node.id not in PARAMETERS:
                    raise InputError(f"No parameter {node.id!r}. They are {', '.join(PARAMETERS)}.")


def say(text: str) -> None:
    """A sentence whose numbers were computed, so that it stays true under every profile."""
    display(Markdown(text))


def verdict(gain: pd.Series) -> str:
    """Whether the interval of a gain lies above 0."""
    ends = gain[["low", "high"]]
    return "Yes" if (ends > 0).all() else "No, the reverse" if (ends < 0).all() else "Not shown"


def compare(
    question: str, first: Sequence[Prediction], second: Sequence[Prediction], metric: str
) -> pd.Series:
    """Say whether `first` is better than `second`, and return the paired difference."""
    difference = score_differences(first, second).loc[metric]
    gain = -difference if metric.startswith("log") else difference
    ours, theirs = (format_score(pd.Series(score(own)), metric) for own in (first, second))
    interval = format_score(
        difference.set_axis([metric, f"{metric}_low", f"{metric}_high"]), metric
    )
    say(
        f"{question} **{verdict(gain)}**: {HEADINGS[metric]} {ours} against {theirs}, "
        f"a difference of {interval}."
    )
    return difference


def show_table(study: Study, name: str, numbers: pd.DataFrame, text: pd.DataFrame) -> None:
    """Save a table in its three formats, and display the readable one."""
    save_table(numbers, text, study.figures, name)
    display_table(with_method(numbers, text))


def display_table(text: pd.DataFrame) -> None:
    """Every row and every cell in full, without the index."""
    with pd.option_context("display.max_colwidth", None):
        html = text.to_html(index=False, border=0, na_rep="")
    display(HTML(html.replace("$", "<span>$</span>")))  # two of them would make an equation


def show(
    study: Study, figure: Figure, name: str = "", pictures: bool = False, source: str = ""
) -> None:
    """Mark a figure with its profile and data, and display it. With a `name`, save it too.

    A figure with `pictures` or captions of a real corpus goes to `private/`, which is never
    published: they are not ours to share.
    """
    source = source or study.source
    note = f"profile {study.profile.name}, {source}"
    plain_log_ticks(figure)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # the note goes below all that is drawn, which must stay put
    drawn = figure.get_tightbbox()
    corner = drawn.x1 / figure.get_figwidth(), (drawn.y0 - 0.05) / figure.get_figheight()
    figure.text(*corner, note, ha="right", va="top", color="grey", size=7)
    if name:
        folder = study.figures / "private" if pictures and source != GENERATED else study.figures
        folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(folder / f"{name}.png", dpi=130)
        figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
    display(figure)
    plt.close(figure)
