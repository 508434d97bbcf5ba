"""Read a taught word in a caption as one token, whose input embedding `learn` has stored.

The token's id is negative, so that it cannot clash with the tokenizer's: meaning n has id -1 - n.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from octobert.data.spelling import find_uses
from octobert.inputs.tokens import Masked, Tokeniser
from octobert.model.additions.taught_words import Meaning


def with_taught_tokens(
    item: Masked, text: str, meanings: Sequence[Meaning], tokeniser: Tokeniser
) -> Masked:
    """Replace the tokens of each visible taught word in `item`, whose caption is `text`."""
    uses = [(n, *use) for n, own in enumerate(meanings) for use in find_uses(own.word, text)]
    if not uses:
        return item
    offsets = np.array(tokeniser.tokenizer(text, return_offsets_mapping=True).offset_mapping)
    ids, is_marked = item.ids.copy(), item.is_masked.copy()
    is_kept, is_free = np.ones(len(ids), bool), ids != tokeniser.mask_id
    # The longest use comes first, so that "Mister Blicket" is not read as "blicket".
    for number, start, end in sorted(uses, key=lambda use: use[1] - use[2]):
        tokens = np.flatnonzero((offsets[:, 0] < end) & (offsets[:, 1] > start))
        if is_free[tokens].all():
            ids[tokens[0]], is_marked[tokens[0]] = -1 - number, is_marked[tokens].any()
            is_kept[tokens[1:]] = is_free[tokens] = False
    example = item.example
    example = replace(example, ids=example.ids[is_kept], box_tokens=example.box_tokens[:, is_kept])
    return Masked(example, ids[is_kept], is_marked[is_kept])


def meanings_among(ids: Sequence[int], meanings: Sequence[Meaning]) -> list[Meaning]:
    return [meanings[-1 - token] for token in ids if token < 0]
