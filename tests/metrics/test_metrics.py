import json
import math
import random

import numpy as np
import pandas as pd
import pytest
import torch
from torchvision.ops import box_iou

from octobert import (
    InputError,
    Prediction,
    read_predictions,
    score,
    score_differences,
    score_intervals,
    score_words,
    write_predictions,
)
from octobert.cli import main
from octobert.data import pairwise_iou
from octobert.metrics import iou_all, iou_any, iou_any_pred, with_log_g_ppl
from octobert.report import published

LEFT, RIGHT = (0, 0, 10, 10), (20, 0, 30, 10)
LINES = [
    {"word": "dog", "rank": 1, "log_prob": -1.0, "gold_boxes": [LEFT], "boxes": [LEFT]},
    {"word": "dog", "rank": 3, "log_prob": -2.0, "gold_boxes": [LEFT], "boxes": [(0, 0, 10, 8)]},
    {"word": "null", "rank": 1, "log_prob": -0.5, "gold_boxes": [LEFT, RIGHT], "boxes": [LEFT]},
    {"word": "null", "rank": 7, "log_prob": -4.5, "gold_boxes": [LEFT], "boxes": []},
]
BY_HAND = [Prediction(**line) for line in LINES]


def test_the_three_protocols_on_two_gold_boxes_and_one_exact_prediction():
    assert iou_all([LEFT, RIGHT], [LEFT]) == pytest.approx(1 / 3)
    assert iou_any([LEFT, RIGHT], [LEFT]) == 0.5
    assert iou_any_pred([LEFT, RIGHT], [LEFT]) == 1.0


@pytest.mark.parametrize("protocol", [iou_all, iou_any, iou_any_pred])
def test_no_box_and_a_box_without_area_score_zero(protocol):
    assert protocol([LEFT], []) == 0
    assert protocol([(1, 1, 1, 1)], [(1, 1, 1, 1)]) == 0


def test_iou_agrees_with_torchvision():
    corners = np.sort(np.random.default_rng(0).random((2, 20, 2, 2)), axis=2).reshape(2, 20, 4)
    assert pairwise_iou(*corners) == pytest.approx(box_iou(*torch.from_numpy(corners)).numpy())


def test_scores_worked_by_hand():
    all_iou = (1 + 0.8 + 1 / 3 + 0) / 4
    expected = {
        "hr@1": 0.5,
        "hr@5": 0.75,
        "hr@10": 1,
        "log_ppl": 2,
        "iou_all": all_iou,
        "iou_any": (1 + 0.8 + 0.5) / 4,
        "iou_any_pred": (1 + 0.8 + 1) / 4,
        "acc_all": 0.5,
        "acc_any": 0.5,  # an IoU of exactly 0.5 is no hit
        "acc_any_pred": 0.75,
        "g_hr@1_all": 0.25,
        "g_hr@5_all": 0.5,
        "g_hr@1_any_pred": 0.5,
        "log_g_ppl_all": 2 - math.log(all_iou),
        "log_g_ppl_any_pred": 2 - math.log(0.7),
    }
    scores = score(BY_HAND)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_scores_per_word():
    words = score_words(BY_HAND)
    assert words["n"].to_dict() == {"dog": 2, "null": 2}
    assert words.loc["dog", "log_g_ppl_all"] == pytest.approx(1.5 - math.log(0.9))


def test_table_6_follows_from_the_authors_per_word_results(authors_folder):
    keys = ["model", "shots", "split"]
    words = pd.read_csv(authors_folder / "per_word_results.csv")
    words = words.replace({"model": {"without-g": "without-g-ft"}})
    ours = with_log_g_ppl(words.groupby(keys)[["log_ppl", "iou_all"]].mean())["log_g_ppl_all"]
    theirs = published("table_6").set_index(keys)["log_g_ppl_all"]
    assert len(theirs) == 20
    assert ours[theirs.index].to_numpy() == pytest.approx(theirs.to_numpy(), abs=0.01)


def test_intervals_resample_images_and_not_tests():
    rng = random.Random(0)
    tests = [Prediction(**LINES[0] | {"rank": rng.choice([1, 2]), "image": n}) for n in range(100)]
    _, low, high = score_intervals(tests).loc["hr@1"]
    assert high - low == pytest.approx(2 * 1.96 * 0.5 / 10, rel=0.15)
    assert score_intervals(tests * 9).loc["hr@1"].tolist()[1:] == pytest.approx([low, high])
    unnamed = [test.model_copy(update={"image": None}) for test in tests * 9]
    _, narrow_low, narrow_high = score_intervals(unnamed).loc["hr@1"]
    assert narrow_high - narrow_low == pytest.approx((high - low) / 3, rel=0.2)


def test_a_paired_difference_cancels_what_the_two_share():
    rng = random.Random(0)
    losses = [rng.uniform(1, 9) for _ in range(50)]
    first, second = (
        [Prediction(**LINES[0] | {"log_prob": -x - more, "image": n}) for n, x in enumerate(losses)]
        for more in (0.1, 0)
    )
    assert score_differences(first, second).loc["log_ppl"].tolist() == pytest.approx([0.1] * 3)
    with pytest.raises(ValueError, match="same tests"):
        score_differences(first, second[1:])


def test_a_model_without_boxes_or_without_words_gets_only_its_own_metrics():
    assert set(score([Prediction(**LINES[0] | {"boxes": None})])) == {
        *("hr@1", "hr@5", "hr@10", "log_ppl")
    }
    boxes_only = score([Prediction(**LINES[0] | {"rank": None, "log_prob": None})])
    assert {name[:3] for name in boxes_only} == {"iou", "acc"}


def test_score_prints_one_json_document_even_when_log_g_ppl_is_infinite(tmp_path, capsys):
    write_predictions([BY_HAND[3]] * 2, path := tmp_path / "p.jsonl")
    assert main(["score", str(path), "--json", "--per-word"]) == 0
    document = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (document["log_ppl"], document["log_g_ppl_all"]) == (4.5, None)
    assert document["intervals"]["log_ppl"] == [4.5, 4.5]
    assert document["words"]["null"]["n"] == 2


def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path):
    lines = [json.dumps({key.upper(): value for key, value in line.items()}) for line in LINES]
    (path := tmp_path / "p.jsonl").write_bytes(("\ufeff" + "\r\n\r\n".join(lines)).encode())
    assert read_predictions(path) == BY_HAND


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"rank": 0}, "rank"),
        ({"rank": True}, "rank"),
        ({"rank": None}, "both"),
        ({"log_prob": 0.3}, "log_prob"),
        ({"log_prob": math.nan}, "log_prob"),
        ({"gold_boxes": []}, "gold_boxes"),
        ({"boxes": [[0, 0, 5]]}, "boxes.0"),
        ({"boxes": [[9, 0, 5, 5]]}, "order"),
        ({"boxes": None}, "boxes on every line"),
        ({"image": "a"}, "image on every line"),
        ({"format": 2}, "format"),
    ],
)
def test_a_bad_line_is_named(tmp_path, change, complaint):
    path = tmp_path / "p.jsonl"
    path.write_text(f"{json.dumps(LINES[0])}\n\n{json.dumps(LINES[0] | change)}\n")
    with pytest.raises(InputError, match=f"p.jsonl, line 3: .*{complaint}"):
        read_predictions(path)
