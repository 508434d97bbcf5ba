"""How far a model's word predictions are from the corpus's word frequencies (Figure 9)."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octobert.data.batches import Batch
from octobert.data.records import Cloze
from octobert.data.tokens import Tokeniser
from octobert.features import FeatureCache
from octobert.metrics.evaluation import answer, run_model
from octobert.model.base import Model


def kl_bits(unigram: Tensor, log_probs: Tensor) -> float:
    """KL(unigram ‖ model) in bits, averaged over the rows of (positions, vocabulary) scores."""
    nats = (torch.xlogy(unigram, unigram) - unigram * log_probs).sum(dim=-1)
    return nats.mean().item() / math.log(2)


def unigram_kl(model: Model, batches: Sequence[Batch], counts: NDArray[np.int64]) -> float:
    """`kl_bits` over all hidden tokens of some batches. `counts` is indexed by token id."""
    own = torch.from_numpy(counts)[model.word_head.vocabulary.cpu()]
    logits = torch.cat([run_model(model, batch).word_logits for batch in batches])
    return kl_bits(own / own.sum(), logits.log_softmax(dim=-1))


def unigram_kls(
    model: Model, tests: Sequence[Cloze], features: FeatureCache | None, counts: NDArray[np.int64]
) -> list[float]:
    """`kl_bits` at each test's gap."""
    own = torch.from_numpy(counts)[model.word_head.vocabulary.cpu()]
    items, shown = Tokeniser(model.settings).clozes(tests), [test.picture for test in tests]
    answers = answer(model, items, shown, features, batch_size=32)
    kls = {index: kl_bits(own / own.sum(), log_probs) for index, log_probs, _ in answers}
    return [kls[index] for index in range(len(tests))]
