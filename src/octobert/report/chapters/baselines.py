"""The layout of chapter 4's diagram, Tables 1 to 3, and figures."""

from collections.abc import Mapping
from itertools import pairwise, zip_longest

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from octobert.metrics import read_answers, write_tests
from octobert.metrics.formatting import HEADINGS, format_score
from octobert.pipeline import save_predictions
from octobert.pipeline.study import Study
from octobert.report import table_one
from octobert.report.figures import COLOURS, GREY, LABELS, draw_bars, draw_curve
from octobert.report.notebook import display_table, show_table
from octobert.report.table_one import PAPER_ROWS, side_by_side, without_intervals
from octobert.report.tables import as_outcomes, published, score_columns, whole

BOTH_INPUTS = "image and\nmasked caption"
# Each design's stages, which alternate between data and the network that reads it.
DESIGNS = {
    "octobert": [BOTH_INPUTS, "one network, pre-trained\nwith MLM, OL and WRA", "word and\nboxes"],
    "without-g-ft": [
        BOTH_INPUTS,
        "the same network, pre-trained with MLM and OL,\nthen fine-tuned with MLM, OL and WRA",
        "word and\nboxes",
    ],
    "language-model": ["masked\ncaption", "RoBERTa", "word"],
    "produce-and-localize": [
        BOTH_INPUTS,
        "word\npredictor",
        "image, and caption\nwith the predicted word",
        "grounding\nmodel",
        "word and\nboxes",
    ],
    "detect-and-recognize": [
        "image",
        "frozen object\ndetector",
        "regions, and\nmasked caption",
        "transformer",
        "word and\none region",
    ],
}
# The rows of Table 2: our model, its objectives, and the paper's model that has its role.
TABLE_2 = pd.DataFrame(
    [
        ("octobert", "WRA, MLM, OL", "octobert"),
        ("without-g", "MLM, OL", "without-g"),
        ("language-model-ft", "MLM", "roberta"),
        ("without-o", "MLM", "vilt"),
        ("localiser", "WRA, OL", "mdetr"),
        ("detect-and-recognize", "MLM, choice of a region", "visualbert"),
    ],
    columns=["model", "objectives", "counterpart"],
).set_index("model")
TABLE_3_METRICS = {
    "IoU ↑": ["iou_all", "iou_any_pred"],
    "log PPL ↓": ["log_ppl"],
    "log G-PPL ↓": ["log_g_ppl_all", "log_g_ppl_any_pred"],
}


def draw_designs() -> Figure:
    figure, axes = plt.subplots(figsize=(10, 3.8))
    axes.set(xlim=(-1.6, 4.4), ylim=(len(DESIGNS) - 0.5, -0.5))
    axes.set_axis_off()
    for y, (model, stages) in enumerate(DESIGNS.items()):
        axes.text(-1.6, y, LABELS[model], va="center", weight="bold")
        texts = []
        for place, stage in enumerate(stages):
            box = {"boxstyle": "round,pad=0.5", "fc": "none", "ec": "none"}
            if place % 2:
                colour = GREY if "frozen" in stage else COLOURS[model]
                box |= {"fc": f"{colour}22", "ec": colour}
            x = 4 * place / (len(stages) - 1)
            texts.append(axes.text(x, y, stage, ha="center", va="center", size=9, bbox=box))
        for source, target in pairwise(texts):
            arrow = {"arrowstyle": "->", "color": "black", "shrinkA": 7, "shrinkB": 7}
            axes.annotate("", (0, 0.5), (1, 0.5), target, source, arrowprops=arrow)
    return figure


def draw_bootstraps(draws: Mapping[str, pd.Series]) -> Figure:
    figure, axes = plt.subplots(figsize=(6, 2.6))
    for label, differences in draws.items():
        axes.hist(
            100 * differences, bins=40, density=True, histtype="stepfilled", alpha=0.6, label=label
        )
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(xlabel="A minus B, in points of All-IoU", ylabel="density")
    axes.legend()
    return figure


def language_model_labels(study: Study, sizes: pd.DataFrame) -> dict[str, str]:
    """Name the language model's rows after the released model, and the layers that it trains."""
    settings = study.profile.baselines.language_model
    name = settings.name.split("/")[-1]
    depth = int(sizes.loc[sizes["model"] == "language-model-ft", "released_layers"].iloc[0])
    if settings.layers < depth:
        name += f", cut to {settings.layers} of {depth} layers"
    layers = settings.trained_layers
    trained = f"FT of the last {layers} layers" if layers else "FT"
    return {
        "language-model": name,
        "language-model-ft": f"{name} ({trained})",
        "language-model-narrow": f"{name} ({trained}), over our vocabulary",
    }


