"""Curate GOVA (section 2.4): hold words out of pre-training, and sample the examples."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from octobert.core.errors import InputError
from octobert.core.settings import GovaSettings
from octobert.data.records import Caption, Cloze
from octobert.data.words import Lexicon, words_in

TUNING_SHOTS, TUNING_TESTS = 8, 30  # per word, at most


class HoldOut(NamedTuple):
    """What a model must not train on, besides the corpus's val and test images."""

    words: list[str]  # any caption that has one of these
    moved: list[str]  # any caption of these train images, which test examples use
    validation: list[str]  # nor of these
    inflections: list[str]  # of the unseen words: a leak, unless they are among `words`

    def divide(self, captions: Iterable[Caption]) -> dict[str, list[Caption]]:
        """Group the train split's captions by whether they are trained on, and if not, why."""
        words, moved, validation = map(set, self[:3])
        fates: dict[str, list[Caption]] = defaultdict(list)
        for caption in captions:
            if caption.picture.split != "train":
                continue
            if (image := caption.picture.id) in moved:
                fates["moved to the test side"].append(caption)
            elif words_in(caption.text) & words:
                fates["held out"].append(caption)
            else:
                fates["validation" if image in validation else "pre-training"].append(caption)
        return fates


@dataclass(frozen=True)
class Gova:
    seen: list[str]
    unseen: list[str]
    pretraining: list[Caption]
    shots: list[Cloze]  # in a random order, so a word's first k are its k-shot set
    seen_tests: list[Cloze]
    unseen_tests: list[Cloze]
    validation: list[Cloze]  # seen words, on images taken from the train split
    analysis: list[Cloze]  # every pre-trained word with enough test examples
    tuning: list[str]  # held out like the unseen words, to choose few-shot settings on
    tuning_shots: list[Cloze]
    tuning_tests: list[Cloze]  # on images that no test example or tuning shot uses
    fates: dict[str, int]  # what became of the captions of the corpus's train split
    leaks: dict[str, int]  # pre-training captions that leak a held-out word or a test image
    hold_out: HoldOut | None = None
    benchmark: str | None = None  # the frozen benchmark that these splits are, if any

    @classmethod
    def of(cls, captions: Iterable[Caption], hold_out: HoldOut, **parts: Any) -> "Gova":
        """Build the splits from the words and examples in `parts`, and count what is held out."""
        fates, forms = hold_out.divide(captions), set(hold_out.inflections)
        pretraining = fates["pre-training"]
        tested = {test.picture.id for test in parts["seen_tests"] + parts["unseen_tests"]}
        leaks = {
            "an inflected unseen word": sum(bool(words_in(c.text) & forms) for c in pretraining),
            "the image of a test": sum(c.picture.id in tested for c in pretraining),
        }
        counts = {fate: len(members) for fate, members in sorted(fates.items())}
        return cls(pretraining=pretraining, fates=counts, leaks=leaks, hold_out=hold_out, **parts)

    @property
    def tests(self) -> dict[str, list[Cloze]]:
        return {"seen": self.seen_tests, "unseen": self.unseen_tests}


