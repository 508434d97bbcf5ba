"""The layout of the tables and the figure of the extension `catching_up`."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from octobert.metrics import estimate, shared_seeds
from octobert.metrics.formatting import format_score, interval_row
from octobert.pipeline import read_claims
from octobert.pipeline.study import Study
from octobert.report.figures import draw_curve
from octobert.report.notebook import display_table, show_table
from octobert.report.table_one import PUBLISHED_STEPS, without_intervals
from octobert.report.tables import summarise, whole

PUBLISHED_FINE_TUNING = 2_300
HEADS = {"pointer": "Pointer (ours)", "linear": "Linear (the paper's)"}
# The rows of the linear probe's table: the `stage` in the CSV file, and what the reader sees.
PROBE_ROWS = {
    "untrained": ("Heads alone, on an untrained model", "Linear probe on an untrained model"),
    "no probe": ("w/o G, with untrained heads", "w/o G, with untrained alignment heads"),
    "probe": ("Heads alone, on w/o G", "Linear probe on w/o G"),
    "fine-tuned": ("All of w/o G, for as many steps", "w/o G, all fine-tuned for as many steps"),
    "octobert": ("OctoBERT", "OctoBERT"),
}


def published_advantage(split: str) -> float:
    claim = {"seen": "brief-locates", "unseen": "brief-unseen"}[split]
    return read_claims()["published_effect"][claim]


def _formatted(numbers: pd.DataFrame, metric: str) -> pd.Series:
    return numbers.apply(format_score, axis=1, metric=metric)


def _as_saved(numbers: pd.DataFrame) -> pd.DataFrame:
    """The CSV files call OctoBERT's advantage `lead`."""
    return numbers.rename(columns=lambda name: name.replace("advantage", "lead"))


def summarise_lengths(study: Study, baselines: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each split, position head and length of fine-tuning."""
    keys = ["split", "head", "fine_tuning"]
    wanted = "^(split|head|fine_tuning|n|seeds)$|^(iou_all|log_ppl)"
    scores = summarise(baselines, keys).filter(regex=wanted)
    advantages = summarise(baselines, keys, ["octobert", "advantage"]).drop(columns=["n", "seeds"])
    numbers = scores.merge(advantages).sort_values(keys, ignore_index=True)
    numbers["share"] = numbers["fine_tuning"] / study.profile.training.last_step
    numbers.insert(0, "source", study.profile.name)
    return numbers


def show_lengths(study: Study, numbers: pd.DataFrame) -> None:
    """Save the table, and display the seen words with the two heads side by side."""
    length = numbers["fine_tuning"].map(whole) + numbers["share"].map(" ({:.1%})".format)
    details = numbers[["split", "head"]].set_axis(["Words", "Head"], axis=1)
    details["Steps of fine-tuning"] = length
    details["OctoBERT's All-IoU"] = _formatted(numbers, "octobert")
    details["Baseline's All-IoU"] = _formatted(numbers, "iou_all")
    details["Advantage"] = _formatted(numbers, "advantage")
    details["Baseline's log PPL"] = _formatted(numbers, "log_ppl")

    seen = numbers[numbers["split"] == "seen"].assign(length=length)
    text = seen.groupby("fine_tuning")["length"].first().to_frame("Steps of fine-tuning")
    for head in HEADS:
        rows = seen[seen["head"] == head].set_index("fine_tuning")
        text[f"Baseline's All-IoU, {head}"] = _formatted(without_intervals(rows), "iou_all")
        text[f"Advantage, {head}"] = _formatted(rows, "advantage")
    show_table(study, "catching_up", _as_saved(numbers), text.reset_index(drop=True), details)


def draw_lengths(numbers: pd.DataFrame) -> Figure:
    figure, row = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True)
    styles = {"pointer": ("octobert", "o"), "linear": ("localiser", "s")}  # a colour and a marker
    their_percent = 100 * PUBLISHED_FINE_TUNING / PUBLISHED_STEPS
    numbers = numbers.assign(percent=100 * numbers["share"])
    for axes, (split, scores) in zip(row, numbers.groupby("split"), strict=True):
        for head, (colour, marker) in styles.items():
            curve = scores[scores["head"] == head]
            draw_curve(axes, curve, "percent", "advantage", colour, HEADS[head], marker=marker)
        theirs = published_advantage(str(split))
        axes.plot(their_percent, theirs, "D", mfc="white", mec="black", label="The paper's result")
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set(title=f"{split} words", xscale="log", ylabel="OctoBERT's advantage in All-IoU")
        axes.set(xlabel="length of fine-tuning, in % of pre-training")
        axes.set_xticks(scores["percent"].round(1).unique())
        axes.minorticks_off()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _change(first: pd.DataFrame, second: pd.DataFrame) -> dict[str, float]:
    """Return the advantage in `first` minus that in `second`, as a row of a table."""
    difference = estimate(first, second, ["advantage"])
    seeds = shared_seeds(first, second)[0]["seed"].nunique()
    return interval_row(first["test"].nunique(), difference) | {"seeds": seeds}


def show_causes(study: Study, conditions: Mapping[tuple[str, str], pd.DataFrame]) -> None:
    """Save and display the differences between conditions, which are keyed by head and length."""
    changes = {
        "The authors' steps": (("pointer", "long"), ("pointer", "brief")),
        "The paper's head": (("pointer", "long"), ("linear", "long")),
        "Both": (("pointer", "long"), ("linear", "brief")),
        "The paper's head, at the authors' steps": (("pointer", "brief"), ("linear", "brief")),
    }
    numbers = pd.DataFrame(
        {"source": study.profile.name, "change": change, **_change(conditions[to], conditions[at])}
        for change, (at, to) in changes.items()
    )
    numbers["of_paper"] = numbers["advantage"] / published_advantage("seen")
    pairs = [[", ".join(condition) for condition in pair] for pair in changes.values()]
    text = pd.DataFrame(pairs, columns=["From", "To"])
    text["The advantage grows by"] = _formatted(numbers, "advantage")
    text["As a fraction of the paper's"] = numbers["of_paper"].map("{:z.0%}".format)
    show_table(study, "catching_up_causes", _as_saved(numbers), text)


def show_head_effects(baselines: pd.DataFrame) -> None:
    """Display what the linear head adds to the advantage, at each length that both heads have."""
    rows = []
    for steps, results in baselines[baselines["split"] == "seen"].groupby("fine_tuning"):
        linear, pointer = (results[results["head"] == head] for head in ("linear", "pointer"))
        if set(linear["seed"]) & set(pointer["seed"]):
            change = format_score(pd.Series(_change(linear, pointer)), "advantage")
            rows.append({"Steps of fine-tuning": f"{steps:,}", "Linear minus pointer": change})
    display_table(pd.DataFrame(rows))


def show_probes(study: Study, results: Mapping[str, pd.DataFrame]) -> None:
    """Save and display the All-IoU of each model in `PROBE_ROWS`."""
    stages = pd.concat(results[key].assign(stage=stage) for key, (stage, _) in PROBE_ROWS.items())
    numbers = summarise(stages, ["split", "stage"]).filter(regex="^(split|stage|n|seeds)$|^iou_all")
    numbers["source"] = study.profile.name
    labels = dict(PROBE_ROWS.values())
    cells = _formatted(numbers.set_index(["stage", "split"]), "iou_all").unstack()
    text = cells.loc[list(labels)].rename(index=labels).add_prefix("All-IoU, ")
    text = text.rename_axis(index="Model", columns=None).reset_index()
    show_table(study, "read_out", numbers, text)
