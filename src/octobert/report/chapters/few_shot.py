"""The tables and figures of chapter 5, on few-shot fine-tuning, and its example's batches."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import pandas as pd
import torch
from matplotlib.figure import Figure

from octobert.data.words import clozes_of
from octobert.inputs.batches import Batch
from octobert.inputs.tokens import Masked
from octobert.metrics.evaluation import cloze_batch
from octobert.metrics.formatting import heading_with_arrow
from octobert.metrics.scores import item_metrics, with_log_g_ppl
from octobert.model.octobert import OctoBERT
from octobert.pipeline.study import Study
from octobert.report.drawing import draw_panel
from octobert.report.figures import COLOURS, LABELS, draw_curve
from octobert.report.notebook import sample_captions
from octobert.report.tables import published, score_columns, summarise, whole

METRICS = ["log_g_ppl_all", "log_ppl", "iou_all"]
MODELS = {"octobert": "OctoBERT", "without-g-ft": "w/o G (FT)"}
TABLE_4_WORDS = ["pizza", "circular"]


@torch.no_grad()
def frozen_batches(model: OctoBERT, maskings: Sequence[Sequence[Masked]]) -> list[Batch]:
    """Make a batch of each masking of the same captions, with the frozen encoders' output in it."""
    pictures = [item.example.picture for item in maskings[0]]
    batches = [cloze_batch(model, items, pictures, None).to(model.device) for items in maskings]
    features = list(model.image_encoder.backbone(torch.stack(batches[0].images)))
    encoded = []
    for batch in batches:
        text = model.text_encoder.roberta(batch.ids, attention_mask=batch.attention_mask)
        encoded.append(batch._replace(images=features, text_states=text.last_hidden_state))
    return encoded


def draw_stages() -> Figure:
    """Draw Figure 3 on the sample photographs, with "animal" as the unseen word."""
    captions = sample_captions()
    annotated, shot = captions[1], captions[6]
    seen, unseen = clozes_of(captions[2])[-1], clozes_of(shot)[0]
    boxes = [box for phrase in annotated.phrases for box in phrase.boxes]

    figure, row = plt.subplots(1, 4, figsize=(11, 3.2), width_ratios=[2, 2, 3, 3])
    draw_panel(row[0], annotated.picture, "1. Pre-train with boxes", annotated.text, boxes)
    draw_panel(row[1], seen.picture, "Test the seen words", seen.prompt, seen.boxes, seen.word)
    draw_panel(row[2], shot.picture, "2. Fine-tune with no boxes", shot.text)
    heading = "Test the seen and unseen words"
    draw_panel(row[3], unseen.picture, heading, unseen.prompt, unseen.boxes, unseen.word)
    return figure


def tuning_trials(multi_class: pd.DataFrame, one_class: pd.DataFrame) -> pd.DataFrame:
    """Put the trials of the two hyperparameter searches into one table."""
    trials = pd.concat(
        [
            multi_class.assign(lesson="many words", seed=multi_class["trial_seed"]),
            one_class.assign(lesson="one word"),
        ]
    ).rename(columns={"mask_rate": "mask rate", "tuning": "tuning words", "seen": "seen words"})
    trials["mean"] = trials[["tuning words", "seen words"]].mean(axis=1)
    trials["chosen"] = trials["chosen"].map({True: "yes", False: ""})
    scores = ["tuning words", "seen words", "mean", "chosen"]
    return trials[["model", "rate", "mask rate", *scores, "lesson", "steps", "seed"]]


def chosen_hyperparameters(trials: pd.DataFrame) -> pd.DataFrame:
    """Lay out the winner of each search."""
    headings = {
        "lesson": "Setting",
        "model": "Model",
        "rate": "Learning rate",
        "mask rate": "Mask rate",
        "steps": "Steps per word",
    }
    chosen = trials.loc[trials["chosen"] == "yes", list(headings)].drop_duplicates()
    settings = {"many words": "multi-class", "one word": "one-class"}
    return chosen.replace({"lesson": settings, "model": LABELS}).rename(columns=headings)


def multi_class_scores(study: Study, results: pd.DataFrame, splits: pd.DataFrame) -> pd.DataFrame:
    """Average the multi-class results, and count the words that had too few shots for a row."""
    words = splits.loc[splits["split"] == "unseen words", "word"].dropna()
    shots_of = splits[splits["split"] == "unseen words' shots"].dropna(subset="word")
    available = shots_of.set_index("word")["items"].reindex(words, fill_value=0)

    scores = summarise(results, ["model", "shots", "split"])
    scores.insert(0, "source", study.profile.name)
    scores["words_with_fewer"] = [(available < shots).sum() for shots in scores["shots"]]
    return scores.assign(box_rule=study.profile.model.box_rule)


