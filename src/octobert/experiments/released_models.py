"""Rows of Table 1 for the models from the hub that a profile's `baselines` name."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from octobert.baselines.released import ask_released, with_boxes
from octobert.core.hub import load_config
from octobert.data.records import GAP, Cloze
from octobert.experiments.gova_evaluation import (
    BySplit,
    Locate,
    our_grounding_model,
    predict_splits,
    produce_and_localize,
    table_row,
)
from octobert.metrics.evaluation import whole_image_box
from octobert.metrics.predictions import Prediction
from octobert.pipeline.experiment import experiment
from octobert.pipeline.study import Study

OURS = "our reimplementation"


@experiment("released")
def evaluate_released_models(study: Study, _: str) -> pd.DataFrame:
    """Evaluate each word predictor and the grounding model, alone and as a pipeline.

    If the profile names only one of the two kinds, our small reimplementation is the other.
    """
    settings, tests, tables = study.profile.baselines, study.gova.tests, []

    def add_row(row: str, label: str, predictions: BySplit, **about: Any) -> None:
        tables.append(table_row(study, f"released-{row}", predictions, **about).assign(label=label))

    def ask_grounding_model(asked: Sequence[Cloze]) -> list[Prediction]:
        return ask_released(str(settings.localiser), "localiser", asked, study.cache, study.device)

    find: Locate = ask_grounding_model if settings.localiser else our_grounding_model(study)
    finder = (settings.localiser or OURS).split("/")[-1]
    if settings.localiser:
        given_a_mask = {}
        for split, examples in tests.items():
            boxes = find([test.filled(GAP) for test in examples])
            given_a_mask[split] = with_boxes(whole_image_box(examples), boxes)
        add_row("localiser", finder, given_a_mask, box_rule="own")
        given_the_word = {split: find(examples) for split, examples in tests.items()}
        add_row("told", f"{finder}, told the word", given_the_word, box_rule="own")

    for number, name in enumerate(settings.producers or [OURS], start=1):
        label, suffix = name.split("/")[-1], f"-{number}" if number > 1 else ""
        if settings.producers:
            words = {
                split: ask_released(name, "producer", examples, study.cache, study.device)
                for split, examples in tests.items()
            }
            size = load_config(name).get_text_config().vocab_size
            add_row(f"producer{suffix}", label, words, vocabulary=size)
        else:
            words = predict_splits(study, study.model("without-o"))
            size = len(study.dataset.vocabulary)
        joined = {split: produce_and_localize(tests[split], words[split], find) for split in tests}
        add_row(f"pipeline{suffix}", f"{label} + {finder}", joined, vocabulary=size, box_rule="own")
    return pd.concat(tables)
