"""The tables and the figure of the extension that asks what a few examples teach."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from octobert.metrics.formatting import format_score, interval_row
from octobert.metrics.intervals import estimate
from octobert.report.figures import LABELS, draw_bars
from octobert.report.tables import summarise

KEYS = ["model", "learner", "given"]
LEARNERS = {"none": "Pre-trained", "recipe": "Fine-tuning", "learn": "learn"}
GIVEN = {
    "nothing": "no examples",
    "bias": "bias alone",
    "text": "text alone",
    "wrong-pictures": "wrong images",
    "right-pictures": "full examples",
}
MEASURES = {
    "log_g_ppl_all": "log G-PPL ↓",
    "hr@1": "HR@1 ↑",
    "own_picture": "Forced choice ↑",
    "other_picture": "Forced choice, image swapped",
}
# The CSV file's names for the learners and the parts, and the names that the table shows.
SAVED_LEARNERS = {"recipe": "The paper's recipe", "learn": "learn"}
PARTS = {
    "The bias": "The bias",
    "Captions and text": "Captions and text",
    "The right pictures": "The right images",
    "Grounded pre-training": "Grounded pre-training",
}


def condition_scores(results: pd.DataFrame) -> pd.DataFrame:
    """Score each condition. `own_picture` and `other_picture` are its forced-choice accuracies."""
    scores = summarise(results, KEYS).filter(
        regex="^(model|learner|given|n|seeds)$|^hr@1(_|$)|^log_ppl|^iou_all|ppl_all"
    )
    choices = summarise(results.dropna(subset="new_rank"), KEYS, ["own_picture", "other_picture"])
    choices = choices.drop(columns=["n", "seeds"]).set_index(KEYS).clip(0, 1)
    return scores.merge(choices.reset_index())


def condition_tables(
    scores: pd.DataFrame, source: str
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return the numbers to save, OctoBERT's rows as text, and all rows with their intervals."""
    numbers = scores.loc[:, ~scores.columns.str.startswith("hr@1")]
    numbers.insert(0, "source", source)
    brief = scores.loc[scores["model"] == "octobert", ~scores.columns.str.endswith("_low")]
    return numbers, _as_text(brief).drop(columns="Model"), _as_text(scores)


def _as_text(scores: pd.DataFrame) -> pd.DataFrame:
    text = scores[KEYS].replace({"model": LABELS, "learner": LEARNERS, "given": GIVEN})
    for metric, heading in MEASURES.items():
        text[heading] = scores.apply(format_score, axis=1, metric=metric)
    return text.rename(columns={key: key.capitalize() for key in KEYS})


def draw_conditions(scores: pd.DataFrame, chance: float) -> Figure:
    """Draw OctoBERT's four measures under each condition."""
    ours = scores.query("model == 'octobert'")
    ours = ours.assign(
        label=ours["learner"].map(LEARNERS) + ": " + ours["given"].map(GIVEN),
        model=ours["learner"].map({"none": "before", "recipe": "recipe", "learn": "rows+reader"}),
    )
    figure, row = plt.subplots(1, 4, figsize=(10.5, 3.2), sharey=True)
    for axes, (metric, heading) in zip(row, MEASURES.items(), strict=True):
        draw_bars(axes, ours, metric)
        axes.set(xlabel=heading)
    for axes in row[1:]:
        axes.set(xlim=(0, 1), xticks=[0, 0.5, 1])
    for axes in row[2:]:
        line = axes.axvline(chance, color="black", linestyle=":", linewidth=1)
    row[-1].legend([line], ["chance"], loc="upper right")
    return figure


def gain_parts(results: pd.DataFrame, source: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the drop in log G-PPL from each condition to the next, as numbers and as text.

    The steps go from the pre-trained w/o G (FT) to that model with the full examples, and from
    there to OctoBERT with the full examples.
    """
    tested, rows = dict(list(results.groupby(KEYS))), []
    for learner, saved_name in SAVED_LEARNERS.items():
        steps = [
            tested["without-g-ft", "none", "nothing"],
            tested["without-g-ft", learner, "bias"],
            tested["without-g-ft", learner, "wrong-pictures"],
            tested["without-g-ft", learner, "right-pictures"],
            tested["octobert", learner, "right-pictures"],
        ]
        for part, before, after in zip(PARTS, steps[:-1], steps[1:], strict=True):
            drop = estimate(before, after).loc[["log_g_ppl_all"]]
            rows.append({"part": part, "learner": saved_name} | interval_row(len(after), drop))
    numbers = pd.DataFrame(rows).drop(columns="n")

    text = pd.DataFrame({"Drop in log G-PPL from": list(PARTS.values())})
    for learner, saved_name in SAVED_LEARNERS.items():
        own = numbers[numbers["learner"] == saved_name].reset_index()
        text[LEARNERS[learner]] = own.apply(format_score, axis=1, metric="log_g_ppl_all")
    return numbers.assign(source=source, seeds=results["seed"].nunique()), text
