"""The text encoder: RoBERTa, projected to the cross-encoder's width.

Shapes: B captions, T tokens, D width.
"""

from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from octobert.core.hub import load_tokenizer, load_transformer
from octobert.core.settings import ModelSettings, TextSettings
from octobert.inputs.batches import Batch
from octobert.model.layers import padding_bias


def freeze_text(roberta: Any, settings: TextSettings) -> Any:
    """Freeze all of RoBERTa, all but its last `trained_layers`, or none of it."""
    roberta.requires_grad_(not settings.frozen and settings.trained_layers is None)
    if not settings.frozen and settings.trained_layers:
        roberta.encoder.layer[-settings.trained_layers :].requires_grad_(True)
    return roberta


class TextEncoder(nn.Module):
    """RoBERTa, or its first layers, followed by a linear map, LayerNorm and dropout.

    The setting `text.window` adds a 1-D convolution over neighbouring tokens. That supplies most of
    what RoBERTa's first layer would add to the embeddings, at a fiftieth of the cost.
    """

    row_of: Tensor  # the index of each token id in the embedding matrix

    def __init__(self, settings: ModelSettings, vocabulary: Tensor | None) -> None:
        super().__init__()
        text = self.settings = settings.text
        tokenizer = load_tokenizer(text.name)
        self.token_ids = len(tokenizer)
        kept = torch.arange(self.token_ids)
        if vocabulary is not None and not text.pretrained:
            # Other tokens become <unk>. Their embeddings would stay random, and slow the optimiser.
            kept = torch.cat([torch.tensor(tokenizer.all_special_ids), vocabulary]).unique()
        row_of = torch.full((self.token_ids,), tokenizer.unk_token_id)
        row_of[kept] = torch.arange(len(kept))
        self.register_buffer("row_of", row_of, persistent=False)
        roberta = load_transformer(
            text.name,
            text.pretrained,
            text.layers,
            vocabulary_size=len(kept),
            add_pooling_layer=False,
        )
        self.roberta = freeze_text(roberta, text)
        self.project = nn.Linear(self.roberta.config.hidden_size, settings.width)
        if text.window:
            self.neighbours = nn.Linear((2 * text.window + 1) * settings.width, settings.width)
        self.norm = nn.LayerNorm(settings.width, eps=1e-12)
        self.dropout = nn.Dropout(settings.dropout)

    def train(self, mode: bool = True) -> Self:
        """Set the mode, but leave a frozen RoBERTa's dropout off."""
        super().train(mode)
        self.roberta.train(mode and not self.settings.frozen)
        return self

    def forward(self, batch: Batch) -> Tensor:
        """Return (B, T, D) states. RoBERTa is skipped if the batch holds its cached output."""
        attention_mask, encoded = batch.attention_mask, batch.text_states
        if encoded is None:
            # Given a 2-D mask, transformers would wait for the GPU to ask if there is any padding.
            bias = padding_bias(attention_mask)
            encoded = self.roberta(self.row_of[batch.ids], attention_mask=bias).last_hidden_state
        states = self.project(encoded.float())
        if window := self.settings.window:
            padded = F.pad(states * attention_mask[..., None], (0, 0, window, window))
            states = states + self.neighbours(padded.unfold(1, 2 * window + 1, 1).flatten(2))
        return self.dropout(self.norm(states))
