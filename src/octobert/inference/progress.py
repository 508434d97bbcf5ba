"""Keep the answers of a long table of trials on disk, so that an interrupted run can resume."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from octobert.checkpoints.loading import tensors_hash
from octobert.core.code_hash import package_code
from octobert.core.storage import fingerprint
from octobert.data.readers.trials import Question
from octobert.data.records import Picture, content_hash
from octobert.inference.answers import Answer, WordScore
from octobert.model.base import Model
from octobert.model.files import saved_weights


class Progress:
    """A file with one line for each answered question.

    A line's key hashes the model, the code, the image's bytes and the question. The table may
    therefore be edited between two runs, and a stale answer is never reused.
    """

    def __init__(self, path: Path, model: Model) -> None:
        weights = {name: tensor.contiguous() for name, tensor in saved_weights(model).items()}
        self.path = path
        self.model_key = fingerprint(
            tensors_hash(weights),
            model.settings,
            sorted(model.words or ()),
            model.word_head.word_rows,
            package_code("inference", "model", "inputs", "data"),
        )
        self.stored: dict[str, Any] = {}
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError):  # the interruption cut this line short
                key, answer = json.loads(line)
                self.stored[key] = answer

    def key(self, question: Question, picture: Picture) -> str:
        image = content_hash(picture) if picture.source else None
        asked = question.caption, question.phrase, list(question.words), question.tokens
        # Two hashes, because one short hash could collide among 100,000 trials.
        return fingerprint(self.model_key, image) + fingerprint(asked)

    def recall(self, question: Question, picture: Picture) -> Answer | None:
        if (stored := self.stored.get(self.key(question, picture))) is None:
            return None
        words, boxes, scores, asked = stored
        return Answer(
            words=[tuple(pair) for pair in words],
            boxes=[tuple(box) for box in boxes],
            image=question.image,
            caption=question.caption,
            scores=scores,
            asked=[WordScore(*score) for score in asked],
            phrase=question.phrase,
        )

    def record(self, question: Question, picture: Picture, answer: Answer) -> None:
        stored = answer.words, answer.boxes, answer.scores, answer.asked
        with self.path.open("a", encoding="utf-8") as file:
            # The line break comes first, so that it ends any line that was cut short.
            file.write("\n" + json.dumps([self.key(question, picture), stored]))
