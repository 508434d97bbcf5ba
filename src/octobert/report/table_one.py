"""Table 1, to which two notebooks add their rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from octobert.cache import fetch, store
from octobert.evaluation.predictions import Prediction
from octobert.pipeline.study import Study
from octobert.pipeline.variants import variant_names, variant_profile
from octobert.report.seeds import over_seeds
from octobert.report.style import LABELS
from octobert.report.tables import HEADINGS, format_score, published, save_table, score_row, whole
from octobert.storage import fingerprint

PUBLISHED_STEPS = 150_000
OWN_BOXES = ("detect-and-recognize", "whole-image-box", "released-", "outside-")


def table_rows(
    study: Study,
    model: str,
    predictions: Mapping[str, Sequence[Prediction]],
    vocabulary: int | None = None,
    steps: int | None = None,
    label: str = "",
    box_rule: str = "",
) -> pd.DataFrame:
    """A model's row for each split. Its predictions are saved, so that anyone can score them."""
    rows, profile = [], study.profile
    if model.startswith(OWN_BOXES):
        box_rule = "own"
    elif not box_rule:
        known = model in variant_names(profile)
        box_rule = (variant_profile(profile, model) if known else profile).model.box_rule
    for split, own in predictions.items():
        study.save_predictions(own, f"{model}-{split}")
        about = {"split": split, "model": model, "label": label or LABELS.get(model, model)}
        sizes = {"steps": steps, "vocabulary": vocabulary if own[0].rank else None}
        rule = "" if own[0].boxes is None else box_rule
        rows.append({**about, "source": profile.name, **sizes, **score_row(own), "box_rule": rule})
    return pd.DataFrame(rows).astype({"steps": float, "vocabulary": float})


def update_table_1(study: Study, part: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Write the table with these rows, the profile's other parts and the published rows."""
    sections = {"checkpoint", "gova", "model", "training", "experiments", "baselines"}
    key = study.key(sections | {"plugins", "variants"})
    folder = study.cache / f"table-1-{fingerprint(study.profile.seed, study.other_seeds, key)}"
    rows = over_seeds(study, f"table_1-{part}", rows, ["split", "model"])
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
            "Steps": whole(row["steps"]),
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
    main = main.assign(Source=main["Source"].str[:10], Model=main["Model"].str[:36])
    columns = ["Words", "Source", "Model", "Steps", "G-HR@1", "HR@1", "log PPL", "All-IoU"]
    return main[columns].to_string(index=False)
