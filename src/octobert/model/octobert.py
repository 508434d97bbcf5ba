"""OctoBERT, as Figure 4 draws it."""

import torch
from torch import Tensor, nn
from torchvision.ops import nms

from octobert.data.batches import Batch
from octobert.data.records import Box
from octobert.model.base import Model, as_corners
from octobert.model.heads import ContrastiveHead, Output, PositionHead, WordHead
from octobert.model.inputs import ImageEncoder, ImageTokens, TextEncoder, join
from octobert.model.layers import Memory, padding_bias, stack
from octobert.model.losses import compute_losses
from octobert.model.objects import ObjectDecoder
from octobert.settings import BoxRule, ModelSettings, TrainingSettings

MAX_NO_OBJECT = 0.3
MIN_ON_MASK = 0.1
MIN_SCORE, MIN_OF_BEST, MAX_OVERLAP = 0.05, 0.8, 0.5  # docs/departures.md says how they were chosen


def box_scores(output: Output, row: int, masked: Tensor) -> Tensor:
    """Score each query: how surely it is an object, times how much it points at a mask.

    A query shares its probability among its phrase's tokens, so the likeliest token counts as 1.
    """
    on_tokens = output.token_log_probs[-1, row]
    pointing = on_tokens[:, masked].amax(dim=-1) - on_tokens.amax(dim=-1)
    return (1 - output.no_object_log_probs[-1, row].exp()) * pointing.exp()


def select_queries(output: Output, row: int, masked: Tensor, rule: BoxRule = "paper") -> Tensor:
    """Choose the queries whose boxes answer for the `masked` token positions.

    The paper (appendix B.1) takes all confident queries that point at one. `suppressed` takes those
    that score nearly as well as the best, less any that overlaps a better one.
    """
    if rule == "paper":
        confident = output.no_object_log_probs[-1, row].exp() < MAX_NO_OBJECT
        pointing = (output.token_log_probs[-1, row][:, masked].exp() > MIN_ON_MASK).any(dim=-1)
        return (confident & pointing).nonzero()[:, 0]
    scores = box_scores(output, row, masked)
    kept = nms(torch.tensor(as_corners(output.boxes[-1, row])).to(scores), scores, MAX_OVERLAP)
    return kept[scores[kept] >= max(MIN_SCORE, MIN_OF_BEST * float(scores.max()))]


def select_boxes(output: Output, row: int, masked: Tensor, rule: BoxRule = "paper") -> list[Box]:
    return as_corners(output.boxes[-1, row, select_queries(output, row, masked, rule)])


class OctoBERT(Model):
    """`vocabulary` lists the token ids that the word head can predict; by default, all."""

    def __init__(self, settings: ModelSettings, vocabulary: Tensor | None = None) -> None:
        super().__init__(settings)
        self.image_encoder = ImageEncoder(settings)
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

    def forward(self, batch: Batch) -> Output:
        cells = self.image_encoder(batch.images).for_captions(batch.image_of)
        tokens = self.text_encoder(batch)
        joint = self.encode(cells, tokens, batch.attention_mask)
        objects, boxes = self.object_decoder(joint, cells.boxes)

        text = joint.states[:, -batch.ids.shape[1] :]
        seen_objects = Memory(objects[0 if self.settings.text_reads == "first" else -1])
        for layer in self.text_decoder:
            text = layer(text, bias=padding_bias(batch.attention_mask), memory=seen_objects)
        text = self.text_norm(text)

        words = self.word_head(text, batch)
        on_tokens, on_nothing = self.position_head(objects, text, batch.attention_mask)
        return Output(words, boxes, on_tokens, on_nothing, self.contrastive_head(objects, text))

    def encode(self, cells: ImageTokens, text: Tensor, attention_mask: Tensor) -> Memory:
        """Run the cross-encoder: self-attention over the image's cells followed by the tokens."""
        embed_box = self.object_decoder.embed_box if self.settings.anchored else None
        states, positions, bias = join(cells, text, attention_mask, embed_box)
        for layer in self.cross_encoder:
            states = layer(states, positions, bias)
        return Memory(self.cross_norm(states), positions, bias)

    def losses(
        self, output: Output, batch: Batch, settings: TrainingSettings, counts: Tensor
    ) -> dict[str, Tensor]:
        return compute_losses(output, batch, self.word_head.row_of, settings, counts)

    def boxes_at(self, output: Output, row: int, positions: Tensor) -> list[Box]:
        return select_boxes(output, row, positions, self.settings.box_rule)

    def scores_at(self, output: Output, row: int, positions: Tensor) -> list[float]:
        chosen = select_queries(output, row, positions, self.settings.box_rule)
        return box_scores(output, row, positions)[chosen].tolist()
