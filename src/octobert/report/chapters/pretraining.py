"""Chapter 3's small practice model, and the layout of its tables and figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from octobert.core.settings import Profile
from octobert.data import FLICKR, Cloze
from octobert.data.readers.profiles import load_profile
from octobert.inputs import Batch, Tokeniser, collate, count_tokens
from octobert.metrics import estimate, item_scores
from octobert.metrics.evaluation import cloze_batch
from octobert.metrics.formatting import HEADINGS, format_score, interval_row
from octobert.metrics.predictions import Prediction
from octobert.model import OctoBERT
from octobert.pipeline.study import Study
from octobert.report import table_one
from octobert.report.drawing import draw_boxes, draw_test
from octobert.report.figures import (
    BLUE,
    COLOURS,
    GOLD_BOX,
    LABELS,
    ORANGE,
    PREDICTED_BOX,
    draw_bars,
)
from octobert.report.notebook import sample_captions, show_table
from octobert.report.tables import published, score_columns, summarise, whole
from octobert.training import mask_tokens

Results = Mapping[tuple[str, str], pd.DataFrame]  # by the row of Table 1, and the split


def practice_run(steps: int) -> tuple[OctoBERT, list[Batch], Profile]:
    """Build an untrained OctoBERT, a batch of the sample captions for each step, and its profile.

    Each batch has new masks. For speed, the text encoder is RoBERTa's embeddings alone.
    """
    changes = {
        "model.text": {"layers": 0, "window": 2},
        "training": {"steps": steps, "optimiser": "adamw", "rate": 1e-3, "mask_patterns": None},
        "training.precision": "float32",  # as in the chapter's own loop, which is compared with it
        "runtime": {"device": "cpu", "processes": 1},
    }
    profile = load_profile("flickr-cpu").changed(changes)
    tokeniser, rng = Tokeniser(profile.model), np.random.default_rng(0)
    examples = tokeniser.examples(sample_captions())
    vocabulary = count_tokens(examples, len(tokeniser)).nonzero()[0]
    torch.manual_seed(0)
    model = OctoBERT(profile.model, torch.from_numpy(vocabulary))

    draws = [
        [mask_tokens(e, profile.training, tokeniser.mask_id, vocabulary, rng) for e in examples]
        for _ in range(steps)
    ]
    first = cloze_batch(model, draws[0], [example.picture for example in examples], None)
    with torch.no_grad():  # the image encoder's backbone is frozen, so it runs only once
        features = list(model.image_encoder.backbone(torch.stack(first.images)))
    image_of = first.image_of.tolist()
    return model, [collate(draw, features, image_of, tokeniser.pad_id) for draw in draws], profile


def draw_losses(history: pd.DataFrame) -> Figure:
    figure, axes = plt.subplots(figsize=(6.5, 2.8))
    sns.lineplot(history / history.iloc[0], ax=axes)
    axes.set(xlabel="step", ylabel="loss, divided by its first value", ylim=(0, None))
    sns.move_legend(axes, "center left", bbox_to_anchor=(1, 0.5))
    return figure


def draw_examples(examples: Sequence[Mapping[str, Any]]) -> Figure:
    """Draw the gold and predicted boxes of invented examples, on a blank 100 × 100 image."""
    figure, row = plt.subplots(1, len(examples), figsize=(8, 3))
    for axes, example in zip(row, examples, strict=True):
        draw_boxes(axes, example["gold"], GOLD_BOX)
        draw_boxes(axes, example["predicted"], PREDICTED_BOX, linestyle="--", path_effects=[])
        title = f"{example['caption']}\nanswer: {example['word']}"
        axes.set(xlim=(0, 100), ylim=(100, 0), aspect="equal", title=title)
    return figure


def draw_learning_curves(study: Study, logs: pd.DataFrame) -> Figure:
    """Draw OctoBERT's training losses, and the validation scores of each model and seed."""
    losses = logs[logs["model"] == "octobert"].groupby("step").mean(numeric_only=True)
    losses = losses.filter(list(dict(study.profile.training.weights))).dropna()
    figure, (training, *panels) = plt.subplots(1, 4, figsize=(11, 2.8))
    sns.lineplot(losses, ax=training)
    training.set(title="training", ylabel="unweighted loss", yscale="log")
    sns.move_legend(training, "center left", bbox_to_anchor=(1, 0.5))

    for axes, metric in zip(panels, ["log_ppl", "iou_all", "g_hr@1_all"], strict=True):
        for (model, seed), log in logs.dropna(subset=f"val_{metric}").groupby(["model", "seed"]):
            label = LABELS[str(model)] if seed == logs["seed"].min() else None
            axes.plot(log["step"], log[f"val_{metric}"], ".-", c=COLOURS[str(model)], label=label)
        axes.set(title="validation", xlabel="step", ylabel=HEADINGS[metric], xlim=(0, None))
        if metric != "log_ppl":
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            axes.locator_params("y", steps=[1, 2, 5, 10])
    if study.profile.variants:
        panels[0].legend()
    return figure


def show_rows(table: pd.DataFrame, ours: pd.DataFrame, split: str) -> None:
    """Display this chapter's rows of Table 1, without those that chapter 4 may have added."""
    models = ours["model"].unique()
    table_one.show_table_1(table[table["model"].isin([*models, "octobert"])], split, models)


