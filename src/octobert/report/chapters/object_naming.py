"""The figures and the tables of chapter 8, on object naming."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from octobert.core.errors import InputError
from octobert.experiments.object_naming import COMBINATIONS, score_familiar_names
from octobert.metrics.formatting import format_score, interval_row
from octobert.metrics.intervals import estimate
from octobert.naming.metrics import gold_rank
from octobert.naming.models import Array, top_k
from octobert.naming.regions import POSITIONS, Referent
from octobert.naming.samples import sample_referents, sample_task
from octobert.naming.task import Task, build_task
from octobert.pipeline.study import Study
from octobert.report.drawing import draw_panel
from octobert.report.figures import LABELS, draw_bars
from octobert.report.notebook import SAMPLES, display_table, sample_captions, say, show, show_table
from octobert.report.tables import plain, published, score_columns, summarise

SINGLE_MODELS, COMBINED = ("wac", "sim-wap", "transfer"), COMBINATIONS[-1]
SPLITS = {"random": "Random", "hypernyms": "Hypernyms", "plurals": "Singulars/Plurals"}
METRICS = {
    "hit": "hit",
    "full": "Full",
    "disjoint": "Disjoint",
    "among": "Among top ",
    "gold": "Gold to top ",
    "errors": "Gold to wrong top ",
}
COSINES = ("among", "gold", "errors")


def corpus_of(study: Study) -> str:
    """Name the corpus that the naming experiments use."""
    return "ReferIt" if study.profile.naming.referit else study.source


def show_paper_table(
    study: Study, name: str, results: Mapping[Any, pd.DataFrame], keys: Sequence[str] = ("model",)
) -> pd.DataFrame:
    """Save and display the means of some results, in the shape of the paper's table of that name.

    Args:
        study: The study whose folder the table is saved in.
        name: The name of a table in `params/published`.
        results: For each row of the table, a table with a row for each test region. Every column
            with `@` in its name is a metric.
        keys: What the keys of `results` are.

    Returns:
        Our means and their confidence intervals, indexed by `keys`.
    """
    keys = list(keys)
    regions = pd.concat(results, names=keys).reset_index().assign(seed=0)
    metrics = list(regions.filter(like="@"))
    ours = summarise(regions, keys, metrics)
    ours.update(ours.filter(regex="^(hit|full|disjoint)@").clip(0, 1))  # the ends of rates
    ours.insert(0, "source", study.profile.name)
    ours.insert(1, "corpus", corpus_of(study))

    paper, indexed = published(name).set_index(keys).filter(like="@"), ours.set_index(keys)
    text = _side_by_side(indexed.reindex(paper.index), paper)
    details = score_columns(indexed, *metrics).rename(columns=_heading)
    saved = ours.join(paper.filter(metrics).add_prefix("published_"), on=keys)
    model_heading = f"Model: {study.profile.name} (the paper)"
    show_table(study, name, saved, _labelled(text, model_heading), _labelled(details, "Model"))
    return indexed


def _side_by_side(ours: pd.DataFrame, paper: pd.DataFrame) -> pd.DataFrame:
    """Write each of our numbers with the paper's after it, in parentheses and as it is printed."""
    columns = {}
    for metric in paper:
        scale = 1 if metric.startswith(COSINES) else 100
        means = ours[[metric]].apply(format_score, axis=1, metric=metric).replace("", "–")
        theirs = (scale * paper[metric]).map("\N{NO-BREAK SPACE}({:.2f})".format)
        columns[_heading(metric)] = means + theirs
    return pd.DataFrame(columns)


def _heading(metric: str) -> str:
    kind, k = metric.split("@")
    return f"{METRICS[kind]}{k}" if kind in COSINES else f"{METRICS[kind]}@{k}\N{NO-BREAK SPACE}↑"


def _labelled(text: pd.DataFrame, model_heading: str) -> pd.DataFrame:
    text = text.reset_index().replace({"model": LABELS, "split": SPLITS})
    return text.rename(columns={"model": model_heading, "split": "Zero-shot names"})


