"""Make tests from any corpus's held-out photographs. It needs no tagger."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from octobert.core.errors import InputError
from octobert.data.readers.corpus import read_corpus
from octobert.data.records import Caption, Cloze, ContentWord, Split
from octobert.data.words import clozes_of

TESTS_PER_WORD = 30
FUNCTION_WORDS = (
    "a an the some any this that these those another other each both all several many few his her "
    "its their my our your one two three four five six seven eight nine ten and or of in on at to "
    "with for from by is are"
)


def read_splits(corpus: str | Path) -> dict[Split, list[Caption]]:
    """Read the captions of the photographs that are present, by split, with their content words."""
    splits, skipped = defaultdict(list), set(FUNCTION_WORDS.split())
    for caption in read_corpus(corpus).captions:
        found = (word for word in re.finditer(r"\S+", caption.text) if word[0].isalpha())
        words = [ContentWord(*w.span(), "NOUN", w[0]) for w in found if w[0].lower() not in skipped]
        if caption.picture.path:
            splits[caption.picture.split].append(replace(caption, words=tuple(words)))
    if not splits:
        raise InputError(f"{corpus}: none of the annotated photographs is there")
    return splits


def tests_of(captions: Iterable[Caption]) -> list[Cloze]:
    """Hide each content word of a boxed phrase in turn, and keep up to 30 tests of each word."""
    tests = [test for caption in captions for test in clozes_of(caption)]
    random.Random(0).shuffle(tests)
    return [test for turn, test in _in_turns(tests) if turn < TESTS_PER_WORD]


def balanced(tests: Sequence[Cloze], count: int) -> list[Cloze]:
    """Take `count` tests. No word gives a second until each has given one."""
    return [test for _, test in _in_turns(random.Random(0).sample(tests, len(tests)))[:count]]


def _in_turns(tests: Iterable[Cloze]) -> list[tuple[int, Cloze]]:
    """Number each word's tests from 0, and sort by that number."""
    counts, numbered = Counter[str](), []
    for test in tests:
        numbered.append((counts[test.word], test))
        counts[test.word] += 1
    return sorted(numbered, key=lambda pair: pair[0])
