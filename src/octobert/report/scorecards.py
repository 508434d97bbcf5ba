"""Recording a notebook's claims, and showing them beside the results on photographs."""

from collections.abc import Iterable, Mapping

import pandas as pd

from octobert.pipeline.claims import ENDS, add_effects, read_claims, read_effects, scorecard
from octobert.pipeline.study import Study
from octobert.report.notebook import display_table, say
from octobert.report.tables import THE_PAPER
from octobert.storage import PHOTOGRAPHS, ROOT, fingerprint, read_text

PUBLISHED = ROOT / "figures"
# The sections of a profile that a notebook's claims depend on, besides the corpus's.
_TRAINING = {"checkpoint", "gova", "model", "training"}
SECTIONS = {
    "03": _TRAINING,
    "04": _TRAINING | {"experiments", "baselines"},
    "05": _TRAINING | {"experiments", "few_shot"},
    "06": _TRAINING | {"experiments"},
    "07": _TRAINING | {"experiments", "baselines", "predictors"},
    "08": {"naming"},
    "11": _TRAINING | {"experiments", "predictors"},
    "12": _TRAINING | {"experiments"},
    "13": _TRAINING | {"experiments", "few_shot", "fast_mapping", "baselines"},
}


def _settings_keys(study: Study) -> pd.Series:
    """For each claim, a name for the data, the settings and the test that its effect comes from."""
    keys = {notebook: study.key(sections) for notebook, sections in SECTIONS.items()}
    return read_claims().apply(lambda own: fingerprint(keys[own.notebook], own.effect_of), axis=1)


def record(study: Study, claim: str, interval: pd.Series, seeds: int | None = None) -> None:
    """Keep a claim's effect, given as its value and the two ends of its interval.

    What `compare` returns is named after its number of `seeds`.
    """
    seeds = seeds or (interval.name if isinstance(interval.name, int) else 1)
    row = {"claim": claim, "settings": _settings_keys(study)[claim], "seed": study.profile.seed}
    row |= dict(zip(ENDS, interval, strict=True)) | {"seeds": seeds}
    add_effects(pd.DataFrame([row]), study.figures)


def own_effects(study: Study) -> pd.DataFrame:
    """The effects in the study's folder that were measured on its own data and settings."""
    effects = read_effects(study.figures)
    return effects[effects["settings"] == effects["claim"].map(_settings_keys(study))]


def format_effect(row: pd.Series, name: str = "effect") -> str:
    scale, digits = (100, 1) if row["unit"] == "points" else (1, 2)
    return "" if pd.isna(row[name]) else f"{row[name] * scale:+z.{digits}f}"


def claims_table(cards: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One row for each claim, and one column of verdicts for each scorecard."""

    def cell(row: pd.Series) -> str:
        if not row["seeds"]:
            return row["verdict"]
        effect, low, high = (format_effect(row, name) for name in ENDS)
        seeds = f"{row['seeds']} seed{'s' * (row['seeds'] > 1)}"
        return f"{row['verdict']}: {effect}{f' [{low}, {high}]' if low else ''}, {seeds}"

    claims = next(iter(cards.values()))
    text = {"Claim": claims["statement"]}
    text |= {name: card.apply(cell, axis=1) for name, card in cards.items()}
    text["The paper"] = claims.apply(format_effect, axis=1, name="published_effect")
    text["Unit"] = claims["unit"]
    notes = claims["not_testable"].fillna("") + claims["protocol_change"].fillna("")
    return pd.DataFrame(text | ({"Note": notes} if notes.any() else {}))


def scorecards(study: Study) -> dict[str, pd.DataFrame]:
    """The study's own verdicts, after those recorded on photographs if it is another."""
    name = f"recorded {PHOTOGRAPHS}"
    if not study.live:
        return {name: scorecard(own_effects(study))}
    return {
        name: scorecard(read_effects(PUBLISHED / PHOTOGRAPHS)),
        f"this run ({study.profile.name})": scorecard(own_effects(study)),
    }


def show_claims(study: Study, notebook: str) -> None:
    """A notebook's claims, each with its verdicts and the paper's effect."""
    cards = {name: card[card["notebook"] == notebook] for name, card in scorecards(study).items()}
    display_table(claims_table(cards))


def show_on_photographs(study: Study, table: str, having: Iterable[str] = ()) -> None:
    """Our recorded version of a table, unless this run is the one that makes it.

    With `having`, only the rows that have one of those cells.
    """
    path, wanted = PUBLISHED / PHOTOGRAPHS / f"{table}.md", set(having)
    if study.profile.name == PHOTOGRAPHS or not path.exists():
        return
    head, rule, *rows = read_text(path).splitlines()
    lines = [head, rule]
    for row in rows:
        cells = {cell.strip() for cell in row.split("|")}
        if not cells & {"published", THE_PAPER} and (cells & wanted or not wanted):
            lines.append(row)
    say(f"The same table on photographs, as recorded with `{PHOTOGRAPHS}`:\n\n" + "\n".join(lines))
