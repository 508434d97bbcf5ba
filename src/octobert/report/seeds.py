"""Tables whose rows are means over a profile's `seeds`."""

import numpy as np
import pandas as pd
from scipy import stats

from octobert.cache import fetch, store
from octobert.pipeline.study import Study


def over_seeds(study: Study, name: str, rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Keep this seed's rows of a table, which `keys` tell apart, and say how they were made.

    The lowest seed runs last, and gets the rows of all seeds pooled.
    """
    profile, folder = study.profile, study.cache / f"seeds-{study.key()}"
    if "box_rule" not in rows and not rows.filter(regex="iou|g_ppl").empty:
        rows = rows.assign(box_rule=profile.model.box_rule)
    own = {"weights": study.weights(), "rows": rows.to_dict("list")}
    store(folder / f"{name}-{profile.seed}.json", own)
    kept = filter(None, (fetch(folder / f"{name}-{seed}.json") for seed in study.other_seeds))
    tables = [pd.DataFrame(own["rows"]) for own in kept if study.has_weights(own["weights"])]
    return pool([rows, *tables], keys) if tables else rows.assign(seeds=1)


def pool(tables: list[pd.DataFrame], keys: list[str]) -> pd.DataFrame:
    """The mean of each number. An interval joins, in quadrature, the mean width of the seeds' own
    intervals, which cover the test images, and Student's 95% interval over the seeds.
    """
    joined = pd.concat(tables, ignore_index=True)
    groups = joined.groupby(keys, sort=False, dropna=False)
    numbers = joined.drop(columns=keys).select_dtypes("number").columns
    pooled = groups.first().assign(**groups[numbers].mean(), seeds=groups.size())
    for metric in (name for name in numbers if f"{name}_low" in numbers):
        count = groups[metric].count()
        spread = np.nan_to_num(stats.t.ppf(0.975, count - 1) * groups[metric].sem())
        for end, sign in ((f"{metric}_low", -1), (f"{metric}_high", 1)):
            pooled[end] = pooled[metric] + sign * np.hypot(pooled[end] - pooled[metric], spread)
    return pooled.reset_index()[[*joined, "seeds"]]
