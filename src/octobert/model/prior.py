"""A released language model that reads a caption, with no picture, on behalf of taught words."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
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
            bias = padding_bias(batch.is_token)
            encoded = model.base_model(batch.ids, attention_mask=bias).last_hidden_state
        head, gaps = model.lm_head, encoded.flatten(0, 1)[batch.hidden].float()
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
