"""Tag captions, find their testable words, and choose the seen and the unseen ones."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

from tqdm import tqdm

from octobert.core.cache import CacheKey, cached
from octobert.core.code_hash import package_code
from octobert.core.errors import InputError, OctobertError
from octobert.core.settings import GovaSettings, WordRule
from octobert.data.records import Caption, Cloze, ContentWord

SUFFIXES = ("s", "es", "e", "d", "ed", "ing", "er", "est")
TAGGER = "en_core_web_sm"


def word_list(text: str) -> list[str]:
    """Split a text into lower-case words, at hyphens too: "Middle-aged" holds "aged"."""
    return re.findall(r"[^\W\d_]+", normalize("NFKC", text).lower().replace("\N{SOFT HYPHEN}", ""))


def words_in(text: str) -> set[str]:
    return set(word_list(text))


def check_spelling(settings: GovaSettings, captions: Iterable[Caption]) -> None:
    """Refuse a listed word that no caption uses, as it is probably misspelt."""
    used = words_in(" ".join(caption.text for caption in captions))
    for name in ("seen", "unseen", "tuning"):
        words = getattr(settings, name)
        if isinstance(words, list) and (absent := [word for word in words if word not in used]):
            raise InputError(f"gova.{name}: no caption of the corpus has {', '.join(absent)}")


def clozes_of(caption: Caption) -> list[Cloze]:
    """Return a test example for each noun and adjective inside a phrase that has a box.

    RoBERTa gives a word other tokens when it is capitalised or opens the caption, so the GOVA
    splits leave those uses out. A word then has the same tokens in all of its examples.
    """
    clozes = [
        Cloze(caption, word.start, word.end, phrase.boxes)
        for phrase in caption.phrases
        for word in caption.words or ()
        if phrase.start <= word.start and word.end <= phrase.end
    ]
    return [c for c in clozes if c.start > 0 and c.word.isalpha() and c.word.islower()]


class Lexicon:
    """Every testable word of some tagged captions, with its examples by image."""

    def __init__(self, captions: Iterable[Caption]) -> None:
        self.tests: dict[str, dict[str, list[Cloze]]] = {}
        lemmas: dict[str, Counter[str]] = defaultdict(Counter)
        self.captions_with: Counter[str] = Counter()
        for caption in captions:
            self.captions_with.update(words_in(caption.text))
            for cloze in clozes_of(caption):
                by_image = self.tests.setdefault(cloze.word, {})
                by_image.setdefault(caption.picture.id, []).append(cloze)
            for word in caption.words or ():
                lemmas[caption.text[word.start : word.end].lower()][word.lemma] += 1
        self.lemma = {word: counts.most_common(1)[0][0] for word, counts in lemmas.items()}

    def tests_of(self, word: str) -> dict[str, list[Cloze]]:
        """Return a word's examples by image. A listed word may have none."""
        return self.tests.get(word, {})

    def images_of(self, word: str, among: Set[str]) -> set[str]:
        """Return those of some images on which the word can be tested."""
        return self.tests_of(word).keys() & among

    def inflections(self, words: Iterable[str]) -> set[str]:
        """Return the words with their plurals and comparatives."""
        words = set(words)
        regular = {word + suffix for word in words for suffix in ("s", "es")}
        return words | regular | {form for form, lemma in self.lemma.items() if lemma in words}

    def frequency(self, word: str) -> int:
        """Count the captions that use any form of a word, which holding it out would remove."""
        return sum(self.captions_with[form] for form in self.inflections([word]))

    def stems(self, words: Iterable[str]) -> set[str]:
        """Return the words' possible stems. "Stripes" and "striped" share one."""
        forms = {form for word in words for form in (word, self.lemma.get(word, word))}
        stems = {form.removesuffix(suffix) for form in forms for suffix in SUFFIXES}
        return forms | {stem for stem in stems if len(stem) > 2}

    def choose(self, settings: GovaSettings, rng: random.Random) -> tuple[list[str], list[str]]:
        """Choose the seen and unseen words. A rule never picks a form of one on the other list."""
        seen, unseen = settings.seen, settings.unseen
        if isinstance(unseen, WordRule):
            base_forms = [word for word in self.tests if self.lemma[word] == word]
            given = [] if isinstance(seen, WordRule) else seen
            unseen = self._draw("gova.unseen", unseen, base_forms, given, rng)
        if isinstance(seen, WordRule):
            seen = self._draw("gova.seen", seen, list(self.tests), unseen, rng)
        held_out = self.inflections(unseen) if settings.strict else set(unseen)
        if shared := sorted(held_out.intersection(seen)):
            raise InputError(f"gova.seen: {', '.join(shared)} would be held out by gova.unseen")
        return sorted(set(seen)), sorted(set(unseen))

    def choose_tuning(
        self,
        choice: WordRule | list[str] | None,
        tested: list[str],
        images: Set[str],
        rng: random.Random,
    ) -> list[str]:
        """Choose words on the given images that are no form of any `tested` word."""
        if isinstance(choice, WordRule):
            base_forms = (word for word in self.tests if self.lemma[word] == word)
            common = [w for w in base_forms if len(self.images_of(w, images)) >= choice.min_images]
            choice = self._draw("gova.tuning", choice, common, tested, rng)
        for word in choice or []:
            if self.inflections([word]) & set(tested):
                raise InputError(f"gova.tuning: {word} is also a seen or an unseen word")
            if len(self.images_of(word, images)) < 2:
                raise InputError(f"gova.tuning: {word} is on too few training photographs")
        return sorted(set(choice or []))

    def _draw(
        self, setting: str, rule: WordRule, words: list[str], avoid: list[str], rng: random.Random
    ) -> list[str]:
        taken = self.stems(avoid)
        eligible = [
            word
            for word in words
            if len(self.tests[word]) >= rule.min_images and not self.stems([word]) & taken
        ]
        pool = sorted(eligible, key=lambda word: (self.frequency(word), word))[: rule.pool]
        if len(pool) < rule.count:
            raise InputError(
                f"{setting}: asks for {rule.count} words, but its pool holds {len(pool)} that are "
                f"on {rule.min_images} images or more. Lower count or min_images, or raise pool."
            )
        return rng.sample(pool, rule.count)


