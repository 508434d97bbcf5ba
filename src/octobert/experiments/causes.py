"""Lessons with one part taken away, which show where the gain on new words comes from."""

import math
from collections.abc import Callable
from dataclasses import replace

import pandas as pd
import torch

from octobert.data.records import Cloze, clozes_key
from octobert.experiments.lessons import examine, multi_class_lesson
from octobert.few_shot.learner import FewShotLearner
from octobert.few_shot.lessons import Pair, first_shots, trainable_copy
from octobert.few_shot.rows import Method, with_words
from octobert.few_shot.states import word_states
from octobert.metrics.evaluation import answer
from octobert.model.base import Model
from octobert.pipeline.study import Study


def with_usual_biases(study: Study, model: Model) -> Model:
    """A copy in which each unseen word is guessed as often as the tests ask for a word.

    Only the biases of tokens that pre-training never met move. They are set on validation gaps,
    where no unseen word is the answer, so the model meets no use of any.
    """
    gova, model = study.gova, trainable_copy(model)
    ids = {token for word in gova.unseen for token in study.tokeniser.word_ids(word)}
    rows = model.word_head.row_of.cpu()[sorted(i for i in ids if study.token_counts[i] == 0)]
    items, shown = study.tokeniser.clozes(gova.validation), [t.picture for t in gova.validation]
    answers = answer(model, items, shown, study.features, study.profile.runtime.micro_batch)
    new = torch.cat([log_probs[:1, rows] for _, log_probs, _ in answers]).double()
    old = (1 - new.exp().sum(dim=1, keepdim=True)).clamp(min=1e-9).log()
    shifts, share = torch.zeros(len(rows)).double(), 1 / (len(gova.seen) + len(rows))
    for _ in range(100):
        after = torch.cat([new + shifts, old], dim=1).softmax(dim=1)[:, :-1]
        shifts += math.log(share) - after.mean(dim=0).log()
    with torch.no_grad():
        model.word_head.output.bias[rows] += shifts.float().to(model.device)
    return model


def with_wrong_pictures(shots: list[Cloze]) -> list[Cloze]:
    """Each caption with the picture of another word's shot: shots come word by word."""
    turned = shots[len(shots) // 2 :] + shots[: len(shots) // 2]
    return [
        replace(shot, caption=replace(shot.caption, picture=other.picture))
        for shot, other in zip(shots, turned, strict=True)
    ]


def causes(study: Study, variant: str) -> pd.DataFrame:
    """The paper's recipe and `learn`, each given the bias alone, wrong pictures, or right ones."""
    gova, count = study.gova, min(study.profile.few_shot.shots)
    learner, lesson = FewShotLearner(study, variant), multi_class_lesson(study, variant, count)
    right = [shot for word in gova.unseen for shot in first_shots(gova.shots, word, count)]
    wrong = with_wrong_pictures(right)
    misled = lesson._replace(pairs=[Pair(shot.picture, shot.caption.text) for shot in wrong])
    model, untaught = study.teachable(variant), learner.key(lesson._replace(pairs=[]))

    def learned(shots: list[Cloze], method: Method) -> tuple[object, Callable[[], Model]]:
        def make() -> Model:
            own = {word: [shot for shot in shots if shot.word == word] for word in gova.unseen}
            states = {word: word_states(model, own[word], study.features) for word in own}
            return with_words(model, states, method)

        kept = study.profile.fast_mapping.experience, study.profile.baselines.language_model
        return [untaught, clozes_key(shots), method, kept], make

    biases = [untaught, "biases", clozes_key(gova.validation)]
    conditions = {
        ("none", "nothing"): (untaught, lambda: learner.model),
        ("recipe", "bias"): (biases, lambda: with_usual_biases(study, learner.model)),
        ("recipe", "wrong-pictures"): (learner.key(misled), lambda: learner.taught(misled)),
        ("recipe", "right-pictures"): (learner.key(lesson), lambda: learner.taught(lesson)),
        ("learn", "bias"): learned([], Method(trust=0, reading=0)),
        ("learn", "text"): learned([], Method()),
        ("learn", "wrong-pictures"): learned(wrong, Method()),
        ("learn", "right-pictures"): learned(right, Method()),
    }
    tables = []
    for (name, given), (maker, make) in conditions.items():
        shared = maker in (untaught, learner.key(lesson))  # with `multi_class`, which has them all
        after = examine(study, maker, make, seen=shared).query("split == 'unseen'")
        shots = count if given.endswith("pictures") else 0
        tables.append(after.assign(learner=name, given=given, shots=shots))
    return pd.concat(tables)