def curate(captions: list[Caption], settings: GovaSettings) -> Gova:
    """Split tagged captions. The corpus's val and test images together make the test side."""
    train = {caption.picture.id for caption in captions if caption.picture.split == "train"}
    official = {caption.picture.id for caption in captions} - train
    if official and not train:
        raise InputError(
            "Every photograph is in val or test, so none is left to train on. Splits come from "
            "`split`, or else from a file's or folder's name, such as `test.jsonl`."
        )
    rng, lexicon = random.Random(settings.seed), Lexicon(captions)
    seen, unseen = lexicon.choose(settings, rng)

    def sample(words: Iterable[str], images: Set[str], count: int) -> list[Cloze]:
        tests = (_sample_tests(lexicon.tests_of(word), images, count, rng) for word in words)
        return list(chain.from_iterable(tests))

    shots = _sample_shots(lexicon, unseen, train, settings, rng)
    free = train - {shot.picture.id for shot in shots}
    wanted = dict.fromkeys(unseen, settings.unseen_tests)
    if settings.strict:
        wanted |= dict.fromkeys(seen, settings.seen_tests)
    moved = _move_to_tests(
        lexicon, wanted, official, free, int(settings.max_moved * len(train)), rng
    )
    if len(free - moved) <= settings.validation_images:
        raise InputError(
            f"gova.validation_images is {settings.validation_images}, but only "
            f"{len(free - moved)} training photographs are left after sampling the examples"
        )
    validation = set(rng.sample(sorted(free - moved), settings.validation_images))

    spare = free - moved - validation
    tuning_rng = random.Random(f"tuning/{settings.seed}")  # the other draws do not depend on these
    tuning = lexicon.choose_tuning(settings.tuning, seen + unseen, spare, tuning_rng)
    tuning_shots, tuning_tests = _tuning_sets(lexicon, tuning, spare, tuning_rng)

    forms = lexicon.inflections(unseen)
    held_out = (forms if settings.strict else set(unseen)) | lexicon.inflections(tuning)
    excluded = sorted(moved) if settings.strict else []
    hold_out = HoldOut(sorted(held_out), excluded, sorted(validation), sorted(forms))
    pretraining = hold_out.divide(captions)["pre-training"]

    never_trained = official | moved if settings.strict else official
    learned = {c.text[w.start : w.end] for c in pretraining for w in c.words or () if w.start}
    counts = {word: len(lexicon.images_of(word, never_trained)) for word in lexicon.tests}
    analysed = sorted(w for w in learned & set(counts) if counts[w] >= settings.analysis_min_images)
    gova = Gova.of(
        captions,
        hold_out,
        seen=seen,
        unseen=unseen,
        shots=shots,
        seen_tests=sample(seen, never_trained, settings.seen_tests),
        unseen_tests=sample(unseen, official | moved, settings.unseen_tests),
        validation=sample(seen, validation, settings.seen_tests),
        analysis=sample(analysed, never_trained, settings.seen_tests),
        tuning=tuning,
        tuning_shots=tuning_shots,
        tuning_tests=tuning_tests,
    )
    for split in ("pretraining", "seen_tests", "unseen_tests", "validation"):
        if not getattr(gova, split):
            raise InputError(f"gova: these settings and photographs leave {split} empty")
    return gova


def _sample_tests(
    tests: dict[str, list[Cloze]], images: Set[str], count: int, rng: random.Random
) -> list[Cloze]:
    """Sample up to `count` examples. No image gives a second until each has given one."""
    chosen = sorted(tests.keys() & images)
    rng.shuffle(chosen)
    rounds = zip_longest(*(rng.sample(tests[image], len(tests[image])) for image in chosen))
    return [test for test in chain.from_iterable(rounds) if test is not None][:count]


def _sample_shots(
    lexicon: Lexicon, unseen: list[str], train: Set[str], settings: GovaSettings, rng: random.Random
) -> list[Cloze]:
    """Sample one shot per image. A rare word's images are divided between training and testing."""
    share = settings.shots / (settings.shots + settings.unseen_tests)
    # An image with shots gives no test example, so first use those that few words need.
    uses = Counter(image for word in unseen for image in lexicon.tests_of(word))
    shots = []
    for word in unseen:
        tests, images = lexicon.tests_of(word), sorted(lexicon.images_of(word, train))
        rng.shuffle(images)
        images.sort(key=uses.__getitem__)
        count = min(settings.shots, round(share * len(tests)))
        shots += _sample_tests(tests, set(images[:count]), len(images[:count]), rng)
    return shots


def _tuning_sets(
    lexicon: Lexicon, words: list[str], images: Set[str], rng: random.Random
) -> tuple[list[Cloze], list[Cloze]]:
    """Sample the tuning words' shots and tests. Shots take at most half of a word's images."""
    shots: list[Cloze] = []
    for word in words:
        count = min(TUNING_SHOTS, len(lexicon.images_of(word, images)) // 2)
        shots += _sample_tests(lexicon.tests_of(word), images, count, rng)
    rest = images - {shot.picture.id for shot in shots}
    tests = (_sample_tests(lexicon.tests_of(word), rest, TUNING_TESTS, rng) for word in words)
    return shots, list(chain.from_iterable(tests))


def _move_to_tests(
    lexicon: Lexicon,
    wanted: dict[str, int],
    official: Set[str],
    free: Set[str],
    limit: int,
    rng: random.Random,
) -> set[str]:
    """Choose a few `free` images that bring each word to its `wanted` number of test images.

    This is a greedy set cover: each turn takes the image that serves the most words still in need.
    """
    missing = {w: count - len(lexicon.images_of(w, official)) for w, count in wanted.items()}
    serves = defaultdict(list)
    for word in (word for word in wanted if missing[word] > 0):
        for image in lexicon.images_of(word, free):
            serves[image].append(word)
    candidates = rng.sample(sorted(serves), len(serves))
    moved: set[str] = set()
    # An image's worth only falls, so one pass for each level of worth finds the best in turn.
    for worth in range(max(map(len, serves.values()), default=0), 0, -1):
        for image in candidates:
            needed = sum(missing[word] > 0 for word in serves[image])
            if needed >= worth and image not in moved and len(moved) < limit:
                moved.add(image)
                for word in serves[image]:
                    missing[word] -= 1
    return moved