def draw_controls(study: Study, ours: pd.DataFrame) -> Figure:
    figure, grid = plt.subplots(2, 3, figsize=(10, 4), sharex="col", sharey=True)
    paper = published("table_1")
    for row, (split, scores) in zip(grid, ours.groupby("split"), strict=True):
        theirs = paper[paper["split"] == split] if study.source == FLICKR else None
        for axes, metric in zip(row, ["hr@1", "iou_all", "g_hr@1_all"], strict=True):
            draw_bars(axes, scores, metric, theirs)
            axes.set(title=f"{split} words", xlim=(0, 0.9))
    plt.setp(grid[0], xlabel="")
    if study.source == FLICKR:
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", frameon=True)
    return figure


def show_variants(study: Study, results: Results, reference: str, ours: pd.DataFrame) -> None:
    """Save and display each of the profile's own variants minus the `reference` model."""
    rows = []
    for variant in study.profile.variants:
        for split in ("seen", "unseen"):
            result = results[variant, split]
            difference = estimate(result, results[reference, split])
            row = {"source": study.profile.name, "split": split, "model": variant}
            scores = interval_row(result["test"].nunique(), difference)
            rows.append({**row, **scores, "seeds": result["seed"].nunique()})
    numbers = pd.DataFrame(rows)
    numbers["box_rule"] = numbers["model"].map(ours.groupby("model")["box_rule"].max())
    headings = ["Words", f"This variant minus {LABELS[reference]}"]
    text = numbers[["split", "model"]].set_axis(headings, axis=1)
    text = text.join(score_columns(numbers, "g_hr@1_all", "hr@1", "log_ppl", "iou_all"))
    show_table(study, "variants", numbers, text)


def show_word_classes(study: Study, model: pd.DataFrame, whole_image: pd.DataFrame) -> None:
    """Save and display the scores of nouns and of modifiers, beside the whole-image box's."""
    keys = ["split", "word_class"]
    numbers = summarise(model, keys).sort_values(keys)
    names = numbers[keys].set_axis(["Words", "Class"], axis=1)
    names["Examples"] = numbers["n"].map(whole)

    text = names.join(score_columns(table_one.without_intervals(numbers), "hr@1", "iou_all"))
    for index, key in zip(numbers.index, numbers[keys].itertuples(index=False), strict=True):
        ours, control = (results.groupby(keys).get_group(key) for results in (model, whole_image))
        difference = pd.Series(interval_row(len(ours), estimate(ours, control)))
        text.loc[index, "Whole-image box"] = format_score(control[["iou_all"]].mean(), "iou_all")
        text.loc[index, "Difference in All-IoU"] = format_score(difference, "iou_all")
    details = names.join(score_columns(numbers, "hr@1", "log_ppl", "iou_all", "g_hr@1_all"))
    show_table(study, "word_classes", numbers.assign(source=study.profile.name), text, details)


def draw_words(words: pd.DataFrame) -> Figure:
    """Place each word by its log PPL and All-IoU, and name the outermost ones."""
    figure, axes = plt.subplots(figsize=(7.5, 4))
    colours = [BLUE, ORANGE]
    sns.scatterplot(words, x="log_ppl", y="iou_all", hue="split", style="split", palette=colours)
    for _, group in words.groupby("split"):
        placements: dict[Any, dict[str, Any]] = {
            group["log_ppl"].idxmin(): {"xytext": (0, -5), "ha": "center", "va": "top"},
            group["log_ppl"].idxmax(): {"xytext": (5, 0), "ha": "left", "va": "center"},
            group["iou_all"].idxmin(): {"xytext": (0, -5), "ha": "center", "va": "top"},
            group["iou_all"].idxmax(): {"xytext": (0, 5), "ha": "center", "va": "bottom"},
        }
        for index, placement in placements.items():
            word, x, y = words.loc[index, ["word", "log_ppl", "iou_all"]]
            axes.annotate(word, (x, y), textcoords="offset points", size=8, **placement)
    axes.margins(x=0.1)
    axes.set(xlabel="log PPL (lower is better)", ylabel="All-IoU", ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(title="words", loc="upper left", bbox_to_anchor=(1, 1), frameon=True)
    return figure


def draw_worst_to_best(
    tests: Sequence[Cloze], predictions: Sequence[Prediction], rows: int
) -> Figure:
    """Draw up to `rows` rows of test examples, evenly spaced from the worst All-IoU to the best."""
    overlaps = item_scores(predictions)["iou_all"].to_numpy()
    worst_first, columns = np.argsort(overlaps, kind="stable"), min(len(tests), 4)
    rows = min(rows, len(tests) // columns)
    figure, grid = plt.subplots(rows, columns, figsize=(2.5 * columns, 3.3 * rows), squeeze=False)
    for place, axes in enumerate(grid.flat):
        index = worst_first[int((place + 0.5) / grid.size * len(tests))]
        draw_test(axes, tests[index], predictions[index])
        axes.annotate(f"All-IoU {overlaps[index]:.0%}", (0.5, -0.08), xycoords=axes, ha="center")
    return figure
