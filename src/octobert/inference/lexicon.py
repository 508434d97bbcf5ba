"""One probability distribution over whole words. docs/words.md defines it.

A masked language model predicts tokens, so a word of k tokens can only be read from k masks. A
spelling's weight is the product of its tokens' probabilities at those masks. A word's probability
is the sum of its spellings' weights, divided by that sum over all the words that the model knows.

Shapes: W words, S spellings of one length, K masks, V vocabulary.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from octobert.data.spelling import CLITIC, word_key
from octobert.inference.answers import WordScore
from octobert.inputs.tokens import Tokeniser
from octobert.model.base import Model

MAX_MASKS = 4  # each length costs a forward pass, and longer words are rare
NEVER_SEEN = "was never trained on, and has not been taught"

Spelling = tuple[int, ...]  # the output row of each of its tokens


class Lexicon:
    """The whole words that a model knows, each with the tokens of its spellings."""

    def __init__(self, model: Model) -> None:
        self.training_words, self.tokeniser = model.words, Tokeniser(model.settings)
        self.names: dict[str, str] = {}  # each word's usual spelling, by its `word_key`
        self.spellings: dict[str, set[Spelling]] = defaultdict(set)
        for word, row in model.word_head.word_rows.items():
            self._add(word, (row,))
        self._add_training_words(model)
        self.keys = sorted(self.names)
        self.index = {key: place for place, key in enumerate(self.keys)}
        by_length = defaultdict(list)
        for place, key in enumerate(self.keys):
            for rows in sorted(self.spellings[key]):
                by_length[len(rows)].append((place, *rows))
        # For each length, (S, 1 + K): a spelling's word, and then its output rows.
        self.tables = {length: torch.tensor(table) for length, table in by_length.items()}

    def _add(self, word: str, rows: Spelling) -> None:
        if key := word_key(word):
            self.names.setdefault(key, word)
            self.spellings[key].add(rows)

    def _add_training_words(self, model: Model) -> None:
        row_of, tokenizer = model.word_head.row_of.tolist(), self.tokeniser.tokenizer
        words = [
            word
            for word in self.training_words or _words_among_tokens(model, self.tokeniser)
            if any(map(str.isalnum, word)) and not re.fullmatch(CLITIC, word)
        ]
        words.sort(key=lambda word: (not word.islower(), len(word), word))  # "man" names "Man"
        # A word has other tokens where no space precedes it: first in a caption, or after a hyphen.
        for space in (" ", ""):
            ids = tokenizer([space + word for word in words], add_special_tokens=False).input_ids
            for word, tokens in zip(words, ids, strict=True):
                rows = tuple(row_of[token] for token in tokens)
                if min(rows) >= 0 and (self.training_words or len(rows) == 1):
                    self._add(word, rows)

    def lengths(self, tokens: int | None) -> list[int]:
        """List the numbers of masks that the distribution needs. The first gives the boxes."""
        if tokens:
            return [tokens]
        return [1, *(length for length in range(2, MAX_MASKS + 1) if length in self.tables)]

    def probabilities(self, log_probs: Collection[Tensor]) -> Tensor:
        """Turn the (K, V) token log-probabilities for each length into (W,) word probabilities."""
        weights = torch.zeros(len(self.keys), dtype=torch.float64)
        for at_masks in log_probs:
            if (table := self.tables.get(len(at_masks))) is not None:
                words, rows = table[:, 0], table[:, 1:]
                of_tokens = at_masks.double()[torch.arange(len(at_masks)), rows]  # (S, K)
                weights.index_add_(0, words, of_tokens.sum(dim=1).exp())
        return weights / weights.sum() if weights.any() else weights

    def most_probable(self, probabilities: Tensor, count: int) -> list[tuple[str, float]]:
        values, places = probabilities.topk(min(count, len(probabilities)))
        pairs = zip(places.tolist(), values.tolist(), strict=True)
        return [(self.names[self.keys[place]], prob) for place, prob in pairs if prob > 0]

    def score(self, typed: str, probabilities: Tensor, tokens: int | None) -> WordScore:
        """Look up one word. Ties count against its rank, as they do in the benchmark."""
        key = word_key(typed)
        if key not in self.index:
            length = len(self.tokeniser.word_ids(key))
            return WordScore(typed.strip(), length, note=self._why_unknown(key, length))
        name, lengths = self.names[key], {len(rows) for rows in self.spellings[key]}
        prob = float(probabilities[self.index[key]])
        if prob > 0:
            rank = int((probabilities >= prob).sum())
            return WordScore(name, tokens or min(lengths), rank, prob, math.log(prob))
        allowed = f"`tokens` is {tokens}" if tokens else f"the limit is {MAX_MASKS}. Use `learn`"
        return WordScore(name, min(lengths), note=f"has {min(lengths)} tokens, and {allowed}")

    def _why_unknown(self, key: str, length: int) -> str:
        if not key:
            return "is punctuation, not a word"
        if " " in key:
            return "is several words. Write all but one in the caption, or teach it with `learn`"
        if not self.training_words and length > 1:
            return "has several tokens, and this model stores no list of its words. Use `learn`"
        return NEVER_SEEN


def _words_among_tokens(model: Model, tokeniser: Tokeniser) -> list[str]:
    """Guess the words of a model that stores no word list: its trained tokens that start a word."""
    head = model.word_head
    replay = getattr(head, "experience", None)
    ids = head.vocabulary if replay is None else head.vocabulary[replay.counts > 0]
    texts = tokeniser.tokenizer.batch_decode(ids[:, None].tolist())
    return [text[1:] for text in texts if text.startswith(" ") and text[1:].isalnum()]


_LEXICONS: WeakKeyDictionary[torch.nn.Module, Lexicon] = WeakKeyDictionary()


def lexicon_of(model: Model) -> Lexicon:
    """Return a model's lexicon, which is built once. `learn` makes a new head, and so a new one."""
    lexicon = _LEXICONS.get(model.word_head)
    if lexicon is None or lexicon.training_words is not model.words:
        lexicon = _LEXICONS[model.word_head] = Lexicon(model)
    return lexicon
