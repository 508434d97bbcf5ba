"""Detect-and-Recognize: the VisualBERT architecture, trained here on a frozen detector's regions.

Shapes: B captions, R regions, T tokens, G gold boxes.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import box_convert, box_iou
from transformers import VisualBertConfig, VisualBertModel

from octobert.baselines.detector import region_channels
from octobert.core.settings import ModelSettings, TrainingSettings
from octobert.data.records import Box
from octobert.inputs.batches import Batch
from octobert.model.additions.box_embedding import BoxEmbedding
from octobert.model.base import Model, as_corners
from octobert.model.heads import Output, WordHead
from octobert.model.text_encoder import TextEncoder


class Recogniser(Model):
    """Our small reimplementation, which predicts a masked word and chooses a detected region.

    Its `Output` has one query for each region, and each token's log-probabilities over the regions.
    It uses OctoBERT's text encoder, so that both models start with the same knowledge of language.
    """

    def __init__(self, settings: ModelSettings, vocabulary: Tensor | None = None) -> None:
        super().__init__(settings)
        width = settings.width
        self.text_encoder = TextEncoder(settings, vocabulary)
        self.project = nn.Sequential(
            nn.Linear(region_channels(settings), width), nn.LayerNorm(width)
        )
        self.embed_box = BoxEmbedding(width)
        config = VisualBertConfig(
            vocab_size=3,
            hidden_size=width,
            visual_embedding_dim=width,
            num_hidden_layers=settings.encoder_layers,
            num_attention_heads=settings.heads,
            intermediate_size=settings.feed_forward,
            hidden_dropout_prob=settings.dropout,
            attention_probs_dropout_prob=settings.dropout,
            max_position_embeddings=settings.positions,
            initializer_range=width**-0.5 / 2,  # BERT's 0.02 suits its width of 768
        )
        self.body = VisualBertModel(config, add_pooling_layer=False)
        self.body.embeddings.word_embeddings.requires_grad_(False)  # never used
        self.word_head = WordHead(width, vocabulary, self.text_encoder.token_ids)
        self.query, self.key = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, batch: Batch) -> Output:
        regions = torch.stack([image.float() for image in batch.images])[batch.image_of]
        boxes, is_real = regions[..., :4], regions[..., 2] > 0
        states = self.body(
            inputs_embeds=self.text_encoder(batch),
            attention_mask=batch.attention_mask,
            visual_embeds=self.project(regions[..., 4:]) + self.embed_box(boxes),
            visual_attention_mask=is_real,
        ).last_hidden_state
        text, region_states = states.split([batch.ids.shape[1], boxes.shape[1]], dim=1)
        scores = (self.key(region_states) @ self.query(text).mT).float() / text.shape[-1] ** 0.5
        choices = scores.masked_fill(~is_real[..., None], -torch.inf).log_softmax(dim=1)[None]
        words = self.word_head(text, batch)
        unused = torch.zeros_like(choices)
        return Output(words, boxes[None], choices, unused[..., 0], unused)

    def losses(
        self, output: Output, batch: Batch, settings: TrainingSettings, counts: Tensor
    ) -> dict[str, Tensor]:
        """Compute MLM, and a loss that makes a phrase's tokens choose the best-fitting regions."""
        gold, found = (box_convert(b, "cxcywh", "xyxy") for b in (batch.boxes, output.boxes[0]))
        best = box_iou(gold, found).nan_to_num().argmax(dim=-1)  # (B, G)
        targets = F.one_hot(best, found.shape[1]).mT.float() @ batch.box_tokens.float()  # (B, R, T)
        target_probs = targets / targets.sum(dim=1, keepdim=True).clamp(min=1)
        cross_entropy = -(
            target_probs * torch.where(targets > 0, output.token_log_probs[0], 0)
        ).sum()
        return super().losses(output, batch, settings, counts) | {
            "position": cross_entropy / counts[1].clamp(min=1)
        }

    def boxes_at(self, output: Output, row: int, positions: Tensor) -> list[Box]:
        """Return the top region of the word's last token (appendix C.4)."""
        top = output.token_log_probs[0, row, :, positions[-1]].argmax()
        return as_corners(output.boxes[0, row, top[None]])
