"""The tables and the figure of chapter 9, which compares ways to learn new words."""

from collections.abc import Mapping
from fractions import Fraction

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from octobert.metrics.formatting import format_score, interval_row
from octobert.metrics.intervals import estimate
from octobert.pipeline.study import Study
from octobert.report.figures import BLACK, COLOURS, LABELS, draw_curve
from octobert.report.tables import summarise

UNSEEN, FORGETTING = "unseen_log_g_ppl_all", "log_forgetting"
CHAPTER_5 = "The paper's fine-tuning, as tuned in chapter 5"


def scores_after(after: pd.DataFrame, before: pd.DataFrame) -> dict[str, float]:
    """Score a learner on both splits. Its forgetting is the rise in the seen words' log G-PPL."""
    rise = estimate(after.query("split == 'seen'"), before.query("split == 'seen'"))
    row = interval_row(0, rise.loc[["log_g_ppl_all"]].set_axis([FORGETTING]))
    del row["n"]
    for split, results in after.groupby("split"):
        scores = interval_row(len(results), estimate(results))
        row |= {f"{split}_{name}": value for name, value in scores.items()}
    return row


def learner_scores(study: Study, results: Mapping[tuple[str, int], pd.DataFrame]) -> pd.DataFrame:
    """Return a row for each learner and number of shots. `results` must have `("before", 0)`."""
    draws = study.profile.fast_mapping.draws
    rows = [
        {"source": study.profile.name, "learner": learner, "shots": shots, "draws": draws}
        | scores_after(after, results["before", 0])
        for (learner, shots), after in results.items()
    ]
    return pd.DataFrame(rows).assign(box_rule=study.profile.model.box_rule, seeds=1)


def learner_tables(scores: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Lay out the rows with no shots and with the most, and then all rows with their intervals."""
    shown = scores[scores["shots"].isin([0, scores["shots"].max()])]
    return _as_text(shown.loc[:, ~shown.columns.str.endswith("_low")]), _as_text(scores)


def _as_text(scores: pd.DataFrame) -> pd.DataFrame:
    text = pd.DataFrame({"Learner": scores["learner"].map(LABELS), "Shots": scores["shots"]})
    for heading, split, metric in [
        ("Unseen log G-PPL ↓", "unseen", "log_g_ppl_all"),
        ("Unseen HR@1 ↑", "unseen", "hr@1"),
        ("Unseen All-IoU ↑", "unseen", "iou_all"),
        ("Forgetting ↓", "seen", FORGETTING),
        ("Seen HR@1 ↑", "seen", "hr@1"),
    ]:
        text[heading] = _of_split(scores, split).apply(format_score, axis=1, metric=metric)
    return text


def _of_split(scores: pd.DataFrame, split: str) -> pd.DataFrame:
    return scores.rename(columns=lambda name: name.removeprefix(f"{split}_"))


def tuning_tables(
    study: Study, trials: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return the search's numbers, the text of its winners, and the text of all its trials."""
    numbers = trials.drop(columns=["model", "seed"]).assign(source=study.profile.name)
    numbers["chosen"] = trials["chosen"].map({True: "yes", False: ""})
    scores = numbers[["tuning", "seen"]].map("{:.2f}".format, na_action="ignore")
    text = pd.DataFrame(
        {
            "Learner": numbers["learner"].map(LABELS),
            "Hyperparameters": numbers["settings"],
            "Tuning words' log G-PPL ↓": scores["tuning"],
            "Seen words' log G-PPL ↓": scores["seen"],
        }
    )
    return numbers, text[trials["chosen"]], text.assign(Chosen=numbers["chosen"])


def synonym_table(synonyms: pd.DataFrame) -> pd.DataFrame:
    """Lay out the range of each result over the invented synonyms."""
    headings = {
        "own_top_5": "In the top 5 for its own word ↑",
        "other_top_5": "In the top 5 for other words ↓",
        "hr@1_lost": "Seen HR@1 lost ↓",
    }
    ranges = synonyms[list(headings)].agg(["min", "median", "max"]).map("{:.1%}".format)
    return ranges.rename(columns=headings).reset_index(names=f"Over {len(synonyms)} synonyms")


def draw_trade_off(
    scores: pd.DataFrame, budgets: pd.DataFrame, chapter_5: Mapping[str, float]
) -> Figure:
    """Draw learning against forgetting, and against the number of shots.

    `budgets` has a row for each forgetting budget of the full method. Its index is the budget, as a
    multiple of the usual one.
    """
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2))

    def draw_point(row: pd.Series, colour: str, marker: str, label: str) -> None:
        x_error, y_error = (
            np.abs([[row[f"{name}_low"] - row[name]], [row[f"{name}_high"] - row[name]]])
            for name in (FORGETTING, UNSEEN)
        )
        left.errorbar(
            row[FORGETTING], row[UNSEEN], y_error, x_error, marker, color=colour, label=label
        )

    for learner, curve in scores[scores["learner"] != "before"].groupby("learner", sort=False):
        colour, label = COLOURS[str(learner)], LABELS[str(learner)]
        if learner == "recipe":
            label += ", tuned for the new words alone"
        draw_point(curve.iloc[-1], colour, "o", label)
        if len(curve) > 1:
            draw_curve(right, _of_split(curve, "unseen"), "shots", "log_g_ppl_all", str(learner))
    draw_point(pd.Series(chapter_5), BLACK, "D", CHAPTER_5)
    label = f"{LABELS['rows+reader']}, under other budgets"
    left.plot(budgets[FORGETTING], budgets[UNSEEN], ".:", color=COLOURS["rows+reader"], label=label)
    for budget, row in budgets.drop(index=1).iterrows():
        place = row[FORGETTING], row[UNSEEN]
        name = f"budget × {Fraction(str(budget))}"
        left.annotate(name, place, (5, 0), textcoords="offset points", size="small", va="center")

    left.set(xlabel="forgetting: rise in the seen words' log G-PPL ↓", ylabel="unseen log G-PPL ↓")
    left.set_title(f"Learning against forgetting, with {scores['shots'].max()} shots")
    right.set(xlabel="shots per word", xticks=scores["shots"].unique())
    right.set_ylabel(left.get_ylabel())
    right.set_title("The output-embedding methods, by number of shots")
    figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def comprehension_tables(study: Study, trials: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the scores of each condition in which taught words were looked for, and their text."""
    headings = {
        "image_of_4": "Right image of 4 ↑",
        "word_of_3": "Right word of 3 ↑",
        "box": "Right box ↑",
        "present_boxed": "Present objects with a box ↑",
        "absent_boxed": "Absent objects with a box ↓",
    }
    scores = summarise(trials, ["model", "shots", "images"], list(headings)).drop(columns="seeds")
    text = pd.DataFrame({"Shots": scores["shots"], "Their images": scores["images"]})
    for column, heading in headings.items():
        text[heading] = scores.apply(format_score, axis=1, metric=column)
    return scores.assign(source=study.profile.name), text
