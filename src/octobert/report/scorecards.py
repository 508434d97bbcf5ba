"""Recording a notebook's claims, and showing them beside the results that the project publishes."""

from collections.abc import Iterable, Mapping

import pandas as pd

from octobert.analysis.claims import ENDS, add_effects, read_claims, read_effects, scorecard
from octobert.paths import ROOT
from octobert.pipeline.study import Study
from octobert.report.notebook import display_table, say
from octobert.storage import read_text

PUBLISHED = ROOT / "figures"
PHOTOGRAPHS = "flickr-cpu"
RECORDED = f"{PHOTOGRAPHS} of release 0.1"  # its recipe is the profile flickr-light
# The sections of a profile that a notebook's claims depend on, besides the corpus's.
_TRAINING = {"checkpoint", "gova", "model", "training"}
SECTIONS = {
    "03": _TRAINING,
    "04": _TRAINING | {"experiments", "baselines"},
    "05": _TRAINING | {"experiments", "few_shot"},
    "06": _TRAINING | {"experiments"},
    "07": _TRAINING | {"experiments", "baselines", "predictors"},
    "08": {"naming"},
}


def _settings_keys(study: Study) -> pd.Series:
    """For each claim, a name for the data and the settings that its effect depends on."""
    keys = {notebook: study.key(sections) for notebook, sections in SECTIONS.items()}
    return read_claims()["notebook"].map(keys)


def record(study: Study, claim: str, interval: pd.Series) -> None:
    """Keep a claim's effect, given as its value and the two ends of its interval."""
    row = {"claim": claim, "settings": _settings_keys(study)[claim], "seed": study.profile.seed}
    add_effects(pd.DataFrame([row | dict(zip(ENDS, interval, strict=True))]), study.figures)


def own_effects(study: Study) -> pd.DataFrame:
    """The effects in the study's folder that were measured on its own data and settings."""
    effects = read_effects(study.figures)
    return effects[effects["settings"] == effects["claim"].map(_settings_keys(study))]


def format_effect(row: pd.Series, name: str = "effect") -> str:
    scale, digits = (100, 1) if row["unit"] == "points" else (1, 2)
    return "" if pd.isna(row[name]) else f"{row[name] * scale:+.{digits}f}"


def claims_table(cards: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One row for each claim, and one column of verdicts for each scorecard."""

    def cell(row: pd.Series) -> str:
        effect, low, high = (format_effect(row, name) for name in ENDS)
        return f"{row['verdict']}: {effect} [{low}, {high}]" if row["seeds"] else "not measured"

    claims = next(iter(cards.values()))
    text = {"Claim": claims["statement"], "Unit": claims["unit"]}
    text["The paper"] = claims.apply(format_effect, axis=1, name="published_effect")
    for name, card in cards.items():
        seeds = card["seeds"].max()
        text[f"{name}, {seeds} seeds" if seeds > 1 else name] = card.apply(cell, axis=1)
    return pd.DataFrame(text)


def show_claims(study: Study, notebook: str) -> None:
    """A notebook's claims: the paper's effect, this run's, and ours on photographs."""
    effects = own_effects(study)
    cards = {
        f"This run ({study.profile.name})": scorecard(
            effects[effects["seed"] == study.profile.seed]
        ),
        f"Photographs ({RECORDED})": scorecard(read_effects(PUBLISHED / PHOTOGRAPHS)),
    }
    display_table(claims_table({n: own[own["notebook"] == notebook] for n, own in cards.items()}))


def show_on_photographs(study: Study, table: str, having: Iterable[str] = ()) -> None:
    """Our published version of a table, unless this run is the one that makes it.

    With `having`, only the rows that have one of those cells.
    """
    path, wanted = PUBLISHED / PHOTOGRAPHS / f"{table}.md", set(having)
    if study.profile.name == PHOTOGRAPHS or not path.exists():
        return
    head, rule, *rows = read_text(path).splitlines()
    lines = [head, rule]
    for row in rows:
        cells = {cell.strip() for cell in row.split("|")}
        if "published" not in cells and (cells & wanted or not wanted):
            lines.append(row)
    say(f"The same table on photographs, from our run of {RECORDED}:\n\n" + "\n".join(lines))
