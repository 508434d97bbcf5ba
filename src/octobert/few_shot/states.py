"""The hidden states from which a model's language-modelling head predicts a masked word."""

import random
import re
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from octobert.data.records import GAP, Box, Caption, Cloze
from octobert.data.words import clozes_of
from octobert.inputs.batches import collate
from octobert.inputs.feature_cache import FeatureCache
from octobert.inputs.tokens import Masked, Tokeniser
from octobert.metrics.evaluation import predict_masks, text_cache
from octobert.model.additions.taught_words import (
    LanguagePrior,
    ReplayStates,
    TeachableHead,
    teachable_head,
)
from octobert.model.base import Model

BATCH = 32
# The fraction of replayed masks that cover any word, and not a noun or adjective with a box.
# They stop a new word from being predicted in place of verbs and function words.
ANY_WORD = 0.125


class MaskedWord(NamedTuple):
    states: Tensor  # for each mask, the head's hidden state and then the language-model prior's
    boxes: list[Box] | None


def encode_masks(
    model: Model, items: Sequence[Masked], features: FeatureCache | None, prior: LanguagePrior
) -> list[MaskedWord]:
    """Run the frozen model and the language-model prior on each item."""
    waiting: deque[Tensor] = deque()
    shown, found = [item.example.picture for item in items], {}
    with model.word_head.output.register_forward_pre_hook(
        lambda _, inputs: waiting.extend(inputs[0].float().cpu())
    ):
        for index, log_probs, boxes in predict_masks(model, items, shown, features, BATCH):
            found[index] = MaskedWord(torch.stack([waiting.popleft() for _ in log_probs]), boxes)

    text, pad_id = model.settings.text, Tokeniser(model.settings).pad_id
    texts = text_cache(model, features) if prior.is_encoder(text) else None
    by_length = sorted(range(len(items)), key=lambda index: len(items[index].ids))
    for start in range(0, len(items), BATCH):
        chunk = by_length[start : start + BATCH]
        batch = collate([items[index] for index in chunk], [], [], pad_id)
        read = prior.states((texts.add_to(batch) if texts else batch).to(model.device), text).cpu()
        for index, more in zip(
            chunk, read.split([len(found[i].states) for i in chunk]), strict=True
        ):
            found[index] = found[index]._replace(states=torch.cat([found[index].states, more], 1))
    return [found[index] for index in range(len(items))]


def word_states(
    model: Model,
    clozes: Sequence[Cloze],
    features: FeatureCache | None,
    prior: LanguagePrior | None = None,
) -> Tensor:
    """Return one state for each cloze: its word gets one mask, however many tokens it has."""
    if not clozes:
        return teachable_head(model).experience.states[:0].float().cpu()
    items = Tokeniser(model.settings).clozes([cloze.filled(GAP) for cloze in clozes])
    prior = prior or teachable_head(model).experience.language_prior
    return torch.cat([word.states for word in encode_masks(model, items, features, prior)])


def with_replay(model: Model, prior: LanguagePrior, states: Tensor, token_counts: Tensor) -> Model:
    """Store the `word_states` of some `replay_clozes` in a model, so that `learn` can use it."""
    replay = ReplayStates(prior, states.half(), token_counts[model.word_head.vocabulary.cpu()])
    model.word_head = TeachableHead(model, replay.to(model.device), None)
    return model


def replay_clozes(captions: Sequence[Caption], count: int) -> list[Cloze]:
    """Draw `count` words of the pre-training captions to mask, in their natural proportions."""
    rng = random.Random(0)
    clozes = [
        Cloze(caption, *rng.choice(list(re.finditer(r"\S+", caption.text))).span(), ())
        for caption in rng.choices(captions, k=round(count * ANY_WORD))
    ]
    grounded = [cloze for caption in captions for cloze in clozes_of(caption)]
    wanted = count - len(clozes)
    return clozes + rng.sample(
        grounded, wanted, counts=[-(-wanted // len(grounded))] * len(grounded)
    )
