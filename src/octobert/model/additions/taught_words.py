"""A language-modelling head that can be taught new words, and what `learn` stores in it.

Shapes: N stored masks, S examples, W taught words, V vocabulary, D width. The state at a mask is
the head's hidden state followed by the language-model prior's.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoModelForMaskedLM

from octobert.core.errors import InputError
from octobert.core.hub import load_transformer
from octobert.core.settings import TextSettings
from octobert.inputs.batches import Batch
from octobert.model.base import Model
from octobert.model.heads import WordHead
from octobert.model.layers import padding_bias


class LanguagePrior(NamedTuple):
    """A released RoBERTa's first layers, which predict a masked word without the image.

    The last number of its state is the softmax's log normaliser. The log-probability of any token
    is then linear in the state, so states can be stored before the new words are known.
    """

    name: str
    layers: int

    def is_encoder(self, text: TextSettings) -> bool:
        """Say whether a model's text encoder is this same frozen RoBERTa."""
        return text.cacheable and self == (text.name, text.layers)

    @torch.no_grad()
    def states(self, batch: Batch, text: TextSettings) -> Tensor:
        """Return (masks, width + 1) states. `text` describes what made `batch.text_states`."""
        model, encoded = _load(self, batch.ids.device), batch.text_states
        if encoded is None or not self.is_encoder(text):
            bias = padding_bias(batch.attention_mask)
            encoded = model.base_model(batch.ids, attention_mask=bias).last_hidden_state
        head, masked = model.lm_head, encoded.flatten(0, 1)[batch.masked_positions].float()
        states = head.layer_norm(F.gelu(head.dense(masked)))
        return torch.cat([states, head.decoder(states).logsumexp(dim=1, keepdim=True)], dim=1)

    def rows(self, ids: list[int], device: torch.device) -> tuple[Tensor, Tensor]:
        """Return the weights and biases that turn those states into tokens' log-probabilities."""
        decoder = _load(self, device).lm_head.decoder
        return F.pad(decoder.weight[ids], (0, 1), value=-1).cpu(), decoder.bias[ids].cpu()


@cache
def _load(prior: LanguagePrior, device: torch.device) -> Any:
    model = load_transformer(prior.name, True, prior.layers, AutoModelForMaskedLM)
    return model.requires_grad_(False).eval().to(device)


class ReplayStates(nn.Module):
    """Hidden states at masked words of the pre-training captions, with no caption or image."""

    def __init__(self, language_prior: LanguagePrior, states: Tensor, counts: Tensor) -> None:
        super().__init__()
        self.language_prior = language_prior
        self.states = nn.Buffer(states)  # (N, D) float16
        self.counts = nn.Buffer(counts)  # (V,) each token's frequency in pre-training


class TaughtWords(nn.Module):
    """Output embeddings of whole words. They override pre-trained ones, which never change."""

    def __init__(self, words: Sequence[str], **tensors: Tensor) -> None:
        super().__init__()
        self.words = list(words)
        self.rows = nn.Buffer(tensors["rows"])  # (W,) the output index: a token's, or a new one
        self.weight, self.bias = nn.Buffer(tensors["weight"]), nn.Buffer(tensors["bias"])
        self.states = nn.Buffer(tensors["states"])  # (S, D) kept, so that `learn` can refit them
        self.owners = nn.Buffer(tensors["owners"])  # (S,) each example's word
        self.width = int(self.rows.max()) + 1
        self.uses_prior = bool(self.weight[:, -1].any())

    def forward(self, states: Tensor, logits: Tensor) -> Tensor:
        wider = F.pad(logits, (0, max(self.width - logits.shape[1], 0)))
        taught = F.linear(states, self.weight[:, : states.shape[1]], self.bias)
        return wider.index_copy(1, self.rows, taught.float())


class Meaning(nn.Module):
    """What a taught word means as input: an embedding, and a detector on C image channels."""

    BEST_FRACTION = 0.04  # an image's score is the mean over this fraction of its features

    def __init__(
        self, word: str, embedding: Tensor, referents: Tensor, weight: Tensor, bias: Tensor
    ) -> None:
        super().__init__()
        self.word = word
        self.embedding = nn.Buffer(embedding)  # RoBERTa reads it in place of the word's tokens
        self.referents = nn.Buffer(referents)  # (S, C) kept, so that `learn` can add examples
        self.weight, self.bias = nn.Buffer(weight), nn.Buffer(bias)
        self.has_detector = bool(weight.any())

    def detect(self, features: Tensor) -> float:
        """Score an image by those of its (rows, columns, C) features that match the word best."""
        scores = (features.to(self.weight) @ self.weight + self.bias).flatten()
        return float(scores.topk(math.ceil(self.BEST_FRACTION * len(scores))).values.mean())


class TeachableHead(WordHead):
    """A model's language-modelling head, with stored states of old words and any taught words."""

    def __init__(
        self,
        model: Model,
        replay: ReplayStates,
        taught: TaughtWords | None,
        meanings: Sequence[Meaning] = (),
    ) -> None:
        nn.Module.__init__(self)
        head, self.text_settings = model.word_head, model.settings.text
        self.hidden, self.output = head.hidden, head.output
        self.vocabulary = nn.Buffer(head.vocabulary)
        self.row_of = nn.Buffer(head.row_of, persistent=False)
        self.experience, self.taught = replay, taught  # as model files name them
        self.meanings: Any = nn.ModuleList(meanings)  # a word taught before release 0.3 has none
        self.word_rows = (
            dict(zip(taught.words, taught.rows.tolist(), strict=True)) if taught else {}
        )

    def forward(self, text: Tensor, batch: Batch) -> Tensor:
        states = self.hidden(text.flatten(0, 1)[batch.masked_positions])
        if self.taught and self.taught.uses_prior:
            prior = self.experience.language_prior.states(batch, self.text_settings)
            states = torch.cat([states, prior], dim=1)
        return self.read_out(states)

    def read_out(self, states: Tensor) -> Tensor:
        """Turn (masks, D) states into logits. Each word outside the vocabulary adds a logit."""
        logits = self.output(states[:, : self.output.in_features]).float()
        return self.taught(states, logits) if self.taught else logits


def meanings_of(model: Model) -> list[Meaning]:
    return list(model.word_head.meanings) if isinstance(model.word_head, TeachableHead) else []


def teachable_head(model: Model) -> TeachableHead:
    """Return the model's head, or explain why the model cannot be taught."""
    if not isinstance(model.word_head, TeachableHead):
        raise InputError(
            "This model has no stored hidden states of its old words, which learning needs. "
            "`octobert train`, with the settings that made it, adds them to a run's model."
        )
    return model.word_head
