"""The figures and the table of the extension on the order in which words are learned."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from octobert.pipeline.study import Study
from octobert.report.figures import COLOURS, LABELS
from octobert.report.notebook import display_table, show_table


def draw_words(
    chosen: Sequence[str], curves: pd.DataFrame, ages: pd.DataFrame, words: pd.DataFrame
) -> Figure:
    """Draw the learning curves of the `chosen` words: surprisal above, and All-IoU below."""
    size = 2.5 * len(chosen), 4.4
    figure, grid = plt.subplots(
        2, len(chosen), figsize=size, sharex=True, sharey="row", squeeze=False
    )
    mean_ages = ages.groupby(["word", "model"])["age"].mean()
    for (top, bottom), word in zip(grid.T, chosen, strict=True):
        for model, rows in curves[curves["word"] == word].groupby("model", sort=False):
            means, colour = rows.groupby("step")[["log_ppl", "iou_all"]].mean(), COLOURS[model]
            top.plot(means["log_ppl"], ".-", color=colour, label=LABELS[model])
            top.plot(10 ** mean_ages[word, model], 0, "^", color=colour, clip_on=False)
            bottom.plot(means["iou_all"], ".-", color=colour)
        top.axhline(words.loc[word, "unigram_log_ppl"], color="grey", ls=":", label="unigram model")
        top.set(title=word, xscale="log")
        bottom.set(xlabel="training step", ylim=(0, 1))
    grid[0, 0].set(ylabel="surprisal, nats", ylim=(0, None))
    grid[1, 0].set(ylabel="All-IoU")
    grid[1, 0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def show_regressions(
    study: Study, fits: Mapping[str, Mapping[str, float]], terms: Sequence[str]
) -> None:
    """Save and display the table `acquisition_predictors`, with a row for each learner's fit.

    The fits on all of a model's words, whose names contain "all words", are in a collapsed table.
    """
    columns = ["words", "r2_frequency", *(term + end for term in terms for end in ("", "_p"))]
    numbers = pd.DataFrame(fits).T.reindex(columns=columns).reset_index(names="learner")

    text = numbers[["learner"]].set_axis([f"Learner ({study.profile.name})"], axis="columns")
    text["Words"] = numbers["words"].map("{:.0f}".format)
    text["Variance explained by frequency alone"] = numbers["r2_frequency"].map("{:.0%}".format)
    for term in terms:
        tests = zip(numbers[term], numbers[f"{term}_p"], strict=True)
        text[term.replace("_", " ").capitalize()] = [_coefficient(beta, p) for beta, p in tests]

    on_all_words = numbers["learner"].astype(str).str.contains("all words")
    saved = numbers.assign(source=study.profile.name)
    show_table(study, "acquisition_predictors", saved, text[~on_all_words])
    display_table(text[on_all_words], collapsed="The regressions on all of each model's words")


def _coefficient(beta: float, p: float) -> str:
    """Format a coefficient with its p-value. A categorical term has only the p-value."""
    if pd.isna(p):
        return ""
    significance = "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
    return significance if pd.isna(beta) else f"{beta:+.2f} ({significance})"


def draw_residuals(residuals: pd.DataFrame, models: Sequence[str]) -> Figure:
    """Plot each model's residual ages against the column `children`, with a point for each word."""
    figure, row = plt.subplots(1, len(models), figsize=(10, 3.3), sharex=True, sharey=True)
    for axes, model in zip(row, models, strict=True):
        axes.scatter(residuals["children"], residuals[model], 10, COLOURS[model], alpha=0.6)
        axes.set(xlabel="children's residual age, months", title=LABELS[model])
    row[0].set(ylabel="the model's residual age, log10 steps")
    return figure


def format_correlation(interval: pd.Series) -> str:
    return "{:z.2f} [{:z.2f}, {:z.2f}]".format(*interval)
