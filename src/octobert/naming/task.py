"""Build a study's naming task: its regions and names as matrices, and their zero-shot splits."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from octobert.core.errors import InputError
from octobert.core.settings import Profile
from octobert.naming.models import Array
from octobert.naming.referit import object_nouns, read_referit
from octobert.naming.regions import (
    Referent,
    commonest_names,
    names_of,
    referents_of,
    region_features,
)
from octobert.naming.vectors import Vectors, embedding_vectors, read_vectors, spacy_vectors
from octobert.pipeline.study import Study

IRREGULAR = {"man": "men", "woman": "women", "child": "children", "person": "people"}


class Regions(NamedTuple):
    """The training or the test side of a task, with one row for each region."""

    referents: list[Referent]
    features: Array  # (regions, features)
    names: Array  # (regions, words) True where the word names the region

    def named_by(self, names: Array) -> "Regions":
        """Relabel the regions with other names, and drop those that are left with none."""
        kept = names.any(axis=1)
        return Regions(list(compress(self.referents, kept)), self.features[kept], names[kept])


@dataclass(frozen=True)
class Task:
    """A vocabulary of names with their word vectors, and the regions to train and to test on."""

    words: list[str]
    vectors: Array  # (words, dimensions), of length 1
    train: Regions
    test: Regions
    without_vector: tuple[str, ...] = ()  # names that were left out because they have no vector

    def among(self, words: Iterable[str]) -> Array:
        """Return a (words,) mask that is True for the given words."""
        return np.isin(self.words, list(words))

    def hold_out(self, unseen: Iterable[str], vocabulary: Iterable[str] | None = None) -> "Task":
        """Make a zero-shot task, in which some names have no training regions.

        Args:
            unseen: The names to hold out. Every training region that has one is dropped.
            vocabulary: The words that the new task keeps. By default it keeps all of them.

        Returns:
            A task whose test regions are labelled with the held-out names only.
        """
        held = self.among(unseen)
        kept = self.among(self.words if vocabulary is None else vocabulary)
        clean = ~self.train.names[:, held].any(axis=1, keepdims=True)
        return Task(
            list(compress(self.words, kept)),
            self.vectors[kept],
            self.train.named_by((self.train.names & clean)[:, kept]),
            self.test.named_by((self.test.names & held)[:, kept]),
        )


def build_task(study: Study) -> Task:
    """Build a study's naming task, and compute or load the features of its regions.

    Args:
        study: A study that has data. The regions come from ReferIt if its profile sets
            `naming.referit`, and otherwise from the study's corpus.

    Returns:
        The task, with the vocabulary that `naming.names` asks for, minus any name with no vector.
    """
    settings = study.profile.naming
    found = read_referit(settings.referit) if settings.referit else referents_of(study.captions)
    present = [referent for referent in found if referent.picture.path]
    train = _of_some_images([r for r in present if not r.tested], settings.train_images)
    test = _of_some_images([r for r in present if r.tested], settings.test_images)
    if not (train and test):
        raise InputError(
            f"{settings.referit or study.data}: naming needs photographs on both sides of the "
            f"split, and these give {len(train)} training and {len(test)} test regions"
        )
    if isinstance(settings.names, list):
        names = list(dict.fromkeys(settings.names))
    elif settings.referit:
        names = commonest_names(train, object_nouns(train, study.cache), settings.names)
    else:
        names = commonest_names(train, {e for r in train for e in r.expressions}, settings.names)
    vectors = word_vectors(study.profile, names)
    words = [name for name in names if name in vectors]

    def regions(referents: list[Referent], side: str) -> Regions:
        vocabulary = set(names)
        named = {r: given for r in referents if (given := names_of(r, vocabulary))}
        matrix = np.array([[word in given for word in words] for given in named.values()], bool)
        if len(words) < 2 or not matrix.any():
            raise InputError(f"naming.names: too few have both a vector and a {side} region")
        features = region_features(list(named), settings, study.cache, study.device)
        return Regions(list(named), features, matrix).named_by(matrix)

    sides = regions(train, "training"), regions(test, "test")
    lacking = tuple(name for name in names if name not in vectors)
    return Task(words, np.stack([vectors[word] for word in words]), *sides, lacking)


def word_vectors(profile: Profile, words: Sequence[str]) -> Vectors:
    """Return the vectors of those words that have one, from the source that the profile names."""
    if profile.naming.vectors:
        return read_vectors(profile.naming.vectors, words)
    if profile.naming.spacy_model:
        return spacy_vectors(profile.naming.spacy_model, words)
    return embedding_vectors(profile.model.text.name, words)


def plural_pairs(words: Sequence[str]) -> list[tuple[str, str]]:
    """Return the singulars whose plural is also among the words, each with that plural."""
    pairs = []
    for word in words:
        forms = IRREGULAR.get(word), f"{word}s", f"{word}es", f"{word[:-1]}ies", f"{word[:-1]}ves"
        pairs += [(word, form) for form in forms if form in words and form][:1]
    return pairs


def _of_some_images(referents: list[Referent], count: int | None) -> list[Referent]:
    images = sorted({referent.picture.id for referent in referents})
    chosen = set(random.Random(0).sample(images, min(count or len(images), len(images))))
    return [referent for referent in referents if referent.picture.id in chosen]
