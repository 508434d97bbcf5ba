"""Taking a frozen GOVA benchmark or a corpus's own tests, and scoring and comparing the answers.

`benchmark` is a name, and `data` a folder of Flickr30K Entities. With no name, it is any corpus.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from itertools import chain, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from octobert.core.errors import InputError
from octobert.core.storage import command_output, expand_path, runs_folder
from octobert.data.benchmarks import Tests, load_benchmark
from octobert.data.held_out import balanced, read_splits, tests_of
from octobert.data.readers.flickr import read_flickr
from octobert.data.records import Caption, Cloze
from octobert.metrics.answers import Answers, read_answers, write_answers, write_tests
from octobert.metrics.formatting import HEADINGS, format_score, interval_row
from octobert.metrics.predictions import write_predictions
from octobert.metrics.scores import item_scores, score_differences, score_intervals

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
    benchmark: str | None,
    data: str | Path,
    out: str | Path | None = None,
    cache: str | Path | None = None,
    limit: int | None = None,
) -> tuple[Answers, dict[str, Answers]]:
    """Return one of our models' answers, which also go to the file `out`, and each control's."""
    from octobert.baselines.detector import cache_for  # scoring a file needs no torch
    from octobert.inputs.tokens import Tokeniser
    from octobert.metrics import evaluation
    from octobert.predict import can_score

    (tests, read_training), tokeniser = _tests(benchmark, data, limit), Tokeniser(model.settings)
    every, known = [*chain(*tests.values())], set(model.word_head.vocabulary.tolist())
    unnamed = set()  # a corpus's unseen words are located, and have no word score
    if not benchmark:
        unnamed = {word for word in {test.word for test in every} if not can_score(model, word)}
        tests = _grouped(every, lambda test: "unseen" if test.word in unnamed else "seen")
    elif lacking := sorted({t.word for t in every if not known >= {*tokeniser.word_ids(t.word)}}):
        raise InputError(
            f"The model's vocabulary lacks {len(lacking)} words of {benchmark}, such as "
            f"{lacking[0]!r}. Train it with a profile that uses this benchmark."
        )
    texts = [caption.text for caption in read_training()] or [""]
    ids = tokeniser.tokenizer(texts, add_special_tokens=False).input_ids
    counts = np.bincount([*chain(*ids)] or [0], minlength=len(tokeniser))
    answers: Answers = {}
    controls: dict[str, Answers] = defaultdict(dict)
    with command_output(out, "evaluate") if out else nullcontext() as scratch:
        if (
            features := cache_for(_cache(cache, benchmark), model.settings)
        ) and model.settings.sees:
            features.fill((test.picture for test in every), model.device)
        for split, asked in tests.items():
            words = asked[0].word not in unnamed
            answers[split] = evaluation.evaluate(model, asked, features, words=words)
            beside = evaluation.controls(model, asked, features, counts, words=words)
            for name, control in beside.items():
                controls[name][split] = control
        if scratch:
            _write(answers, tests, scratch, benchmark)
    return answers, dict(controls)


def evaluate_released(
    producer: str | None,
    localiser: str | None,
    benchmark: str | None,
    data: str | Path,
    out: str | Path | None = None,
    cache: str | Path | None = None,
    limit: int | None = None,
    device: str = "auto",
) -> Answers:
    """Return released models' answers. A localiser with no producer is told the right word."""
    from octobert.baselines.released import ask_released, kind_of, with_boxes, with_guesses
    from octobert.core.devices import choose_device

    for name, role in ((producer, "producer"), (localiser, "localiser")):
        if name:
            kind_of(name, role)
    tests, _ = _tests(benchmark, data, limit)
    asked, place = [*chain(*tests.values())], (_cache(cache, benchmark), choose_device(device))
    with command_output(out, "evaluate") if out else nullcontext() as scratch:
        found = ask_released(producer, "producer", asked, *place) if producer else []
        if localiser:
            told = with_guesses(asked, found) if producer else asked
            boxes = ask_released(localiser, "localiser", told, *place)
            found = with_boxes(found, boxes) if producer else boxes
        remaining = iter(found)
        answers = {split: [*islice(remaining, len(tests[split]))] for split in tests}
        if scratch:
            _write(answers, tests, scratch, benchmark)
    return answers


def _tests(
    benchmark: str | None, data: str | Path, limit: int | None
) -> tuple[Tests, Callable[[], list[Caption]]]:
    """Return the tests by split, and a reader of the training captions, for the unigram guess."""
    if benchmark:
        tests = (frozen := load_benchmark(benchmark)).tests(data)
    else:
        splits = read_splits(data)
        tests = {"held-out": tests_of(splits["test"] or splits["val"])}
        if not tests["held-out"]:
            raise InputError(f"{data}: its test split, or else its val split, needs a boxed phrase")

    def training() -> list[Caption]:
        if not benchmark:
            return splits["train"]
        return frozen.hold_out.divide(read_flickr(data).captions)["pre-training"]

    split_of = {test: split for split in tests for test in tests[split]}
    if limit is not None and limit < 1:
        raise InputError(f"--limit is a number of tests, and not {limit}")
    return _grouped(balanced([*split_of], limit), split_of.get) if limit else tests, training


def _grouped(tests: Iterable[Cloze], split_of: Callable[[Cloze], Any]) -> Tests:
    return {split: [*group] for split, group in groupby(sorted(tests, key=split_of), split_of)}


def _cache(folder: str | Path | None, benchmark: str | None) -> Path:
    return expand_path(folder or runs_folder() / (benchmark or "own").strip().lower() / "cache")


def _write(answers: Answers, tests: Tests, path: Path, benchmark: str | None) -> None:
    """Write answers by id. A corpus's tests are not frozen, so there each comes with its gold."""
    if benchmark:
        write_answers(answers, tests, path)
    else:
        write_predictions(answers.get("seen") or [*chain(*answers.values())], path)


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
