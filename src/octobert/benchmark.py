"""Evaluate models on a frozen GOVA benchmark or on your own corpus, and compare their answers."""

import random
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from octobert.core.errors import InputError
from octobert.core.storage import command_output, expand_path, runs_folder
from octobert.data.benchmarks import Tests, load_benchmark
from octobert.data.held_out import (
    balanced,
    evaluation_examples,
    evaluation_split,
    phrases_of,
    read_splits,
)
from octobert.data.readers.flickr import read_flickr
from octobert.data.records import Caption, Cloze
from octobert.metrics.answers import Answers, read_answers, write_answers, write_tests
from octobert.metrics.formatting import HEADINGS, format_score, interval_row
from octobert.metrics.predictions import Prediction, write_predictions
from octobert.metrics.recall import Protocol, write_rankings
from octobert.metrics.recall import recall_intervals as recall_intervals
from octobert.metrics.scores import item_scores, score_differences, score_intervals

# Functions that run a model import torch themselves, so that scoring a file starts quickly.
if TYPE_CHECKING:
    from octobert.inputs.feature_cache import FeatureCache
    from octobert.model.base import Model

OVERALL = "(all)"


def export_tests(benchmark: str, data: str | Path, out: str | Path) -> dict[str, int]:
    """Write a benchmark's test examples to a file, so that any model can be run on them.

    Args:
        benchmark: `gova-mini` or `gova-full`.
        data: A Flickr30K Entities folder.
        out: The JSON Lines file to write.

    Returns:
        The number of examples in the `seen` and the `unseen` split.
    """
    with command_output(out, "tests") as scratch:
        tests = load_benchmark(benchmark).tests(data)
        write_tests(tests, scratch)
    return {split: len(tests[split]) for split in tests}


def load_answers(benchmark: str, data: str | Path, *paths: str | Path) -> list[Answers]:
    """Read files of answers to a benchmark, and join each answer to its gold word and boxes.

    Args:
        benchmark: `gova-mini` or `gova-full`.
        data: A Flickr30K Entities folder. It needs no photographs.
        *paths: JSON Lines files, each with exactly one answer to every test example.

    Returns:
        For each file, its predictions by split.
    """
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
    """Evaluate one of our models on GOVA: predict a masked word, and locate its referent.

    Args:
        model: A model from `load_model`.
        benchmark: `gova-mini`, `gova-full`, or None for the held-out photographs of `data`.
        data: A Flickr30K Entities folder for a benchmark, and otherwise any corpus.
        out: A JSON Lines file for the model's answers.
        cache: A folder for the frozen encoders' features. The default is below `runs/`.
        limit: The number of examples to sample, for a quick trial.

    Returns:
        The model's predictions by split, and the same for each control. On your own corpus, the
        `unseen` split holds the words that the model was never trained on. Only their boxes are
        scored.
    """
    from octobert.inputs.tokens import Tokeniser
    from octobert.metrics import evaluation

    answers: Answers = {}
    controls: dict[str, Answers] = defaultdict(dict)
    with command_output(out, "evaluate") if out else nullcontext() as scratch:
        tests, training = _examples(benchmark, data, limit)
        examples, tokeniser = [*chain(*tests.values())], Tokeniser(model.settings)
        if benchmark:
            _check_vocabulary(model, examples, benchmark)
            hold_out = load_benchmark(benchmark).hold_out
            training = hold_out.divide(read_flickr(data).captions)["pre-training"]
        else:
            tests = split_by_training(model, examples)
        texts = [caption.text for caption in training] or [""]
        ids = tokeniser.tokenizer(texts, add_special_tokens=False).input_ids
        counts = np.bincount([*chain(*ids)] or [0], minlength=len(tokeniser))

        features = _features(model, examples, _cache_folder(cache, benchmark))
        for split, asked in tests.items():
            words = bool(benchmark) or split == "seen"
            answers[split] = evaluation.evaluate(model, asked, features, words=words)
            of_controls = evaluation.controls(model, asked, features, counts, words=words)
            for name, predictions in of_controls.items():
                controls[name][split] = predictions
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
    """Evaluate released models on GOVA: one predicts the masked word, and another locates it.

    Args:
        producer: The word predictor's name on the Hugging Face hub, or its folder.
        localiser: The same for the grounding model. With no `producer`, it is given the right word.
        benchmark: `gova-mini`, `gova-full`, or None for the held-out photographs of `data`.
        data: A Flickr30K Entities folder for a benchmark, and otherwise any corpus.
        out: A JSON Lines file for the answers.
        cache: A folder that keeps each answer, so that an interrupted call resumes.
        limit: The number of examples to sample, for a quick trial.
        device: `cpu`, `cuda`, or `auto` for a GPU if there is one.

    Returns:
        The predictions by split.
    """
    from octobert.baselines.released import ask_released, kind_of, with_boxes, with_guesses
    from octobert.core.devices import choose_device

    for name, role in ((producer, "producer"), (localiser, "localiser")):
        if name:
            kind_of(name, role)
    tests, _ = _examples(benchmark, data, limit)
    examples = [*chain(*tests.values())]
    folder, chosen_device = _cache_folder(cache, benchmark), choose_device(device)
    with command_output(out, "evaluate") if out else nullcontext() as scratch:
        predictions = []
        if producer:
            predictions = ask_released(producer, "producer", examples, folder, chosen_device)
        if localiser:
            filled = with_guesses(examples, predictions) if producer else examples
            boxes = ask_released(localiser, "localiser", filled, folder, chosen_device)
            predictions = with_boxes(predictions, boxes) if producer else boxes
        remaining = iter(predictions)
        answers = {split: [*islice(remaining, len(tests[split]))] for split in tests}
        if scratch:
            _write(answers, tests, scratch, benchmark)
    return answers


