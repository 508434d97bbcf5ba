"""Normalise typed captions to Flickr30K's spelling, and find phrases and spans in them."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple
from unicodedata import category, normalize

from octobert.core.errors import InputError
from octobert.data.records import GAP, Span

MAX_CHARACTERS = 2000
STRAIGHT = str.maketrans("‘’“”\u200b\ufeff\0", "''\"\"   ")  # keeps every offset
# Formatting that experiment builders leave in a caption. It counts as spaces.
TAGS = "b|i|u|em|strong|p|span|div"
FORMATTING = re.compile(
    rf"""\\+[nrt] | <(?:br|BR)\s?/?>                # a typed line break or tab
    | <({TAGS})(?:\s[^<>]*)?>(?=.*</\1>) | </(?:{TAGS})>   # a pair of HTML tags
    | &(?:nbsp|ensp|emsp|\#160);                   # HTML's spaces
    | \*\* | \x1b\[[\d;]*m                         # Markdown's bold, and a terminal's colours
    """,
    re.VERBOSE | re.DOTALL,
)
MASK = r"<\s?mask\s?>|\[\s?mask\s?\]"
CLITIC = r"(?:n't|'(?:s|re|m|ll|ve|d))(?![\w\u0300-\u036f])"
LETTER = rf"(?:{MASK}|(?!{CLITIC})[^\s.,;:!?\"'()\[\]<>])"
# A word keeps the marks inside it (o'clock, 2.5, 1,000, 5:30, U.S), and gives up those around it.
WORD = rf"{LETTER}+(?:(?:(?!{CLITIC})'|(?<=\d)[.,:](?=\d)|(?<!\w\w)\.(?=\w\.)){LETTER}+)*"
# An abbreviation keeps its last dot, unless that ends the caption.
SHORT = r"(?:(?:mrs?|ms|dr|st|jr)\.|(?:[a-z]\.){2,}+)(?!\.\.|\s*$)"
TOKEN = re.compile(rf"{CLITIC}|{SHORT}|{WORD}|\.\.\.|\S", re.IGNORECASE)
# What tools count in a span, as a codec and its bytes per unit: characters, UTF-16 units or bytes.
SPAN_UNITS = {"utf-32-le": 4, "utf-16-le": 2, "utf-8": 1}
DETERMINERS = """a an the some one two three four five six several many another each this that these
    those my your his her its our their"""


class NormalisedCaption(NamedTuple):
    text: str
    typed: list[Span]  # each token's characters in the caption as it was typed
    spelt: list[Span]  # and in `text`

    def span(self, start: int, end: int) -> Span | None:
        """Map typed characters to the whole tokens that they touch, or None if only spaces."""
        first = bisect_right(self.typed, start, key=lambda token: token[1])
        last = bisect_left(self.typed, end, key=lambda token: token[0]) - 1
        if first > last or start >= end:
            return None
        return self.spelt[first][0], self.spelt[last][1]

    def typed_uses(self, phrase: str) -> list[Span]:
        """Return the typed characters of each use of a phrase as whole tokens."""
        starts = {new[0]: old[0] for old, new in zip(self.typed, self.spelt, strict=True)}
        ends = {new[1]: old[1] for old, new in zip(self.typed, self.spelt, strict=True)}
        uses = find_uses(phrase, self.text)
        return [(starts[a], ends[b]) for a, b in uses if a in starts and b in ends]


def check_length(caption: str) -> None:
    if len(caption) > MAX_CHARACTERS:
        raise InputError(
            f"the caption has {len(caption):,} characters, and the limit is {MAX_CHARACTERS:,}"
        )


def normalise_caption(caption: str) -> NormalisedCaption:
    """Put one space between all tokens, straighten quotes, compose accents and unify `<mask>`."""
    check_length(caption)
    if re.search("[\ud800-\udfff]", caption):
        raise InputError("the caption is not valid Unicode text")
    plain = FORMATTING.sub(lambda found: " " * len(found[0]), caption.translate(STRAIGHT))
    matches = list(TOKEN.finditer(plain))
    tokens = [normalize("NFC", re.sub(MASK, GAP, m[0], flags=re.IGNORECASE)) for m in matches]
    spelt, start = [], 0
    for token in tokens:
        spelt.append((start, start + len(token)))
        start += len(token) + 1
    return NormalisedCaption(" ".join(tokens), [m.span() for m in matches], spelt)


def word_key(word: str) -> str:
    """Return what all spellings of a word share: no capitals, and no punctuation around it."""
    text = normalise_caption(normalize("NFKC", word)).text.lower()
    punctuation = "".join(mark for mark in text if category(mark).startswith("P"))
    return text.strip(f" {punctuation}")


def find_uses(phrase: str, text: str) -> list[Span]:
    """Find a phrase in a normalised caption, in any letter case.

    A use inside a hyphenated word ("shirt" in "t-shirt") counts only if none stands alone.
    """
    pattern = re.escape(normalise_caption(phrase).text)
    alone = list(re.finditer(rf"(?i)(?<!\S){pattern}(?!\S)", text))
    uses = alone or re.finditer(rf"(?i)(?<!\w){pattern}(?!\w)", text)
    return [use.span() for use in uses if use[0]]


def as_subject(phrase: str) -> str:
    """Let a phrase open a sentence: with a capital, and "The" unless it has a determiner.

    RoBERTa gives a caption's first word other tokens, which a model has seldom had to locate.
    """
    text = phrase if phrase.split()[0].lower() in DETERMINERS.split() else f"the {phrase}"
    return text[0].upper() + text[1:]


def character_spans(caption: str, spans: Sequence[Span]) -> dict[Span, Span]:
    """Convert spans to characters, from the unit that puts the most of them on whole tokens."""
    if caption.isascii():
        return {span: span for span in spans}
    tokens = normalise_caption(caption).typed
    starts, ends = {start for start, _ in tokens}, {end for _, end in tokens}

    def convert(codec: str) -> dict[Span, Span]:
        encoded, width = caption.encode(codec), SPAN_UNITS[codec]
        at = {n: len(encoded[: n * width].decode(codec, "ignore")) for s in spans for n in s}
        return {(start, end): (at[start], at[end]) for start, end in spans}

    readings = map(convert, SPAN_UNITS)
    return max(readings, key=lambda new: sum(a in starts and b in ends for a, b in new.values()))
