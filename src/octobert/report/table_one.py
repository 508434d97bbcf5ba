"""Table 1, which notebook 03 starts and notebook 04 completes."""

from pathlib import Path

import pandas as pd

from octobert.core.cache import fetch, store
from octobert.core.storage import fingerprint
from octobert.metrics.formatting import HEADINGS
from octobert.pipeline.notebooks import notebook_key
from octobert.pipeline.study import Study
from octobert.report.figures import LABELS
from octobert.report.tables import published, save_table, score_columns, summarise, whole

PUBLISHED_STEPS = 150_000
ASIDES = ("best-region", "without-g-short")  # answers that are no row
ABOUT = {"steps": "mean", "fine_tuning": "mean", "vocabulary": "max", "box_rule": "first"}


def table_of(study: Study, answers: pd.DataFrame) -> pd.DataFrame:
    """Summarise outcomes of the experiment `answers`, with a row for each split and `row`."""
    tested = answers[answers["split"].isin(["seen", "unseen"]) & ~answers["row"].isin(ASIDES)]
    about = tested.reindex(columns=["split", "row", *ABOUT]).groupby(["split", "row"], sort=False)
    table = about.agg(ABOUT).reset_index().merge(summarise(tested, ["split", "row"]))
    table = table.rename(columns={"row": "model"})
    table.insert(2, "label", [LABELS.get(model, model) for model in table["model"]])
    table.insert(3, "source", study.profile.name)
    return table.assign(box_rule=table.pop("box_rule").fillna(""))


def save_table_1(study: Study, notebook: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Write the table with a notebook's rows, the other's if they still hold, and the paper's."""
    folder = study.cache / f"table-1-{fingerprint(study.profile.seeds or study.profile.seed)}"
    files = {number: folder / f"{notebook_key(study, number)}.json" for number in ("03", "04")}
    store(files[notebook], rows.to_dict("list"))
    ours = pd.concat(map(pd.DataFrame, filter(None, map(fetch, files.values()))))
    paper = published("table_1")
    paper["label"] = paper["model"].map(LABELS)
    paper.loc[paper["model"].isin(["octobert", "without-g-ft"]), "steps"] = PUBLISHED_STEPS
    table = pd.concat([ours.drop_duplicates(["split", "model"]), paper])
    table = table.sort_values("split", kind="stable", ignore_index=True)
    save_table(table, readable(table), study.figures, "table_1")
    return table


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """Format the rows of Table 1 for people."""
    counts = table.reindex(columns=["steps", "fine_tuning", "vocabulary", "n", "seeds"]).map(whole)
    text = table[["split", "source", "label"]].set_axis(["Words", "Source", "Model"], axis=1)
    text["Steps"] = (counts["steps"] + " + " + counts["fine_tuning"]).str.strip(" +")
    text[[*HEADINGS.values()]] = score_columns(table, *HEADINGS)
    text[["Vocabulary", "Tests", "Seeds"]] = counts[["vocabulary", "n", "seeds"]]
    return text.assign(Boxes=table.get("box_rule")).fillna("")


def in_brief(path: Path) -> str:
    """Return the main columns of a saved Table 1, for a terminal of 100 columns."""
    table = pd.read_csv(path, converters={"label": str, "source": str})
    main = readable(table.filter(regex="(?<!_low)(?<!_high)$"))
    main["Source"] = main["Source"].replace("published", "the paper").str[:12]
    main["Model"] = main["Model"].str.replace(r"^(.{14}).{2,}(.{14})$", r"\1…\2", regex=True)
    columns = ["Words", "Source", "Model", "Steps", "G-HR@1", "HR@1", "log PPL", "All-IoU"]
    return main[columns].to_string(index=False)
