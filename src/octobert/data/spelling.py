"""Captions as people type them, in the spelling of Flickr30K's, on which the models train."""

import re
from bisect import bisect_left, bisect_right
from typing import NamedTuple
from unicodedata import normalize

from octobert.data.records import GAP
from octobert.errors import InputError

MAX_CHARACTERS = 2000
STRAIGHT = str.maketrans("‘’“”\u200b\ufeff", "''\"\"  ")  # one for one, so that places stay
MASK = r"<\s?mask\s?>|\[\s?mask\s?\]"
CLITIC = r"(?:n't|'(?:s|re|m|ll|ve|d))(?![\w\u0300-\u036f])"
LETTER = rf"(?:{MASK}|(?!{CLITIC})[^\s.,;:!?\"'()\[\]<>])"
# A word keeps the marks inside it (o'clock, 2.5, 1,000, 5:30, U.S), and gives up those around it.
WORD = rf"{LETTER}+(?:(?:(?!{CLITIC})'|(?<=\d)[.,:](?=\d)|(?<!\w\w)\.(?=\w\.)){LETTER}+)*"
# An abbreviation keeps its last dot, unless that ends the caption.
SHORT = r"(?:(?:mrs?|ms|dr|st|jr)\.|(?:[a-z]\.){2,}+)(?!\.\.|\s*$)"
TOKEN = re.compile(rf"{CLITIC}|{SHORT}|{WORD}|\.\.\.|\S", re.IGNORECASE)


class NormalisedCaption(NamedTuple):
    text: str
    typed: list[tuple[int, int]]  # each token's characters in the caption as it was typed
    spelt: list[tuple[int, int]]  # and in `text`

    def span(self, start: int, end: int) -> tuple[int, int] | None:
        """The whole tokens that some typed characters touch. None if they are only spaces."""
        first = bisect_right(self.typed, start, key=lambda token: token[1])
        last = bisect_left(self.typed, end, key=lambda token: token[0]) - 1
        return (
            (self.spelt[first][0], self.spelt[last][1]) if first <= last and start < end else None
        )

    def typed_span(self, start: int, end: int) -> tuple[int, int]:
        """The typed characters of whole tokens of `text`."""
        tokens = [t for t, s in zip(self.typed, self.spelt, strict=True) if start <= s[0] < end]
        return tokens[0][0], tokens[-1][1]


def check_length(caption: str) -> None:
    if len(caption) > MAX_CHARACTERS:
        raise InputError(
            f"the caption has {len(caption):,} characters, and the limit is {MAX_CHARACTERS:,}"
        )


def normalise_caption(caption: str) -> NormalisedCaption:
    """One space between all words and marks, straight quotes, composed accents, and `<mask>`."""
    check_length(caption)
    if re.search("[\ud800-\udfff]", caption):
        raise InputError("the caption is not valid Unicode text")
    matches = list(TOKEN.finditer(caption.translate(STRAIGHT)))
    tokens = [normalize("NFC", re.sub(MASK, GAP, own[0], flags=re.IGNORECASE)) for own in matches]
    spelt, start = [], 0
    for token in tokens:
        spelt.append((start, start + len(token)))
        start += len(token) + 1
    return NormalisedCaption(" ".join(tokens), [own.span() for own in matches], spelt)


def find_uses(phrase: str, text: str) -> list[tuple[int, int]]:
    """Where a respelt text has a phrase as whole words, in any letter case."""
    own = re.escape(normalise_caption(phrase).text)
    return [use.span() for use in re.finditer(rf"(?i)(?<!\w){own}(?!\w)", text) if use[0]]
