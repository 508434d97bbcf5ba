"""The paper's few-shot recipe, made as strong as is fair to compare with our own method."""

import re
from collections.abc import Sequence

import torch

from octobert.data.images import WHOLE_IMAGE
from octobert.data.records import Caption, Phrase
from octobert.few_shot.lessons import (
    Lesson,
    known_words,
    lesson_profile,
    take_lesson,
    trainable_copy,
)
from octobert.model.base import Model
from octobert.pipeline.data import StudyData
from octobert.training.loader import BatchLoader

REPLAY = 2  # old captions for each new one


def rehearse(model: Model, lesson: Lesson, words: Sequence[str], study: StudyData) -> Model:
    """A copy of the model after a lesson in which it is told the new `words`.

    They are always masked. Their output rows, which pre-training only ever pushed down, start again
    from the average row. And every step also replays old captions, with their boxes and all losses.
    """
    profile, before = lesson_profile(study.profile, lesson), study.profile.training
    profile = profile.changed({"model.text": model.settings.text})
    wanted = re.compile(rf"\b({'|'.join(map(re.escape, words))})\b")
    # A phrase is how masking finds a word. No loss of a lesson reads the box that it must have.
    captions = [
        Caption(
            picture, text, tuple(Phrase(*m.span(), (WHOLE_IMAGE,)) for m in wanted.finditer(text))
        )
        for picture, text in lesson.pairs
    ]
    told = profile.changed({"training.mask_groundable": 1})
    as_before = before.model_dump(
        include={"weights", "mask_other", "mask_patterns", "bucket_batches"}
    )
    size = REPLAY * profile.training.batch_size
    replay = profile.changed({"training": as_before | {"batch_size": size}})

    model, counts = trainable_copy(model), torch.from_numpy(study.token_counts)
    head, ids = model.word_head, [i for word in words for i in study.tokeniser.word_ids(word)]
    met = (counts[head.vocabulary.cpu()] > 0).to(model.device)
    fresh = head.row_of[[token for token in ids if counts[token] == 0]]
    with torch.no_grad():
        for part in (head.output.weight, head.output.bias):
            part[fresh] = part[met].mean(dim=0)
    streams = [
        BatchLoader(known_words(model, study.tokeniser.examples(captions)), told, study.features),
        BatchLoader(study.examples, replay, study.features),
    ]
    return take_lesson(model, lesson, streams)
