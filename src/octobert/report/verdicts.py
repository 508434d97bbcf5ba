"""Storing the effects that a notebook measured, and showing the verdicts on its claims."""

from collections.abc import Iterable, Mapping
from functools import cache, partial

import pandas as pd

from octobert.core.storage import PHOTOGRAPHS, ROOT, fingerprint, lock, read_text
from octobert.pipeline.claims import (
    ENDS,
    PLANNED_SUFFIX,
    add_effects,
    read_claims,
    read_effects,
    scorecard,
)
from octobert.pipeline.notebooks import notebook_key
from octobert.pipeline.study import Study
from octobert.report.notebook import display_table, say
from octobert.report.tables import THE_PAPER

PUBLISHED = ROOT / "figures"


def record_claims(
    study: Study,
    effects: Mapping[str, pd.Series],
    seeds: int | None = None,
    as_planned: bool = False,
) -> None:
    """Store the effects of some claims, each given as its value and the two ends of its interval.

    The default for `seeds` is the name of each effect, which `compare` sets. `as_planned` marks the
    effects of an analysis that was planned first and has since been changed.
    """
    if as_planned:
        effects = {claim + PLANNED_SUFFIX: interval for claim, interval in effects.items()}
    keys, rows = _claim_keys(study, effects), []
    for claim, interval in effects.items():
        row = {"claim": claim, "settings": keys[claim], "seed": study.profile.seed}
        row["seeds"] = seeds or (interval.name if isinstance(interval.name, int) else 1)
        rows.append(row | dict(zip(ENDS, interval, strict=True)))
    if rows:
        with lock(study.cache / "effects.lock"):  # other notebooks may be adding theirs
            add_effects(pd.DataFrame(rows), study.figures)


def _claim_keys(study: Study, names: Iterable[str]) -> dict[str, str]:
    """Return the key under which each effect is stored. An unknown claim has none."""
    claims, key_of_notebook, keys = read_claims(), cache(partial(notebook_key, study)), {}
    for name in names:
        if (claim := name.removesuffix(PLANNED_SUFFIX)) in claims.index:
            notebook, effect_of = claims.loc[claim, ["notebook", "effect_of"]]
            keys[name] = fingerprint(key_of_notebook(notebook), effect_of)
    return keys


def scorecards(study: Study, notebook: str = "") -> dict[str, pd.DataFrame]:
    """Return the precomputed verdicts and the study's own, on all claims or on one notebook's.

    A stored effect counts as the study's own only while its key holds. A study that reads the
    precomputed results has one scorecard, whose published effects fill in for any that it lacks.
    """
    claims = read_claims()
    wanted = claims.index[claims["notebook"] == notebook] if notebook else claims.index
    effects, recorded = read_effects(study.figures), read_effects(PUBLISHED / PHOTOGRAPHS)
    keys = _claim_keys(study, effects["claim"])
    effects = effects[effects["settings"] == effects["claim"].map(keys)]
    cards = {f"recorded {PHOTOGRAPHS}": recorded, f"this run ({study.profile.name})": effects}
    if study.is_as_published:
        rest = recorded[~recorded["claim"].isin(effects["claim"])]
        cards = {f"recorded {PHOTOGRAPHS}": pd.concat([effects, rest])}
    return {name: scorecard(found).loc[wanted] for name, found in cards.items()}


def format_effect(row: pd.Series, name: str = "effect") -> str:
    scale, digits = (100, 1) if row["unit"] == "points" else (1, 2)
    return "" if pd.isna(row[name]) else f"{row[name] * scale:+z.{digits}f}"


def claims_table(cards: Mapping[str, pd.DataFrame], notes: bool = True) -> pd.DataFrame:
    """Build a table with a row for each claim, and each scorecard's effect and verdict."""
    claims = next(iter(cards.values()))
    text = {"Claim": claims["statement"], "Unit": claims["unit"]}
    text["The paper's effect"] = claims.apply(format_effect, axis=1, name="published_effect")
    for source, card in cards.items():
        name = source.replace("recorded", "precomputed")
        text[f"Effect [95% CI], {name}"] = card.apply(_effect_with_interval, axis=1)
        text["Verdict" if len(cards) == 1 else f"Verdict, {name}"] = card.apply(_verdict, axis=1)
    remarks = claims[["not_testable", "caveat", "protocol_change"]].fillna("").agg(" ".join, axis=1)
    if notes and remarks.str.strip().any():
        text["Note"] = remarks.str.strip()
    return pd.DataFrame(text)


def _effect_with_interval(claim: pd.Series) -> str:
    if not claim["seeds"]:
        return ""
    effect, low, high = (format_effect(claim, name) for name in ENDS)
    interval = f" [{low}, {high}]" if low else ""
    return f"{effect}{interval}, {claim['seeds']} {'seeds' if claim['seeds'] > 1 else 'seed'}"


def _verdict(claim: pd.Series) -> str:
    """Give the verdict, and that of the planned analysis too where it differs."""
    verdict, planned = claim["verdict"], claim["planned_verdict"]
    if claim["plan"] == "changed" and planned not in (verdict, "not measured"):
        return f"{verdict} (as first planned: {planned})"
    return verdict


def show_claims(study: Study, notebook: str) -> None:
    """Display a notebook's claims, each with its verdicts and the paper's effect."""
    display_table(claims_table(scorecards(study, notebook)))


def show_on_photographs(study: Study, table: str, having: Iterable[str] = ()) -> None:
    """Display our precomputed version of a table, unless this run is the one that makes it.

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
    say(
        f"The same table on photographs, as precomputed with `{PHOTOGRAPHS}`:\n\n"
        + "\n".join(lines)
    )
