"""Table 1, to which two notebooks add their rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from octobert.cache import fetch, store
from octobert.metrics.predictions import Prediction
from octobert.pipeline.study import Study
from octobert.report.figures import LABELS
from octobert.report.tables import (
    HEADINGS,
    as_outcomes,
    format_score,
    published,
    save_table,
    summarise,
    whole,
)
from octobert.storage import fingerprint

PUBLISHED_STEPS = 150_000
ASIDES = ("best-region", "without-g-short")  # answers that are no row


def table_of(study: Study, answers: pd.DataFrame) -> pd.DataFrame:
    """A row for each split and `row` of some outcomes of the experiment `answers`."""
    tested = answers[answers["split"].isin(["seen", "unseen"]) & ~answers["row"].isin(ASIDES)]
    metadata = tested.reindex(
        columns=["split", "row", "steps", "fine_tuning", "vocabulary", "box_rule"]
    )
    metadata = metadata.groupby(["split", "row"], sort=False).agg(
        {"steps": "mean", "fine_tuning": "mean", "vocabulary": "max", "box_rule": "first"}
    )
    table = metadata.reset_index().merge(summarise(tested, ["split", "row"]))
    table = table.rename(columns={"row": "model"})
    table.insert(2, "label", [LABELS.get(model, model) for model in table["model"]])
    table.insert(3, "source", study.profile.name)
    return table.assign(box_rule=table.pop("box_rule").fillna(""))


def table_rows(
    study: Study,
    model: str,
    predictions: Mapping[str, Sequence[Prediction]],
    vocabulary: int | None = None,
    steps: int | None = None,
    label: str = "",
    box_rule: str = "own",
) -> pd.DataFrame:
    """The rows of any predictions. They are saved, so that anyone can score them."""
    tables = []
    for split, own in predictions.items():
        study.save_predictions(own, f"{model}-{split}")
        about = {"vocabulary": own[0].rank and vocabulary, "steps": steps}
        rule = "" if own[0].boxes is None else box_rule
        tables.append(as_outcomes(own).assign(split=split, row=model, box_rule=rule, **about))
    numbers = pd.concat(tables).astype({"steps": float, "vocabulary": float})
    return table_of(study, numbers).assign(label=label or LABELS.get(model, model))


def update_table_1(study: Study, part: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Write the table with these rows, the profile's other parts and the published rows."""
    sections = {"checkpoint", "gova", "model", "training", "experiments", "baselines"}
    key = study.key(sections | {"plugins", "variants"})
    folder = study.cache / f"table-1-{fingerprint(study.profile.seed, study.other_seeds, key)}"
    store(folder / f"{part}.json", {"weights": study.weights(), "rows": rows.to_dict("list")})
    kept = filter(None, map(fetch, sorted(folder.glob("[!.]*.json"))))
    parts = [pd.DataFrame(own["rows"]) for own in kept if study.has_weights(own["weights"])]
    paper = published("table_1")
    paper["label"] = paper["model"].map(LABELS)
    paper.loc[paper["model"].isin(["octobert", "without-g-ft"]), "steps"] = PUBLISHED_STEPS
    ours = pd.concat(parts).drop_duplicates(["split", "model"])
    table = pd.concat([ours, paper]).sort_values("split", kind="stable", ignore_index=True)
    save_table(table, readable(table), study.figures, "table_1")
    return table


def readable(table: pd.DataFrame) -> pd.DataFrame:
    rows = [
        {
            "Words": row["split"],
            "Source": row["source"],
            "Model": row["label"],
            "Steps": " + ".join(filter(None, map(whole, (row["steps"], row.get("fine_tuning"))))),
            **{heading: format_score(row, metric) for metric, heading in HEADINGS.items()},
            "Vocabulary": whole(row["vocabulary"]),
            "Tests": whole(row["n"]),
            "Seeds": whole(row.get("seeds")),
            "Boxes": row.get("box_rule"),
        }
        for _, row in table.iterrows()
    ]
    return pd.DataFrame(rows).fillna("")


def in_brief(path: Path) -> str:
    """The main columns of a saved Table 1, for a terminal of 100 columns."""
    table = pd.read_csv(path, dtype={"label": str, "source": str})
    main = readable(table.filter(regex="(?<!_low)(?<!_high)$"))
    main = main.assign(
        Source=main["Source"].replace("published", "the paper").str[:12],
        Model=main["Model"].str.replace(r"^(.{14}).{2,}(.{14})$", r"\1…\2", regex=True),
    )
    columns = ["Words", "Source", "Model", "Steps", "G-HR@1", "HR@1", "log PPL", "All-IoU"]
    return main[columns].to_string(index=False)
