"""The hidden states from which a model's word head reads the word in a gap."""

import random
import re
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octobert.data.features import FeatureCache
from octobert.data.records import GAP, Box, Caption, Cloze
from octobert.data.tokens import Masked, Tokeniser
from octobert.data.words import clozes_of
from octobert.evaluation.cloze import answer
from octobert.model.base import Model
from octobert.model.vocabulary import Experience

OTHER_GAPS = 0.125  # of the remembered ones are any word, so that a new word keeps out of those too


class Gap(NamedTuple):
    states: Tensor  # (masks, width)
    boxes: list[Box] | None


def read_gaps(model: Model, items: Sequence[Masked], features: FeatureCache | None) -> list[Gap]:
    """What the frozen part of the model makes of each item."""
    waiting: deque[Tensor] = deque()
    hook = model.word_head.output.register_forward_pre_hook(
        lambda _, inputs: waiting.extend(inputs[0].float().cpu())
    )
    shown, gaps = [item.example.picture for item in items], {}
    with hook:
        for index, log_probs, boxes in answer(model, items, shown, features, batch_size=32):
            gaps[index] = Gap(torch.stack([waiting.popleft() for _ in log_probs]), boxes)
    return [gaps[index] for index in range(len(items))]


def word_states(model: Model, clozes: Sequence[Cloze], features: FeatureCache | None) -> Tensor:
    """(clozes, width) with one mask for each word, however many tokens it has."""
    items = Tokeniser(model.settings).clozes([cloze.filled(GAP) for cloze in clozes])
    return torch.cat([gap.states for gap in read_gaps(model, items, features)])


def gather_experience(
    model: Model,
    captions: Sequence[Caption],
    token_counts: NDArray[np.int64],
    features: FeatureCache | None,
    count: int,
) -> Experience:
    """The states at `count` gaps of the pre-training captions, in their natural proportions."""
    rng = random.Random(0)
    clozes = [
        Cloze(caption, *rng.choice(list(re.finditer(r"\S+", caption.text))).span(), ())
        for caption in rng.choices(captions, k=round(count * OTHER_GAPS))
    ]
    grounded = [cloze for caption in captions for cloze in clozes_of(caption)]
    wanted = count - len(clozes)
    clozes += rng.sample(grounded, wanted, counts=[-(-wanted // len(grounded))] * len(grounded))
    counts = torch.from_numpy(token_counts)[model.word_head.vocabulary.cpu()]
    return Experience(word_states(model, clozes, features).half(), counts)
