"""The papers' claims, the effects that runs measure for them, and the verdicts.

`params/claims.csv` fixes each claim's test. A run keeps its effects in `effects.csv`, with one row
for each claim and seed.
"""

from pathlib import Path

import pandas as pd

from octobert.errors import InputError
from octobert.paths import ROOT
from octobert.storage import atomic

EFFECTS = "effects.csv"
FORMAT = 1
TYPES = {"format": int, "claim": str, "settings": str, "seed": int}
ENDS = ["effect", "low", "high"]


def read_claims() -> pd.DataFrame:
    return pd.read_csv(ROOT / "params" / "claims.csv", dtype={"notebook": str}, index_col="claim")


def read_effects(folder: str | Path) -> pd.DataFrame:
    folder = Path(folder)
    types = TYPES | dict.fromkeys(ENDS, float)
    if not (folder / EFFECTS).exists():
        return pd.DataFrame(columns=list(types)).astype(types)
    try:
        effects = pd.read_csv(folder / EFFECTS, usecols=list(types), dtype=types)
    except ValueError as error:
        raise InputError(f"{folder / EFFECTS}: {error}") from error
    if (effects["format"] != FORMAT).any():
        raise InputError(f"{folder / EFFECTS}: has another format than {FORMAT}")
    return effects


def add_effects(new: pd.DataFrame, folder: str | Path) -> None:
    """Seeds add up. A claim that is measured under other settings starts afresh."""
    folder = Path(folder)
    old = read_effects(folder)
    latest = old["claim"].map(dict(zip(new["claim"], new["settings"], strict=True)))
    both = pd.concat([old[latest.isna() | (latest == old["settings"])], new.assign(format=FORMAT)])
    both = both.drop_duplicates(["claim", "seed"], keep="last").sort_values(["claim", "seed"])
    with atomic(folder / EFFECTS) as scratch:
        both.to_csv(scratch, index=False, float_format="%.5g")


def judge(low: float, high: float, direction: str, threshold: float) -> str:
    """On which side of the threshold the whole interval lies, if on either."""
    if low > threshold or high < threshold:
        return "holds" if (low > threshold) == (direction == "above") else "does not hold"
    return "inconclusive"


def scorecard(effects: pd.DataFrame) -> pd.DataFrame:
    """Every claim, with its mean effect over the `seeds`, its interval and its `verdict`.

    The interval spans those of all seeds, so a verdict needs every seed to agree. A claim that was
    not measured has 0 seeds.
    """
    if (mixed := effects.groupby("claim")["settings"].nunique() > 1).any():
        raise InputError(f"{mixed.idxmax()}: its seeds were measured under different settings")
    measured = effects.dropna(subset=ENDS).groupby("claim")
    card = read_claims().join(
        measured.agg(
            seeds=("seed", "size"),
            effect=("effect", "mean"),
            low=("low", "min"),
            high=("high", "max"),
        )
    )
    verdicts = map(judge, card["low"], card["high"], card["direction"], card["threshold"])
    return card.assign(seeds=card["seeds"].fillna(0).astype(int), verdict=list(verdicts))
