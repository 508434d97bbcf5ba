"""The paper's Table 1, which chapter 3 starts and chapter 4 completes."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from octobert.core.cache import fetch, store
from octobert.core.storage import fingerprint, lock
from octobert.metrics.formatting import HEADINGS, format_score
from octobert.pipeline.notebooks import notebook_key
from octobert.pipeline.study import Study
from octobert.report.figures import LABELS
from octobert.report.notebook import display_table
from octobert.report.tables import published, save_table, score_columns, summarise, whole

PUBLISHED_STEPS = 150_000
NOT_ROWS = ("best-region", "without-g-short")  # results that serve other analyses
DESCRIPTION = {"steps": "mean", "fine_tuning": "mean", "vocabulary": "max", "box_rule": "first"}
# The paper's rows in their order, each under the name of our model that has the same role.
PAPER_ROWS = {
    "language-model": "roberta",
    "language-model-ft": "roberta-ft",
    "without-o": "vilt",
    "localiser": "mdetr",
    "produce-and-localize": "vilt+mdetr",
    "detect-and-recognize": "visualbert-ft",
    "without-g-ft": "without-g-ft",
    "octobert": "octobert",
    "octobert-short": "octobert",  # at the step where a cheap profile stops its baselines
    "checkpoint": "octobert",
}
PAPER_COLUMNS = {
    "g_hr@1_all": "G-HR@1 ↑",
    "log_g_ppl_all": "log G-PPL ↓",
    "hr@1": "HR@1 ↑",
    "log_ppl": "log PPL ↓",
    "acc_all": "All-Acc ↑",
    "iou_all": "All-IoU ↑",
}
MISSING = "\N{EN DASH}"


def table_of(study: Study, answers: pd.DataFrame) -> pd.DataFrame:
    """Summarise the results of `evaluate_variant`, with a row for each split and `row`."""
    tested = answers[answers["split"].isin(["seen", "unseen"]) & ~answers["row"].isin(NOT_ROWS)]
    described = tested.reindex(columns=["split", "row", *DESCRIPTION])
    description = described.groupby(["split", "row"], sort=False).agg(DESCRIPTION).reset_index()
    table = description.merge(summarise(tested, ["split", "row"])).rename(columns={"row": "model"})
    table.insert(2, "label", [LABELS.get(model, model) for model in table["model"]])
    table.insert(3, "source", study.profile.name)
    return table.assign(box_rule=table.pop("box_rule").fillna(""))


def save_table_1(study: Study, notebook: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Save and return this notebook's rows, the other notebook's if still valid, and the paper's.

    The CSV file has every row. The Markdown and LaTeX files have the paper's rows, followed by the
    models that the profile adds.
    """
    folder = study.cache / f"table-1-{fingerprint(study.profile.seeds or study.profile.seed)}"
    files = {number: folder / f"{notebook_key(study, number)}.json" for number in ("03", "04")}
    with lock(study.cache / "table-1.lock"):  # the two notebooks may run side by side
        store(files[notebook], rows.to_dict("list"))
        ours = pd.concat(map(pd.DataFrame, filter(None, map(fetch, files.values()))))
        return _save_with_published_rows(study, ours)


def _save_with_published_rows(study: Study, ours: pd.DataFrame) -> pd.DataFrame:
    paper = published("table_1")
    paper["label"] = paper["model"].map(LABELS)
    paper.loc[paper["model"].isin(["octobert", "without-g-ft"]), "steps"] = PUBLISHED_STEPS
    table = pd.concat([ours.drop_duplicates(["split", "model"]), paper])
    table = table.sort_values("split", kind="stable", ignore_index=True)

    distinct = table.loc[readable(table).index, "model"]
    added = distinct[distinct.str.startswith(("released-", "outside-"))].unique()
    text = beside_the_paper(table, [*PAPER_ROWS, *study.profile.variants, *added])
    save_table(table, text, study.figures, "table_1")
    return table


def without_intervals(table: pd.DataFrame) -> pd.DataFrame:
    return table.filter(regex="(?<!_low)(?<!_high)$")


def steps_of(table: pd.DataFrame) -> pd.Series:
    """Format each row's steps of pre-training, plus those of fine-tuning if it had any."""
    counts = table.reindex(columns=["steps", "fine_tuning"]).map(whole)
    return (counts["steps"] + " + " + counts["fine_tuning"]).str.strip(" +")


def side_by_side(ours: str, theirs: str) -> str:
    """Put the paper's entry, if it has one, in parentheses after ours."""
    return f"{ours or MISSING} ({theirs})" if theirs else ours or MISSING


def beside_the_paper(table: pd.DataFrame, models: Iterable[str]) -> pd.DataFrame:
    """Give some of our models the paper's columns, with the paper's numbers in parentheses."""
    table = without_intervals(table)
    is_published = table["source"] == "published"
    paper = table[is_published].set_index(["split", "model"])
    order = pd.DataFrame({"model": list(models)})
    ours = order.merge(table[~is_published]).sort_values("split", kind="stable")

    rows = []
    for _, our_row in ours.assign(steps=steps_of(ours)).iterrows():
        their_row = pd.Series({"label": ""})
        if our_row["model"] in PAPER_ROWS:
            their_row = paper.xs(our_row["split"]).loc[PAPER_ROWS[our_row["model"]]]
        row = {"Words": our_row["split"], "Our model": our_row["label"]}
        row["(The paper's)"] = f"({their_row['label']})" if their_row["label"] else ""
        for metric, heading in PAPER_COLUMNS.items():
            scores = format_score(our_row, metric), format_score(their_row, metric)
            row[heading] = side_by_side(*scores)
        row["Our steps"] = our_row["steps"]
        rows.append(row | {"Seeds": whole(our_row["seeds"]), "Boxes": our_row["box_rule"]})
    return pd.DataFrame(rows)


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """Format every row, with its confidence intervals. Rows that read the same appear once."""
    counts = table.reindex(columns=["vocabulary", "n", "seeds"]).map(whole)
    text = table[["split", "source", "label"]].set_axis(["Words", "Source", "Model"], axis=1)
    text["Steps"] = steps_of(table)
    text[[*HEADINGS.values()]] = score_columns(table, *HEADINGS)
    text[["Vocabulary", "Examples", "Seeds"]] = counts
    return text.assign(Boxes=table.get("box_rule")).fillna("").drop_duplicates()


def show_table_1(table: pd.DataFrame, split: str, models: Iterable[str]) -> None:
    """Display some models' rows for one split beside the paper's, and all rows collapsed."""
    rows = table[table["split"] == split]
    display_table(beside_the_paper(rows, models).drop(columns=["Words", "Boxes"]), "table_1")
    title = f"All rows for the {split} words, with 95% confidence intervals"
    display_table(readable(rows).drop(columns="Words"), "table_1", collapsed=title)


def in_brief(path: Path) -> str:
    """Return the main columns of a saved Table 1, for a terminal of 100 columns."""
    table = pd.read_csv(path, converters={"label": str, "source": str})
    main = readable(without_intervals(table))
    main["Source"] = main["Source"].replace("published", "the paper").str[:12]
    main["Model"] = main["Model"].str.replace(r"^(.{14}).{2,}(.{14})$", r"\1…\2", regex=True)
    columns = ["Words", "Source", "Model", "Steps", "G-HR@1", "HR@1", "log PPL", "All-IoU"]
    return main[columns].to_string(index=False)
