"""Taking a frozen GOVA benchmark, and scoring and comparing the answers.

`benchmark` is a name, and `data` a folder of Flickr30K Entities.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from octobert.baselines.detector import cache_for
from octobert.data.benchmarks import load_benchmark
from octobert.data.readers.flickr import read_flickr
from octobert.data.tokens import Tokeniser
from octobert.errors import InputError
from octobert.metrics.answers import Answers, read_answers, write_answers, write_tests
from octobert.metrics.evaluation import take_tests, unigram_guess, whole_image_box, wrong_pictures
from octobert.metrics.scores import score_differences, score_intervals
from octobert.model.base import Model
from octobert.report.tables import HEADINGS, format_score, score_row
from octobert.storage import runs_folder

OVERALL = "(all)"


def export_tests(benchmark: str, data: str | Path, out: str | Path) -> dict[str, int]:
    """Write the tests for any model to take, and count those of each split."""
    tests = load_benchmark(benchmark).tests(data)
    write_tests(tests, out)
    return {split: len(own) for split, own in tests.items()}


def load_answers(benchmark: str, data: str | Path, *paths: str | Path) -> list[Answers]:
    """Each file's answers, checked against the tests and joined to their gold."""
    tests = load_benchmark(benchmark).tests(data, photographs=False)
    return [read_answers(path, tests) for path in paths]


def evaluate(
    model: Model,
    benchmark: str,
    data: str | Path,
    out: str | Path | None = None,
    cache: str | Path | None = None,
) -> tuple[Answers, dict[str, Answers]]:
    """One of our models' answers, which also go to the file `out`, and those of each control."""
    frozen, tokeniser = load_benchmark(benchmark), Tokeniser(model.settings)
    tests, vocabulary = frozen.tests(data), model.word_head.vocabulary.cpu()
    known = set(vocabulary.tolist())
    words = {test.word for own in tests.values() for test in own}
    if lacking := sorted(word for word in words if not known >= set(tokeniser.word_ids(word))):
        raise InputError(
            f"The model's vocabulary lacks {len(lacking)} words of {frozen.name}, such as "
            f"{lacking[0]!r}. Train it with a profile that uses this benchmark."
        )
    features = cache_for(Path(cache or runs_folder() / frozen.name / "cache"), model.settings)
    if features and model.settings.sees:
        features.fill((test.picture for own in tests.values() for test in own), model.device)
    answers = {split: take_tests(model, own, features) for split, own in tests.items()}
    if out:
        write_answers(answers, tests, out)
    # All the captions that may be trained on, so that this control is the same for every copy.
    allowed = frozen.hold_out.divide(read_flickr(data).captions)["pre-training"]
    ids = tokeniser.tokenizer([c.text for c in allowed], add_special_tokens=False).input_ids
    counts = np.bincount(np.concatenate(ids), minlength=len(tokeniser))
    controls = {
        "wrong-image": lambda own: take_tests(model, own, features, wrong_pictures(own)),
        "whole-image-box": whole_image_box,
        "unigram-guess": lambda own: unigram_guess(own, tokeniser, counts, vocabulary),
    }
    return answers, {
        name: {split: take(own) for split, own in tests.items()} for name, take in controls.items()
    }


def compare(first: Answers, second: Answers) -> pd.DataFrame:
    """First minus second, with paired intervals, by split, word and metric.

    The word `OVERALL` stands for a whole split.
    """
    tables = {}
    for split, ours in first.items():
        metrics = [set(score_intervals(own[:1]).index) for own in (ours, second[split])]
        if not set.intersection(*metrics):
            raise InputError("One file has words alone and the other boxes alone: nothing pairs")
        for word in [OVERALL, *sorted({answer.word for answer in ours})]:
            a, b = ([p for p in own if word in (OVERALL, p.word)] for own in (ours, second[split]))
            tables[split, word] = score_differences(a, b).assign(n=len(a))
    return pd.concat(tables, names=["split", "word", "metric"])


def leaderboard(benchmark: str, data: str | Path, paths: Iterable[str | Path]) -> pd.DataFrame:
    """One readable row for each file of answers, best G-HR@1 on seen words first."""
    files = sorted(map(Path, paths))
    shown = [("seen", "g_hr@1_all"), ("seen", "hr@1"), ("seen", "iou_all"), ("unseen", "iou_all")]
    rows = []
    for path, answers in zip(files, load_answers(benchmark, data, *files), strict=True):
        scores = {split: pd.Series(score_row(own)) for split, own in answers.items()}
        row = {f"{HEADINGS[m]}, {split}": format_score(scores[split], m) for split, m in shown}
        rows.append((-scores["seen"].get("g_hr@1_all", 0), {"Answers": path.stem} | row))
    return pd.DataFrame(row for _, row in sorted(rows, key=lambda own: own[0]))
