"""Tests that many word heads can take, for the cost of one pass through the model."""

from collections.abc import Iterator, Sequence, Set

import torch
from torch import Tensor

from octobert.data.records import Cloze
from octobert.data.tokens import Tokeniser
from octobert.features import FeatureCache
from octobert.few_shot.states import read_gaps
from octobert.metrics.evaluation import answer_rows, as_asked, prediction_for, word_outcome
from octobert.metrics.predictions import Prediction
from octobert.model.base import Model

CHUNK = 128  # tests whose logits are held at once


class CachedTests:
    """For models that differ from `model` only in taught rows, and have learned all of `taught`."""

    def __init__(
        self, model: Model, tests: Sequence[Cloze], taught: Set[str], features: FeatureCache | None
    ) -> None:
        self.tests = list(tests)
        self.items = Tokeniser(model.settings).clozes(as_asked(tests, taught))
        self.gaps = read_gaps(model, self.items, features)

    def take(self, model: Model) -> list[Prediction]:
        """What `take_tests` gives, but for the model's guesses."""
        rows = answer_rows(model, self.tests, self.items)
        return [
            prediction_for(test, *word_outcome(log_probs, own), gap.boxes)
            for test, gap, own, log_probs in zip(
                self.tests, self.gaps, rows, self._log_probs(model), strict=True
            )
        ]

    def ranks(self, model: Model, word: str) -> list[int]:
        """The rank of one taught word at each test's first mask, whatever its answer."""
        row = torch.tensor([model.word_head.taught_rows[word]])
        return [word_outcome(log_probs[:1], row)[0] for log_probs in self._log_probs(model)]

    @torch.no_grad()
    def _log_probs(self, model: Model) -> Iterator[Tensor]:
        for start in range(0, len(self.gaps), CHUNK):
            states = [gap.states for gap in self.gaps[start : start + CHUNK]]
            logits = model.word_head.logits(torch.cat(states).to(model.device)).cpu()
            yield from logits.log_softmax(dim=-1).split([len(own) for own in states])
