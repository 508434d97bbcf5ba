"""Recording a notebook's claims, and showing them beside the results on photographs."""

from collections.abc import Iterable, Mapping

import pandas as pd

from octobert.core.storage import PHOTOGRAPHS, ROOT, fingerprint, read_text
from octobert.pipeline.claims import ENDS, add_effects, read_claims, read_effects, scorecard
from octobert.pipeline.notebooks import notebook_key
from octobert.pipeline.study import Study
from octobert.report.notebook import display_table, say
from octobert.report.tables import THE_PAPER

PUBLISHED = ROOT / "figures"


def record_claims(study: Study, effects: Mapping[str, pd.Series], seeds: int | None = None) -> None:
    """Keep some claims' effects, each given as its value and the two ends of its interval.

    What `compare` returns is named after its number of `seeds`.
    """
    keys, rows = _claim_keys(study, effects), []
    for claim, interval in effects.items():
        row = {"claim": claim, "settings": keys[claim], "seed": study.profile.seed}
        row["seeds"] = seeds or (interval.name if isinstance(interval.name, int) else 1)
        rows.append(row | dict(zip(ENDS, interval, strict=True)))
    if rows:
        add_effects(pd.DataFrame(rows), study.figures)


def _claim_keys(study: Study, names: Iterable[str]) -> dict[str, str]:
    claims = read_claims().filter([*set(names)], axis=0)
    keys = {number: notebook_key(study, number) for number in set(claims["notebook"])}
    return {
        row.Index: fingerprint(keys[row.notebook], row.effect_of) for row in claims.itertuples()
    }


def scorecards(study: Study, notebook: str = "") -> dict[str, pd.DataFrame]:
    """Return the recorded verdicts and the study's own, on all claims or on one notebook's.

    Only effects whose key still holds are its own. A study that just reads the recorded outcomes
    has one card: its own verdicts, and the published ones where it has computed none.
    """
    claims = read_claims()
    wanted = claims.index[claims["notebook"] == notebook] if notebook else claims.index
    effects, recorded = read_effects(study.figures), read_effects(PUBLISHED / PHOTOGRAPHS)
    keys = _claim_keys(study, wanted.intersection(effects["claim"]))
    effects = effects[effects["settings"] == effects["claim"].map(keys)]
    cards = {f"recorded {PHOTOGRAPHS}": recorded, f"this run ({study.profile.name})": effects}
    if study.is_as_published:
        rest = recorded[~recorded["claim"].isin(effects["claim"])]
        cards = {f"recorded {PHOTOGRAPHS}": pd.concat([effects, rest])}
    return {name: scorecard(found).loc[wanted] for name, found in cards.items()}


def format_effect(row: pd.Series, name: str = "effect") -> str:
    scale, digits = (100, 1) if row["unit"] == "points" else (1, 2)
    return "" if pd.isna(row[name]) else f"{row[name] * scale:+z.{digits}f}"


def claims_table(cards: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Build a table with a row for each claim, and a column of verdicts for each scorecard."""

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
    text["The paper's effect is"] = claims["paper_effect_is"].fillna("")
    text["Unit"] = claims["unit"]
    notes = claims["not_testable"].fillna("") + claims["protocol_change"].fillna("")
    return pd.DataFrame(text | ({"Note": notes} if notes.any() else {}))


def show_claims(study: Study, notebook: str) -> None:
    """Display a notebook's claims, each with its verdicts and the paper's effect."""
    display_table(claims_table(scorecards(study, notebook)))


def show_on_photographs(study: Study, table: str, having: Iterable[str] = ()) -> None:
    """Display our recorded version of a table, unless this run is the one that makes it.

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
