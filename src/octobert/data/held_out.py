"""Make test examples from the held-out photographs of any corpus, with no part-of-speech tagger."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from octobert.core.errors import InputError
from octobert.data.readers.corpus import read_corpus
from octobert.data.records import Caption, Cloze, ContentWord, Notes, Split

EXAMPLES_PER_WORD = 30
FUNCTION_WORDS = (
    "a an the some any this that these those another other each both all several many few his her "
    "its their my our your one two three four five six seven eight nine ten and or of in on at to "
    "with for from by is are 's 're 'm 'll 've 'd n't"
)
Splits = dict[Split, list[Caption]]


def read_splits(corpus: str | Path) -> Splits:
    """Read the captions of the photographs that are present, by split, with their content words.

    A content word is any word that has a letter and is not in `FUNCTION_WORDS`.
    """
    splits, function_words = defaultdict(list), set(FUNCTION_WORDS.split())
    for caption in read_corpus(corpus).captions:
        words = [
            ContentWord(*word.span(), "NOUN", word[0])
            for word in re.finditer(r"\S+", caption.text)
            if any(map(str.isalpha, word[0])) and word[0].lower() not in function_words
        ]
        if caption.picture.path:
            splits[caption.picture.split].append(replace(caption, words=tuple(words)))
    if not splits:
        raise InputError(f"{corpus}: none of the annotated photographs was found")
    return splits


def evaluation_split(splits: Splits, corpus: str | Path) -> Split:
    """Choose the split that scores are reported on: test, or val if test has no boxed phrase."""
    for split in ("test", "val"):
        if any(caption.phrases for caption in splits[split]):
            return split
    raise InputError(
        f"{corpus}: there is nothing to evaluate on, because no phrase in its test or val split "
        'has a box. To evaluate on a caption, give it "split": "test".'
    )


def phrases_of(captions: Iterable[Caption]) -> list[Cloze]:
    """Return every phrase that has a box, as an example for phrase grounding."""
    return [Cloze(caption, *phrase) for caption in captions for phrase in caption.phrases]


def masked_words_of(captions: Iterable[Caption], notes: Notes) -> list[Cloze]:
    """Mask each content word of each boxed phrase in turn, and keep 30 examples of each word.

    `notes` counts what is left out.
    """
    examples = []
    for phrase in phrases_of(captions):
        words = phrase.caption.words or ()
        inside = [word for word in words if phrase.start <= word.start and word.end <= phrase.end]
        examples += [replace(phrase, start=word.start, end=word.end) for word in inside]
        if not inside:
            notes.add("boxed phrases with only function words or numbers, left out", _place(phrase))
    random.Random(0).shuffle(examples)
    kept = []
    for number, example in _numbered_by_word(examples):
        if number < EXAMPLES_PER_WORD:
            kept.append(example)
        else:
            notes.add(f"examples beyond {EXAMPLES_PER_WORD} of one word, left out", _place(example))
    return kept


def evaluation_examples(splits: Splits, corpus: str | Path) -> list[Cloze]:
    """Return the examples that `evaluate --data` and `finetune` score, and report any left out."""
    split, notes = evaluation_split(splits, corpus), Notes()
    examples = masked_words_of(splits[split], notes)
    notes.report(f"The {split} split gives {len(examples):,} examples")
    if not examples:
        raise InputError(f"{corpus}: no boxed phrase of its {split} split has a word to mask")
    return examples


def balanced(examples: Sequence[Cloze], count: int) -> list[Cloze]:
    """Sample `count` examples. No word gives a second example until every word has given one."""
    shuffled = random.Random(0).sample(examples, len(examples))
    return [example for _, example in _numbered_by_word(shuffled)[:count]]


def _numbered_by_word(examples: Iterable[Cloze]) -> list[tuple[int, Cloze]]:
    """Number each word's examples from 0, and sort by that number."""
    counts, numbered = Counter[str](), []
    for example in examples:
        numbered.append((counts[example.word.lower()], example))
        counts[example.word.lower()] += 1
    return sorted(numbered, key=lambda pair: pair[0])


def _place(example: Cloze) -> str:
    return f"{example.word!r} in image {example.picture.id}"
