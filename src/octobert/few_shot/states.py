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
from tqdm import tqdm

from octobert.data.batches import collate
from octobert.data.records import GAP, Box, Caption, Cloze
from octobert.data.tokens import Masked, Tokeniser
from octobert.data.words import clozes_of
from octobert.errors import InputError
from octobert.features import FeatureCache
from octobert.few_shot.head import LanguagePrior, ReplayStates
from octobert.metrics.evaluation import answer, text_cache
from octobert.model.base import Model

BATCH = 32
OTHER_GAPS = 0.125  # of the remembered ones are any word, so that a new word keeps out of those too


class MaskedWord(NamedTuple):
    states: Tensor  # one row for each mask: the word head's state, and then the reader's
    boxes: list[Box] | None


def experience_of(model: Model) -> ReplayStates:
    if model.word_head.experience is None:
        raise InputError(
            "This model has no stored hidden states of its old words, which learning needs. "
            "`octobert train`, with the settings that made it, adds them to a run's model."
        )
    return model.word_head.experience


def read_gaps(
    model: Model,
    items: Sequence[Masked],
    features: FeatureCache | None,
    reader: LanguagePrior | None = None,
) -> list[MaskedWord]:
    """What the frozen model makes of each item, and then its reader."""
    reader, pad_id = reader or experience_of(model).reader, Tokeniser(model.settings).pad_id
    read: dict[int, Tensor] = {}
    if texts := text_cache(model, features) if reader.is_encoder(model.settings.text) else None:
        texts.fill(item.ids for item in items)
    by_length = sorted(range(len(items)), key=lambda index: len(items[index].ids))
    for start in tqdm(range(0, len(items), BATCH), "Reading gaps", leave=False, delay=3):
        chunk = by_length[start : start + BATCH]
        batch = collate([items[index] for index in chunk], [], [], pad_id)
        batch = (texts.add_to(batch) if texts else batch).to(model.device)
        masks = [int(items[index].is_masked.sum()) for index in chunk]
        read |= zip(chunk, reader.read(batch, model.settings.text).cpu().split(masks), strict=True)

    waiting: deque[Tensor] = deque()
    hook = model.word_head.output.register_forward_pre_hook(
        lambda _, inputs: waiting.extend(inputs[0].float().cpu())
    )
    shown, gaps = [item.example.picture for item in items], {}
    with hook:
        for index, log_probs, boxes in answer(model, items, shown, features, BATCH):
            own = torch.stack([waiting.popleft() for _ in log_probs])
            gaps[index] = MaskedWord(torch.cat([own, read[index]], dim=1), boxes)
    return [gaps[index] for index in range(len(items))]


def word_states(
    model: Model,
    clozes: Sequence[Cloze],
    features: FeatureCache | None,
    reader: LanguagePrior | None = None,
) -> Tensor:
    """One state for each cloze: its word gets one mask, however many tokens it has."""
    if not clozes:
        return experience_of(model).states[:0].float().cpu()
    items = Tokeniser(model.settings).clozes([cloze.filled(GAP) for cloze in clozes])
    return torch.cat([gap.states for gap in read_gaps(model, items, features, reader)])


def gather_experience(
    model: Model,
    captions: Sequence[Caption],
    token_counts: NDArray[np.int64],
    features: FeatureCache | None,
    reader: LanguagePrior,
    count: int,
) -> ReplayStates:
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
    return ReplayStates(reader, word_states(model, clozes, features, reader).half(), counts)