def table_6(scores: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return Table 6's numbers, its text in the paper's shape, and its details."""
    paper = published("table_6")
    ours, theirs = (_by_shots(table, "split") for table in (scores, paper))
    shots = ours.index.union(theirs.index)
    ours, theirs = (table.reindex(shots, fill_value="–") for table in (ours, theirs))
    text = pd.DataFrame({"Shots": shots}, shots)
    for split in ("seen", "unseen"):
        for model, name in MODELS.items():
            cells = ours[split, model] + " (paper: " + theirs[split, model] + ")"
            text[f"{split.title()} log G-PPL ↓, {name}"] = cells

    rows = scores.sort_values(["split", "model", "shots"]).replace({"model": MODELS})
    details = rows[["split", "model", "shots"]].set_axis(["Words", "Model", "Shots"], axis=1)
    details = details.join(score_columns(rows, *METRICS, "hr@1"))
    details["Words with fewer shots"] = rows["words_with_fewer"].map(whole)
    return pd.concat([scores, paper]), text, details


def one_class_scores(study: Study, results: pd.DataFrame) -> pd.DataFrame:
    """Score each one-class run on its own word and, in the `seen_` columns, on the seen words."""
    runs = item_metrics(results).groupby(
        [results["split"], results["taught"].rename("word"), results["model"], results["shots"]]
    )
    means = with_log_g_ppl(runs.mean())[METRICS]
    parts = [runs.size()["unseen"].rename("n"), means.loc["unseen"]]
    scores = pd.concat(parts, axis=1).join(means.loc["seen"].add_prefix("seen_")).reset_index()
    scores.insert(0, "source", study.profile.name)
    return scores.assign(seeds=1, box_rule=study.profile.model.box_rule)


def table_4(scores: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return Table 4's numbers and text, for the paper's two words or else our first two."""
    words = sorted(set(scores["word"]), key=lambda word: (word not in TABLE_4_WORDS, word))[:2]
    ours, paper = scores[scores["word"].isin(words)], published("table_7")
    paper = paper[paper["word"].isin(TABLE_4_WORDS)]
    columns = {}
    for whose, table, names in (("Ours", ours, words), ("Paper", paper, TABLE_4_WORDS)):
        cells = _by_shots(table, "word")
        for word in names:
            for model, name in MODELS.items():
                columns[f"{whose}: {word} ↓, {name}"] = cells[word, model]
    text = pd.DataFrame(columns).sort_index().fillna("–").reset_index(names="Shots")
    return pd.concat([ours, paper]), text


def table_7(scores: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return Table 7's numbers and text, with a row for each word and model."""
    numbers = pd.concat([scores, published("table_7")])
    wide = numbers.pivot_table("log_g_ppl_all", ["source", "word", "model"], "shots", sort=False)
    text = wide.sort_index(axis=1).map("{:.2f}".format, na_action="ignore").add_suffix(" shots")
    text = text.fillna("").rename_axis(columns=None).reset_index().replace({"model": LABELS})
    return numbers, text.rename(columns=str.capitalize)


def _by_shots(scores: pd.DataFrame, column: str) -> pd.DataFrame:
    """Format log G-PPL with a row for each number of shots, and a column for each pair of keys."""
    wide = scores.pivot(index="shots", columns=[column, "model"], values="log_g_ppl_all")
    return wide.map("{:.2f}".format, na_action="ignore").fillna("–")


def draw_shots(scores: pd.DataFrame, paper: pd.DataFrame) -> Figure:
    """Draw log G-PPL and its two parts against the number of shots, for both kinds of word."""
    figure, grid = plt.subplots(2, 3, figsize=(9, 5.6), sharex=True)
    skills = ["word and box", "word alone", "box alone"]
    for row, split in zip(grid, ["unseen", "seen"], strict=True):
        for axes, metric, skill in zip(row, METRICS, skills, strict=True):
            for model, curve in scores[scores["split"] == split].groupby("model"):
                draw_curve(axes, curve, "shots", metric, model)
            axes.set(title=f"{split.title()} words: {skill}", ylabel=heading_with_arrow(metric))
            axes.set_xticks(sorted({*scores["shots"], *paper["shots"]}))
        for model, curve in paper[paper["split"] == split].groupby("model"):
            label, colour = f"{LABELS[model]}, in the paper", COLOURS[model]
            row[0].plot(curve["shots"], curve["log_g_ppl_all"], "--", color=colour, label=label)
    for axes in grid[0, :2]:  # on a linear axis, the first drop would hide all that follows
        axes.set_yscale("log", base=2)
    plt.setp(grid[1], xlabel="shots per word")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
