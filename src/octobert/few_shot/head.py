"""A released language model that reads a caption, with no picture, on behalf of taught words."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoModelForMaskedLM

from octobert.data.batches import Batch
from octobert.hub import load_transformer
from octobert.model.layers import padding_bias
from octobert.settings import TextSettings


class LanguagePrior(NamedTuple):
    """A RoBERTa's first layers, loaded on first use.

    Its state at a gap ends in the softmax's normaliser. The log-probability of *any* token is then
    linear in that state, so stored states serve words that are not yet chosen.
    """

    name: str
    layers: int

    def is_encoder(self, text: TextSettings) -> bool:
        return text.cacheable and self == (text.name, text.layers)

    @torch.no_grad()
    def read(self, batch: Batch, text: TextSettings | None = None) -> Tensor:
        """(hidden tokens, its width + 1). `text` is the encoder of the batch's `text_states`."""
        model, encoded = _load(self.name, self.layers, batch.ids.device), batch.text_states
        if encoded is None or not (text and self.is_encoder(text)):
            bias = padding_bias(batch.attention_mask)
            encoded = model.base_model(batch.ids, attention_mask=bias).last_hidden_state
        head, gaps = model.lm_head, encoded.flatten(0, 1)[batch.masked_positions].float()
        states = head.layer_norm(F.gelu(head.dense(gaps)))
        return torch.cat([states, head.decoder(states).logsumexp(dim=1, keepdim=True)], dim=1)

    def rows(self, ids: Sequence[int], device: torch.device) -> tuple[Tensor, Tensor]:
        """The weights and biases that turn those states into the tokens' log-probabilities."""
        decoder = _load(self.name, self.layers, device).lm_head.decoder
        return F.pad(decoder.weight[list(ids)], (0, 1), value=-1).cpu(), decoder.bias[
            list(ids)
        ].cpu()


@cache
def _load(name: str, layers: int, device: torch.device) -> Any:
    model = load_transformer(name, True, layers, AutoModelForMaskedLM)
    return model.requires_grad_(False).eval().to(device)


class ReplayStates(nn.Module):
    """The states at gaps of the pre-training captions. It holds no caption and no picture."""

    states: Tensor  # (N, D) float16
    counts: Tensor  # (V,) how often pre-training met each row's token

    def __init__(self, reader: LanguagePrior, states: Tensor, counts: Tensor) -> None:
        super().__init__()
        self.reader = reader
        self.register_buffer("states", states)
        self.register_buffer("counts", counts)


class Taught(nn.Module):
    """Output rows for whole words. They lie over the pre-trained rows, which never change."""

    rows: Tensor  # (W,) each word's place: its own token's row, or a new one past the vocabulary
    weight: Tensor  # (W, D)
    bias: Tensor  # (W,)
    states: Tensor  # (S, D) the shots, which every later lesson fits again
    owners: Tensor  # (S,) each shot's word

    def __init__(
        self,
        words: Sequence[str],
        rows: Tensor,
        weight: Tensor,
        bias: Tensor,
        states: Tensor,
        owners: Tensor,
    ) -> None:
        super().__init__()
        self.words, self.width = list(words), int(rows.max()) + 1
        self.reads = bool(weight[:, -1].any())  # if not, the reader need not run
        own = {"rows": rows, "weight": weight, "bias": bias, "states": states, "owners": owners}
        for name, tensor in own.items():
            self.register_buffer(name, tensor)

    def forward(self, states: Tensor, logits: Tensor) -> Tensor:
        wider = F.pad(logits, (0, max(self.width - logits.shape[1], 0)))
        own = F.linear(states, self.weight[:, : states.shape[1]], self.bias)
        return wider.index_copy(1, self.rows, own.float())
