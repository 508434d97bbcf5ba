"""The regressions of the paper's Figure 7: which properties of a word predict its scores."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.outliers_influence import variance_inflation_factor

PREDICTORS = {
    "familiarity": "Familiarity",
    "concreteness": "Concreteness",
    "imageability": "Imageability",
    "unigram_log_ppl": "Unigram log PPL",
    "language_log_ppl": "Language model log PPL",
    "phrases": "Co-occurring phrases",
    "objects": "Co-occurring objects",
    "box_size": "Box size",
}
FAMILIES = {
    **dict.fromkeys(["familiarity", "concreteness", "imageability"], "human"),
    **dict.fromkeys(["unigram_log_ppl", "language_log_ppl", "phrases"], "linguistic"),
    **dict.fromkeys(["objects", "box_size"], "perceptual"),
}
SPARE_WORDS = 3  # a fit needs this many words beyond one for each coefficient


def drop_one_tests(
    predictors: pd.DataFrame,
    outcome: pd.Series | pd.DataFrame,
    alphas: Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """Test each predictor against the regression without it, in the exact form for least squares.

    Args:
        predictors: A row for each word, and a column for each predictor.
        outcome: The score of each word. It may have a column for each seed. Then we fit the mean,
            and add the spread of the seeds' own coefficients to the standard error.
        alphas: Significance levels other than 0.05 for some predictors' confidence intervals.

    Returns:
        A row for each predictor: `beta` per standard deviation, its `p`-value, the ends `low` and
        `high` of its confidence interval, the variance inflation factor `vif`, and the number `n`
        of words that have finite values. A row is empty if the coefficient cannot be estimated.
    """
    seeds = pd.DataFrame(outcome).reindex(predictors.index)
    table = predictors.assign(outcome=seeds.mean(axis=1, skipna=False))
    table = table.replace([np.inf, -np.inf], np.nan).dropna()
    results = pd.DataFrame(np.nan, predictors.columns, ["beta", "p", "vif", "n", "low", "high"])
    results["n"] = len(table)
    varying = table.loc[:, table.nunique() > 1]
    if "outcome" not in varying or len(table) < varying.shape[1] + SPARE_WORDS:
        return results.rename_axis("predictor")

    y = varying.pop("outcome")
    design = ((varying - varying.mean()) / varying.std()).assign(intercept=1.0)
    full = OLS(y, design).fit()
    betas = pd.DataFrame([OLS(run[y.index], design).fit().params for _, run in seeds.items()])
    word_variance, seed_variance = full.bse**2, betas.sem().fillna(0) ** 2
    variance = word_variance + seed_variance
    # Satterthwaite's degrees of freedom for a sum of two variances.
    freedom = variance**2 / (
        word_variance**2 / full.df_resid + seed_variance**2 / max(len(betas) - 1, 1)
    )
    for place, name in enumerate(varying):
        if OLS(y, design.drop(columns=name)).fit().df_model < full.df_model:
            beta = stats.t(freedom[name], full.params[name], np.sqrt(variance[name]))
            inflation = variance_inflation_factor(design.to_numpy(), place)
            p = 2 * min(beta.cdf(0), beta.sf(0))
            results.loc[name, ["beta", "p", "vif"]] = full.params[name], p, inflation
            results.loc[name, ["low", "high"]] = beta.interval(1 - (alphas or {}).get(name, 0.05))
    return results.rename_axis("predictor")


def holm(p: pd.Series) -> pd.Series:
    """Apply Holm's correction to one family of p-values. Missing ones stay missing."""
    corrected = p.astype(float)
    if p.notna().any():
        corrected[p.notna()] = multipletests(p.dropna(), method="holm")[1]
    return corrected


def regress(
    predictors: pd.DataFrame, scores: Mapping[str, pd.DataFrame], outcomes: Iterable[str]
) -> pd.DataFrame:
    """Test every predictor of every outcome, for each model whose per-word `scores` are given.

    `p_holm` is corrected within one family of predictors in one model, over all the outcomes. Each
    confidence interval is widened to match, so it excludes 0 exactly when `p_holm` is below 0.05.
    """
    tables, outcomes = {}, list(outcomes)
    for model, by_word in scores.items():
        tests = pd.concat({name: drop_one_tests(predictors, by_word[name]) for name in outcomes})
        families = tests.index.get_level_values("predictor").map(FAMILIES)
        corrected = tests["p"].groupby(families).transform(holm)
        alphas = (0.05 * tests["p"] / corrected).fillna(0.05)
        widened = {
            name: drop_one_tests(predictors, by_word[name], alphas[name].to_dict())
            for name in outcomes
        }
        tables[model] = pd.concat(widened, names=["outcome"]).assign(p_holm=corrected)
    results = pd.concat(tables, names=["model"]).reset_index()
    return results.assign(minus_log10_p=-np.log10(results["p"]))