def tag_captions(captions: list[Caption], cache: Path) -> list[Caption]:
    """Tag the captions that carry no tags. With the tags in `cache`, spaCy is not needed."""
    texts = sorted({caption.text for caption in captions if caption.words is None})
    if not texts:
        return captions
    key = CacheKey({"the captions": texts}, package_code("data/words.py"))
    if not (file := cache / f"tags-{key}.json").exists():
        key.announce(cache, "Tagging the captions")
    found = cached(file, lambda: _content_words(texts))
    tags = {t: tuple(map(ContentWord._make, words)) for t, words in zip(texts, found, strict=True)}
    return [replace(c, words=tags[c.text]) if c.words is None else c for c in captions]


def _content_words(texts: list[str]) -> list[list[ContentWord]]:
    try:
        import spacy

        tagger = spacy.load(TAGGER, exclude=["parser", "ner"])
    except (ImportError, OSError) as error:
        raise OctobertError(
            "Real captions need spaCy's English tagger. In this environment, run `pip install "
            f"spacy` and `python -m spacy download {TAGGER}`, or take conda-forge's "
            f"spacy-model-{TAGGER}."
        ) from error
    # The captions are tokenised already, and spaCy would split "middle-aged".
    documents = (spacy.tokens.Doc(tagger.vocab, words=text.split(" ")) for text in texts)
    return [
        [
            ContentWord(token.idx, token.idx + len(token), token.pos_, token.lemma_.lower())
            for token in document
            if token.pos_ in ("NOUN", "ADJ")
        ]
        for document in tqdm(tagger.pipe(documents), "Tagging", len(texts), leave=False)
    ]
