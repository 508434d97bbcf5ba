"""Taking a frozen GOVA benchmark, and scoring and comparing the answers.

`benchmark` is a name, and `data` a folder of Flickr30K Entities.
"""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from octobert.data.benchmarks import load_benchmark
from octobert.data.readers.flickr import read_flickr
from octobert.errors import InputError
from octobert.metrics.answers import Answers, read_answers, write_answers, write_tests
from octobert.metrics.scores import item_scores, score_differences, score_intervals
from octobert.report.tables import HEADINGS, format_score, interval_row
from octobert.storage import command_output, runs_folder

if TYPE_CHECKING:
    from octobert.model.base import Model

OVERALL = "(all)"


def export_tests(benchmark: str, data: str | Path, out: str | Path) -> dict[str, int]:
    """Write the tests for any model to take, and count those of each split."""
    with command_output(out, "tests") as scratch:
        write_tests(tests := load_benchmark(benchmark).tests(data), scratch)
    return {split: len(tests[split]) for split in tests}


def load_answers(benchmark: str, data: str | Path, *paths: str | Path) -> list[Answers]:
    """Read each file's answers, checked against the tests and joined to their gold."""
    tests = load_benchmark(benchmark).tests(data, photographs=False)
    return [read_answers(path, tests) for path in paths]


def evaluate(
    model: "Model",
    benchmark: str,
    data: str | Path,
    out: str | Path | None = None,
    cache: str | Path | None = None,
) -> tuple[Answers, dict[str, Answers]]:
    """Return one of our models' answers, which also go to the file `out`, and each control's."""
    from octobert.baselines.detector import cache_for  # scoring a file needs no torch
    from octobert.data.tokens import Tokeniser
    from octobert.metrics import evaluation

    frozen, tokeniser = load_benchmark(benchmark), Tokeniser(model.settings)
    tests, known = frozen.tests(data), set(model.word_head.vocabulary.tolist())
    every = [test for split in tests for test in tests[split]]
    if lacking := sorted({t.word for t in every if not known >= {*tokeniser.word_ids(t.word)}}):
        raise InputError(
            f"The model's vocabulary lacks {len(lacking)} words of {frozen.name}, such as "
            f"{lacking[0]!r}. Train it with a profile that uses this benchmark."
        )
    with command_output(out, "evaluate") if out else nullcontext() as scratch:
        folder = Path(cache or runs_folder() / frozen.name / "cache").expanduser()
        if (features := cache_for(folder, model.settings)) and model.settings.sees:
            features.fill((test.picture for test in every), model.device)
        answers = {split: evaluation.evaluate(model, tests[split], features) for split in tests}
        if scratch:
            write_answers(answers, tests, scratch)

    # All the captions that may be trained on, so that the unigram guess is the same for every copy.
    allowed = frozen.hold_out.divide(read_flickr(data).captions)["pre-training"]
    ids = tokeniser.tokenizer([c.text for c in allowed], add_special_tokens=False).input_ids
    counts = np.bincount(np.concatenate(ids), minlength=len(tokeniser))
    controls = {
        split: evaluation.controls(model, tests[split], features, counts) for split in tests
    }
    return answers, {name: {s: controls[s][name] for s in tests} for name in controls["seen"]}


def compare(first: Answers, second: Answers) -> pd.DataFrame:
    """Return first minus second, with paired intervals, by split, word and metric.

    The word `OVERALL` stands for a whole split.
    """
    tables = {}
    for split in first:
        sides = first[split], second[split]
        if not set.intersection(*(set(item_scores(side[:1])) for side in sides)):
            raise InputError("One file has words alone and the other boxes alone: nothing pairs")
        for word in [OVERALL, *sorted({answer.word for answer in sides[0]})]:
            a, b = ([p for p in side if word in (OVERALL, p.word)] for side in sides)
            tables[split, word] = score_differences(a, b).assign(n=len(a))
    return pd.concat(tables, names=["split", "word", "metric"])


def leaderboard(benchmark: str, data: str | Path, paths: Iterable[str | Path]) -> pd.DataFrame:
    """Return one readable row for each file of answers, best G-HR@1 on seen words first."""
    files = sorted(map(Path, paths))
    shown = [("seen", "g_hr@1_all"), ("seen", "hr@1"), ("seen", "iou_all"), ("unseen", "iou_all")]
    rows = []
    for path, answers in zip(files, load_answers(benchmark, data, *files), strict=True):
        scores = {s: pd.Series(interval_row(0, score_intervals(answers[s]))) for s in answers}
        row = {f"{HEADINGS[m]}, {split}": format_score(scores[split], m) for split, m in shown}
        rows.append((-scores["seen"].get("g_hr@1_all", 0), {"Answers": path.stem} | row))
    return pd.DataFrame(row for _, row in sorted(rows, key=lambda ranked: ranked[0]))
