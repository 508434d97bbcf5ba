"""The figures and the tables of chapter 7, on what makes a word hard."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from octobert.experiments.regression import PREDICTORS
from octobert.metrics.formatting import HEADINGS
from octobert.pipeline.study import Study
from octobert.report.figures import LABELS
from octobert.report.notebook import display_table, show_table
from octobert.report.tables import published

ALPHA = 0.05
SIGNS = {"positive": "+", "negative": "−"}
PANELS = {
    "log_g_ppl_all": "(a) log G-PPL ↓: a positive β means harder to predict and locate",
    "log_ppl": "(b) log PPL ↓: a positive β means harder to predict",
    "iou_any_pred": "(c) Any-pred IoU ↑: a positive β means easier to locate",
}


def draw_scatter(predictors: pd.DataFrame, scores: pd.DataFrame) -> Figure:
    """Plot OctoBERT's two scores against each predictor, with a point for each word."""
    figure, grid = plt.subplots(
        2, predictors.shape[1], figsize=(11, 4.2), sharex="col", sharey="row"
    )
    for row, metric in zip(grid, ["log_ppl", "iou_any_pred"], strict=True):
        means = scores.loc[predictors.index, metric].mean(axis=1)
        for axes, name in zip(row, predictors, strict=True):
            axes.scatter(predictors[name], means, 8, alpha=0.7)
            axes.set(xlabel=PREDICTORS[name], ylabel=f"OctoBERT's {HEADINGS[metric]}")
            axes.label_outer()
    return figure


def draw_figure_7(results: pd.DataFrame) -> Figure:
    """Draw a heatmap of the significant coefficients for each score, from what `regress` gave."""
    by_score = results.groupby("outcome", sort=False)
    height = len(by_score) * (0.95 + 0.25 * results["predictor"].nunique())
    figure, column = plt.subplots(len(by_score), figsize=(7.4, height))
    for axes, (score, tests) in zip(column, by_score, strict=True):
        _draw_heatmap(axes, score, tests)
    return figure


def _draw_heatmap(axes: Axes, score: str, tests: pd.DataFrame) -> None:
    rows, models = tests["predictor"].unique(), tests["model"].unique()
    labels = [
        f"{test.beta:+.2f}{'*' if test.p_holm < ALPHA else ''} ({test.minus_log10_p:.1f})"
        for test in tests.itertuples()
    ]
    cells = tests.assign(text=labels, shade=tests["minus_log10_p"].where(tests["p"] < ALPHA))
    shade, text = (
        cells.pivot(index="predictor", columns="model", values=values).loc[rows, models]
        for values in ("shade", "text")
    )
    style = {"cmap": "Blues", "vmin": 0, "vmax": 10, "fmt": "", "linewidths": 1}
    sns.heatmap(shade, annot=text, ax=axes, cbar_kws={"label": "−log10 p"}, **style)

    signs = published("figure_7").set_index(["outcome", "predictor"])["sign"].map(SIGNS)
    paper_column = len(models) + 0.3
    for place, predictor in enumerate(rows):
        sign = signs.get((score, predictor), "")
        axes.text(paper_column, place + 0.5, sign, ha="center", va="center", weight="bold")

    names = [LABELS[model].removeprefix("OctoBERT ").replace(", ", ",\n") for model in models]
    places = [*np.arange(len(models)) + 0.5, paper_column]
    axes.set_xticks(places, [*names, "the\npaper"], rotation=0)
    axes.set_yticks(np.arange(len(rows)) + 0.5, [PREDICTORS[row] for row in rows], rotation=0)
    axes.set(title=PANELS[score], xlabel="", ylabel="", xlim=(0, paper_column + 0.3))
    axes.set_facecolor("0.96")
    axes.tick_params(length=0)


def show_coefficients(results: pd.DataFrame, word_count: int) -> None:
    """Display every coefficient and the size of every regression, in two collapsed tables."""
    names = results[["model", "outcome", "predictor"]].replace(
        {"model": LABELS, "outcome": HEADINGS, "predictor": PREDICTORS}
    )
    names.columns = ["Model", "Score", "Predictor"]
    tests = {
        "β": [f"{t.beta:+.2f} [{t.low:+.2f}, {t.high:+.2f}]" for t in results.itertuples()],
        "p": results["p"].map("{:.2g}".format),
        "p after Holm's correction": results["p_holm"].map("{:.2g}".format),
    }
    display_table(names.assign(**tests), collapsed="Every coefficient, with its corrected interval")

    fits = results[["n", "vif"]].groupby([names["Model"], names["Score"]], sort=False).max()
    sizes = {
        "Words used": fits["n"],
        "Words dropped": word_count - fits["n"],
        "Largest VIF": fits["vif"].round(1),
    }
    title = "The number of words and the largest variance inflation factor of each regression"
    display_table(pd.DataFrame(sizes).reset_index(), collapsed=title)


def show_signs(study: Study, results: pd.DataFrame) -> None:
    """Save and display how many models have each effect whose sign the paper reports."""
    tests = published("figure_7").merge(results, how="left", on=["outcome", "predictor"])
    agrees = (tests["beta"] > 0) == (tests["sign"] == "positive")
    counts = {
        "fitted": tests["p"].notna(),
        "same": agrees & (tests["p"] < ALPHA),
        "corrected": agrees & (tests["p_holm"] < ALPHA),
        "opposite": ~agrees & (tests["p"] < ALPHA),
    }
    groups = tests.assign(**counts).groupby(["outcome", "predictor", "sign"], sort=False)
    tally = groups[list(counts)].sum()

    text = tally.astype(str).where(tally["fitted"] > 0, "not tested", axis=0).drop(columns="fitted")
    text = text.reset_index().replace({"outcome": HEADINGS, "predictor": PREDICTORS})
    text.columns = [
        "Score",
        "Predictor",
        "The paper's sign",
        f"Models with that sign ({study.profile.name})",
        "Also after Holm's correction",
        "Models with the opposite sign",
    ]
    numbers = tally.reset_index().assign(source=study.profile.name)
    show_table(study, "predictor_signs", numbers, text)
