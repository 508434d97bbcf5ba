"""Turning a model's predictions into results with one row for each test example."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from octobert.data.records import Cloze
from octobert.metrics.predictions import Prediction, write_predictions
from octobert.metrics.scores import item_outcomes
from octobert.model.base import Model
from octobert.pipeline.experiment import experiment

if TYPE_CHECKING:
    from octobert.pipeline.study import Study


def per_test(
    study: "Study",
    split: str,
    predictions: Sequence[Prediction],
    tests: Sequence[Cloze] | None = None,
    **about: Any,
) -> pd.DataFrame:
    """Turn predictions into a table with one row for each test example.

    Args:
        study: The study that the test examples belong to.
        split: `"seen"`, `"unseen"` or `"analysis"`.
        predictions: What `study.test` returned.
        tests: The examples that were evaluated, if they were not the whole split.
        **about: More columns, each with one value for all rows, such as `shots=8`.

    Returns:
        The columns `split` and `test` (the example's number in its split), and as far as the model
        answers, `rank`, `log_prob`, `iou_all`, `iou_any` and `iou_any_pred`.
    """
    numbers = {test.id: number for number, test in enumerate(_splits(study)[split])}
    places = range(len(predictions)) if tests is None else [numbers[test.id] for test in tests]
    return pd.DataFrame(about | {"split": split, "test": places}).join(item_outcomes(predictions))


def evaluate_splits(study: "Study", model: Model, **about: Any) -> pd.DataFrame:
    """Evaluate a model on the seen and the unseen words, with one row for each test example."""
    return pd.concat(
        per_test(study, split, study.test(model, tests), **about)
        for split, tests in study.gova.tests.items()
    )


def tabulate_test_examples(study: "Study") -> pd.DataFrame:
    rows = []
    for split, tests in _splits(study).items():
        for number, test in enumerate(tests):
            word_class = "modifier" if test.is_modifier else "noun"
            rows.append((split, number, test.id, test.word, test.picture.id, word_class))
    return pd.DataFrame(rows, columns=["split", "test", "id", "word", "image", "word_class"])


@experiment("tests")
def list_test_examples(study: "Study", _: str) -> pd.DataFrame:
    """List the test examples, which all other results refer to by `split` and number."""
    return tabulate_test_examples(study)


def _splits(study: "Study") -> dict[str, list[Cloze]]:
    return study.gova.tests | {"analysis": study.gova.analysis}


def save_predictions(study: "Study", predictions: Sequence[Prediction], name: str) -> None:
    """Write predictions for `score` to read. Those of later seeds get a folder of their own."""
    seed, first = study.profile.seed, min(study.profile.seeds, default=study.profile.seed)
    folder = study.out / "seeds" / str(seed) if seed > first else study.out
    write_predictions(predictions, folder / "predictions" / f"{name}.jsonl")
