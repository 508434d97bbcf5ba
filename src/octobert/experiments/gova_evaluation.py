"""Evaluating each trained variant on GOVA. Its results are the rows of the paper's Table 1."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd
from torch import Tensor, nn

from octobert.baselines.released import with_boxes, with_guesses
from octobert.data.records import Cloze
from octobert.experiments.schedules import ANALYSED, early_runs
from octobert.metrics.evaluation import locate
from octobert.metrics.predictions import Prediction
from octobert.metrics.scores import iou_all
from octobert.model.base import Model, as_corners
from octobert.model.heads import WordHead
from octobert.pipeline.experiment import experiment
from octobert.pipeline.per_example import evaluate_splits, per_test, save_predictions
from octobert.pipeline.study import Study

BySplit = Mapping[str, Sequence[Prediction]]
Locate = Callable[[Sequence[Cloze]], list[Prediction]]


@experiment("answers")
def evaluate_variant(study: Study, variant: str) -> pd.DataFrame:
    """Evaluate a variant on the seen and unseen words. The column `row` names the row of Table 1.

    Some variants give several rows. OctoBERT, for example, also gives those of its controls.
    """
    special = {
        "checkpoint": _checkpoint_rows,
        "language-model-ft": _language_model_rows,
        "localiser": _produce_and_localize_rows,
        "detect-and-recognize": _detect_and_recognize_rows,
    }
    return pd.concat(special.get(variant, _usual_rows)(study, variant))


@experiment("rounds")
def evaluate_cycles(study: Study, variant: str) -> pd.DataFrame:
    """Evaluate a fine-tuned variant at the end of each learning-rate cycle before its last."""
    run = study.run(variant)
    return pd.concat(
        evaluate_splits(study, model, steps=run.step, fine_tuning=end)
        for end, model in run.earlier_rounds().items()
    )


def _usual_rows(study: Study, variant: str) -> list[pd.DataFrame]:
    # w/o G is never taught which box belongs to which word.
    tables = [_variant_row(study, variant, blank=["boxes"] if variant == "without-g" else [])]
    if variant == "octobert":
        tables += _control_rows(study, study.run(variant).model())

    # A cheap profile stops its baselines early, so the main models are evaluated at that step too.
    for planned in early_runs(study.profile, variant):
        model, steps = planned.train(study).model(), study.profile.short_step
        is_early = steps < study.profile.training.last_step
        if variant == "octobert" and is_early:
            predictions = predict_splits(study, model)
            about = {"steps": steps, **_describe(model)}
            tables.append(table_row(study, "octobert-short", predictions, **about))
        if variant == "without-g" and is_early:
            seen = study.test(model, study.gova.seen_tests)
            tables.append(per_test(study, "seen", seen, row="without-g-short", steps=steps))
        if variant in ANALYSED:
            analysis = study.test(model, study.gova.analysis)
            tables.append(per_test(study, "analysis", analysis, row=variant, steps=steps))
    return tables


def _checkpoint_rows(study: Study, variant: str) -> list[pd.DataFrame]:
    model = study.model()
    row = table_row(study, variant, predict_splits(study, model), **_describe(model))
    return [row, *_control_rows(study, model)]


def _control_rows(study: Study, model: Model) -> list[pd.DataFrame]:
    by_split = {split: study.controls(model, tests) for split, tests in study.gova.tests.items()}
    tables = []
    for control in ("wrong-image", "whole-image-box", "unigram-guess"):
        about = _describe(model) | ({"box_rule": "own"} if control == "whole-image-box" else {})
        predictions = {split: controls[control] for split, controls in by_split.items()}
        tables.append(table_row(study, control, predictions, **about))
    return tables


def _language_model_rows(study: Study, variant: str) -> list[pd.DataFrame]:
    """Evaluate RoBERTa fine-tuned, as released, and fine-tuned with OctoBERT's vocabulary."""
    run = study.run(variant)
    released = run.untrained()
    narrow = restrict_vocabulary(run.model(), study.dataset.vocabulary)
    about_narrow = {"steps": run.trained_steps, **_describe(narrow)}
    analysis = study.test(run.model(), study.gova.analysis)  # a predictor in chapter 7
    return [
        _variant_row(study, variant),
        table_row(study, "language-model", predict_splits(study, released), **_describe(released)),
        table_row(study, "language-model-narrow", predict_splits(study, narrow), **about_narrow),
        per_test(study, "analysis", analysis, row=variant, steps=run.trained_steps),
    ]


