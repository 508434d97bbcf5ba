"""Least squares over words, with a likelihood-ratio test for each predictor."""

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.outliers_influence import variance_inflation_factor

SPARE_WORDS = 3  # beyond one for each coefficient


def drop_one_tests(predictors: pd.DataFrame, outcome: pd.Series) -> pd.DataFrame:
    """One row per predictor: its `beta` per standard deviation, and the `p` of leaving it out.

    Words that lack a finite value are dropped, and `n` counts the rest. `vif` is the predictor's
    variance inflation, and `low` and `high` end beta's 95% interval. A row stays empty if its
    predictor is constant, or if the words are too few or the others determine it.
    """
    table = predictors.assign(outcome=outcome).replace([np.inf, -np.inf], np.nan).dropna()
    results = pd.DataFrame(np.nan, predictors.columns, ["beta", "p", "vif", "n", "low", "high"])
    results["n"] = len(table)
    varying = table.loc[:, table.nunique() > 1]
    if "outcome" not in varying or len(table) < varying.shape[1] + SPARE_WORDS:
        return results.rename_axis("predictor")
    y = varying.pop("outcome")
    design = ((varying - varying.mean()) / varying.std()).assign(intercept=1.0)
    full = OLS(y, design).fit()
    for place, name in enumerate(varying):
        reduced = OLS(y, design.drop(columns=name)).fit()
        if reduced.df_model < full.df_model:
            _, p, _ = full.compare_lr_test(reduced)
            inflation = variance_inflation_factor(design.to_numpy(), place)
            results.loc[name, ["beta", "p", "vif"]] = full.params[name], p, inflation
            results.loc[name, ["low", "high"]] = full.conf_int().loc[name].to_numpy()
    return results.rename_axis("predictor")


def holm(p: pd.Series) -> pd.Series:
    """p-values corrected for being one family of tests. Missing ones stay missing."""
    corrected = p.astype(float)
    if p.notna().any():
        corrected[p.notna()] = multipletests(p.dropna(), method="holm")[1]
    return corrected
