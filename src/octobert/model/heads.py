"""The heads that read words and word-object alignments off the decoders, and their output.

Shapes: L layers, I images, B captions, G phrases, C cells, F features, Q queries, T tokens,
M masked tokens, V vocabulary, D width.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from octobert.core.settings import ModelSettings
from octobert.inputs.batches import Batch
from octobert.inputs.tokens import Tokeniser
from octobert.model.layers import full_precision


class WordHead(nn.Module):
    """RoBERTa's MLM head in form, but random at the start and not tied to its embeddings."""

    vocabulary: Tensor  # (V,) the token id of each output row
    row_of: Tensor  # the output row of each token id; −1 outside the vocabulary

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
        self.word_rows: dict[str, int] = {}  # whole words with a row, whatever their tokens

    def forward(self, text: Tensor, batch: Batch) -> Tensor:
        """Turn (B, T, D) states into (M, V) logits at the masked positions."""
        return self.logits(text.flatten(0, 1)[batch.masked_positions])

    def logits(self, states: Tensor) -> Tensor:
        return self.output(self.hidden(states)).float()

    def decode(self, rows: Tensor, tokeniser: Tokeniser) -> str:
        """Return the text of some consecutive masks' output rows."""
        words = {row: f" {word}" for word, row in self.word_rows.items()}
        return "".join(
            words.get(row) or tokeniser.tokenizer.decode([int(self.vocabulary[row])])
            for row in rows.tolist()
        ).strip()


class PositionHead(nn.Module):
    """Each object's distribution over the caption's token positions and "no object".

    The paper's is linear, with one output per position. A pointer scores a token by its dot product
    with the object, which spares the model from learning to count positions.
    """

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.by_content = settings.head == "pointer"
        outputs = settings.width + 1 if self.by_content else settings.positions
        self.output = nn.Linear(settings.width, outputs)

    def forward(
        self, objects: Tensor, text: Tensor, attention_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of the (L, B, Q, T) tokens, and of (L, B, Q) no object."""
        logits = self.output(objects)
        if self.by_content:
            scores = logits[..., :-1] @ text.mT / text.shape[-1] ** 0.5
            scores = scores.masked_fill(~attention_mask[:, None], -torch.inf)
            logits = torch.cat([scores, logits[..., -1:]], dim=-1)
        log_probs = logits.float().log_softmax(dim=-1)
        return log_probs[..., : text.shape[1]], log_probs[..., -1]


class ContrastiveHead(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.objects = nn.Linear(settings.width, settings.contrastive_width)
        self.text = nn.Linear(settings.width, settings.contrastive_width)

    def forward(self, objects: Tensor, text: Tensor) -> Tensor:
        """Return the (L, B, Q, T) cosines between objects and tokens."""
        with full_precision(objects):
            objects = F.normalize(self.objects(objects.float()), dim=-1)
            return objects @ F.normalize(self.text(text.float()), dim=-1).mT


class Covers(NamedTuple):
    """Log-probabilities over a fine grid."""

    of_queries: Tensor  # (L, B, Q, F)
    of_tokens: Tensor  # (B, T, F)
    boxes: Tensor  # (B, F, 4) the features'


class Presence(NamedTuple):
    """Tokens and cells before they have met, so that any phrase can be sought in any image."""

    queries: Tensor  # (B, T, D + 1) the last number is a bias
    cells: Tensor  # (I, C, D)
    is_real: Tensor  # (I, C)

    def logits(self, phrases: Tensor) -> Tensor:
        """Seek (B, G, T) phrases in every image, as (B, G, I). One cell that fits is enough."""
        query = F.normalize(phrases.to(self.queries), p=1, dim=-1) @ self.queries
        fits = (
            torch.einsum("bgd,icd->bgic", query[..., :-1], self.cells) / self.cells.shape[-1] ** 0.5
        )
        best = fits.masked_fill(~self.is_real, -torch.inf).logsumexp(dim=-1)
        return best - self.is_real.sum(dim=-1).log() + query[..., -1:]


class Output(NamedTuple):
    """Always float32. Predictions use the last of the L layers; training uses them all."""

    word_logits: Tensor  # (M, V)
    boxes: Tensor  # (L, B, Q, 4) centre x, centre y, width, height, as fractions
    token_log_probs: Tensor  # (L, B, Q, T)
    no_object_log_probs: Tensor  # (L, B, Q)
    cosines: Tensor  # (L, B, Q, T)
    covers: Covers | None = None  # with a fine grid
    presence: Presence | None = None  # if the model is trained for absence

    @classmethod
    def words_only(cls, word_logits: Tensor, ids: Tensor) -> "Output":
        """Build the output of a model that has no queries, for (B, T) `ids`."""
        per_token = word_logits.new_zeros(1, len(ids), 0, ids.shape[1])
        boxes = word_logits.new_zeros(1, len(ids), 0, 4)
        return cls(word_logits, boxes, per_token, per_token[..., 0], per_token)
