"""Image regions with what people called them, and the names that count."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from typing import NamedTuple

from octobert.boxes import enclosing
from octobert.data.records import Box, Caption, Picture
from octobert.data.words import word_list, words_in

RELATIONAL = re.compile(
    r"\b(below|above|between|not|behind|under|underneath|next to"
    r"|(front|right|left|ontop|middle) of)\b"
)


class Referent(NamedTuple):
    picture: Picture
    box: Box  # as fractions of the picture
    expressions: tuple[str, ...]

    @property
    def tested(self) -> bool:
        """As in GOVA, a corpus's val and test images together make the test side."""
        return self.picture.split != "train"


def referents_of(captions: Iterable[Caption]) -> list[Referent]:
    """The things that tagged captions mention, each with the head nouns of its phrases.

    A phrase's region encloses all its boxes: box by box, one person would be named "people". Its
    head is its last word, if that is a noun.
    """
    heads: dict[tuple[Picture, Box], list[str]] = defaultdict(list)
    for caption in captions:
        nouns = {word.end: word.start for word in caption.words or () if word.tag == "NOUN"}
        for phrase in caption.phrases:
            head = caption.text[nouns.get(phrase.end, phrase.end) : phrase.end].lower()
            if head.isalpha():
                heads[caption.picture, enclosing(phrase.boxes)].append(head)
    return [Referent(picture, box, tuple(own)) for (picture, box), own in heads.items()]


def names_of(referent: Referent, vocabulary: Set[str]) -> set[str]:
    """Every name in its expressions.

    A test leaves out those that are relational or hold two names, since the name in them may be
    another object's (section 3).
    """
    names: set[str] = set()
    for expression in referent.expressions:
        own = words_in(expression) & vocabulary
        unclear = len(own) > 1 or RELATIONAL.search(" ".join(word_list(expression)))
        if not (referent.tested and unclear):
            names |= own
    return names


def commonest_names(referents: Iterable[Referent], nouns: Set[str], count: int) -> list[str]:
    """The `nouns` that name the most training regions."""
    uses = Counter(name for r in referents if not r.tested for name in names_of(r, nouns))
    return sorted(uses, key=lambda name: (-uses[name], name))[:count]
