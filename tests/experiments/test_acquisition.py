"""Ages of acquisition: the curve fit, and the files of people's ages."""

import numpy as np
import pytest
from conftest import folder_in

from octobert import InputError
from octobert.core.storage import NORMS
from octobert.data.readers.norms import MONTHS, read_adult_ages, read_wordbank
from octobert.experiments import crossing, sigmoid

STEPS = np.log10(np.geomspace(1, 3000, 16))
HEADER = "definition," + ",".join(map(str, MONTHS))


def test_the_fit_recovers_known_ages_from_noisy_curves():
    rng = np.random.default_rng(0)
    ages, ends, widths = rng.uniform([0.8, 1, 0.15], [2.8, 5, 0.4], (200, 3)).T
    found = [
        crossing(STEPS, sigmoid(STEPS, 9, end, age, width) + rng.normal(0, 0.2, 16), (9 + end) / 2)
        for age, end, width in zip(ages, ends, widths, strict=True)
    ]
    assert np.isfinite(found).all() and np.abs(found - ages).mean() < 0.04


@pytest.mark.parametrize("curve", [np.full(16, 9.0), sigmoid(STEPS, 9, 1, 5, 0.5), [9, 8, 1]])
def test_a_curve_that_never_gets_there_has_no_age(curve):
    assert np.isnan(crossing(STEPS[: len(curve)], curve, 5))


def test_a_word_that_grows_less_likely_is_not_acquired():
    curve = sigmoid(STEPS, 4, 8, 2, 0.3)
    assert np.isnan(crossing(STEPS, curve, 6))
    assert crossing(STEPS, curve, 6, rising=True) == pytest.approx(2)


def test_wordbanks_entries_become_words(tmp_path):
    rows = {"chicken (animal)": 0.2, "Chicken (food)": 0.4, "soda/pop": 0.5, "daddy*": 1}
    lines = [HEADER, *(entry + f",{share}" * 15 for entry, share in rows.items())]
    (path := tmp_path / "words.csv").write_text("\n".join(lines))
    shares = read_wordbank(path)[16].to_dict()
    assert shares == pytest.approx({"chicken": 0.3, "daddy": 1, "pop": 0.5, "soda": 0.5})
    path.write_text("\n".join([*lines, "dog" + ",40" * 15]))
    with pytest.raises(InputError, match="words.csv, line 6: '40' is no number from 0 to 1"):
        read_wordbank(path)


def test_ages_with_no_words_are_refused(tmp_path):
    (path := tmp_path / "ages.csv").write_text("Word,Rating.Mean\n,4.15\n,2.9\n")
    with pytest.raises(InputError, match="ages.csv: holds no words"):
        read_adult_ages(path)


def test_the_files_as_they_are_downloaded():
    folder = folder_in("OCTOBERT_NORMS")
    whole, ours = (
        read_wordbank(p) for p in (folder / "wordbank_production.csv", NORMS / "wordbank.csv")
    )
    assert (whole.loc[ours.index] - ours).abs().max(axis=None) < 1e-3
    ages = read_adult_ages(folder / "AoA_ratings_Kuperman_et_al_BRM.xlsx")
    assert len(ages) > 30_000 and ages["dog"] < ages["algebra"]
