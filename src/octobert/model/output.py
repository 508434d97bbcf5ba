"""What a forward pass returns.

Shapes: L object-decoder layers, B captions, Q queries, T tokens, M hidden tokens, V vocabulary.
"""

from typing import NamedTuple

from torch import Tensor


class Output(NamedTuple):
    """Always float32. Predictions use the last of the L layers; training uses them all."""

    word_logits: Tensor  # (M, V)
    boxes: Tensor  # (L, B, Q, 4) centre x, centre y, width, height, as fractions
    token_log_probs: Tensor  # (L, B, Q, T)
    no_object_log_probs: Tensor  # (L, B, Q)
    cosines: Tensor  # (L, B, Q, T)


def words_only(word_logits: Tensor, ids: Tensor) -> Output:
    """The output of a model that has no queries, for (B, T) `ids`."""
    captions, tokens = ids.shape
    per_token = word_logits.new_zeros(1, captions, 0, tokens)
    boxes = word_logits.new_zeros(1, captions, 0, 4)
    return Output(word_logits, boxes, per_token, per_token[..., 0], per_token)
