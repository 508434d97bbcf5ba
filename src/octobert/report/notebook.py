"""The first and the most repeated steps of every notebook."""

import ast
import inspect
from collections.abc import Callable, Iterable, Mapping
from html import escape
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython import get_ipython
from IPython.display import HTML, Markdown, display
from matplotlib.figure import Figure

from octobert.checkpoints.loading import load_model
from octobert.core.errors import InputError
from octobert.core.storage import ROOT, claim_folder
from octobert.data.held_out import read_splits
from octobert.data.readers.corpus import GENERATED
from octobert.data.records import Caption
from octobert.metrics.formatting import HEADINGS, format_score
from octobert.metrics.intervals import estimate, shared_seeds
from octobert.model.base import Model
from octobert.pipeline.study import Study
from octobert.report.figures import plain_log_ticks, use_style
from octobert.report.tables import plain, save_table, with_method

PARAMETERS = ("profile", "data", "out", "seed", "overrides")
SAMPLE_CORPUS = ROOT / "params" / "photographs" / "captions.jsonl"
SAMPLES = "public-domain photographs, with model-labelled boxes"


def start(
    profile: str,
    data: str | Path | None,
    out: str | Path | None,
    seed: int | None,
    overrides: Mapping[str, Any] | None,
    discusses_study: bool = True,
) -> Study:
    """Open the study that a notebook's parameters describe, and set the figures' style.

    If the notebook's text `discusses_study`, a banner says when its outputs are those of another.
    """
    if shell := get_ipython():
        check_parameters(shell.user_ns["In"])
        plt.switch_backend(plt.get_backend())  # until it loads, IPython shows a figure as text
    study = Study(profile, data, out, seed, overrides, recorded=True)
    study = study.changed({"seed": min(study.profile.seeds, default=study.profile.seed)})
    claim_folder(study.out)
    if study.profile.runtime.measure_only:  # `record` makes no tables or figures
        study.figures = study.cache / "jobs" / "figures"
    if not study.live:
        say(
            "**Precomputed results.** The experiments below load the results of our study on "
            "photographs (profile `flickr-cpu`), and train nothing. To train models yourself, set "
            '`profile = "demo"`, or set `data` to a folder of Flickr30K Entities.'
        )
    if discusses_study and not study.is_as_published:
        say(
            "**The text may not match the outputs.** The discussion in this notebook describes our "
            "precomputed study, with its default settings. The tables and figures below are those "
            f"of your run (profile {plain(study.profile.name)}), so their numbers may differ."
        )
    use_style(study.profile.variants)
    return study


def check_parameters(cells: Iterable[str]) -> None:
    """Refuse a misspelt parameter, which papermill injects without failing."""
    for cell in cells:
        if cell.startswith("# Parameters\n"):
            for node in ast.walk(ast.parse(cell)):
                name = node.targets[0].id if isinstance(node, ast.Assign) else None  # type: ignore[attr-defined]
                if name and name not in PARAMETERS:
                    raise InputError(f"No parameter {name!r}. They are {', '.join(PARAMETERS)}.")


def sample_captions() -> list[Caption]:
    """Read the captions and boxes of the four photographs that come with the package."""
    return read_splits(SAMPLE_CORPUS)["test"]


def shipped_model() -> Model | None:
    """Load the shipped model, or say why not. Precomputed results must not wait for a network."""
    try:
        return load_model()
    except InputError as error:
        say(f"**The examples with the shipped model are left out.** {plain(str(error))}")
        return None


def say(text: str) -> None:
    """Display a sentence whose numbers were computed, so that it is true under every profile."""
    display(Markdown(text))


def verdict(gain: pd.Series) -> str:
    """Say whether the interval of a gain lies above 0."""
    ends = gain[["low", "high"]]
    return (
        "Yes" if (ends > 0).all() else "No, the reverse" if (ends < 0).all() else "Not significant"
    )


