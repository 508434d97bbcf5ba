import math

import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr

from octobert import InputError
from octobert.data import Caption, Phrase, Picture
from octobert.data.readers.norms import read_authors_words
from octobert.experiments import PREDICTORS, corpus_predictors, drop_one_tests, holm, regress


def invented(rng, words=150):
    """Eight predictors that overlap, on scales of their own."""
    values = (rng.normal(size=(words, 8)) + rng.normal(size=(words, 1))) * np.arange(1, 9)
    return pd.DataFrame(values, columns=list("abcdefgh"))


def test_the_regression_recovers_a_planted_effect():
    rng = np.random.default_rng(0)
    table = invented(rng, 400)
    outcome = 3 + 0.8 * table["c"] / table["c"].std() - 0.5 * table["f"] / table["f"].std()
    results = drop_one_tests(table, outcome + rng.normal(0, 0.5, 400))
    assert results["beta"].tolist() == pytest.approx([0, 0, 0.8, 0, 0, -0.5, 0, 0], abs=0.1)
    assert results.index[holm(results["p"]) < 0.05].tolist() == ["c", "f"]


def test_a_true_null_is_rejected_about_5_percent_of_the_time(monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: 0)  # statsmodels runs it in every Holm correction
    rng = np.random.default_rng(0)
    fits = [drop_one_tests(invented(rng), pd.Series(rng.normal(size=150))) for _ in range(200)]
    assert np.mean([fit["p"] < 0.05 for fit in fits]) == pytest.approx(0.05, abs=0.02)
    assert np.mean([(holm(fit["p"]) < 0.05).any() for fit in fits]) < 0.1


def test_seeds_that_disagree_widen_the_interval_and_the_p_value_follows():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"x": rng.normal(size=100)})
    for slopes, significant in [((1, 1.1, 0.9), True), ((0.1, 1, 1.9), False)]:
        seeds = pd.DataFrame({s: s * x["x"] + rng.normal(0, 0.1, 100) for s in slopes})
        fit = drop_one_tests(x, seeds).loc["x"]
        assert (fit["p"] < 0.05) == (fit["low"] > 0) == significant


def test_the_test_and_the_inflation_worked_by_hand():
    x, y = pd.DataFrame({"x": [1.0, 2, 3, 4, 5]}), pd.Series([1.0, 3, 2, 5, 4])  # r = 0.8
    beta, p, vif, n, low, high = drop_one_tests(x, y).loc["x"]
    margin = 3.182 * 0.6 / 3**0.5 * y.std()  # t with 3 degrees of freedom, for r = 0.8
    assert (low, high) == pytest.approx((beta - margin, beta + margin), abs=1e-3)
    assert (beta, vif, n) == pytest.approx((0.8 * y.std(), 1, 5))
    assert p == pytest.approx(pearsonr(x["x"], y).pvalue)
    assert holm(pd.Series([0.01, np.nan, 0.04])).tolist() == pytest.approx(
        [0.02, np.nan, 0.04], nan_ok=True
    )


@pytest.mark.filterwarnings("ignore")
def test_what_cannot_be_fitted_is_counted_or_left_empty():
    rng = np.random.default_rng(0)
    table = invented(rng, 40).assign(constant=1.0, twin=lambda t: 2 * t["a"])
    outcome = pd.Series(rng.normal(size=40))
    outcome[0], table.loc[1, "b"] = np.inf, np.nan
    results = drop_one_tests(table, outcome)
    assert set(results["n"]) == {38}
    assert results.index[results["p"].isna()].tolist() == ["a", "constant", "twin"]
    assert drop_one_tests(table[:10], outcome[:10])["p"].isna().all()


def test_the_corpus_predictors_worked_by_hand():
    first, second = (Picture(name, None, 10, 10, "train") for name in "12")
    quarter, half, corner = (0, 0, 0.5, 0.5), (0, 0.5, 1, 1), (0.9, 0, 1, 0.1)
    captions = [
        Caption(first, "A dog on grass", (Phrase(0, 5, (quarter,)), Phrase(9, 14, (half,)))),
        Caption(first, "A bird and grass", (Phrase(0, 6, (corner,)), Phrase(11, 16, (half,)))),
        Caption(second, "Dog twins", (Phrase(0, 9, (quarter, half)),)),
        Caption(second, "Hot dog", ()),
    ]
    table = corpus_predictors(captions, ["dog", "cat"])
    assert table.loc["dog"].tolist() == pytest.approx([math.log(12 / 3), 1.5, 2.5, 0.5])
    assert table.loc["cat"].isna().all()


def test_the_authors_words_give_their_table_1(authors_folder):
    words = read_authors_words(authors_folder / "per_word_results.csv")
    assert words.groupby("model").size().to_dict() == {"octobert": 60, "without-g-ft": 60}
    means = words.loc["octobert", ["log_ppl", "iou_all"]].mean()
    assert means.tolist() == pytest.approx([1.26, 0.588], abs=0.01)


def test_a_file_without_the_authors_columns_is_named(tmp_path):
    (path := tmp_path / "theirs.csv").write_text("model,word\noctobert,dog\n")
    with pytest.raises(InputError, match="theirs.csv: .*log_ppl"):
        read_authors_words(path)


def test_the_authors_file_may_come_from_a_spreadsheet_and_a_bad_row_is_named(tmp_path):
    top = "Results\n\nModel;Shots;Split;Word;Log PPL;IoU_all\n;;;;;\nWithout-G;0,0;Seen;Dog;1,5;"
    (path := tmp_path / "theirs.csv").write_text(top + "0,25\n")
    scores = read_authors_words(path).loc["without-g-ft", "dog"]
    assert scores.tolist() == pytest.approx([1.5, 0.25])
    path.write_text(top + "25\n")
    with pytest.raises(InputError, match="theirs.csv, line 5: 25 is not between 0 and 1"):
        read_authors_words(path)


def test_a_corrected_interval_leaves_out_zero_just_if_the_corrected_test_passes():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(80, 8)), columns=list(PREDICTORS))
    scores = {name: 0.25 * table.sum(axis=1) + rng.normal(size=80) for name in "abc"}
    tests = regress(table, {"octobert": scores}, "abc")
    assert ((tests["p"] < 0.05) & (tests["p_holm"] > 0.05)).any()
    assert (tests["low"] * tests["high"] > 0).equals(tests["p_holm"] < 0.05)
