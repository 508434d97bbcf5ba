"""The layout of the table and the figures of the extension `equal_training`."""

from collections.abc import Callable, Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from octobert.metrics.formatting import format_score, heading_with_arrow
from octobert.pipeline.study import Study
from octobert.report.figures import BLUE, GREY, draw_curve
from octobert.report.notebook import show_table
from octobert.report.table_one import without_intervals
from octobert.report.tables import summarise, whole

# For each of the notebook's models: the variant that it is a version of, and its label.
MODELS = {
    "octobert": ("octobert", "OctoBERT"),
    "longer": ("octobert", "OctoBERT, trained longer"),
    "brief": ("without-g-ft", "w/o G (FT), brief"),
    "midway": ("without-g-ft", "w/o G (FT), midway"),
    "finished": ("without-g-ft", "w/o G (FT), finished"),
}
CURVES = [("octobert", "OctoBERT", "o"), ("without-g-ft", "w/o G (FT)", "s")]  # with their markers
# The scores that are shown: the test words, whether few-shot learning is over, and the metric.
SCORES = [
    ("seen", False, "iou_all"),
    ("unseen", False, "iou_all"),
    ("seen", False, "log_ppl"),
    ("unseen", True, "iou_all"),
    ("unseen", True, "log_ppl"),
    ("unseen", True, "log_g_ppl_all"),
]


def draw_schedules(
    runs: Mapping[str, Sequence[tuple[int, bool]]], cycle: Callable[[int], NDArray[np.float64]]
) -> Figure:
    """Draw each run's learning rate. A run is a list of cycles: a length, and if it is grounded."""
    figure, column = plt.subplots(len(runs), figsize=(7.5, 3.6), sharex=True, sharey=True)
    areas = {}
    for axes, (name, cycles) in zip(column, runs.items(), strict=True):
        start = 0
        for length, is_grounded in cycles:
            label = f"{'with' if is_grounded else 'without'} the grounding losses"
            colour, steps = BLUE if is_grounded else GREY, start + np.arange(length)
            areas[label] = axes.fill_between(steps, cycle(length), color=colour, linewidth=0)
            start += length
        axes.set_title(name, loc="left")
    column[-1].set(xlabel="step", xlim=(0, None), ylim=(0, 1.05), yticks=[0, 1])
    figure.supylabel("learning rate / its peak", size="medium")
    figure.legend(areas.values(), areas, loc="outside lower center", ncols=2)
    return figure


def summarise_models(
    study: Study, models: Mapping[str, pd.DataFrame], sizes: pd.DataFrame
) -> pd.DataFrame:
    """Return a row for each model, split and number of shots, with the model's total `steps`."""
    trained = sizes.groupby("model")["steps"].max()
    shots, tables = [0, min(study.profile.few_shot.shots)], []
    for name, results in models.items():
        variant, label = MODELS[name]
        steps = _total_steps(name, results, trained)
        results = results[results["shots"].isin(shots)]
        tables.append(results.assign(model=variant, label=label, steps=steps))
    numbers = summarise(pd.concat(tables), ["model", "label", "steps", "split", "shots"])
    numbers = numbers.filter(
        regex="^(model|label|steps|split|shots|n|seeds)$|^(iou_all|log_ppl|log_g_ppl_all)"
    )
    numbers.insert(0, "source", study.profile.name)
    return numbers


def _total_steps(name: str, results: pd.DataFrame, trained: pd.Series) -> int:
    """Count all the steps of one of `MODELS`. `trained` has the steps of each variant's own run."""
    if name == "octobert":
        return trained["octobert"]
    if name == "longer":
        return results["steps"].max()
    fine_tuning = trained["without-g-ft"] if name == "finished" else results["fine_tuning"].max()
    return trained["without-g"] + fine_tuning


def _rows_of(numbers: pd.DataFrame, split: str, is_taught: bool) -> tuple[pd.DataFrame, str]:
    """Select each model's row for one of `SCORES`, and describe when it was measured."""
    rows = numbers[(numbers["split"] == split) & ((numbers["shots"] > 0) == is_taught)]
    when = f"after {rows['shots'].max()} shots" if is_taught else "before any shots"
    return rows.reset_index(drop=True), f"{split} words, {when}"


def _as_text(numbers: pd.DataFrame) -> pd.DataFrame:
    models = numbers.drop_duplicates("label", ignore_index=True)
    text = pd.DataFrame({"Model": models["label"], "Steps in all": models["steps"].map(whole)})
    for split, is_taught, metric in SCORES:
        rows, when = _rows_of(numbers, split, is_taught)
        heading = f"{heading_with_arrow(metric)} of {when}"
        text[heading] = rows.apply(format_score, axis=1, metric=metric)
    return text


def show_scores(study: Study, numbers: pd.DataFrame) -> None:
    brief = _as_text(without_intervals(numbers))
    show_table(study, "equal_training", numbers, brief, _as_text(numbers))


def draw_scores(numbers: pd.DataFrame) -> Figure:
    figure, grid = plt.subplots(2, 3, figsize=(10, 5.6), sharex=True)
    for axes, (split, is_taught, metric) in zip(grid.flat, SCORES, strict=True):
        rows, when = _rows_of(numbers, split, is_taught)
        for model, label, marker in CURVES:
            own = rows[rows["model"] == model]
            draw_curve(axes, own, "steps", metric, model, label, marker=marker, linestyle=":")
        axes.set(title=when.capitalize(), ylabel=heading_with_arrow(metric), xmargin=0.15)

    split, is_taught, metric = SCORES[0]  # the first panel also names the baselines
    rows, _ = _rows_of(numbers, split, is_taught)
    for row in rows.query("model == 'without-g-ft'").to_dict("records"):
        name, place = row["label"].split()[-1], (row["steps"], row[metric])
        grid[0, 0].annotate(name, place, (0, -16), textcoords="offset points", ha="center")
    for axes in grid[-1]:
        axes.set(xlabel="steps of training in all")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