def show_figure_1(study: Study) -> None:
    """Show regions that have several names. With no data, they are of the sample photographs."""
    if study.live:
        task = build_task(study)
        regions = _regions_with_a_general_name(task, study.profile.naming.hypernyms)
    else:
        referents = sample_referents(sample_captions())
        regions = list({r.picture: r for r in referents if len(r.expressions) > 1}.values())

    figure, (row,) = plt.subplots(1, len(regions), figsize=(2.7 * len(regions), 3.2), squeeze=False)
    for axes, (picture, box, names) in zip(row, regions, strict=True):
        draw_panel(axes, picture, ", ".join(names), "", [box])
    note = "" if study.live else SAMPLES
    alt = "Images with one region boxed in each, under the different names given to that region."
    show(study, figure, "naming_figure_1", study.live, corpus_of(study), note, alt)


def _regions_with_a_general_name(task: Task, hypernyms: Sequence[str]) -> list[Referent]:
    """Take the hypernym that co-occurs with the most names, and a region for four of those."""
    names, words = task.train.names, np.array(task.words)
    together = names.T.astype(float) @ names  # (words, words) regions that have both names
    general = np.lexsort([(together > 0).sum(axis=1), task.among(hypernyms)])[-1]
    ranked = np.argsort(-together[general], kind="stable")
    partners = [word for word in ranked if together[general, word]][1:5] or [general]
    rows = [(names[:, general] & names[:, word]).argmax() for word in partners]
    return [task.train.referents[row]._replace(expressions=(*words[names[row]],)) for row in rows]


def show_figure_2(study: Study) -> None:
    """Show each model's three best words for eight regions.

    A study with data shows its own models, on test regions that their combination names correctly.
    The precomputed study has neither models nor images, so small models are fitted on the sample
    photographs. That needs two pre-trained encoders. If they fail to load, the figure is left out.
    """
    if study.live:
        task, note = build_task(study), ""
    else:
        try:
            task = sample_task(sample_referents(sample_captions()), study.profile, study.cache)
        except InputError as error:
            say(f"**Figure 2 is left out.** {plain(str(error))}")
            return
        note = (
            f"An illustration, not a test: small models with {len(task.words)} names, fitted on "
            f"{len(task.train.names)} random crops of the regions of these same four {SAMPLES}"
        )
    scores = score_familiar_names(task, study.profile.naming)
    rows = _where_combining_helps(task, scores) if study.live else _smallest_first(task)

    words = np.array(task.words)
    figure, grid = plt.subplots(2, 4, figsize=(11, 7.8))
    for axes, row in zip(grid.flat, np.resize(rows, grid.size), strict=True):
        best = {model: words[top_k(values[[row]], 3)[0]] for model, values in scores.items()}
        lines = [f"{LABELS[model]}: {', '.join(best[model])}" for model in SINGLE_MODELS]
        lines.append(f"Combination: {best[COMBINED][0]}")
        picture, box, _ = task.test.referents[row]
        gold = ", ".join(words[task.test.names[row]])
        draw_panel(axes, picture, f"Gold: {gold}", "\n".join(lines), [box])
    alt = "Eight boxed regions, each with the three best words of WAC, SIM-WAP and TRANSFER."
    show(study, figure, "naming_figure_2", study.live, corpus_of(study), note, alt)


def _where_combining_helps(task: Task, scores: Mapping[str, Array]) -> Array:
    """Order the test regions: the combination is right, and as few single models as possible."""
    hits = {model: gold_rank(values, task.test.names) == 1 for model, values in scores.items()}
    return np.lexsort([np.sum([hits[model] for model in SINGLE_MODELS], axis=0), ~hits[COMBINED]])


def _smallest_first(task: Task) -> Array:
    """Order the test regions: the smallest of every image, then the second smallest, and so on."""
    areas = pd.Series(task.test.features[:, POSITIONS.index("area") - len(POSITIONS)])
    images = [referent.picture.id for referent in task.test.referents]
    return np.argsort(areas.groupby(images).rank(method="first").to_numpy(), kind="stable")