def outside_rows(study: Study) -> list[pd.DataFrame]:
    """Write the test examples for other models, and score the files in `baselines.outside`."""
    if study.live:
        for split, tests in study.gova.tests.items():
            write_tests({split: tests}, study.out / "tests" / f"{split}.jsonl")
    rows = []
    for path in study.profile.baselines.outside:
        for split, given in read_answers(path, study.gova.tests, every_split=False).items():
            name, box_rule = f"outside-{path.stem}", "" if given[0].boxes is None else "own"
            save_predictions(study, given, f"{name}-{split}")
            results = as_outcomes(given).assign(split=split, row=name, box_rule=box_rule)
            rows.append(table_one.table_of(study, results).assign(label=path.stem))
    return rows


def save_table_1(study: Study, answers: pd.DataFrame, labels: Mapping[str, str]) -> pd.DataFrame:
    """Save and return Table 1. The results of released models bring their own `label`."""
    rows = table_one.table_of(study, answers)
    released = answers.reindex(columns=["row", "label"]).dropna().set_index("row")["label"]
    rows["label"] = rows["model"].map({**labels, **released.to_dict()}).fillna(rows["label"])
    return table_one.save_table_1(study, "04", pd.concat([rows, *outside_rows(study)]))


def show_table_1(study: Study, table: pd.DataFrame, split: str) -> None:
    outside = [f"outside-{path.stem}" for path in study.profile.baselines.outside]
    table_one.show_table_1(table, split, [*PAPER_ROWS, *study.profile.variants, *outside])


def show_released(table: pd.DataFrame) -> None:
    """Display the released models' rows of Table 1 for the seen words, if the profile has any."""
    rows = table[table["model"].str.startswith("released-") & (table["split"] == "seen")]
    if len(rows):
        scores = score_columns(without_intervals(rows), "g_hr@1_all", "hr@1", "iou_all")
        display_table(pd.DataFrame({"Released model": rows["label"]}).join(scores), "table_1")


def draw_baselines(table: pd.DataFrame) -> Figure:
    """Draw the seen words' scores of the models that both name and locate."""
    seen = table[table["split"] == "seen"]
    is_published = seen["source"] == "published"
    ours = seen[~is_published & (seen["model"] != "wrong-image")].dropna(subset="g_hr@1_all")
    steps = table_one.steps_of(ours)
    ours = ours.assign(
        label=ours["label"].where(steps == "", ours["label"] + ", " + steps + " steps")
    )
    roles = pd.Series(PAPER_ROWS, name="theirs").rename_axis("model").reset_index()
    paper = roles.merge(seen[is_published].rename(columns={"model": "theirs"}))

    figure, row = plt.subplots(1, 3, figsize=(10, 2.8), sharey=True)
    for axes, metric in zip(row, ["hr@1", "iou_all", "g_hr@1_all"], strict=True):
        draw_bars(axes, ours, metric, paper)
        axes.set(xlim=(0, 1), xlabel=f"{HEADINGS[metric]} of seen words")
    diamond, _ = row[0].get_legend_handles_labels()
    figure.legend(diamond, ["the paper's model in the same role"], loc="outside upper right")
    return figure


