"""OctoBERT, as Figure 4 draws it.

Shapes: L object-decoder layers, B captions, Q queries, T tokens, M hidden tokens, V vocabulary.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from octobert.config import ModelSettings
from octobert.data.batches import Batch
from octobert.model.heads import ContrastiveHead, PositionHead, WordHead
from octobert.model.inputs import Cells, ImageEncoder, TextEncoder
from octobert.model.layers import Memory, padding_bias, stack
from octobert.model.objects import ObjectDecoder


class Output(NamedTuple):
    """Always float32. Predictions use the last of the L layers; training uses them all."""

    word_logits: Tensor  # (M, V)
    boxes: Tensor  # (L, B, Q, 4) centre x, centre y, width, height, as fractions
    token_log_probs: Tensor  # (L, B, Q, T)
    no_object_log_probs: Tensor  # (L, B, Q)
    cosines: Tensor  # (L, B, Q, T)


class OctoBERT(nn.Module):
    """`vocabulary` lists the token ids that the word head can predict; by default, all."""

    def __init__(self, settings: ModelSettings, vocabulary: Tensor | None = None) -> None:
        super().__init__()
        self.settings = settings
        self.image_encoder = ImageEncoder(settings)
        self.text_encoder = TextEncoder(settings)
        self.cross_encoder = stack(settings, settings.encoder_layers, decoder=False)
        # A post-norm stack ends in a LayerNorm already.
        self.cross_norm = nn.LayerNorm(settings.width) if settings.pre_norm else nn.Identity()
        self.object_decoder = ObjectDecoder(settings)
        self.text_decoder = stack(settings, settings.text_layers, decoder=True)
        self.text_norm = nn.LayerNorm(settings.width)
        token_ids = self.text_encoder.roberta.config.vocab_size
        if vocabulary is None:
            vocabulary = torch.arange(token_ids)
        self.word_head = WordHead(settings.width, vocabulary, token_ids)
        self.position_head = PositionHead(settings)
        self.contrastive_head = ContrastiveHead(settings)

    @property
    def device(self) -> torch.device:
        return self.word_head.vocabulary.device

    def forward(self, batch: Batch) -> Output:
        # Unlike indexing, index_select adds up an image's gradients in a fixed order on a CPU.
        images = self.image_encoder(batch.images)
        cells = Cells._make(part.index_select(0, batch.image_of) for part in images)
        joint = self.encode(cells, self.text_encoder(batch.ids, batch.is_token), batch.is_token)
        objects, boxes = self.object_decoder(joint, cells.boxes)

        text = joint.states[:, -batch.ids.shape[1] :]
        seen_objects = Memory(objects[0 if self.settings.text_reads == "first" else -1])
        for layer in self.text_decoder:
            text = layer(text, bias=padding_bias(batch.is_token), memory=seen_objects)
        text = self.text_norm(text)

        return Output(
            self.word_head(text.flatten(0, 1)[batch.hidden]),
            boxes,
            *self.position_head(objects, text, batch.is_token),
            self.contrastive_head(objects, text),
        )

    def encode(self, cells: Cells, text: Tensor, is_token: Tensor) -> Memory:
        """The cross-encoder: self-attention over the image's cells followed by the tokens."""
        image, positions = cells.states, cells.positions
        if self.settings.anchored:
            positions = self.object_decoder.embed_box(cells.boxes)
            image = image + positions
        states = torch.cat([image, text], dim=1)
        positions = F.pad(positions, (0, 0, 0, text.shape[1]))  # tokens have RoBERTa's own
        bias = padding_bias(torch.cat([cells.is_real, is_token], dim=1))
        for layer in self.cross_encoder:
            states = layer(states, positions, bias)
        return Memory(self.cross_norm(states), positions, bias)
