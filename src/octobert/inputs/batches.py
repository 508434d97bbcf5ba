"""Collate masked captions into padded batches."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import box_convert

from octobert.inputs.tokens import Masked

TOKEN_STEP = 16


class Batch(NamedTuple):
    """Shapes: B captions, T tokens, G gold boxes, M masked tokens in the whole batch."""

    images: list[Tensor]  # each (height, width, 3) bytes, or (rows, columns, channels) features
    image_of: Tensor  # (B,) each caption's index in `images`
    ids: Tensor  # (B, T) the input, masks included
    attention_mask: Tensor  # (B, T) False at padding
    masked_positions: Tensor  # (M,) indices into the flattened (B × T) input
    labels: Tensor  # (M,) the original token ids there
    boxes: Tensor  # (B, G, 4) centre x, centre y, width, height, as fractions
    box_tokens: Tensor  # (B, G, T) which tokens each box grounds
    box_counts: list[int]  # (B,) stays on the host, for the matcher
    text_states: Tensor | None = None  # (B, T, width) a frozen RoBERTa's cached output
    # Only for training our presence head: N phrases, and whether each image shows them.
    phrases: "Batch | None" = None
    phrase_answers: Tensor | None = None  # (N, images)

    def to(self, device: torch.device) -> "Batch":
        moved: dict[str, Any] = {
            name: value.to(device, non_blocking=True)
            for name, value in self._asdict().items()
            if isinstance(value, Tensor)
        }
        images = [image.to(device, non_blocking=True) for image in self.images]
        phrases = None if self.phrases is None else self.phrases.to(device)
        return self._replace(images=images, phrases=phrases, **moved)

    def padded(self, limit: int) -> "Batch":
        """Pad T to a multiple of 16, up to `limit`, so that a GPU sees only a few lengths."""
        length = self.ids.shape[1]
        more = min(-length % TOKEN_STEP, limit - length)
        states = None if self.text_states is None else F.pad(self.text_states, (0, 0, 0, more))
        return self._replace(
            ids=F.pad(self.ids, (0, more)),  # any id will do, as it is masked
            attention_mask=F.pad(self.attention_mask, (0, more)),
            masked_positions=self.masked_positions + self.masked_positions // length * more,
            box_tokens=F.pad(self.box_tokens, (0, more)),
            text_states=states,
        )


def collate(
    items: Sequence[Masked], images: list[Tensor], image_of: Sequence[int], pad_id: int
) -> Batch:
    """Pad masked captions and their boxes into a batch. `image_of` indexes `images`."""
    counts = [len(item.example.boxes) for item in items]
    shape = len(items), max(len(item.ids) for item in items)
    ids, labels = np.full(shape, pad_id), np.full(shape, pad_id)
    attention_mask, masked = np.zeros(shape, bool), np.zeros(shape, bool)
    boxes = np.zeros((len(items), max(counts), 4), np.float32)
    box_tokens = np.zeros((len(items), max(counts), shape[1]), bool)
    for row, (item, count) in enumerate(zip(items, counts, strict=True)):
        length = len(item.ids)
        ids[row, :length] = item.ids
        labels[row, :length] = item.example.ids
        attention_mask[row, :length] = True
        masked[row, :length] = item.is_masked
        boxes[row, :count] = item.example.boxes
        box_tokens[row, :count, :length] = item.example.box_tokens
    return Batch(
        images=images,
        image_of=torch.tensor(image_of),
        ids=torch.from_numpy(ids),
        attention_mask=torch.from_numpy(attention_mask),
        masked_positions=torch.from_numpy(np.flatnonzero(masked)),
        labels=torch.from_numpy(labels[masked]),
        boxes=box_convert(torch.from_numpy(boxes), "xyxy", "cxcywh"),
        box_tokens=torch.from_numpy(box_tokens),
        box_counts=counts,
    )