def draw_fine_tuning(logs: pd.DataFrame) -> Figure:
    """Draw the validation scores of w/o G during fine-tuning, against OctoBERT's final ones."""
    curves = logs.dropna(subset="val_iou_all")
    octobert = curves[curves["model"] == "octobert"].groupby("seed").tail(1)
    figure, row = plt.subplots(1, 2, figsize=(9, 3))
    for axes, metric in zip(row, ["iou_all", "log_ppl"], strict=True):
        column = f"val_{metric}"
        for _, curve in curves[curves["model"] == "without-g-ft"].groupby("seed"):
            (baseline,) = axes.plot(curve["step"], curve[column], ".-", c=COLOURS["without-g-ft"])
        level = axes.axhline(octobert[column].mean(), color=COLOURS["octobert"], linestyle="--")
        axes.set(xlabel="step of fine-tuning", ylabel=f"validation {HEADINGS[metric]}")
        axes.set_xlim(left=0)
    row[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    names = ["w/o G (FT), a line for each seed", "OctoBERT at the end of pre-training"]
    figure.legend([baseline, level], names, loc="outside upper center", ncols=2)
    return figure


def abbreviated(count: float) -> str:
    """Write a large count as the paper's Table 2 does, such as 30K or 2.8M."""
    if pd.isna(count) or count == 0:
        return ""
    if count < 1000:
        return whole(count)
    size, suffix = (1e6, "M") if count >= 1e6 else (1e3, "K")
    return f"{count / size:.{1 if count < 10 * size else 0}f}{suffix}"


def show_table_2(study: Study, sizes: pd.DataFrame, labels: Mapping[str, str]) -> None:
    counts = ["parameters", "trained", "steps", "images", "captions"]
    ours = sizes.drop_duplicates("model").set_index("model").loc[TABLE_2.index, counts]
    ours = ours.join(TABLE_2["objectives"]).reset_index()
    ours.insert(0, "source", study.profile.name)
    ours.insert(2, "label", ours["model"].map({**LABELS, **labels}))
    paper = published("table_2")
    paper["label"] = paper["model"].map(LABELS)

    rows = []
    by_counterpart = ours.set_index(ours["model"].map(TABLE_2["counterpart"]))
    for _, theirs in paper.iterrows():
        own = by_counterpart.loc[theirs["model"]]
        row = {"Our model": own["label"], "(The paper's)": f"({theirs['label']})"}
        for count in ("parameters", "trained", "images", "captions"):
            pair = abbreviated(own[count]), abbreviated(theirs.get(count))
            row[count.capitalize()] = side_by_side(*pair)
        rows.append(row | {"Objectives": side_by_side(own["objectives"], theirs["objectives"])})
    show_table(study, "table_2", pd.concat([ours, paper]), pd.DataFrame(rows))


def first_cycle(study: Study, checkpoints: pd.DataFrame) -> pd.DataFrame:
    """Keep OctoBERT's checkpoints, and those of w/o G that had one cycle of fine-tuning."""
    return checkpoints[checkpoints["fine_tuning"] <= study.profile.experiments.fine_tune_steps]


def _table_3_cell(table: pd.DataFrame, steps: float | None, model: str, metrics: list[str]) -> str:
    rows = without_intervals(table[(table["steps"] == steps) & (table["model"] == model)])
    return " / ".join(format_score(row, metric) for _, row in rows.iterrows() for metric in metrics)


def show_table_3(study: Study, checkpoints: pd.DataFrame) -> None:
    """Save and display our first, second and later checkpoints beside the paper's."""
    ours, paper = first_cycle(study, checkpoints), published("table_3")
    rows = []
    for our_steps, their_steps in zip_longest(ours["steps"].unique(), paper["steps"].unique()):
        for heading, metrics in TABLE_3_METRICS.items():
            row = {"Steps": side_by_side(whole(our_steps), whole(their_steps)), "Metric": heading}
            for model in ("octobert", "without-g-ft"):
                row[LABELS[model]] = side_by_side(
                    _table_3_cell(ours, our_steps, model, metrics),
                    _table_3_cell(paper, their_steps, model, metrics),
                )
            rows.append(row)

    numbers = checkpoints.assign(box_rule=study.profile.model.box_rule)
    numbers.insert(0, "source", study.profile.name)
    numbers = pd.concat([numbers, paper], ignore_index=True)
    details = pd.DataFrame({"Source": numbers["source"], "Steps": numbers["steps"].map(whole)})
    details["Model"] = numbers["model"].map(LABELS)
    details["Fine-tuning"] = numbers["fine_tuning"].map(whole)
    scores = score_columns(numbers, "iou_all", "iou_any_pred", "log_ppl", "log_g_ppl_all")
    show_table(study, "table_3", numbers, pd.DataFrame(rows), details.join(scores))


def draw_checkpoints(
    study: Study, checkpoints: pd.DataFrame, schedules: pd.DataFrame, finished: float
) -> Figure:
    """Draw log G-PPL against steps. `finished` is the baseline's after all of its fine-tuning."""
    metric = "log_g_ppl_all"
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5))
    draw_curve(left, schedules, "steps", metric, "octobert", "OctoBERT, complete schedules")
    level = "OctoBERT w/o G (FT), after all its fine-tuning"
    left.axhline(finished, color=COLOURS["without-g-ft"], linestyle="--", label=level)
    tables = {"ours": first_cycle(study, checkpoints), "the paper": published("table_3")}
    for axes, (title, table) in zip((left, right), tables.items(), strict=True):
        for model in ("octobert", "without-g-ft"):
            curve, label = table[table["model"] == model], f"{LABELS[model]}, checkpoints"
            draw_curve(axes, curve, "steps", metric, model, label, linestyle=":", marker="s")
        steps = sorted(set(table["steps"]))
        axes.set(title=title, xlim=(steps[0] / 2, 1.3 * steps[-1]), ylabel="log G-PPL ↓")
        axes.set(xscale="log", xlabel="steps of pre-training", xticks=steps)
    figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