def evaluate_grounding(
    model: "Model | str",
    benchmark: str | None,
    data: str | Path,
    out: str | Path | None = None,
    cache: str | Path | None = None,
    limit: int | None = None,
    device: str = "auto",
    protocol: Protocol = "any",
) -> list[Prediction]:
    """Evaluate phrase grounding: rank ten boxes for every phrase that has a gold box.

    Args:
        model: A model from `load_model`, or the hub name or folder of a released grounding model.
        benchmark: `gova-mini` or `gova-full` for the captions of that benchmark's test examples, or
            None for the held-out captions of `data`.
        data: A Flickr30K Entities folder for a benchmark, and otherwise any corpus.
        out: A JSON Lines file for the ranked boxes.
        cache: A folder for features, or for a released model's answers.
        limit: The number of phrases to sample, for a quick trial.
        device: Where a released model runs: `cpu`, `cuda`, or `auto` for a GPU if there is one.
        protocol: With `merged`, one of our models merges its answer into one box.

    Returns:
        A prediction for each phrase, with its best box first. `recall_intervals` scores them.
    """
    from octobert.core.devices import choose_device
    from octobert.metrics.grounding import ground_phrases

    _check_limit(limit)
    if benchmark:
        examples = chain(*load_benchmark(benchmark).tests(data).values())
        captions = {(e.picture.id, e.caption.number): e.caption for e in examples}
        phrases = phrases_of(captions.values())
    else:
        splits = read_splits(data)
        phrases = phrases_of(splits[evaluation_split(splits, data)])
    if limit:
        phrases = random.Random(0).sample(phrases, min(limit, len(phrases)))
    folder = _cache_folder(cache, benchmark)
    with command_output(out, "evaluate") if out else nullcontext() as scratch:
        if isinstance(model, str):
            from octobert.baselines.released import ask_released

            predictions = ask_released(model, "grounding", phrases, folder, choose_device(device))
        else:
            features = _features(model, phrases, folder)
            predictions = ground_phrases(model, phrases, features, protocol)
        if scratch:
            write_rankings(phrases, predictions, scratch)
    return predictions


def compare(first: Answers, second: Answers) -> pd.DataFrame:
    """Compute the first model's scores minus the second's, on the same test examples.

    Args:
        first: Predictions by split, as `load_answers` and `evaluate` return them.
        second: Another model's predictions for the same examples.

    Returns:
        Each difference with its paired 95% confidence interval, indexed by split, word and metric.
        The word `(all)` stands for a whole split.
    """
    tables = {}
    for split in first:
        sides = first[split], second[split]
        if not set.intersection(*(set(item_scores(side[:1])) for side in sides)):
            raise InputError(
                "One file has only words and the other only boxes: no metric is shared"
            )
        for word in [OVERALL, *sorted({answer.word for answer in sides[0]})]:
            a, b = ([p for p in side if word in (OVERALL, p.word)] for side in sides)
            tables[split, word] = score_differences(a, b).assign(n=len(a))
    return pd.concat(tables, names=["split", "word", "metric"])


