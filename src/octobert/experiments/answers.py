"""Each model's answers to the GOVA tests, and its training curve."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pandas as pd
from torch import Tensor, nn

from octobert.data.records import GAP, Cloze
from octobert.metrics.evaluation import unigram_guess, whole_image_box
from octobert.metrics.predictions import Prediction
from octobert.metrics.scores import iou_all, item_outcomes
from octobert.model.base import Model, as_corners
from octobert.model.heads import WordHead
from octobert.pipeline.study import Study
from octobert.pipeline.variants import ABLATIONS, parent_of, variant_profile

Answerer = Callable[[Sequence[Cloze]], list[Prediction]]
ANALYSED = ("octobert", "without-g-ft", "without-init", "without-init-g-ft")  # in Figure 7
WORDS = dict.fromkeys(["rank", "log_prob", "guess"])


def splits_of(study: Study) -> dict[str, list[Cloze]]:
    return study.gova.tests | {"analysis": study.gova.analysis}


def per_test(
    study: Study,
    split: str,
    predictions: Sequence[Prediction],
    tests: Sequence[Cloze] | None = None,
    **about: Any,
) -> pd.DataFrame:
    """A row for each of a split's tests, or of some `tests` among them."""
    numbers = {test.id: number for number, test in enumerate(splits_of(study)[split])}
    places = range(len(predictions)) if tests is None else [numbers[test.id] for test in tests]
    return pd.DataFrame(about | {"split": split, "test": places}).join(item_outcomes(predictions))


def table_row(study: Study, row: str, answer: Answerer, **about: Any) -> pd.DataFrame:
    """A row of Table 1. Its predictions are saved too, so that anyone can score them."""
    tables = []
    for split, tests in study.gova.tests.items():
        study.save_predictions(predictions := answer(tests), f"{row}-{split}")
        tables.append(per_test(study, split, predictions, row=row, **about))
    table = pd.concat(tables)
    if "rank" in table:
        table["vocabulary"] = about.get("vocabulary", len(study.vocabulary))
    if "iou_all" in table:
        return table.assign(box_rule=about.get("box_rule", study.profile.model.box_rule))
    return table.drop(columns="box_rule", errors="ignore")


def answers(study: Study, variant: str) -> pd.DataFrame:
    """A model's rows of Table 1, and its answers to the analysis split."""
    if variant == "checkpoint":
        model = study.model()
        own = table_row(study, variant, partial(study.test, model), **_facts_of(model))
        return pd.concat([own, *controls(study, model)])

    def answer(tests: Sequence[Cloze]) -> list[Prediction]:
        blank = {"without-g": {"boxes": None}, "localiser": WORDS}.get(variant)  # never trained
        return [own.model_copy(update=blank) for own in study.predictions(variant, tests)]

    about = {"steps": study.trained_steps(parent_of(variant) or variant)}
    if parent_of(variant):
        about["fine_tuning"] = study.trained_steps(variant)
    tables = [table_row(study, variant, answer, **about, **_facts_of(study.model(variant)))]
    if variant == "octobert":
        tables += controls(study, study.model(variant))
        if (short := study.short_step) != about["steps"]:
            early = partial(study.predictions, variant, step=short)
            tables.append(table_row(study, "octobert-short", early, steps=short))
    elif variant == "without-g" and (short := study.short_step) != about["steps"]:
        words = study.predictions(variant, study.gova.seen_tests, short)
        tables.append(per_test(study, "seen", words, row="without-g-short", steps=short))
    elif variant == "localiser":
        tables += pipeline_rows(study, **about)
    elif variant == "detect-and-recognize":
        tables.append(best_regions(study))
    elif variant == "language-model-ft":
        tables += language_rows(study, **about)
    if variant in ANALYSED:
        analysed = study.predictions(variant, study.gova.analysis, study.short_step)
        tables.append(per_test(study, "analysis", analysed, row=variant, steps=study.short_step))
    return pd.concat(tables)


def _facts_of(model: Model) -> dict[str, Any]:
    rule = "own" if model.settings.detector else model.settings.box_rule
    return {"vocabulary": len(model.word_head.vocabulary), "box_rule": rule}


