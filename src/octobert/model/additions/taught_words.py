"""A word head that can be taught new words, with all that `learn` keeps in it.

Shapes: N replayed masks, S shots, W taught words, V vocabulary. A mask's state has D numbers: the
word head's, and then the language prior's.
"""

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
    """A released RoBERTa's first layers, which read a caption with no picture.

    Its state at a mask ends in the softmax's normaliser. The log-probability of *any* token is then
    linear in that state, so stored states serve words that are not yet chosen.
    """

    name: str
    layers: int

    def is_encoder(self, text: TextSettings) -> bool:
        return text.cacheable and self == (text.name, text.layers)

    @torch.no_grad()
    def states(self, batch: Batch, text: TextSettings) -> Tensor:
        """Return (masks, its width + 1). `text` is the encoder of the batch's `text_states`."""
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
    """The states at masks of the pre-training captions. It holds no caption and no picture."""

    def __init__(self, language_prior: LanguagePrior, states: Tensor, counts: Tensor) -> None:
        super().__init__()
        self.language_prior = language_prior
        self.states = nn.Buffer(states)  # (N, D) float16
        self.counts = nn.Buffer(counts)  # (V,) how often pre-training met each row's token


class TaughtWords(nn.Module):
    """Output rows for whole words. They lie over the pre-trained rows, which never change."""

    def __init__(self, words: Sequence[str], **tensors: Tensor) -> None:
        super().__init__()
        self.words = list(words)
        self.rows = nn.Buffer(tensors["rows"])  # (W,) a token's row, or one past the vocabulary
        self.weight, self.bias = nn.Buffer(tensors["weight"]), nn.Buffer(tensors["bias"])
        self.states = nn.Buffer(tensors["states"])  # (S, D) the shots, which later lessons refit
        self.owners = nn.Buffer(tensors["owners"])  # (S,) each shot's word
        self.width, self.uses_prior = int(self.rows.max()) + 1, bool(self.weight[:, -1].any())

    def forward(self, states: Tensor, logits: Tensor) -> Tensor:
        wider = F.pad(logits, (0, max(self.width - logits.shape[1], 0)))
        taught = F.linear(states, self.weight[:, : states.shape[1]], self.bias)
        return wider.index_copy(1, self.rows, taught.float())


class TeachableHead(WordHead):
    """A model's word head, with replay states and any taught words. It shares the head's layers."""

    def __init__(self, model: Model, replay: ReplayStates, taught: TaughtWords | None) -> None:
        nn.Module.__init__(self)
        head, self.text_settings = model.word_head, model.settings.text
        self.hidden, self.output = head.hidden, head.output
        self.vocabulary = nn.Buffer(head.vocabulary)
        self.row_of = nn.Buffer(head.row_of, persistent=False)
        self.experience, self.taught = replay, taught  # as model files name them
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
        """Turn (masks, D) states into logits. A word with a row past the vocabulary adds one."""
        logits = self.output(states[:, : self.output.in_features]).float()
        return self.taught(states, logits) if self.taught else logits


def teachable_head(model: Model) -> TeachableHead:
    if not isinstance(model.word_head, TeachableHead):
        raise InputError(
            "This model has no stored hidden states of its old words, which learning needs. "
            "`octobert train`, with the settings that made it, adds them to a run's model."
        )
    return model.word_head
