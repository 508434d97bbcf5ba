"""What a word head keeps in order to learn more words, and the words that it has learned.

Shapes: N remembered gaps, S shots, W taught words, V vocabulary. A gap's state has D numbers: the
word head's own, and then the reader's.
"""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from octobert.model.prior import LanguagePrior


class Experience(nn.Module):
    """The states at gaps of the pre-training captions. It holds no caption and no picture."""

    states: Tensor  # (N, D) float16
    counts: Tensor  # (V,) how often pre-training met each row's token

    def __init__(self, reader: LanguagePrior, states: Tensor, counts: Tensor) -> None:
        super().__init__()
        self.reader = reader
        self.register_buffer("states", states)
        self.register_buffer("counts", counts)


class Taught(nn.Module):
    """Output rows for whole words. They lie over the pre-trained rows, which never change."""

    rows: Tensor  # (W,) each word's place: its own token's row, or a new one past the vocabulary
    weight: Tensor  # (W, D)
    bias: Tensor  # (W,)
    states: Tensor  # (S, D) the shots, which every later lesson fits again
    owners: Tensor  # (S,) each shot's word

    def __init__(
        self,
        words: Sequence[str],
        rows: Tensor,
        weight: Tensor,
        bias: Tensor,
        states: Tensor,
        owners: Tensor,
    ) -> None:
        super().__init__()
        self.words, self.width = list(words), int(rows.max()) + 1
        self.reads = bool(weight[:, -1].any())  # if not, the reader need not run
        own = {"rows": rows, "weight": weight, "bias": bias, "states": states, "owners": owners}
        for name, tensor in own.items():
            self.register_buffer(name, tensor)

    def forward(self, states: Tensor, logits: Tensor) -> Tensor:
        wider = F.pad(logits, (0, max(self.width - logits.shape[1], 0)))
        own = F.linear(states, self.weight[:, : states.shape[1]], self.bias)
        return wider.index_copy(1, self.rows, own.float())
