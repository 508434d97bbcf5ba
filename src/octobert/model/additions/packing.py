"""Lay all the captions of an image end to end, so that they can share its patches without copies.

Shapes: I images, B captions, T tokens or queries of one caption, S those of one image.
"""

import torch
from torch import Tensor


class Packing:
    """Converts between (B, T, …) tensors, padded at the end, and (I, S, …) tensors.

    Attributes:
        bias: The (I, 1, S, S) bias of a self-attention that stays within each caption.
    """

    def __init__(self, is_real: Tensor, image_of: Tensor, images: int) -> None:
        lengths, device = is_real.sum(dim=1), is_real.device
        earlier_of_same_image = (image_of[:, None] == image_of).tril(diagonal=-1)
        starts = (earlier_of_same_image * lengths).sum(dim=1)
        size = int((starts + lengths).max())
        places = (image_of * size + starts)[:, None] + torch.arange(is_real.shape[1], device=device)

        # Padding is sent to one spare place, which is then dropped. An empty place holds −1.
        sources = torch.full((images * size + 1,), -1, device=device)
        numbers = torch.arange(is_real.numel(), device=device)
        sources = sources.scatter(0, places.where(is_real, images * size).flatten(), numbers)
        sources = sources[:-1].view(images, size)
        caption_of = sources // is_real.shape[1]
        self.bias = torch.where(caption_of[:, :, None] == caption_of[:, None], 0.0, -torch.inf)
        self.bias = self.bias[:, None]
        self._sources, self._places = sources.clamp(min=0), places.where(is_real, 0)

    def pack(self, by_caption: Tensor) -> Tensor:
        return _gather(by_caption, self._sources)

    def unpack(self, by_image: Tensor) -> Tensor:
        """Undo `pack`. What stands at the padding is arbitrary."""
        return _gather(by_image, self._places)


def _gather(tensor: Tensor, indices: Tensor) -> Tensor:
    return tensor.flatten(0, 1).index_select(0, indices.flatten()).unflatten(0, indices.shape)