def leaderboard(benchmark: str, data: str | Path, paths: Iterable[str | Path]) -> pd.DataFrame:
    """Rank some files of answers to a benchmark by their G-HR@1 on seen words.

    Args:
        benchmark: `gova-mini` or `gova-full`.
        data: A Flickr30K Entities folder. It needs no photographs.
        paths: JSON Lines files of answers.

    Returns:
        A row of formatted scores for each file, with the best first.
    """
    files = sorted(map(Path, paths))
    shown = [("seen", "g_hr@1_all"), ("seen", "hr@1"), ("seen", "iou_all"), ("unseen", "iou_all")]
    rows = []
    for path, answers in zip(files, load_answers(benchmark, data, *files), strict=True):
        scores = {s: pd.Series(interval_row(0, score_intervals(answers[s]))) for s in answers}
        row = {f"{HEADINGS[m]}, {split}": format_score(scores[split], m) for split, m in shown}
        rows.append((-scores["seen"].get("g_hr@1_all", 0), {"Answers": path.stem} | row))
    return pd.DataFrame(row for _, row in sorted(rows, key=lambda ranked: ranked[0]))


def split_by_training(model: "Model", examples: Sequence[Cloze]) -> Tests:
    """Split examples by whether the model was trained on, or taught, a spelling of the word."""
    from octobert.metrics.evaluation import spellings_in_vocabulary
    from octobert.predict import can_score

    splits: dict[str, list[Cloze]] = {"seen": [], "unseen": []}
    for example in examples:
        forms = {spelling.word.strip() for spelling in spellings_in_vocabulary(model, example)}
        seen = any(form in (model.words or ()) or can_score(model, form) for form in forms)
        splits["seen" if seen else "unseen"].append(example)
    return {name: members for name, members in splits.items() if members}


def _examples(
    benchmark: str | None, data: str | Path, limit: int | None
) -> tuple[Tests, list[Caption]]:
    """Return the test examples by split and, unless they are a benchmark's, the train captions."""
    _check_limit(limit)
    if benchmark:
        tests, training = load_benchmark(benchmark).tests(data), []
    else:
        splits = read_splits(data)
        tests, training = {"held-out": evaluation_examples(splits, data)}, splits["train"]
    if not limit:
        return tests, training
    split_of = {example: split for split in tests for example in tests[split]}
    sample = defaultdict(list)
    for example in balanced([*split_of], limit):
        sample[split_of[example]].append(example)
    return dict(sorted(sample.items())), training


def _check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"--limit is a number of examples, so it must be 1 or more, not {limit}")


def _check_vocabulary(model: "Model", examples: Sequence[Cloze], benchmark: str) -> None:
    from octobert.inputs.tokens import Tokeniser

    tokeniser, vocabulary = Tokeniser(model.settings), set(model.word_head.vocabulary.tolist())
    words = sorted({example.word for example in examples})
    if lacking := [word for word in words if not vocabulary.issuperset(tokeniser.word_ids(word))]:
        raise InputError(
            f"The model's vocabulary lacks {len(lacking)} words of {benchmark}, such as "
            f"{lacking[0]!r}. Train it with a profile that uses this benchmark."
        )


def _features(model: "Model", examples: Sequence[Cloze], folder: Path) -> "FeatureCache | None":
    from octobert.baselines.detector import cache_for
    from octobert.core.precision import feature_precision

    features = cache_for(folder, model.settings, feature_precision("auto", model.device))
    if features and model.settings.sees:
        features.fill((example.picture for example in examples), model.device)
    return features


def _cache_folder(folder: str | Path | None, benchmark: str | None) -> Path:
    return expand_path(folder or runs_folder() / (benchmark or "own").strip().lower() / "cache")


def _write(answers: Answers, tests: Tests, path: Path, benchmark: str | None) -> None:
    """Write a benchmark's answers by id, or a corpus's together with their gold words and boxes."""
    if benchmark:
        write_answers(answers, tests, path)
        return
    write_predictions(answers.get("seen") or [*chain(*answers.values())], path)
    if len(answers) > 1:
        print(
            f"The output file leaves out the {len(answers['unseen']):,} examples of unseen words, "
            "because they have no word score.",
            file=sys.stderr,
        )