def controls(study: Study, model: Model) -> list[pd.DataFrame]:
    metadata, vocabulary = _facts_of(model), model.word_head.vocabulary.cpu()

    def by_frequency(tests: Sequence[Cloze]) -> list[Prediction]:
        return unigram_guess(tests, study.tokeniser, study.token_counts, vocabulary)

    return [
        table_row(study, "wrong-image", partial(study.test, model, wrong=True), **metadata),
        table_row(study, "whole-image-box", whole_image_box, box_rule="own"),
        table_row(study, "unigram-guess", by_frequency, **metadata),
    ]


def produce_and_localize(
    tests: Sequence[Cloze], produce: Answerer, locate: Answerer
) -> list[Prediction]:
    """The producer's word, with the boxes that the localiser finds for it."""
    words = produce(tests)
    filled = [test.filled(word.guess or GAP) for test, word in zip(tests, words, strict=True)]
    pairs = zip(words, locate(filled), strict=True)
    return [word.model_copy(update={"boxes": place.boxes}) for word, place in pairs]


def our_localiser(study: Study) -> Answerer:
    maker = ["shown the word", study.model_key("localiser")]
    return lambda tests: study.remembered(
        maker, tests, lambda: study.locate(study.model("localiser"), tests)
    )


def pipeline_rows(study: Study, **about: int) -> list[pd.DataFrame]:
    locate = our_localiser(study)

    def pipeline(tests: Sequence[Cloze]) -> list[Prediction]:
        return produce_and_localize(tests, lambda own: study.predictions("without-o", own), locate)

    return [
        table_row(study, "localiser-told", locate, **about),
        table_row(study, "produce-and-localize", pipeline, **about),
    ]


def best_regions(study: Study) -> pd.DataFrame:
    """The ceiling of Detect-and-Recognize: the overlap of each test's best region."""
    settings, tests = (
        variant_profile(study.profile, "detect-and-recognize").model,
        study.gova.seen_tests,
    )
    regions = study.features_for(settings, [test.picture for test in tests])
    assert regions is not None
    best = [
        max(iou_all(test.boxes, [box]) for box in as_corners(regions[test.picture][:, :4].float()))
        for test in tests
    ]
    places = range(len(tests))
    return pd.DataFrame({"row": "best-region", "split": "seen", "test": places, "iou_all": best})


def narrowed(model: Model, vocabulary: Tensor) -> Model:
    """A language model that shares its probability among some tokens alone."""
    whole = model.word_head
    model.word_head = WordHead(whole.output.in_features, vocabulary, len(whole.row_of))
    model.word_head.hidden = whole.hidden
    model.word_head.output.weight = nn.Parameter(whole.output.weight[vocabulary])
    model.word_head.output.bias = nn.Parameter(whole.output.bias[vocabulary])
    return model


def language_rows(study: Study, **about: int) -> list[pd.DataFrame]:
    """The language model as released, and the tuned one over OctoBERT's vocabulary."""
    settings, variant = study.profile.baselines.language_model, "language-model-ft"

    def answerer(maker: object, load: Callable[[], Model]) -> Answerer:
        return lambda tests: study.remembered(maker, tests, lambda: study.test(load(), tests))

    released = answerer(
        ["as released", settings.name, settings.layers], lambda: study.untrained(variant)
    )
    narrow = answerer(
        ["narrowed", study.model_key(variant)],
        lambda: narrowed(study.model(variant), study.vocabulary),
    )
    analysed = study.predictions(variant, study.gova.analysis)
    return [
        table_row(study, "language-model", released, vocabulary=len(study.tokeniser)),
        table_row(study, "language-model-narrow", narrow, **about),
        per_test(study, "analysis", analysed, None, row=variant, **about),
    ]


def snapshots(study: Study, variant: str) -> pd.DataFrame:
    """Table 3: the seen tests at each snapshot. An early one is fine-tuned for one round."""
    training, tables = study.profile.training, []
    for step in training.snapshot_steps or [training.last_step]:
        early = step < training.last_step
        own = study.changed({"experiments.fine_tune_rounds": 1}) if early else study
        predictions = own.predictions(variant, study.gova.seen_tests, step)
        tuning = own.trained_steps(variant, step) if parent_of(variant) else 0
        tables.append(per_test(study, "seen", predictions, steps=step, fine_tuning=tuning))
    return pd.concat(tables)


def curves(study: Study, variant: str) -> pd.DataFrame:
    """The logged losses and validation scores, and the distance from the unigram distribution."""
    run = study.train(variant)
    log = run.log().join(run.probes(), how="outer") if variant in ABLATIONS else run.log()
    return log.reset_index()