def restrict_vocabulary(model: Model, vocabulary: Tensor) -> Model:
    """Make a language model spread its probability over some tokens alone."""
    whole_head = model.word_head
    head = WordHead(whole_head.output.in_features, vocabulary, len(whole_head.row_of))
    head.hidden = whole_head.hidden
    head.output.weight = nn.Parameter(whole_head.output.weight[vocabulary])
    head.output.bias = nn.Parameter(whole_head.output.bias[vocabulary])
    model.word_head = head
    return model


def _produce_and_localize_rows(study: Study, variant: str) -> list[pd.DataFrame]:
    """Evaluate the grounding model given a mask, the right word, and the word that w/o O chose."""
    run, tests, find = study.run(variant), study.gova.tests, our_grounding_model(study)
    words = predict_splits(study, study.run("without-o").model())
    told = {split: find(tests[split]) for split in tests}
    joined = {split: produce_and_localize(tests[split], words[split], find) for split in tests}
    about = {"steps": run.trained_steps, **_describe(run.model())}
    return [
        _variant_row(study, variant, blank=["rank", "log_prob", "guess"]),
        table_row(study, "localiser-told", told, **about),
        table_row(study, "produce-and-localize", joined, **about),
    ]


def our_grounding_model(study: Study) -> Locate:
    return partial(locate, study.model("localiser"), features=study.features)


def produce_and_localize(
    tests: Sequence[Cloze], words: Sequence[Prediction], find: Locate
) -> list[Prediction]:
    """Put each predicted word into its caption, and add the boxes that `find` gives for it."""
    return with_boxes(words, find(with_guesses(tests, words)))


def _detect_and_recognize_rows(study: Study, variant: str) -> list[pd.DataFrame]:
    """Evaluate the model, and its ceiling: the IoU of the best region that its detector offers."""
    settings, tests = study.run(variant).profile.model, study.gova.seen_tests
    regions = study.dataset.features(settings, [test.picture for test in tests])
    assert regions is not None
    best = []
    for test in tests:
        boxes = as_corners(regions[test.picture][:, :4].float())
        best.append(max(iou_all(test.boxes, [box]) for box in boxes))
    ceiling = {"row": "best-region", "split": "seen", "test": range(len(tests)), "iou_all": best}
    return [_variant_row(study, variant), pd.DataFrame(ceiling)]


def _variant_row(study: Study, variant: str, blank: Sequence[str] = ()) -> pd.DataFrame:
    """Evaluate a trained variant. `blank` names the parts of a prediction that it never learned."""
    run = study.run(variant)
    model, about = run.model(), {"steps": (run.parent or run).trained_steps}
    if run.parent:
        about["fine_tuning"] = run.trained_steps
    predictions = {
        split: [answer.model_copy(update=dict.fromkeys(blank)) for answer in answers]
        for split, answers in predict_splits(study, model).items()
    }
    return table_row(study, variant, predictions, **about, **_describe(model))


def predict_splits(study: Study, model: Model) -> dict[str, list[Prediction]]:
    return {split: study.test(model, tests) for split, tests in study.gova.tests.items()}


def table_row(study: Study, row: str, predictions: BySplit, **about: Any) -> pd.DataFrame:
    """Save the predictions behind one row of Table 1, and return them as per-example results."""
    tables = []
    for split, answers in predictions.items():
        save_predictions(study, answers, f"{row}-{split}")
        tables.append(per_test(study, split, answers, row=row, **about))
    table = pd.concat(tables)
    if "rank" not in table:
        table = table.drop(columns="vocabulary", errors="ignore")
    if "iou_all" not in table:
        table = table.drop(columns="box_rule", errors="ignore")
    return table


def _describe(model: Model) -> dict[str, Any]:
    rule = "own" if model.settings.detector else model.settings.box_rule
    return {"vocabulary": len(model.word_head.vocabulary), "box_rule": rule}
