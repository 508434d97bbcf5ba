"""The papers' claims, the effects that runs measure for them, and the verdicts.

`params/claims.csv` fixes each claim's test. A run keeps its effects in `effects.csv`, with one row
for each claim and seed, or for each claim if the interval already covers several `seeds`.
"""

from pathlib import Path

import pandas as pd

from octobert.core.csv_files import format_number
from octobert.core.errors import InputError
from octobert.core.storage import ROOT, atomic

EFFECTS = "effects.csv"
FORMAT = 1
TYPES = {"format": int, "claim": str, "settings": str, "seed": int}
ENDS = ["effect", "low", "high"]


def read_claims() -> pd.DataFrame:
    text = dict.fromkeys(["notebook", "not_testable", "protocol_change"], str)
    return pd.read_csv(ROOT / "params" / "claims.csv", dtype=text, index_col="claim")


def read_effects(folder: str | Path) -> pd.DataFrame:
    folder = Path(folder)
    types = TYPES | dict.fromkeys(ENDS, float)
    if not (folder / EFFECTS).exists():
        return pd.DataFrame(columns=list(types)).astype(types).assign(seeds=1)
    try:
        effects = pd.read_csv(folder / EFFECTS, dtype=types | {"seeds": int})
        effects = effects[list(types)].assign(seeds=effects.get("seeds", 1))
    except (ValueError, KeyError) as error:
        raise InputError(f"{folder / EFFECTS}: {error}") from error
    if (effects["format"] != FORMAT).any():
        raise InputError(f"{folder / EFFECTS}: has another format than {FORMAT}")
    return effects


def add_effects(new: pd.DataFrame, folder: str | Path) -> None:
    """Store effects. Single seeds add up, unless the key has changed or a row pools seeds."""
    folder, new = Path(folder), new.assign(format=FORMAT, seeds=new.get("seeds", 1))
    old = read_effects(folder)
    singles = new[new["seeds"] == 1]
    latest = old["claim"].map(dict(zip(singles["claim"], singles["settings"], strict=True)))
    adds = (latest == old["settings"]) & (old["seeds"] == 1)
    both = pd.concat([old[adds | ~old["claim"].isin(new["claim"])], new])
    both = both.drop_duplicates(["claim", "seed"], keep="last").sort_values(["claim", "seed"])
    with atomic(folder / EFFECTS) as scratch:
        both.to_csv(scratch, index=False, float_format=format_number)


def judge(low: float, high: float, direction: str, threshold: float) -> str:
    """Say on which side of the threshold the whole interval lies, if on either."""
    if low > threshold or high < threshold:
        return "holds" if (low > threshold) == (direction == "above") else "does not hold"
    return "inconclusive"


def scorecard(effects: pd.DataFrame) -> pd.DataFrame:
    """Give every claim its mean effect over the `seeds`, its interval and its `verdict`.

    Seeds that were run one by one must all agree: the interval spans theirs. A claim that was not
    measured has 0 seeds. `paper_effect_is` says if the paper's lies `inside` the interval, or is
    `larger` or `smaller` than all of it, along its own sign.
    """
    if (mixed := effects.groupby("claim")["settings"].nunique() > 1).any():
        raise InputError(f"{mixed.idxmax()}: its seeds were measured under different settings")
    measured = (
        effects.assign(seeds=effects.get("seeds", 1)).dropna(subset="effect").groupby("claim")
    )
    card = read_claims().join(
        measured.agg(
            seeds=("seeds", "sum"),
            effect=("effect", "mean"),
            low=("low", "min"),
            high=("high", "max"),
        )
    )
    verdicts = map(judge, card["low"], card["high"], card["direction"], card["threshold"])
    card = card.assign(seeds=card["seeds"].fillna(0).astype(int), verdict=list(verdicts))
    theirs = card["published_effect"]
    size = ((theirs > card["high"]) == (theirs > 0)).map({True: "larger", False: "smaller"})
    size = size.mask(theirs.between(card["low"], card["high"]), "inside")
    card["paper_effect_is"] = size.where(theirs.notna() & card["low"].notna())
    card.loc[card["seeds"] == 0, "verdict"] = "not measured"
    card.loc[card["not_testable"].notna(), "verdict"] = "not testable here"
    return card
