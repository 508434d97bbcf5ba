"""The papers' claims, the effects that runs measure for them, and the verdicts.

`params/claims.csv` fixes each claim's criterion. A run keeps its effects in `effects.csv`, with one
row for each claim and seed, or for each claim if the interval already covers several `seeds`.

A claim's `plan` says what happened to it after the first results were seen: nothing (`as planned`),
it was `added`, its analysis was `changed`, or its experiment was `rerun` under other rules.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from octobert.core.csv_files import format_number
from octobert.core.errors import InputError
from octobert.core.storage import ROOT, atomic

EFFECTS = "effects.csv"
FORMAT = 1
TYPES = {"format": int, "claim": str, "settings": str, "seed": int}
PLANNED_SUFFIX = " (as planned)"  # names the effect that the planned analysis gives
ENDS = ["effect", "low", "high"]


def read_claims() -> pd.DataFrame:
    text = dict.fromkeys(["notebook", "not_testable", "protocol_change", "caveat"], str)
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


def judge(
    low: float, high: float, direction: str, threshold: float, published: float = np.nan
) -> str:
    """Turn a confidence interval into a verdict on "the effect is `direction` the `threshold`".

    If the interval includes the threshold, the verdict depends on the `published` effect. It is
    "not reproduced" if the interval excludes that effect, and otherwise "inconclusive".
    """
    if low > threshold:
        return "holds" if direction == "above" else "does not hold"
    if high < threshold:
        return "holds" if direction == "below" else "does not hold"
    return "not reproduced" if published < low or published > high else "inconclusive"


def scorecard(effects: pd.DataFrame) -> pd.DataFrame:
    """Give every claim its mean effect over the `seeds`, its interval and its `verdict`.

    Seeds that were run one by one must all agree, so the interval spans theirs. A claim that was
    not measured has 0 seeds. `paper_effect_is` says if the paper's effect lies `inside` the
    interval, or is `larger` or `smaller` in magnitude. `planned_verdict` is the verdict under the
    analysis that was planned before any result was seen.
    """
    if (mixed := effects.groupby("claim")["settings"].nunique() > 1).any():
        raise InputError(f"{mixed.idxmax()}: its seeds were measured under different settings")
    measured = effects.assign(seeds=effects.get("seeds", 1)).dropna(subset="effect")
    pooled = measured.groupby("claim").agg(
        seeds=("seeds", "sum"), effect=("effect", "mean"), low=("low", "min"), high=("high", "max")
    )
    claims = read_claims()
    card = _with_verdicts(claims.join(pooled))

    theirs = card["published_effect"]
    size = ((theirs > card["high"]) == (theirs > 0)).map({True: "larger", False: "smaller"})
    size = size.mask(theirs.between(card["low"], card["high"]), "inside")
    card["paper_effect_is"] = size.where(theirs.notna() & card["low"].notna())

    as_planned = pooled.reindex(claims.index + PLANNED_SUFFIX).set_axis(claims.index)
    planned_verdicts = _with_verdicts(claims.join(as_planned))["verdict"]
    card["planned_verdict"] = card["verdict"].case_when(
        [
            (card["plan"] == "changed", planned_verdicts),
            (card["plan"] == "added", "not planned"),
            (card["plan"] == "rerun", "not computable"),  # its first results were replaced
        ]
    )
    return card


def _with_verdicts(card: pd.DataFrame) -> pd.DataFrame:
    verdicts = [
        judge(claim.low, claim.high, claim.direction, claim.threshold, claim.published_effect)
        for claim in card.itertuples()
    ]
    card = card.assign(seeds=card["seeds"].fillna(0).astype(int), verdict=verdicts)
    card.loc[card["seeds"] == 0, "verdict"] = "not measured"
    card.loc[card["not_testable"].notna(), "verdict"] = "not testable here"
    return card
