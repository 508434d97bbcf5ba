"""Few-shot learning of all the unseen words at once, and controls for what it teaches."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from octobert.data.records import Cloze
from octobert.experiments.few_shot_search import (
    best_hyperparameters,
    lesson_for,
    search_learning_rates,
    skipped_shots,
)
from octobert.few_shot.lessons import Lesson, Pair, first_shots
from octobert.few_shot.rows import Method, with_words
from octobert.few_shot.states import word_states
from octobert.metrics.evaluation import answer_rows, predict_masks, wrong_pictures
from octobert.model.base import Model
from octobert.pipeline.experiment import experiment
from octobert.pipeline.few_shot_learner import FewShotLearner, teachable
from octobert.pipeline.per_example import per_test
from octobert.pipeline.study import Study


@experiment("multi_class")
def multi_class_learning(study: Study, variant: str) -> pd.DataFrame:
    """Fine-tune on all the unseen words with each number of shots, and evaluate on both splits."""
    learner, tables = FewShotLearner(study, variant), []
    for shots in [0, *sorted(set(study.profile.few_shot.shots))]:
        model = learner.taught(multi_class_lesson(study, variant, shots))
        seen = per_test(study, "seen", study.test(model, study.gova.seen_tests))
        unseen = evaluate_new_words(study, model)
        tables.append(pd.concat([seen, unseen]).assign(shots=shots))
    return pd.concat(tables)


def multi_class_lesson(study: Study, variant: str, shots: int) -> Lesson:
    choice = best_hyperparameters(search_learning_rates(study, variant))
    return lesson_for(study, study.gova.unseen, shots, choice)


def evaluate_new_words(study: Study, model: Model) -> pd.DataFrame:
    """Evaluate on the unseen words, and also rank each of them among the unseen words alone."""
    return per_test(study, "unseen", study.test(model, study.gova.unseen_tests)).assign(
        new_rank=ranks_among_new_words(study, model, wrong_image=False),
        new_rank_wrong_image=ranks_among_new_words(study, model, wrong_image=True),
    )


def ranks_among_new_words(study: Study, model: Model, wrong_image: bool) -> pd.Series:
    """Rank the words of one token. For a longer word, the number of masks would give it away."""
    tokeniser, unseen = study.dataset.tokeniser, study.gova.unseen_tests
    places = [n for n, test in enumerate(unseen) if len(tokeniser.word_ids(test.word)) == 1]
    tests = [unseen[place] for place in places]
    if not tests:
        return pd.Series(dtype=float)
    items = tokeniser.clozes(tests)
    right_rows = torch.cat(answer_rows(model, tests, items))
    candidates = right_rows.unique()
    shown = wrong_pictures(tests) if wrong_image else [test.picture for test in tests]

    ranks, batch_size = {}, study.profile.runtime.micro_batch
    for index, log_probs, _ in predict_masks(model, items, shown, study.features, batch_size):
        at_least_as_likely = log_probs[0, candidates] >= log_probs[0, right_rows[index]]
        ranks[places[index]] = int(at_least_as_likely.sum())
    return pd.Series(ranks)


@experiment("causes")
def few_shot_controls(study: Study, variant: str) -> pd.DataFrame:
    """Teach the unseen words with only a part of the information in the examples.

    `learner` is the paper's fine-tuning (`recipe`) or our `learn`. `given` says what it was given.
    """
    gova, shots = study.gova, min(study.profile.few_shot.shots)
    right = [
        example
        for word in gova.unseen
        for example in first_shots(gova.shots, word, shots, skipped_shots(study))
    ]
    wrong = with_mismatched_images(right)
    fine_tuner, lesson = FewShotLearner(study, variant), multi_class_lesson(study, variant, shots)
    mismatched = lesson._replace(pairs=[Pair(shot.picture, shot.caption.text) for shot in wrong])
    model = teachable(study, variant)

    def learned(examples: Sequence[Cloze], method: Method | None = None) -> pd.DataFrame:
        states = {
            word: word_states(model, [e for e in examples if e.word == word], study.features)
            for word in gova.unseen
        }
        return evaluate_new_words(study, with_words(model, states, method))

    earlier = multi_class_learning(study, variant).query("split == 'unseen'")
    results = {
        ("none", "nothing"): earlier[earlier["shots"] == 0],
        ("recipe", "bias"): evaluate_new_words(study, with_raised_biases(study, fine_tuner.model)),
        ("recipe", "wrong-pictures"): evaluate_new_words(study, fine_tuner.taught(mismatched)),
        ("recipe", "right-pictures"): earlier[earlier["shots"] == shots],
        ("learn", "bias"): learned([], Method(trust=0, reading=0)),
        ("learn", "text"): learned([]),
        ("learn", "wrong-pictures"): learned(wrong),
        ("learn", "right-pictures"): learned(right),
    }
    tables = [
        table.assign(learner=learner, given=given, shots=shots if "pictures" in given else 0)
        for (learner, given), table in results.items()
    ]
    return pd.concat(tables, join="inner")  # the columns that all of them have


@torch.no_grad()
def with_raised_biases(study: Study, model: Model) -> Model:
    """Raise each unseen word's output bias until it is predicted as often as any test word is.

    The biases are fitted on validation examples, where no unseen word is the answer. Raising one
    lowers the probability of the others, so the update is repeated until they settle.
    """
    gova, dataset, model = study.gova, study.dataset, model.clone()
    ids = {token for word in gova.unseen for token in dataset.tokeniser.word_ids(word)}
    rows = model.word_head.row_of.cpu()[sorted(i for i in ids if dataset.token_counts[i] == 0)]
    items, shown = dataset.tokeniser.clozes(gova.validation), [t.picture for t in gova.validation]
    answers = predict_masks(model, items, shown, study.features, study.profile.runtime.micro_batch)
    new = torch.cat([log_probs[:1, rows] for _, log_probs, _ in answers]).double()
    old = (1 - new.exp().sum(dim=1, keepdim=True)).clamp(min=1e-9).log()

    shifts, target = torch.zeros(len(rows)).double(), 1 / (len(gova.seen) + len(rows))
    for _ in range(100):
        probabilities = torch.cat([new + shifts, old], dim=1).softmax(dim=1)[:, :-1]
        shifts += np.log(target) - probabilities.mean(dim=0).log()
    model.word_head.output.bias[rows] += shifts.float().to(model.device)
    return model


def with_mismatched_images(examples: list[Cloze]) -> list[Cloze]:
    """Give each caption another word's image. The examples come word by word, so we rotate them."""
    half = len(examples) // 2
    rotated = examples[half:] + examples[:half]
    return [
        replace(example, caption=replace(example.caption, picture=other.picture))
        for example, other in zip(examples, rotated, strict=True)
    ]