def draw_agreement(results: Mapping[str, pd.DataFrame]) -> Figure:
    """Draw the percentage of test regions that each subset of the three models names correctly."""
    hits = pd.DataFrame({LABELS[m]: results[m]["hit@1"].to_numpy() for m in SINGLE_MODELS})
    subsets = hits.apply(lambda right: " and ".join(right.index[right]) or "none", axis=1)
    percentages = 100 * subsets.value_counts(normalize=True)[::-1]
    figure, axes = plt.subplots(figsize=(6, 2.6))
    axes.bar_label(axes.barh(percentages.index, percentages), fmt="{:.1f}", padding=2)
    axes.set(xlabel="% of the test regions", ylabel="models whose best word is right")
    return figure


def draw_standardising(table_4: pd.DataFrame) -> Figure:
    """Draw the zero-shot accuracy of each model, with and without standardising or calibration."""
    models = ["transfer", "transfer-calibrated", "wac-top5", "wac-top5-calibrated"]
    models += ["sim-wap-raw", "sim-wap", "sim-wap-calibrated", "chance"]
    splits, paper = table_4.index.unique("split"), published("naming_table_4")
    size = 2.5 + 2.5 * len(splits), 5.4
    figure, grid = plt.subplots(2, len(splits), figsize=size, sharey=True, squeeze=False)
    for row, metric in zip(grid, ["full@5", "disjoint@1"], strict=True):
        for axes, split in zip(row, splits, strict=True):
            bars = table_4.loc[split].loc[models].reset_index()
            bars["label"] = bars["model"].map(LABELS)
            draw_bars(axes, bars, metric, paper[paper["split"] == split])
            axes.set(title=SPLITS[split], xlabel=metric.replace("@", " vocabulary, hit@"))
            axes.set(xlim=(0, 1), xticks=[0, 0.25, 0.5, 0.75])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center")
    return figure


def show_calibrations(ranks: pd.DataFrame) -> None:
    """Display, in a collapsed table, how many folds chose each calibration."""

    def tally(chosen: pd.Series) -> str:
        counts = chosen.value_counts().sort_index()
        return ", ".join(f"{calibration} ({count})" for calibration, count in counts.items())

    columns = {"full_calibration": "Full vocabulary", "disjoint_calibration": "Disjoint vocabulary"}
    folds = ranks.dropna(subset="full_calibration").drop_duplicates(["namer", "fold"])
    text = folds.groupby("namer", sort=False)[list(columns)].agg(tally)
    text = text.rename(index=LABELS, columns=columns).reset_index(names="Model")
    display_table(text, collapsed="The calibrations that were chosen, with their numbers of folds")


def show_against_calibrated(study: Study, results: Mapping[tuple[str, str], pd.DataFrame]) -> None:
    """Save and display the differences between SIM-WAP and the calibrated TRANSFER."""
    rows = []
    for split, model, metric in [
        ("random", "sim-wap-calibrated", "full@5"),
        ("random", "sim-wap-calibrated", "disjoint@1"),
        ("hypernyms", "sim-wap-calibrated", "disjoint@1"),
        ("random", "sim-wap", "full@5"),
    ]:
        if (split, model) in results:
            regions = results[split, model]
            difference = estimate(regions, results[split, "transfer-calibrated"], [metric])
            row = {"source": study.profile.name, "split": split, "model": model, "metric": metric}
            rows.append(row | interval_row(len(regions), difference.set_axis(["lead"])))

    numbers = pd.DataFrame(rows)
    text = {
        "Zero-shot names": numbers["split"].map(SPLITS),
        f"Model ({study.profile.name})": numbers["model"].map(LABELS),
        "Metric": numbers["metric"].map(_heading),
        "Model minus calibrated TRANSFER": numbers.apply(format_score, axis=1, metric="lead"),
    }
    show_table(study, "naming_calibration", numbers, pd.DataFrame(text))
