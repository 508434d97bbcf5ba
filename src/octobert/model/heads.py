"""The heads that predict words and word-object alignments, and the model's output.

Shapes: L layers, B captions, Q queries, T tokens, M masked tokens, V vocabulary, D width.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from octobert.core.settings import ModelSettings
from octobert.inputs.batches import Batch
from octobert.inputs.tokens import Tokeniser
from octobert.model.additions.fine_grid import AttentionMaps
from octobert.model.additions.presence import Presence
from octobert.model.additions.proposals import ScoredProposals
from octobert.model.layers import full_precision


class WordHead(nn.Module):
    """The language-modelling head. It has RoBERTa's form, but starts random and is not tied."""

    vocabulary: Tensor  # (V,) the token id of each output
    row_of: Tensor  # the output index of each token id; −1 outside the vocabulary

    def __init__(self, width: int, vocabulary: Tensor | None, token_ids: int) -> None:
        super().__init__()
        if vocabulary is None:
            vocabulary = torch.arange(token_ids)
        self.hidden = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width))
        self.output = nn.Linear(width, len(vocabulary))
        row_of = torch.full((token_ids,), -1)
        row_of[vocabulary] = torch.arange(len(vocabulary))
        self.register_buffer("vocabulary", vocabulary)
        self.register_buffer("row_of", row_of, persistent=False)
        self.word_rows: dict[str, int] = {}  # the output index of each word that `learn` taught

    def forward(self, text: Tensor, batch: Batch) -> Tensor:
        """Turn (B, T, D) states into (M, V) logits at the masked positions."""
        return self.logits(text.flatten(0, 1)[batch.masked_positions])

    def logits(self, states: Tensor) -> Tensor:
        return self.output(self.hidden(states)).float()

    def decode(self, rows: Tensor, tokeniser: Tokeniser) -> str:
        """Turn the output indices predicted at consecutive masks into text."""
        words = {row: f" {word}" for word, row in self.word_rows.items()}
        return "".join(
            words.get(row) or tokeniser.tokenizer.decode([int(self.vocabulary[row])])
            for row in rows.tolist()
        ).strip()


class PositionHead(nn.Module):
    """Each object's distribution over the caption's token positions and "no object".

    The paper's head is linear, with one output for each position. Our `pointer` head scores a token
    by its dot product with the object, so the model does not have to learn to count positions.
    """

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.is_pointer = settings.head == "pointer"
        outputs = settings.width + 1 if self.is_pointer else settings.positions
        self.output = nn.Linear(settings.width, outputs)

    def forward(
        self, objects: Tensor, text: Tensor, attention_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the (L, B, Q, T) log-probabilities of tokens, and (L, B, Q) of "no object"."""
        logits = self.output(objects)
        if self.is_pointer:
            scores = logits[..., :-1] @ text.mT / text.shape[-1] ** 0.5
            scores = scores.masked_fill(~attention_mask[:, None], -torch.inf)
            logits = torch.cat([scores, logits[..., -1:]], dim=-1)
        log_probs = logits.float().log_softmax(dim=-1)
        return log_probs[..., : text.shape[1]], log_probs[..., -1]


class ContrastiveHead(nn.Module):
    """Projects objects and tokens into the space where the contrastive loss compares them."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.objects = nn.Linear(settings.width, settings.contrastive_width)
        self.text = nn.Linear(settings.width, settings.contrastive_width)

    def forward(self, objects: Tensor, text: Tensor) -> Tensor:
        """Return the (L, B, Q, T) cosines between objects and tokens."""
        with full_precision(objects):
            objects = F.normalize(self.objects(objects.float()), dim=-1)
            return objects @ F.normalize(self.text(text.float()), dim=-1).mT


class Output(NamedTuple):
    """What a model predicts, in float32. Training uses all L layers, and inference the last."""

    word_logits: Tensor  # (M, V)
    boxes: Tensor  # (L, B, Q, 4) centre x, centre y, width, height, as fractions
    token_log_probs: Tensor  # (L, B, Q, T)
    no_object_log_probs: Tensor  # (L, B, Q)
    cosines: Tensor  # (L, B, Q, T)
    covers: AttentionMaps | None = None  # only with our fine grid
    presence: Presence | None = None  # only with our presence head
    proposals: ScoredProposals | None = None  # only with our box proposals

    @classmethod
    def words_only(cls, word_logits: Tensor, ids: Tensor) -> "Output":
        """Build the output of a model that has no object queries, for (B, T) `ids`."""
        per_token = word_logits.new_zeros(1, len(ids), 0, ids.shape[1])
        boxes = word_logits.new_zeros(1, len(ids), 0, 4)
        return cls(word_logits, boxes, per_token, per_token[..., 0], per_token)
