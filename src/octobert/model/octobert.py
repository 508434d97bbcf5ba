"""OctoBERT, as Figure 4 draws it."""

import torch
from torch import Tensor, nn

from octobert.core.settings import ModelSettings, TrainingSettings
from octobert.data.records import Box
from octobert.inputs.batches import Batch
from octobert.model.base import Model
from octobert.model.covers import FineCover
from octobert.model.heads import ContrastiveHead, Covers, Output, PositionHead, Presence, WordHead
from octobert.model.inputs import FineGrid, ImageEncoder, ImageTokens, TextEncoder, join
from octobert.model.layers import Memory, padding_bias, stack
from octobert.model.losses import compute_losses
from octobert.model.objects import ObjectDecoder
from octobert.model.selection import box_scores, select_boxes, select_queries


class OctoBERT(Model):
    """`vocabulary` lists the token ids that the word head can predict; by default, all."""

    def __init__(self, settings: ModelSettings, vocabulary: Tensor | None = None) -> None:
        super().__init__(settings)
        self.image_encoder = ImageEncoder(settings, settings.fine_grid)
        self.text_encoder = TextEncoder(settings, vocabulary)
        self.cross_encoder = stack(settings, settings.encoder_layers, decoder=False)
        # A post-norm stack ends in a LayerNorm already.
        self.cross_norm = nn.LayerNorm(settings.width) if settings.pre_norm else nn.Identity()
        self.object_decoder = ObjectDecoder(settings)
        self.text_decoder = stack(settings, settings.text_layers, decoder=True)
        self.text_norm = nn.LayerNorm(settings.width)
        self.word_head = WordHead(settings.width, vocabulary, self.text_encoder.token_ids)
        self.position_head = PositionHead(settings)
        self.contrastive_head = ContrastiveHead(settings)
        width = settings.width
        if settings.fine_grid:
            self.token_query, self.token_cover = nn.Linear(width, width), FineCover(width)
        if settings.absence:
            self.presence_head = nn.Sequential(
                nn.Linear(width, width), nn.GELU(), nn.Linear(width, width + 1)
            )

    def forward(self, batch: Batch) -> Output:
        images, tokens = self.image_encoder(batch.images), self.text_encoder(batch)
        cells = images.for_captions(batch.image_of)
        joint = self.encode(cells, tokens, batch.attention_mask)
        if cells.fine:
            joint, token_covers = self.look_closer(joint, cells.fine, batch.ids.shape[1])
        objects, boxes, query_covers = self.object_decoder(joint, cells)

        text = joint.states[:, -batch.ids.shape[1] :]
        seen_objects = Memory(objects[0 if self.settings.text_reads == "first" else -1])
        for layer in self.text_decoder:
            text = layer(text, bias=padding_bias(batch.attention_mask), memory=seen_objects)
        text = self.text_norm(text)

        words = self.word_head(text, batch)  # first: in another order the gradients round otherwise
        on_tokens, on_nothing = self.position_head(objects, text, batch.attention_mask)
        cosines = self.contrastive_head(objects, text)
        output = Output(words, boxes, on_tokens, on_nothing, cosines)
        if cells.fine:
            output = output._replace(covers=Covers(query_covers, token_covers, cells.fine.boxes))
        if self.settings.absence:
            queries = self.presence_head(tokens).float()
            output = output._replace(
                presence=Presence(queries, images.states.float(), images.is_real)
            )
        return output

    def encode(self, cells: ImageTokens, text: Tensor, attention_mask: Tensor) -> Memory:
        """Run the cross-encoder: self-attention over the image's cells followed by the tokens."""
        embed_box = self.object_decoder.embed_box if self.settings.anchored else None
        states, positions, bias = join(cells, text, attention_mask, embed_box)
        for layer in self.cross_encoder:
            states = layer(states, positions, bias)
        return Memory(self.cross_norm(states), positions, bias)

    def look_closer(self, joint: Memory, fine: FineGrid, length: int) -> tuple[Memory, Tensor]:
        """Let each of the `length` tokens find its thing among the single features, and read it."""
        image, text = joint.states[:, :-length], joint.states[:, -length:]
        on_cells = self.token_query(text) @ image.mT / text.shape[-1] ** 0.5
        covers, read = self.token_cover(text, on_cells, fine)
        return joint._replace(states=torch.cat([image, text + read], dim=1)), covers

    def losses(
        self, output: Output, batch: Batch, settings: TrainingSettings, counts: Tensor
    ) -> dict[str, Tensor]:
        return compute_losses(output, batch, self.word_head.row_of, settings, counts)

    def boxes_at(self, output: Output, row: int, positions: Tensor) -> list[Box]:
        return select_boxes(output, row, positions, self.settings.box_rule)

    def scores_at(self, output: Output, row: int, positions: Tensor) -> list[float]:
        chosen = select_queries(output, row, positions, self.settings.box_rule)
        return box_scores(output, row, positions)[chosen].tolist()