def compare(question: str, a: pd.DataFrame, b: pd.DataFrame, metric: str) -> pd.Series:
    """Say whether the results `a` are better than `b`, and return the paired difference.

    The metric is one of GOVA's, or a column to average. Only the seeds that both have take part.
    """
    either = len({*a["seed"], *b["seed"]})
    a, b = shared_seeds(a, b)
    columns, both = [metric] if metric in a else [], a["seed"].nunique()
    if not both:
        say(f"{question} This cannot be answered, as the two sides have no seed in common.")
        return pd.Series(np.nan, ["value", "low", "high"])
    seeds = ""
    if either > 1:
        seeds = f", over {both} seeds" if both > 1 else ", in the one seed that both have"
    difference = estimate(a, b, columns).loc[metric].rename(both)
    gain = -difference if metric.startswith("log") else difference
    ours, theirs = (format_score(estimate(x, None, columns)["value"], metric) for x in (a, b))
    ends = difference.set_axis([metric, f"{metric}_low", f"{metric}_high"])
    say(
        f"{question} **{verdict(gain)}**: {HEADINGS.get(metric, metric)} {ours} against {theirs}, "
        f"a difference of {format_score(ends, metric)}{seeds}."
    )
    return difference


def in_words(effect: pd.Series, metric: str) -> str:
    """Word what `compare` returned, as in "better by 2.4 points of All-IoU"."""
    is_log = metric.startswith("log")
    size = f"{effect['value']:+z.2f} nats" if is_log else f"{100 * effect['value']:+z.1f} points"
    size += f" of {HEADINGS.get(metric, metric)}"
    side = {"Yes": "better", "No, the reverse": "worse"}.get(verdict(-effect if is_log else effect))
    return f"{side} by {size[1:]}" if side else f"not significantly different ({size})"


def show_code(*functions: Callable[..., Any]) -> None:
    """Display the very code that ran."""
    say("```python\n" + "\n\n".join(map(inspect.getsource, functions)) + "```")


def show_table(
    study: Study,
    name: str,
    numbers: pd.DataFrame,
    text: pd.DataFrame,
    details: pd.DataFrame | None = None,
) -> None:
    """Save a table's `numbers` as CSV and its `text` as Markdown and LaTeX, and display the text.

    `details` is a fuller table, with confidence intervals and more rows, which is shown collapsed.
    """
    save_table(numbers, text, study.figures, name)
    display_table(with_method(numbers, text), name)
    if details is not None:
        display_table(details, name, collapsed="All rows, with 95% confidence intervals")


def display_table(text: pd.DataFrame, saved: str = "", collapsed: str = "") -> None:
    """Display every row and cell in full. The book puts the files named `saved` under it.

    With a `collapsed` title, the table stays hidden until the reader clicks on that title.
    """
    with pd.option_context("display.max_colwidth", None):
        html = with_method(pd.DataFrame(), text).to_html(index=False, border=0, na_rep="")
    html = html.replace("<table", f'<table data-saved="{saved}"', 1) if saved else html
    if collapsed:
        html = f"<details><summary>{escape(collapsed)}</summary>{html}</details>"
    display(HTML(html.replace("$", "<span>$</span>")))  # two of them would make an equation


def show(
    study: Study,
    figure: Figure,
    name: str = "",
    pictures: bool = False,
    source: str = "",
    note: str = "",
    alt: str = "",
) -> None:
    """Mark a figure with its profile and data, or a `note`, and display it. A `name` saves it.

    `alt` describes the figure in a sentence, for readers who cannot see it.

    A figure with `pictures` or captions of a real corpus goes to `private/`, which is never
    published: they are not ours to share.
    """
    source = source or study.source
    note = note or f"profile {study.profile.name}, {source}{'' if study.live else ', precomputed'}"
    plain_log_ticks(figure)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # the note goes below all that is drawn, which must stay put
    for legend in figure.legends:  # or they follow the edge of the cropped picture
        legend.set_bbox_to_anchor((0, 0, 1, 1), figure.transFigure)
    drawn = figure.get_tightbbox()
    corner = drawn.x1 / figure.get_figwidth(), (drawn.y0 - 0.05) / figure.get_figheight()
    figure.text(*corner, note, ha="right", va="top", color="grey", size=7)
    if name:
        folder = study.figures / "private" if pictures and source != GENERATED else study.figures
        folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(folder / f"{name}.png", dpi=130)
        figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
    display(figure, metadata={"image/png": {"alt": alt}} if alt else None)
    plt.close(figure)
