"""What the trainer and the tests ask of OctoBERT, its ablations and its baselines."""

from typing import Any, Self

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from octobert.data.batches import Batch
from octobert.data.records import Box
from octobert.model.heads import Output, WordHead
from octobert.model.losses import word_loss
from octobert.settings import BoxRule, ModelSettings, TrainingSettings


class Model(nn.Module):
    """A masked language model: `forward` turns a `Batch` into an `Output`."""

    text_encoder: Any  # its `roberta` learns at the text rate
    word_head: WordHead

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.settings = settings

    @property
    def device(self) -> torch.device:
        return self.word_head.vocabulary.device

    def use_box_rule(self, rule: BoxRule) -> Self:
        """The rule that picks a word's boxes from the queries' is no part of the weights."""
        self.settings = self.settings.model_copy(update={"box_rule": rule})
        return self

    def losses(
        self, output: Output, batch: Batch, settings: TrainingSettings, counts: Tensor
    ) -> dict[str, Tensor]:
        """Unweighted losses, named as their weights are. `counts` is the global batch's."""
        return {"mlm": word_loss(output, batch, self.word_head.row_of, counts)}

    def boxes_at(self, output: Output, row: int, positions: Tensor) -> list[Box] | None:
        """The boxes of the word at some token positions. None if the model locates nothing."""
        return None

    def scores_at(self, output: Output, row: int, positions: Tensor) -> list[float]:
        """How sure it is of each of those boxes, from 0 to 1."""
        return [1.0 for _ in self.boxes_at(output, row, positions) or ()]


def as_corners(boxes_cxcywh: Tensor) -> list[Box]:
    return [tuple(box) for box in box_convert(boxes_cxcywh, "cxcywh", "xyxy").clamp(0, 1).tolist()]
