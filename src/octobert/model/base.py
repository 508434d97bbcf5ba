"""The interface that OctoBERT, its ablations and its baselines offer to training and evaluation."""

import copy
from typing import Any, Self

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from octobert.core.settings import BoxRule, ModelSettings, TrainingSettings
from octobert.data.records import Box
from octobert.inputs.batches import Batch
from octobert.model.heads import Output, WordHead
from octobert.model.losses import word_loss


class Model(nn.Module):
    """A masked language model: `forward` turns a `Batch` into an `Output`."""

    text_encoder: Any  # its `roberta` has a learning rate of its own
    word_head: WordHead

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.settings = settings
        self.words: frozenset[str] | None = None  # the words seen in training, if known

    def __repr__(self) -> str:
        """Describe the model in one line, so that a notebook does not list every layer."""
        taught = list(self.word_head.word_rows)
        return f"{type(self).__name__}(width={self.settings.width}, taught_words={taught})"

    @property
    def device(self) -> torch.device:
        return self.word_head.vocabulary.device

    def clone(self, share_trained: bool = False) -> Self:
        """Copy the model. Frozen weights share their memory, and with `share_trained` all do.

        The parameters are new objects, so moving the copy to a GPU leaves this model where it is.
        """
        shared = [p for p in self.parameters() if share_trained or not p.requires_grad]
        ready_copies = {id(p): nn.Parameter(p.data, p.requires_grad) for p in shared}
        return copy.deepcopy(self, memo=ready_copies)

    def use_box_rule(self, rule: BoxRule) -> Self:
        """Change the rule that chooses a word's boxes. This needs no retraining."""
        self.settings = self.settings.model_copy(update={"box_rule": rule})
        return self

    def losses(
        self, output: Output, batch: Batch, settings: TrainingSettings, counts: Tensor
    ) -> dict[str, Tensor]:
        """Return the unweighted losses by name. `OctoBERT.losses` describes the arguments."""
        return {"mlm": word_loss(output, batch, self.word_head.row_of, counts)}

    def boxes_at(self, output: Output, row: int, positions: Tensor) -> list[Box] | None:
        """Return the boxes of the word at some positions, or None if the model has no boxes."""
        return None

    def scores_at(self, output: Output, row: int, positions: Tensor) -> list[float]:
        """Return the model's confidence in each of those boxes, from 0 to 1."""
        return [1.0 for _ in self.boxes_at(output, row, positions) or ()]


def as_corners(boxes_cxcywh: Tensor) -> list[Box]:
    """Convert boxes from centre and size to corners, and clip them to the image."""
    corners = box_convert(boxes_cxcywh, "cxcywh", "xyxy").clamp(0, 1)
    return [tuple(box) for box in corners.tolist()]
