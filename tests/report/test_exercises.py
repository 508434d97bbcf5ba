"""Checking answers to exercises: what counts as right, and what a wrong answer does."""

import numpy as np
import pytest

from octobert.report import check
from octobert.report.exercises import is_right


@pytest.fixture(autouse=True)
def one_exercise(tmp_path, monkeypatch):
    (folder := tmp_path / "notebooks" / "checks").mkdir(parents=True)
    (folder / "99.yml").write_text("1: {compare: 'answer + 0, 8', hint: Count again.}")
    monkeypatch.setattr("octobert.report.exercises.ROOT", tmp_path)


@pytest.mark.parametrize("answer", [1, [8, 8], "8", np.nan, object()])
def test_a_wrong_answer_gets_a_hint_and_fails_only_a_strict_check(answer, capsys):
    check(answer, "99.1")
    assert capsys.readouterr().out.endswith("Hint: Count again.\n")
    with pytest.raises(AssertionError, match="Not yet"):
        check(answer, "99.1", strict=True)


def test_a_right_answer_passes_and_a_missing_one_is_not_right(capsys):
    check(8, "99.1", strict=True)
    check(None, "99.1")
    assert capsys.readouterr().out == "Right.\nNot answered yet.\n"


@pytest.mark.parametrize(
    ("given", "expected", "is_fraction", "right"),
    [
        (5.5, 5.545, False, True),
        (316, 316.228, False, True),
        (0.46, 0.4567, False, True),
        (45.7, 0.4567, True, True),
        (46, 0.4567, True, True),
        (46, 0.4567, False, False),
        (0.5, 0.4567, True, False),
        (6, 5.545, False, False),
        (5.6, 5.545, False, False),
    ],
)
def test_a_number_may_be_rounded_or_in_percent(given, expected, is_fraction, right):
    assert is_right(given, expected, is_fraction) == right
