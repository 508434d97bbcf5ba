"""Handing the tests to a model that lives elsewhere, and taking its predictions back."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from octobert.data.records import Cloze
from octobert.errors import InputError
from octobert.evaluation.predictions import Prediction, read_predictions
from octobert.storage import atomic


def write_tests(tests: Iterable[Cloze], path: str | Path) -> None:
    """One test a line. Its boxes are in pixels of `size`, which a resized photograph may lack."""
    lines = (
        {
            "format": 1,
            "image": str(test.picture.path),
            "size": [test.picture.width, test.picture.height],
            "caption": test.prompt,
            "word": test.word,
            "gold_boxes": [test.picture.to_pixels(box) for box in test.boxes],
        }
        for test in tests
    )
    with atomic(path) as scratch:
        scratch.write_text("".join(f"{json.dumps(line)}\n" for line in lines), encoding="utf-8")


def read_outside(
    path: str | Path, tests: Mapping[str, Sequence[Cloze]]
) -> dict[str, list[Prediction]]:
    """A predictions file's lines, sorted into the splits by their words."""
    split_of = {test.word: split for split, members in tests.items() for test in members}
    splits: dict[str, list[Prediction]] = {}
    for prediction in read_predictions(path):
        if (split := split_of.get(prediction.word.strip().lower())) is None:
            raise InputError(f"{path}: {prediction.word!r} is neither a seen nor an unseen word")
        splits.setdefault(split, []).append(prediction)
    return splits
