"""The ablations without objects: a cross-encoder alone, with the image or without it."""

import torch
from torch import Tensor, nn

from octobert.data.batches import Batch
from octobert.model.base import Model
from octobert.model.heads import WordHead
from octobert.model.inputs import BoxEmbedding, ImageEncoder, TextEncoder, join
from octobert.model.layers import Memory, padding_bias, stack
from octobert.model.output import Output, words_only
from octobert.settings import ModelSettings


class FusionBERT(Model):
    def __init__(self, settings: ModelSettings, vocabulary: Tensor | None = None) -> None:
        super().__init__(settings)
        if settings.sees:
            self.image_encoder = ImageEncoder(settings)
        self.embed_box = (
            BoxEmbedding(settings.width) if settings.sees and settings.anchored else None
        )
        self.text_encoder = TextEncoder(settings, vocabulary)
        self.cross_encoder = stack(settings, settings.encoder_layers, decoder=False)
        self.cross_norm = nn.LayerNorm(settings.width) if settings.pre_norm else nn.Identity()
        self.word_head = WordHead(settings.width, vocabulary, self.text_encoder.token_ids)

    def forward(self, batch: Batch) -> Output:
        text = self.text_encoder(batch.ids, batch.is_token, batch.text_states)
        if self.settings.sees:
            cells = self.image_encoder(batch.images).for_captions(batch.image_of)
            states, positions, bias = join(cells, text, batch.is_token, self.embed_box)
        else:
            states, positions, bias = Memory(text, None, padding_bias(batch.is_token))
        for layer in self.cross_encoder:
            states = layer(states, positions, bias)
        hidden = torch.flatten(states[:, -text.shape[1] :], 0, 1)[batch.hidden]
        return words_only(self.word_head(self.cross_norm(hidden)), batch.ids)
