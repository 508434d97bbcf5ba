"""The figures and tables of the chapter on GOVA's data."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from octobert.data.records import Caption
from octobert.data.words import clozes_of
from octobert.report.drawing import draw_caption
from octobert.report.figures import BLUE, GREY, ORANGE

SPLITS = {  # a split's name in the results: its name for readers, and what it is used for
    "pre-training": ("Pre-training set", "Training, with boxes"),
    "unseen words' shots": ("Unseen words: training set", "Few-shot learning, without boxes"),
    "seen tests": ("Seen words: test set", "Evaluation"),
    "unseen tests": ("Unseen words: test set", "Evaluation"),
    "validation": ("Validation set", "Choosing pre-training hyperparameters"),
    "analysis": ("Analysis set", "The regressions of chapter 7"),
    "tuning words' shots": ("Tuning words: training set", "Choosing few-shot hyperparameters"),
    "tuning tests": ("Tuning words: test set", "Choosing few-shot hyperparameters"),
}


def draw_samples(captions: Sequence[Caption]) -> Figure:
    """Draw four captions of different images, preferring those with about three phrases."""
    step = max(len(captions) // 50, 1)
    one_per_image = {caption.picture: caption for caption in captions[::-step]}.values()
    best_first = sorted(one_per_image, key=lambda c: (not clozes_of(c), abs(len(c.phrases) - 3)))
    figure = Figure(figsize=(10, 3.3))
    for axes, caption in zip(figure.subplots(1, 4), best_first[:4], strict=True):
        draw_caption(axes, caption)
    return figure


def draw_frequencies(images: pd.Series, seen: list[str], unseen: list[str]) -> Figure:
    """Plot each word's number of `images`, sorted downwards, against its rank."""
    rank = pd.Series(range(1, len(images) + 1), images.index)
    figure = Figure(figsize=(6.5, 3.2))
    axes = figure.subplots()
    axes.plot(rank, images, color=GREY, linewidth=1, label="all groundable words")
    for label, words, colour, marker in (
        ("seen words", seen, BLUE, "o"),
        ("unseen words", unseen, ORANGE, "^"),
    ):
        points = rank.reindex(words), images.reindex(words)
        axes.scatter(*points, s=18, c=colour, marker=marker, label=label, zorder=2)
    axes.set(xscale="log", xlabel="frequency rank of the word")
    axes.set(yscale="log", ylabel="images in which the word is groundable")
    axes.legend()
    return figure


def split_sizes(counts: pd.DataFrame) -> pd.DataFrame:
    """Return each split's numbers of `items`, `images` and `words`, from `count_splits`."""
    totals = counts[counts["word"].isna()].set_index("split").drop("groundable")
    words = counts.groupby("split")["word"].count()
    words = words[words > 0].astype("Int64")  # the pre-training set has no word list
    return totals[["items", "images"]].assign(words=words).reset_index()


def split_table(sizes: pd.DataFrame) -> pd.DataFrame:
    """Format `split_sizes` for readers."""
    text = pd.DataFrame([SPLITS[name] for name in sizes["split"]], columns=["Split", "Used for"])
    for column, heading in {"items": "Examples", "images": "Images", "words": "Words"}.items():
        text[heading] = ["" if pd.isna(count) else f"{count:,}" for count in sizes[column]]
    return text


def word_sizes(counts: pd.DataFrame, seen: list[str], unseen: list[str]) -> pd.DataFrame:
    """Return each word's numbers of few-shot examples, test examples and test images."""
    by_word = counts.dropna(subset="word").set_index("word")
    tests = by_word[by_word["split"].isin(["seen tests", "unseen tests"])]
    shots = by_word[by_word["split"] == "unseen words' shots"]
    columns = {"shots": shots["items"], "tests": tests["items"], "test images": tests["images"]}
    table = pd.DataFrame(columns).reindex(seen + unseen).fillna(0).astype(int)
    table.insert(0, "list", ["seen"] * len(seen) + ["unseen"] * len(unseen))
    return table.reset_index()
